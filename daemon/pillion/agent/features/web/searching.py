"""Searching the web with the API's own tool.

Each search is a separate request, so that the conversation's list of tools stays as it is.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from pillion.agent.features.base import AgentContext
from pillion.agent.features.web.routes import Target
from pillion.agent.model.reply import Block, Request
from pillion.agent.prompts import text_block
from pillion.errors import PillionError
from pillion.policy import hosts

_PROMPT = "Search the web for the query. Report briefly what the results say about it, with the URL of each source."
_MAX_SEARCHES = 5


@dataclass(frozen=True, slots=True)
class Findings:
    """The pages that a search found, and the model's report on them."""

    links: dict[str, str]  # Titles, by URL.
    report: str


async def search(
    context: AgentContext, query: str, only: Sequence[str], without: Sequence[str], denied: Sequence[str]
) -> Findings:
    """Search within the domains in `only`, and leave out those in `without`.

    `denied` holds the patterns of the user's deny rules. The API takes no wildcards, so the results are filtered too.
    """
    tool: Block = {"type": "web_search_20250305", "name": "web_search", "max_uses": _MAX_SEARCHES}
    if only:  # The API takes one list or the other.
        tool["allowed_domains"] = list(only)
    elif blocked := [*without, *_plain_domains(denied)]:
        tool["blocked_domains"] = list(dict.fromkeys(blocked))
    messages = [{"role": "user", "content": [text_block(query)]}]
    request = Request(context.model, _PROMPT, [tool], messages, max_tokens=8192)
    blocks = (await context.consult(request, "search")).content  # If the server pauses, what it has found will do.
    links = _links_in(blocks)
    kept = {url: title for url, title in links.items() if not _is_among(url, [*denied, *without])}
    if kept != links:
        return Findings(kept, "")  # The report draws on every result, including those that were left out.
    return Findings(kept, "".join(block["text"] for block in blocks if block["type"] == "text"))


def _plain_domains(patterns: Sequence[str]) -> list[str]:
    """The domains of those patterns that have no wildcard, apart from a leading `*.`."""
    domains = [pattern.removeprefix("*.") for pattern in patterns]
    return [domain for domain in domains if "*" not in domain]


def _links_in(blocks: Sequence[Block]) -> dict[str, str]:
    """The titles of a reply's search results, by URL. Raises PillionError if no search succeeded."""
    # A search that succeeded has a list of results as its content, and one that failed has an object.
    outcomes = [block.get("content") for block in blocks if block["type"] == "web_search_tool_result"]
    successes = [outcome for outcome in outcomes if isinstance(outcome, list)]
    if not successes:
        code = next((outcome.get("error_code") for outcome in outcomes if isinstance(outcome, dict)), None)
        raise PillionError(f"the search failed: {code}." if code else "no search was made. This API may have none.")
    results = [result for success in successes for result in success if isinstance(result, dict)]
    return {str(result["url"]): str(result.get("title") or "") for result in results if result.get("url")}


def _is_among(url: str, patterns: Sequence[str]) -> bool:
    try:
        return any(hosts.covers(pattern, Target.of(url).host) for pattern in patterns)
    except PillionError:
        return True
