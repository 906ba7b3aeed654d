"""`pillion mcp`: Pillion as an MCP server, and the servers that its agent uses."""

from pillion.cli.grammar.command import Commands


def add(commands: Commands) -> None:
    pass
