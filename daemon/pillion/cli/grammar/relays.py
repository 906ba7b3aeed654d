"""Commands that carry a protocol over stdio."""

from pillion.cli.agent.flags import MODES
from pillion.cli.grammar.command import Commands, command


def add(commands: Commands) -> None:
    acp = command(commands, "acp", "acp.server:acp", "serve the built-in agent to an ACP editor, such as Zed")
    acp.add_argument("--model", help="the model of new sessions")
    acp.add_argument("--permission-mode", choices=MODES, metavar="MODE", help=f"their mode: {', '.join(MODES)}")
