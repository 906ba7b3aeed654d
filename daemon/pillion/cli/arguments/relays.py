"""Commands that carry a protocol over stdio."""

import argparse

from pillion.cli.arguments.agent_flags import MODES
from pillion.cli.arguments.command import Commands, command


def add(commands: Commands) -> None:
    acp = command(commands, "acp", "acp.server:acp", "serve the built-in agent to an ACP editor, such as Zed")
    acp.add_argument("--model", help="the model of new sessions")
    acp.add_argument("--permission-mode", choices=MODES, metavar="MODE", help=f"their mode: {', '.join(MODES)}")

    link = command(
        commands, "link", "commands.link:link", "let agents in a container or on another machine use this editor"
    )
    link.add_argument(
        "--path", metavar="DIR", help="where this workspace's root is at the far end; by default, the same"
    )
    link.add_argument("--name", help="what to call the far end; by default, its host name")
    link.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="-- COMMAND", help="ssh HOST, or docker exec -i NAME"
    )
