"""Commands for the built-in agent's sessions."""

import argparse

from pillion.cli.arguments.agent_flags import positive
from pillion.cli.arguments.command import Commands, command
from pillion.cli.arguments.ssh_flags import add_ssh


def add(commands: Commands) -> None:
    _add_sessions(commands)

    attach = command(commands, "attach", "commands.agent:attach", "join a session")
    attach.add_argument("id", nargs="?", metavar="ID", help="its id, the start of that, or its title (default: latest)")
    attach.add_argument("--json", action="store_true", help="print one event a line, until interrupted")
    attach.add_argument("--after", type=_sequence_number, metavar="SEQ", help="begin after this event")
    attach.add_argument("--stdio", action="store_true", help=argparse.SUPPRESS)  # What --ssh runs at the far end.
    add_ssh(attach)

    login = command(commands, "login", "commands.login:login", "store an API key for the built-in agent")
    login.add_argument("--remove", action="store_true", help="forget it")


def _add_sessions(commands: Commands) -> None:
    sessions = command(
        commands, "sessions", "commands.sessions:listing", "list the built-in agent's sessions", json=True
    )
    sessions.add_argument("--all", action="store_true", help="every workspace's")
    subcommands = sessions.add_subparsers(title="commands", metavar="COMMAND")
    export = command(subcommands, "export", "commands.sessions:export", "print a session as Markdown")
    export.add_argument("id", metavar="ID")
    export.add_argument("--json", action="store_true", help="print its whole log instead, one event a line")
    delete = command(subcommands, "delete", "commands.sessions:delete", "delete a session")
    delete.add_argument("id", metavar="ID")
    add_ssh(sessions, *subcommands.choices.values())


def _sequence_number(text: str) -> int:
    return 0 if text == "0" else positive(text)
