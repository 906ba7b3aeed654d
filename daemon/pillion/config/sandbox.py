"""The sandbox's settings."""

from pillion.config.item import Item
from pillion.policy.rulebook import Rulebook


def survey(book: Rulebook) -> list[Item]:
    return []
