"""`pillion mcp`: Pillion as an MCP server, and the servers that its agent uses."""

from pillion.cli.grammar.command import Commands, command


def add(commands: Commands) -> None:
    command(commands, "mcp", "mcp:serve", "an MCP server on stdio, for any agent")
