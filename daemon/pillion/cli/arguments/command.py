"""How a command is declared."""

import argparse
from typing import Any

Commands = Any  # argparse does not make the type of its subparsers public.


def command(commands: Commands, name: str, target: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
    """`target` is `module:function` under `pillion.cli`."""
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(target=target)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser
