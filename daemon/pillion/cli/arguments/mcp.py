"""`pillion mcp`: Pillion as an MCP server, and the servers that its agent uses."""

from pillion.cli.arguments.command import Commands, command

_SCOPES = ("local", "project", "user")
_SCOPE_HELP = "local: you, in this workspace; project: .mcp.json, for the team; user: you, everywhere"


def add(commands: Commands) -> None:
    serving = command(commands, "mcp", "commands.mcp:serve", "an MCP server on stdio, for any agent")
    subcommands = serving.add_subparsers(title="the servers that the built-in agent uses", metavar="COMMAND")

    adding = command(subcommands, "add", "commands.mcp_servers:add", "add a server")
    adding.usage = "pillion mcp add [FLAGS] NAME -- COMMAND [ARG ...]\n       pillion mcp add [FLAGS] NAME URL"
    adding.add_argument("name", metavar="NAME")
    adding.add_argument("words", nargs="+", metavar="COMMAND|URL")
    adding.add_argument("-s", "--scope", choices=_SCOPES, default="local", help=f"{_SCOPE_HELP} (default: local)")
    adding.add_argument("-t", "--transport", choices=("stdio", "http", "sse"), help="default: http for a URL")
    adding.add_argument("-e", "--env", action="append", default=[], metavar="NAME=VALUE", help="for a command")
    adding.add_argument("-H", "--header", action="append", default=[], metavar="'NAME: VALUE'", help="for a URL")

    listing = command(subcommands, "list", "commands.mcp_servers:listing", "list the servers", json=True)
    listing.add_argument("--check", action="store_true", help="start each one, and say whether it works")

    removing = command(subcommands, "remove", "commands.mcp_servers:remove", "remove a server")
    removing.add_argument("name", metavar="NAME")
    removing.add_argument("-s", "--scope", choices=_SCOPES, help=_SCOPE_HELP)
