"""How a command is declared."""

import argparse
from typing import Any

Commands = Any  # argparse does not make the type of its subparsers public.


def command(commands: Commands, name: str, target: str, summary: str, *, json: bool = False) -> argparse.ArgumentParser:
    """Declare a command, and return its parser.

    `target` names the function that runs it, as `module:function` under `pillion.cli`. That function takes the parsed
    arguments, and returns an exit status or None for 0. With `json`, the command gets a `--json` flag.
    """
    parser: argparse.ArgumentParser = commands.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(target=target)
    if json:
        parser.add_argument("--json", action="store_true", help="print JSON")
    return parser


def words_after_dashes(remainder: list[str]) -> list[str]:
    """The words of a `-- COMMAND` argument. argparse leaves the `--` in front of them."""
    if remainder[:1] == ["--"]:
        return remainder[1:]
    return remainder
