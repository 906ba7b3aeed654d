"""Commands that carry a protocol over stdio."""

from pillion.cli.grammar.command import Commands


def add(commands: Commands) -> None:
    pass
