"""Pillion as a client of MCP servers. `parts/servers.py` offers them to a session."""
