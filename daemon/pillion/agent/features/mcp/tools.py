"""A server's tools and resources, as tools of ours."""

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
_TIME_TO_READ = 30.0


def full_name(server: Server, name: str, taken: Container[str] = ()) -> str:
    """One that the API accepts. Where that would lose what sets it apart, it ends in a digest."""
    full = f"{server.spec.prefix}__{re.sub(r'[^A-Za-z0-9_-]', '_', name)}"
    if len(full) <= _MAX_NAME_LENGTH and full not in taken:
        return full
    return f"{full[: _MAX_NAME_LENGTH - 7]}_{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:6]}"


def is_usable(place: ToolContext, server: Server) -> bool:
    """Trust can be taken back, and a rule added, in the middle of a turn."""
    book = place.permissions.book()
    is_refused = book.whole(Decision.DENY, f"{server.spec.prefix}__")
    return not is_refused and (server.spec.scope != "project" or book.is_trusted)


class _Anything(Input):
    model_config = ConfigDict(extra="allow")


class ServedTool(Tool[_Anything]):
    input = _Anything

    def __init__(self, place: ToolContext, server: Server, offered: OfferedTool, name: str) -> None:
        super().__init__(place)
        self._server, self._offered = server, offered
        self.name, self.description = name, offered.description[:MAX_DESCRIPTION_LENGTH]
        self.is_concurrent = offered.only_reads
        self.is_deferred = not offered.suits_the_api

    def schema(self) -> Block:
        return self._offered.schema

    def parse(self, raw: object) -> _Anything:
        arguments = super().parse(raw)
        if fault := _fault(self._offered.schema, raw):
            raise PillionError(f"invalid arguments: {fault}")
        return arguments

    def call(self, arguments: _Anything) -> Call:
        def matches(specifier: str) -> bool:
            key, _, pattern = specifier.partition(":")
            value = (arguments.model_extra or {}).get(key.strip())
            return value is not None and fnmatch.fnmatchcase(_spelled(value), pattern.strip())

        return Call(self.name, Effect.REACHES, matches=matches)

    def subject(self, arguments: _Anything) -> str:
        """The user consents to this, so a long value is cut rather than a later one left out."""
        given = arguments.model_extra or {}
        room = _MAX_SUBJECT_LENGTH // (len(given) or 1)
        values = {key: json.dumps(value, ensure_ascii=False) for key, value in given.items()}
        return ", ".join(f"{key}: {text[:room]}{'…' * (len(text) > room)}" for key, text in values.items())

    async def run(self, arguments: _Anything, use: Invocation) -> Result:
        check_usable(self.place, self._server)
        given = dict(arguments.model_extra or {})
        pieces, is_error = await self._server.ask(lambda link: link.call(self._offered.name, given))
        return result_of(self.place.view, pieces, is_error=is_error)


class _Which(Input):
    server: str = Field("", description="Only this server's")


class _Resource(Input):
    server: str
    uri: str


class ListResources(Tool[_Which]):
    name = "ListMcpResourcesTool"
    description = "List the resources of MCP servers."
    input = _Which
    is_deferred = is_concurrent = True

    def __init__(self, place: ToolContext, pool: Pool) -> None:
        super().__init__(place)
        self._pool = pool

    def subject(self, arguments: _Which) -> str:
        return arguments.server

    async def run(self, arguments: _Which, use: Invocation) -> Result:
        lines = []
        for server in [_named(self._pool, arguments.server)] if arguments.server else [*self._pool.servers.values()]:
            try:
                lines += await resources_of(self.place, server)
            except PillionError as error:
                lines.append(str(error))
        return Result("\n".join(lines) or "There are no resources.", count(len(lines), "resource"))


class ReadResource(Tool[_Resource]):
    name = "ReadMcpResourceTool"
    description = "Read a resource of an MCP server."
    input = _Resource
    is_deferred = is_concurrent = True

    def __init__(self, place: ToolContext, pool: Pool) -> None:
        super().__init__(place)
        self._pool = pool

    def call(self, arguments: _Resource) -> Call:
        """A URI is free text that goes to the server, so it is asked about as a tool's arguments are."""
        server = f"server:{arguments.server}"
        return Call(self.name, Effect.REACHES, specifier=server, matches=lambda one: fnmatch.fnmatchcase(server, one))

    def subject(self, arguments: _Resource) -> str:
        return f"{arguments.server}:{arguments.uri}"

    async def run(self, arguments: _Resource, use: Invocation) -> Result:
        return await read_resource(self.place, _named(self._pool, arguments.server), arguments.uri)


async def resources_of(place: ToolContext, server: Server) -> list[str]:
    """Each as it is mentioned, with what it is."""
    if not (server.offer.has_resources and is_usable(place, server)):
        return []
    found = await server.ask(lambda link: link.resources(), _TIME_TO_READ)
    return [
        f"@{server.spec.name}:{one.uri}  {'(template) ' * one.is_template}{' '.join(one.description.split())[:200]}"
        for one in found
        if not is_withheld(place.view, one.uri)
    ]


async def read_resource(place: ToolContext, server: Server, uri: str) -> Result:
    check_usable(place, server)
    if is_withheld(place.view, uri):
        raise PillionError("a rule denies that file.")
    return result_of(place.view, await server.ask(lambda link: link.read(uri), _TIME_TO_READ))


def check_usable(place: ToolContext, server: Server) -> None:
    if not is_usable(place, server):
        raise PillionError(f"the MCP server {server.spec.name} is denied by a rule, or is no longer trusted.")


def _named(pool: Pool, name: str) -> Server:
    if server := pool.servers.get(name):
        return server
    raise PillionError(f"there is no MCP server called {name!r}. There are: {', '.join(pool.servers)}.")


def _spelled(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _fault(schema: Block, raw: Any) -> str:
    import jsonschema
    import referencing

    # A schema that cannot be used is left for the server to apply. With an empty registry, no `$ref` is fetched.
    with contextlib.suppress(Exception):
        kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
        if error := jsonschema.exceptions.best_match(kind(schema, registry=referencing.Registry()).iter_errors(raw)):
            return f"{'.'.join(map(str, error.absolute_path)) or 'arguments'}: {error.message[-300:]}"
    return ""
