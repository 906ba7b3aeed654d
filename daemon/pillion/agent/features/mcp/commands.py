"""What the user can type: `/mcp`, and a server's prompts."""

import shlex

from pillion.agent.features.base import AgentContext
from pillion.agent.features.mcp.catalog import OfferedPrompt
from pillion.agent.features.mcp.pool import Pool
from pillion.agent.features.mcp.results import result_of
from pillion.agent.features.mcp.server import Server, Status
from pillion.agent.features.mcp.tools import check_usable, full_name, resources_of
from pillion.config.item import Item, LoadStatus, shortened
from pillion.config.servers import KIND
from pillion.errors import PillionError
from pillion.text.display import count

_TIME_FOR_A_PROMPT = 30.0
_MAX_REMARK_LENGTH = 70


def state_of(server: Server) -> str:
    if server.status is Status.CONNECTED:
        return f"connected, {count(len(server.offer.tools), 'tool')}"
    return f"failed: {server.failure}" if server.status is Status.FAILED else "starting"


async def overview(context: AgentContext, pool: Pool, chosen: Server | None) -> str:
    if chosen:
        return "\n".join(await _details(context, chosen))
    rows = [(name, state_of(server)) for name, server in pool.servers.items()]
    for item in pool.items:
        if item.kind == KIND and item.standing is not LoadStatus.LOADED and item.name not in pool.servers:
            rows.append(
                (
                    item.name,
                    "waits for `pillion trust`" if item.standing is LoadStatus.UNTRUSTED else _fault(context, item),
                )
            )
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f"{name:{width}}  {state}" for name, state in rows]
    return "\n".join(lines) or "There are no MCP servers here. `pillion mcp add` adds one."


def _fault(context: AgentContext, item: Item) -> str:
    return shortened(str(item), context.place.view.root)


async def _details(context: AgentContext, server: Server) -> list[str]:
    def brief(text: str) -> str:
        return text.strip().partition("\n")[0][:_MAX_REMARK_LENGTH]

    spec, offer = server.spec, server.offer
    lines = [f"{spec.name}  {state_of(server)}", f"{spec.runs}, from {spec.origin}"]
    lines += [f"  {full_name(server, one.name)}  {brief(one.description)}" for one in offer.tools]
    lines += [f"  /{full_name(server, one.name)}  {brief(one.description)}" for one in offer.prompts]
    if server.status is Status.CONNECTED:
        try:
            lines += [f"  {line}" for line in await resources_of(context.place, server)]
        except PillionError as error:
            lines.append(f"Its resources cannot be listed: {error}")
    return lines


async def run_prompt(context: AgentContext, server: Server, prompt: OfferedPrompt, text: str) -> str:
    """Its arguments are the words, in order. The last takes all that are left."""
    check_usable(context.place, server)
    try:
        words = shlex.split(text)
    except ValueError:
        words = text.split()
    last = max(len(prompt.arguments) - 1, 0)
    given = dict(zip(prompt.arguments, filter(None, [*words[:last], " ".join(words[last:])]), strict=False))
    if missing := [name for name in prompt.arguments if name in prompt.required and name not in given]:
        raise PillionError(f"/{full_name(server, prompt.name)} needs {', '.join(missing)}.")
    pieces = await server.ask(lambda link: link.prompt(prompt.name, given), _TIME_FOR_A_PROMPT)
    if not (said := result_of(context.place.view, pieces).text).strip():
        raise PillionError(f"the MCP server {server.spec.name} gave a prompt with no text.")
    return said
