"""What every MCP adapter shares."""
