"""What a reply cost, as an estimate. docs/reference/models.md says where the figures come from."""

import re
from typing import NamedTuple

from pillion.agent.model.reply import Usage


class _Price(NamedTuple):
    """The prices of a family of models from the version `since` on, in dollars per million tokens."""

    family: str
    since: tuple[int, int]
    input: float
    output: float
    cache_read: float
    above: int = -1  # These prices apply only to prompts of more tokens than this.


_CACHE_WRITE = 1.25  # Times the input price, for the five-minute cache.
_WEB_SEARCH = 0.01  # In dollars.
_PRICES = (  # The first that fits is used, so a model newer than this table is priced as its predecessor.
    _Price("fable", (5, 1), 10, 50, 0.25),
    _Price("fable", (5, 0), 10, 50, 1),
    _Price("mythos", (5, 1), 10, 50, 0.25),
    _Price("mythos", (5, 0), 10, 50, 1),
    _Price("opus", (5, 5), 4, 20, 0.2),
    _Price("opus", (4, 5), 5, 25, 0.5),
    _Price("opus", (4, 0), 15, 75, 1.5),
    _Price("sonnet", (5, 5), 2, 10, 0.1),
    _Price("sonnet", (5, 0), 2, 10, 0.2),
    _Price("sonnet", (4, 0), 3, 15, 0.3),
    _Price("haiku", (5, 5), 0.5, 2.5, 0.05, above=100_000),
    _Price("haiku", (5, 5), 0.1, 0.5, 0.01),
    _Price("haiku", (4, 5), 1, 5, 0.1),
)
_NAME = re.compile(r"claude-([a-z]+)-(\d+)(?:[-.](\d)(?!\d))?")


def estimate_cost(model: str, usage: Usage, searches: int = 0) -> float | None:
    """The cost of a reply and its web searches in dollars, or None if the model's price is not known."""
    name = _NAME.search(model)
    if not name:
        return None
    family = name[1]
    version = (int(name[2]), int(name[3] or 0))
    prompt_tokens = usage.input_tokens + usage.cache_creation_input_tokens + usage.cache_read_input_tokens
    for price in _PRICES:
        if price.family == family and version >= price.since and prompt_tokens > price.above:
            input_cost = (usage.input_tokens + usage.cache_creation_input_tokens * _CACHE_WRITE) * price.input
            cache_read_cost = usage.cache_read_input_tokens * price.cache_read
            output_cost = usage.output_tokens * price.output
            return (input_cost + cache_read_cost + output_cost) / 1e6 + searches * _WEB_SEARCH
    return None
