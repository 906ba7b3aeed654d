"""Commands for paired devices."""

from pillion.cli.grammar.command import Commands


def add(commands: Commands) -> None:
    pass
