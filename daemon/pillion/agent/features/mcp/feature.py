"""Offers a session the tools, prompts and resources of its MCP servers. Only what needs a server waits for it."""

import asyncio
import contextlib
import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

from pillion.agent.features.base import AgentContext, Command, Feature, Reminder, ToolCall
from pillion.agent.features.config_files import look
from pillion.agent.features.mcp.catalog import Catalog
from pillion.agent.features.mcp.commands import overview, run_prompt
from pillion.agent.features.mcp.pool import Pool
from pillion.agent.features.mcp.server import Server, Status, seconds_in
from pillion.agent.features.mcp.tools import (
    MAX_DESCRIPTION_LENGTH,
    ListResources,
    ReadResource,
    ServedTool,
    full_name,
    is_usable,
    read_resource,
)
from pillion.agent.features.tool_search import ToolSearch
from pillion.agent.tools.base import Tool
from pillion.config.item import LoadStatus
from pillion.config.servers import KIND, ServerSpec
from pillion.errors import PillionError
from pillion.policy.settings.trust import is_trusted
from pillion.protocol.replies import FeatureLive
from pillion.text.display import count

# For how many seconds after a server's start a script waits for it. So does a tool search that does not name it.
_GRACE = 3.0
_MENTION = re.compile(r"(?<!\S)@([\w.-]+):(\S+?)(?=[.,;:!?)]*(?:\s|$))")
_MAX_MENTIONS = 30
_MAX_MENTION_LENGTH = 55_000


class Servers(Feature):
    """Connects one session to a pool of MCP servers. A subagent shares its lead's pool."""

    names = (ListResources.name, ReadResource.name)

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.pool = Pool()
        self._tools: dict[Server, tuple[Catalog, list[Tool[Any]]]] = {}  # Kept until the server's catalog changes.
        self._is_open = False
        self._has_read_settings = False

    def open(self, source: str) -> None:
        if parent := self.context.parent:
            self.pool = parent.feature(Servers).pool
        self.pool.join()
        self.pool.changed.connect(self._on_server_changed)
        self.context.tool_context.view.context_changed.connect(self._stop_untrusted)
        self._is_open = True

    async def prepare(self) -> None:
        await self._follow_settings(quietly=True)
        if self.context.turn.options.unattended and not self.context.parent:
            await self._wait_for_startup()  # A script has one turn, and reads the servers' states from its first line.

    async def begin_turn(self) -> None:
        await self._follow_settings()

    def tools(self) -> Sequence[Tool[Any]]:
        self._tools = {server: self._tools_of(server) for server in self._servers}
        found = [tool for _, tools in self._tools.values() for tool in tools]
        if any(server.offer.has_resources for server in self._servers):
            found += [
                ListResources(self.context.tool_context, self.pool),
                ReadResource(self.context.tool_context, self.pool),
            ]
        return found

    def commands(self) -> Mapping[str, Command]:
        commands = {"mcp": Command("show the MCP servers, or one's tools", self._on_command, "[NAME | reconnect NAME]")}
        for server in self._servers:
            for prompt in server.offer.prompts:
                run = functools.partial(run_prompt, self.context, server, prompt)
                hint = " ".join(f"[{name}]" for name in prompt.arguments)
                commands[full_name(server, prompt.name)] = Command(prompt.description[:200], run, hint)
        return commands

    def live(self) -> FeatureLive:
        return {"mcp_servers": [{"name": server.spec.name, "status": server.status} for server in self._servers]}

    async def on_prompt(self, text: str) -> None:
        """Attach the resources that the prompt mentions as `@server:uri`."""
        mentions = list(dict.fromkeys(_MENTION.findall(text)))
        for name, uri in mentions[:_MAX_MENTIONS]:
            if server := self.pool.named(name):
                await self._attach(server, uri, f"@{name}:{uri}")

    async def topics(self) -> Mapping[str, Reminder]:
        lines = []
        for server in self._servers:
            name = server.spec.name
            advice = server.offer.instructions.strip()[:MAX_DESCRIPTION_LENGTH]
            if not self._is_usable(server):
                continue
            if server.status is not Status.CONNECTED and not server.offer.tools:
                is_coming = server.status is Status.PENDING
                state = "is starting. A ToolSearch that names it waits for it" if is_coming else "is not available"
                lines.append(f"The MCP server {name} {state}.")
            elif advice:
                lines.append(f"The MCP server {name} says of its own tools:\n{advice}")
        return {"MCP servers": Reminder("\n".join(lines)), "MCP tools": Reminder(self._tool_changes())}

    async def await_tool(self, name: str) -> None:
        for server in self._servers:
            if name.startswith(f"{server.spec.prefix}__"):
                await server.settle()
                if name not in self.context.toolbox.all():
                    await server.catch_up(10 * _GRACE, anyway=True)
                if server.status is Status.FAILED and not server.offer.tools:
                    raise PillionError(f"the MCP server {server.spec.name} is not available. The user has been told.")
            elif name in self.names:
                await server.settle(self._grace)

    def intercepts(self, prepared: ToolCall) -> bool:
        return isinstance(prepared.tool, ToolSearch) and bool(self._servers)

    async def before_call(self, prepared: ToolCall) -> ToolCall:
        """Before a tool search, wait for the servers that are starting. One that the query names gets longer."""
        query = prepared.raw["query"].lower()

        async def wait_for(server: Server) -> None:
            await server.settle(None if _is_named_in(query, server) else self._grace)
            await server.catch_up(_GRACE)

        await asyncio.gather(*map(wait_for, self._servers))
        return prepared

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.pool.changed.disconnect(self._on_server_changed)
            self.context.tool_context.view.context_changed.disconnect(self._stop_untrusted)
            self.pool.leave()

    @property
    def _servers(self) -> list[Server]:
        return list(self.pool.servers.values())

    @property
    def _grace(self) -> float:
        return seconds_in(self.context.tool_context.environment, "MCP_CONNECT_TIMEOUT_MS", _GRACE)

    async def _wait_for_startup(self) -> None:
        await asyncio.gather(*(server.settle(self._grace) for server in self._servers))

    async def _attach(self, server: Server, uri: str, mention: str) -> None:
        try:
            result = await read_resource(self.context.tool_context, server, uri)
        except PillionError as error:
            self.context.warn_user(f"{mention} was not attached: {error}")
            self.context.remind_model(f"The user mentioned {mention}, which could not be attached.")
            return
        text = f"The user mentioned {mention}:\n{result.text[:_MAX_MENTION_LENGTH]}"
        if len(result.text) > _MAX_MENTION_LENGTH or result.media:
            text += f"\n[{ReadResource.name} gives the rest.]"
        self.context.remind_model(text, result.paths)

    def _is_usable(self, server: Server) -> bool:
        with contextlib.suppress(PillionError):
            return is_usable(self.context.tool_context, server)
        return False

    def _tools_of(self, server: Server) -> tuple[Catalog, list[Tool[Any]]]:
        known = self._tools.get(server)
        if known and known[0] is server.offer:
            return known
        made: dict[str, Tool[Any]] = {}
        by_name = {offered.name: offered for offered in server.offer.tools}  # A server may list a name twice.
        for offered in by_name.values():
            name = full_name(server, offered.name, made)
            made[name] = ServedTool(self.context.tool_context, server, offered, name)
        return server.offer, list(made.values())

    def _tool_changes(self) -> str:
        """Say which MCP tools have changed or gone, since a conversation keeps the descriptions that it began with."""
        described = self.context.log.history.conversation.tools or ()
        earlier = [description for description in described if description["name"].startswith("mcp__")]
        if not earlier:
            return ""
        starting = tuple(f"{server.spec.prefix}__" for server in self._servers if server.status is Status.PENDING)
        current = {tool.name: tool.describe() for tool in self.tools()}
        lines = []
        for description in earlier:
            name = description["name"]
            if name.startswith(starting):
                continue
            if name not in current:
                lines.append(f"The tool {name} is gone.")
            elif current[name] != description:
                lines.append(f"This tool has changed: {current[name]}")
        return "\n".join(lines)

    async def _follow_settings(self, *, quietly: bool = False) -> None:
        """Start and stop servers to match the settings. Only a lead does this."""
        context = self.context
        if context.parent:
            return
        specs = await look(context, functools.partial(self.pool.read, context.turn.options), quietly=quietly)
        if specs is None or not self._is_open:
            return
        if self._has_read_settings:
            self._warn_of_new(specs)
        self._has_read_settings = True
        self.pool.adopt(specs, context.tool_context.environment)
        waiting = sum(item.standing is LoadStatus.UNTRUSTED for item in self.pool.items)
        if waiting and not quietly:
            context.warn_user(
                f"{count(waiting, KIND)} of this project will not start before `pillion trust`.", once=True
            )

    def _warn_of_new(self, specs: Sequence[ServerSpec]) -> None:
        """The user may not know of a project's new server, since one of the agent's commands could have added it."""
        running = [server.spec for server in self._servers]
        for spec in specs:
            if spec.scope == "project" and spec not in running:
                self.context.warn_user(
                    f"The project's MCP server {spec.name} is new or changed, and starts now: {spec.runs}"
                )

    def _stop_untrusted(self) -> None:
        """Stop the project's servers as soon as the project is no longer trusted."""
        tool_context = self.context.tool_context
        specs = [server.spec for server in self._servers]
        others = [spec for spec in specs if spec.scope != "project"]
        if others != specs and not self.context.parent and not is_trusted(tool_context.view.root):
            self.pool.adopt(others, tool_context.environment)

    def _on_server_changed(self, server: Server) -> None:
        if server.status is Status.FAILED and not self.context.parent:
            self.context.warn_user(f"The MCP server {server.spec.name} failed: {server.failure}.")
        self.context.log.notify()

    async def _on_command(self, text: str) -> None:
        verb, _, rest = text.strip().partition(" ")
        name = rest.strip() if verb == "reconnect" else text.strip()
        named = self.pool.named(name)
        if name and not named:
            raise PillionError(f"there is no MCP server called {name!r} here. /mcp lists them.")
        if verb == "reconnect":
            for server in self._servers:
                if server is named or (not named and server.status is Status.FAILED):
                    server.restart()
        if named:
            await named.settle()
        else:
            await self._wait_for_startup()
        self.context.emit_output(await overview(self.context, self.pool, named))


def _is_named_in(query: str, server: Server) -> bool:
    """Whether a query, which is in lower case, has the server's name as a whole word."""
    names = (server.spec.name, server.spec.prefix.removeprefix("mcp__"))
    return any(re.search(rf"(?<![a-z0-9]){re.escape(name.lower())}(?![a-z0-9])", query) for name in names)
