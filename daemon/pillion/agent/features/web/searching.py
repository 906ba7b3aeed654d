"""A search by the API's own tool, in a request of its own, so that the conversation's tools stay as they are."""

from collections.abc import Sequence
from dataclasses import dataclass

from pillion.agent.features.base import AgentContext
from pillion.agent.features.web.routes import Target
from pillion.agent.model.reply import Block, Request
from pillion.agent.prompts import text_block
from pillion.errors import PillionError
from pillion.policy import hosts

_BRIEF = "Search the web for the query. Report briefly what the results say about it, with the URL of each source."
_MAX_SEARCHES = 5


@dataclass(frozen=True, slots=True)
class Findings:
    links: dict[str, str]  # Titles, by URL.
    report: str


async def search(
    context: AgentContext, query: str, only: Sequence[str], without: Sequence[str], denied: Sequence[str]
) -> Findings:
    """`denied` are the patterns of the user's rules, which the server can only be told in part."""
    tool: Block = {"type": "web_search_20250305", "name": "web_search", "max_uses": _MAX_SEARCHES}
    if only:  # The API takes one list or the other.
        tool["allowed_domains"] = list(only)
    elif blocked := [*without, *(one for one in (name.removeprefix("*.") for name in denied) if "*" not in one)]:
        tool["blocked_domains"] = list(dict.fromkeys(blocked))
    asking = [{"role": "user", "content": [text_block(query)]}]
    request = Request(context.model, _BRIEF, [tool], asking, max_tokens=8192)
    blocks = (await context.consult(request, "search")).content  # If the server pauses, what it has found will do.
    outcomes = [block.get("content") for block in blocks if block["type"] == "web_search_tool_result"]
    if not any(isinstance(one, list) for one in outcomes):
        code = next((one.get("error_code") for one in outcomes if isinstance(one, dict)), None)
        raise PillionError(f"the search failed: {code}." if code else "no search was made. This API may have none.")
    results = [result for one in outcomes if isinstance(one, list) for result in one if isinstance(result, dict)]
    links = {str(one["url"]): str(one.get("title") or "") for one in results if one.get("url")}
    kept = {url: title for url, title in links.items() if not _is_among(url, [*denied, *without])}
    # The report draws on every result.
    report = "".join(block["text"] for block in blocks if block["type"] == "text") if kept == links else ""
    return Findings(kept, report)


def _is_among(url: str, patterns: Sequence[str]) -> bool:
    try:
        return any(hosts.covers(pattern, Target.of(url).host) for pattern in patterns)
    except PillionError:
        return True
