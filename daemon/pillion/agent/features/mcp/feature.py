"""The tools, prompts and resources of MCP servers. Nothing waits for a server but what needs it."""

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
from pillion.config.servers import KIND
from pillion.errors import PillionError
from pillion.policy.settings.trust import is_trusted
from pillion.text.display import count

_GRACE = 3.0  # From a server's start: how long a script, or a search that does not name it, waits for it.
_MENTION = re.compile(r"(?<!\S)@([\w.-]+):(\S+?)(?=[.,;:!?)]*(?:\s|$))")
_MAX_MENTIONS = 30
_MAX_MENTION_LENGTH = 55_000


class Servers(Feature):
    names = (ListResources.name, ReadResource.name)

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self.pool = Pool()
        self._tools: dict[Server, tuple[Catalog, list[Tool[Any]]]] = {}
        self._is_open = False
        self._has_looked = False

    def open(self, source: str) -> None:
        if parent := self.context.parent:
            self.pool = parent.feature(Servers).pool
        self.pool.join()
        self.pool.changed.connect(self._changed)
        self.context.place.view.context_changed.connect(self._heed_trust)
        self._is_open = True

    async def prepare(self) -> None:
        await self._follow_settings(quietly=True)
        if self.context.turn.options.unattended and not self.context.parent:
            await self._give_grace()  # A script has one turn, and reads the servers' states from its first line.

    async def begin_turn(self) -> None:
        await self._follow_settings()

    def tools(self) -> Sequence[Tool[Any]]:
        self._tools = {server: self._tools_of(server) for server in self._servers}
        found = [tool for _, tools in self._tools.values() for tool in tools]
        if any(server.offer.has_resources for server in self._servers):
            found += [ListResources(self.context.place, self.pool), ReadResource(self.context.place, self.pool)]
        return found

    def commands(self) -> Mapping[str, Command]:
        own = Command("show the MCP servers, or one's tools", self._on_command, "[NAME | reconnect NAME]")
        return {"mcp": own} | {
            full_name(server, prompt.name): Command(
                prompt.description[:200],
                functools.partial(run_prompt, self.context, server, prompt),
                " ".join(f"[{name}]" for name in prompt.arguments),
            )
            for server in self._servers
            for prompt in server.offer.prompts
        }

    def live(self) -> Mapping[str, object]:
        return {"mcp_servers": [{"name": server.spec.name, "status": server.status} for server in self._servers]}

    async def on_prompt(self, text: str) -> None:
        for name, uri in list(dict.fromkeys(_MENTION.findall(text)))[:_MAX_MENTIONS]:
            if server := self.pool.named(name):
                try:
                    result = await read_resource(self.context.place, server, uri)
                except PillionError as error:
                    self.context.warn_user(f"@{name}:{uri} was not attached: {error}")
                    self.context.remind_model(f"The user mentioned @{name}:{uri}, which could not be attached.")
                    continue
                is_whole = len(result.text) <= _MAX_MENTION_LENGTH and not result.media
                rest = "" if is_whole else f"\n[{ReadResource.name} gives the rest.]"
                said = f"The user mentioned @{name}:{uri}:\n{result.text[:_MAX_MENTION_LENGTH]}{rest}"
                self.context.remind_model(said, result.paths)

    async def topics(self) -> Mapping[str, Reminder]:
        lines = []
        for server in self._servers:
            name, advice = server.spec.name, server.offer.instructions.strip()[:MAX_DESCRIPTION_LENGTH]
            if not self._is_usable(server):
                continue
            if server.status is not Status.CONNECTED and not server.offer.tools:
                is_coming = server.status is Status.PENDING
                state = "is starting. A ToolSearch that names it waits for it" if is_coming else "is not available"
                lines.append(f"The MCP server {name} {state}.")
            elif advice:
                lines.append(f"The MCP server {name} says of its own tools:\n{advice}")
        return {"MCP servers": Reminder("\n".join(lines)), "MCP tools": Reminder(self._outdated())}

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
        async def wait_for(server: Server) -> None:
            names = (server.spec.name, server.spec.prefix.removeprefix("mcp__"))
            is_named = any(re.search(rf"(?<![a-z0-9]){re.escape(one.lower())}(?![a-z0-9])", query) for one in names)
            await server.settle(None if is_named else self._grace)
            await server.catch_up(_GRACE)

        query = prepared.raw["query"].lower()
        await asyncio.gather(*map(wait_for, self._servers))
        return prepared

    def close(self) -> None:
        if self._is_open:
            self._is_open = False
            self.pool.changed.disconnect(self._changed)
            self.context.place.view.context_changed.disconnect(self._heed_trust)
            self.pool.leave()

    @property
    def _servers(self) -> list[Server]:
        return list(self.pool.servers.values())

    @property
    def _grace(self) -> float:
        return seconds_in(self.context.place.environment, "MCP_CONNECT_TIMEOUT_MS", _GRACE)

    async def _give_grace(self) -> None:
        await asyncio.gather(*(server.settle(self._grace) for server in self._servers))

    def _is_usable(self, server: Server) -> bool:
        with contextlib.suppress(PillionError):
            return is_usable(self.context.place, server)
        return False

    def _tools_of(self, server: Server) -> tuple[Catalog, list[Tool[Any]]]:
        if (known := self._tools.get(server)) and known[0] is server.offer:
            return known
        made: dict[str, Tool[Any]] = {}
        for offered in {one.name: one for one in server.offer.tools}.values():
            name = full_name(server, offered.name, made)
            made[name] = ServedTool(self.context.place, server, offered, name)
        return server.offer, list(made.values())

    def _outdated(self) -> str:
        """A history keeps the tools that it began with, so the model is told here what has become of them."""
        listed = [one for one in self.context.log.history.conversation.tools or () if one["name"].startswith("mcp__")]
        coming = tuple(f"{one.spec.prefix}__" for one in self._servers if one.status is Status.PENDING)
        now = {tool.name: tool.describe() for tool in self.tools()} if listed else {}
        return "\n".join(
            f"This tool has changed: {now[name]}" if name in now else f"The tool {name} is gone."
            for one in listed
            if now.get(name := one["name"]) != one and not name.startswith(coming)
        )

    async def _follow_settings(self, *, quietly: bool = False) -> None:
        context, read = self.context, functools.partial(self.pool.read, self.context.turn.options)
        specs = None if context.parent else await look(context, read, quietly=quietly)
        if specs is None or not self._is_open:
            return
        for spec in specs if self._has_looked else ():  # A command may have written it.
            if spec.scope == "project" and spec not in [server.spec for server in self._servers]:
                context.warn_user(
                    f"The project's MCP server {spec.name} is new or changed, and starts now: {spec.runs}"
                )
        self._has_looked = True
        self.pool.adopt(specs, context.place.environment)
        if not quietly and (waiting := sum(item.standing is LoadStatus.UNTRUSTED for item in self.pool.items)):
            context.warn_user(
                f"{count(waiting, KIND)} of this project will not start before `pillion trust`.", once=True
            )

    def _heed_trust(self) -> None:
        specs, place = [server.spec for server in self._servers], self.context.place
        others = [spec for spec in specs if spec.scope != "project"]
        if others != specs and not self.context.parent and not is_trusted(place.view.root):
            self.pool.adopt(others, place.environment)

    def _changed(self, server: Server) -> None:
        if server.status is Status.FAILED and not self.context.parent:
            self.context.warn_user(f"The MCP server {server.spec.name} failed: {server.failure}.")
        self.context.log.notify()

    async def _on_command(self, text: str) -> None:
        verb, _, rest = text.strip().partition(" ")
        name = rest.strip() if verb == "reconnect" else text.strip()
        if name and not self.pool.named(name):
            raise PillionError(f"there is no MCP server called {name!r} here. /mcp lists them.")
        named = self.pool.named(name)
        for server in self._servers if verb == "reconnect" else ():
            if server is named or (not named and server.status is Status.FAILED):
                server.restart()
        await (named.settle() if named else self._give_grace())
        self.context.emit_output(await overview(self.context, self.pool, named))
