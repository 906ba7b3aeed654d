"""`pillion mcp`: editor tools that any MCP client's model can use."""
