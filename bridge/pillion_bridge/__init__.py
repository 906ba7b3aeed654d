"""The agent side: MCP over WebSocket, and the lock files through which agents find it."""
