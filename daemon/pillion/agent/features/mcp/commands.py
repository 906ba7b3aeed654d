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

_PROMPT_TIMEOUT = 30.0
_MAX_REMARK_LENGTH = 70


def state_of(server: Server) -> str:
    if server.status is Status.CONNECTED:
        return f"connected, {count(len(server.offer.tools), 'tool')}"
    if server.status is Status.FAILED:
        return f"failed: {server.failure}"
    return "starting"


async def overview(context: AgentContext, pool: Pool, chosen: Server | None) -> str:
    """The output of `/mcp`: the state of every server, or the details of the `chosen` one."""
    if chosen:
        return "\n".join(await _details(context, chosen))
    rows = [(name, state_of(server)) for name, server in pool.servers.items()]
    for item in pool.items:
        if item.kind == KIND and item.standing is not LoadStatus.LOADED and item.name not in pool.servers:
            rows.append((item.name, _why_not_loaded(context, item)))
    width = max((len(name) for name, _ in rows), default=0)
    lines = [f"{name:{width}}  {state}" for name, state in rows]
    return "\n".join(lines) or "There are no MCP servers here. `pillion mcp add` adds one."


def _why_not_loaded(context: AgentContext, item: Item) -> str:
    if item.standing is LoadStatus.UNTRUSTED:
        return "waits for `pillion trust`"
    return shortened(str(item), context.tool_context.view.root)


async def _details(context: AgentContext, server: Server) -> list[str]:
    def brief(text: str) -> str:
        return text.strip().partition("\n")[0][:_MAX_REMARK_LENGTH]

    spec = server.spec
    lines = [f"{spec.name}  {state_of(server)}", f"{spec.runs}, from {spec.origin}"]
    lines += [f"  {full_name(server, tool.name)}  {brief(tool.description)}" for tool in server.offer.tools]
    lines += [f"  /{full_name(server, prompt.name)}  {brief(prompt.description)}" for prompt in server.offer.prompts]
    if server.status is Status.CONNECTED:
        try:
            lines += [f"  {line}" for line in await resources_of(context.tool_context, server)]
        except PillionError as error:
            lines.append(f"Its resources cannot be listed: {error}")
    return lines


async def run_prompt(context: AgentContext, server: Server, prompt: OfferedPrompt, text: str) -> str:
    """Get a prompt's text from its server. The words of `text` are its arguments, and the last takes all the rest."""
    check_usable(context.tool_context, server)
    try:
        words = shlex.split(text)
    except ValueError:
        words = text.split()
    last = max(len(prompt.arguments) - 1, 0)
    values = [*words[:last], " ".join(words[last:])]
    given = dict(zip(prompt.arguments, filter(None, values), strict=False))
    if missing := [name for name in prompt.arguments if name in prompt.required and name not in given]:
        raise PillionError(f"/{full_name(server, prompt.name)} needs {', '.join(missing)}.")
    pieces = await server.ask(lambda connection: connection.prompt(prompt.name, given), _PROMPT_TIMEOUT)
    prompt_text = result_of(context.tool_context.view, pieces).text
    if not prompt_text.strip():
        raise PillionError(f"the MCP server {server.spec.name} gave a prompt with no text.")
    return prompt_text
