"""MCP servers, as `.mcp.json` and the user's config declare them."""

from pillion.config.item import Item
from pillion.policy.rulebook import Rulebook


def survey(book: Rulebook) -> list[Item]:
    return []
