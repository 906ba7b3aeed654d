"""The agent's tools that reach MCP servers: one for each tool of a server, and two for resources."""

import contextlib
import fnmatch
import hashlib
import json
import re
from collections.abc import Container
from typing import Any

from pydantic import ConfigDict, Field

from pillion.agent.features.mcp.catalog import OfferedTool
from pillion.agent.features.mcp.pool import Pool
from pillion.agent.features.mcp.results import is_withheld, result_of
from pillion.agent.features.mcp.server import Server
from pillion.agent.model.reply import Block
from pillion.agent.tools.base import Input, Invocation, Result, Tool, ToolContext
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Effect
from pillion.text.display import count

MAX_DESCRIPTION_LENGTH = 2048
_MAX_NAME_LENGTH = 64
_MAX_SUBJECT_LENGTH = 2000
_RESOURCE_TIMEOUT = 30.0


def full_name(server: Server, name: str, taken: Container[str] = ()) -> str:
    """The name under which a server's tool or prompt is offered, in a form that the API accepts.

    A name that would be too long, or is already `taken`, ends in a digest of the original so that it stays distinct.
    """
    full = f"{server.spec.prefix}__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}"
    if len(full) <= _MAX_NAME_LENGTH and full not in taken:
        return full
    digest = hashlib.sha256(name.encode(errors="replace")).hexdigest()[:6]
    return f"{full[: _MAX_NAME_LENGTH - 7]}_{digest}"


def is_usable(tool_context: ToolContext, server: Server) -> bool:
    """Whether a server may be used now. Trust can be taken back, and a deny rule added, in the middle of a turn."""
    settings = tool_context.permissions.book()
    is_refused = settings.whole(Decision.DENY, f"{server.spec.prefix}__")
    return not is_refused and (server.spec.scope != "project" or settings.is_trusted)


# Accepts any arguments. `ServedTool.parse` checks them against the server's own schema.
class _Anything(Input):
    model_config = ConfigDict(extra="allow")


class ServedTool(Tool[_Anything]):
    """One tool of an MCP server."""

    input = _Anything

    def __init__(self, tool_context: ToolContext, server: Server, offered: OfferedTool, name: str) -> None:
        super().__init__(tool_context)
        self._server = server
        self._offered = offered
        self.name = name
        self.description = offered.description[:MAX_DESCRIPTION_LENGTH]
        self.is_concurrent = offered.only_reads
        self.is_deferred = not offered.suits_the_api

    def schema(self) -> Block:
        return self._offered.schema

    def parse(self, raw: object) -> _Anything:
        arguments = super().parse(raw)
        if violation := _schema_violation(self._offered.schema, raw):
            raise PillionError(f"invalid arguments: {violation}")
        return arguments

    def call(self, arguments: _Anything) -> Call:
        def matches(specifier: str) -> bool:
            key, _, pattern = specifier.partition(":")
            value = (arguments.model_extra or {}).get(key.strip())
            return value is not None and fnmatch.fnmatchcase(_as_text(value), pattern.strip())

        return Call(self.name, Effect.REACHES, matches=matches)

    def subject(self, arguments: _Anything) -> str:
        """The arguments that the user is asked to consent to. Each long value is cut, so that none is left out."""
        values_by_name = arguments.model_extra or {}
        room = _MAX_SUBJECT_LENGTH // (len(values_by_name) or 1)
        shown = []
        for key, value in values_by_name.items():
            text = json.dumps(value, ensure_ascii=False)
            if len(text) > room:
                text = text[:room] + "…"
            shown.append(f"{key}: {text}")
        return ", ".join(shown)

    async def run(self, arguments: _Anything, use: Invocation) -> Result:
        check_usable(self.tool_context, self._server)
        values_by_name = dict(arguments.model_extra or {})
        pieces, is_error = await self._server.ask(
            lambda connection: connection.call(self._offered.name, values_by_name)
        )
        return result_of(self.tool_context.view, pieces, is_error=is_error)


class _Which(Input):
    server: str = Field("", description="Only this server's")


class _Resource(Input):
    server: str
    uri: str


class ListResources(Tool[_Which]):
    """Lists the resources of one server, or of all."""

    name = "ListMcpResourcesTool"
    description = "List the resources of MCP servers."
    input = _Which
    is_deferred = True
    is_concurrent = True

    def __init__(self, tool_context: ToolContext, pool: Pool) -> None:
        super().__init__(tool_context)
        self._pool = pool

    def subject(self, arguments: _Which) -> str:
        return arguments.server

    async def run(self, arguments: _Which, use: Invocation) -> Result:
        servers = list(self._pool.servers.values())
        if arguments.server:
            servers = [_server_named(self._pool, arguments.server)]
        lines = []
        for server in servers:
            try:
                lines += await resources_of(self.tool_context, server)
            except PillionError as error:
                lines.append(str(error))
        return Result("\n".join(lines) or "There are no resources.", count(len(lines), "resource"))


class ReadResource(Tool[_Resource]):
    """Reads one resource of a server."""

    name = "ReadMcpResourceTool"
    description = "Read a resource of an MCP server."
    input = _Resource
    is_deferred = True
    is_concurrent = True

    def __init__(self, tool_context: ToolContext, pool: Pool) -> None:
        super().__init__(tool_context)
        self._pool = pool

    def call(self, arguments: _Resource) -> Call:
        """A URI is free text that goes to the server, so reading one needs permission as a tool call does."""
        server = f"server:{arguments.server}"
        return Call(
            self.name, Effect.REACHES, specifier=server, matches=lambda pattern: fnmatch.fnmatchcase(server, pattern)
        )

    def subject(self, arguments: _Resource) -> str:
        return f"{arguments.server}:{arguments.uri}"

    async def run(self, arguments: _Resource, use: Invocation) -> Result:
        return await read_resource(self.tool_context, _server_named(self._pool, arguments.server), arguments.uri)


async def resources_of(tool_context: ToolContext, server: Server) -> list[str]:
    """One line for each resource that is not withheld: how to mention it in a prompt, and its description."""
    if not (server.offer.has_resources and is_usable(tool_context, server)):
        return []
    found = await server.ask(lambda connection: connection.resources(), _RESOURCE_TIMEOUT)
    lines = []
    for resource in found:
        if is_withheld(tool_context.view, resource.uri):
            continue
        label = "(template) " if resource.is_template else ""
        description = " ".join(resource.description.split())[:200]
        lines.append(f"@{server.spec.name}:{resource.uri}  {label}{description}")
    return lines


async def read_resource(tool_context: ToolContext, server: Server, uri: str) -> Result:
    check_usable(tool_context, server)
    if is_withheld(tool_context.view, uri):
        raise PillionError("a rule denies that file.")
    pieces = await server.ask(lambda connection: connection.read(uri), _RESOURCE_TIMEOUT)
    return result_of(tool_context.view, pieces)


def check_usable(tool_context: ToolContext, server: Server) -> None:
    if not is_usable(tool_context, server):
        raise PillionError(f"the MCP server {server.spec.name} is denied by a rule, or is no longer trusted.")


def _server_named(pool: Pool, name: str) -> Server:
    if server := pool.servers.get(name):
        return server
    raise PillionError(f"there is no MCP server called {name!r}. There are: {', '.join(pool.servers)}.")


def _as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _schema_violation(schema: Block, raw: Any) -> str:
    """Describe how the arguments `raw` break `schema`, or return an empty string if they do not."""
    import jsonschema
    import referencing

    # A schema that cannot be used is left for the server to apply. With an empty registry, no `$ref` is fetched.
    with contextlib.suppress(Exception):
        validator_class = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        validator = validator_class(schema, registry=referencing.Registry())
        if error := jsonschema.exceptions.best_match(validator.iter_errors(raw)):
            location = ".".join(map(str, error.absolute_path)) or "arguments"
            return f"{location}: {error.message[-300:]}"
    return ""
