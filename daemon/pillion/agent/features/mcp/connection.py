"""One connection to a server, through the SDK. Every failure leaves here as a PillionError."""

import asyncio
import contextlib
import json
import re
import warnings
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from typing import Any

import httpx2
import mcp_types as types
from jsonschema import Draft202012Validator
from mcp import Client
from mcp.shared.exceptions import ConnectionClosedError, MCPDeprecationWarning, MCPError, SessionNotFoundError
from mcp_types.version import MODERN_PROTOCOL_VERSIONS
from pydantic import ValidationError

from pillion import __version__
from pillion.agent.features.mcp import transports
from pillion.agent.features.mcp.catalog import Catalog, Forgotten, OfferedPrompt, OfferedResource, OfferedTool, Piece
from pillion.config.servers import ServerSpec
from pillion.errors import PillionError, describe_invalid
from pillion.tasks import Tasks

_MAX_LISTED = 5000
_MAX_PAGES = 500
_BEFORE_LISTENING_AGAIN = 5.0
_PROPERTY = re.compile(r"[\w.-]{1,64}", re.ASCII)
_SCHEMAS = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)

warnings.simplefilter("ignore", MCPDeprecationWarning)  # Roots are, but servers of files still ask for them.


class ServerConnection:
    def __init__(self, client: Client, lost: transports.Lost) -> None:
        self._client = client
        self._lost = lost

    async def offer(self) -> Catalog:
        client, able = self._client, self._client.server_capabilities
        with self._as_ours():
            # Small servers declare no capabilities at all.
            tools = await _all(client.list_tools, "tools") if able.tools or not (able.prompts or able.resources) else []
            prompts = []
            with contextlib.suppress(MCPError, ValidationError):  # Its tools are still of use.
                prompts = await _all(client.list_prompts, "prompts") if able.prompts else []
            tools = [one for one in tools if not (one.execution and one.execution.task_support == "required")]
            checked = await asyncio.to_thread(lambda: tuple(map(_tool, tools)))
        return Catalog(client.instructions or "", checked, tuple(map(_prompt, prompts)), bool(able.resources))

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[list[Piece], bool]:
        """The answer, and whether the tool failed."""
        with self._as_ours():
            result = await self._client.call_tool(name, arguments)
        pieces = list(map(_piece, result.content))
        if result.structured_content is not None and not any(one.text for one in pieces):
            pieces.append(Piece(json.dumps(result.structured_content, ensure_ascii=False)))
        return pieces, result.is_error

    async def resources(self) -> list[OfferedResource]:
        with self._as_ours():
            fixed = await _all(self._client.list_resources, "resources")
            templates = await _all(self._client.list_resource_templates, "resource_templates")
        return [OfferedResource(str(one.uri), one.description or one.name) for one in fixed] + [
            OfferedResource(one.uri_template, one.description or one.name, is_template=True) for one in templates
        ]

    async def read(self, uri: str) -> list[Piece]:
        with self._as_ours():
            return list(map(_piece, (await self._client.read_resource(uri)).contents))

    async def prompt(self, name: str, arguments: dict[str, str]) -> list[Piece]:
        with self._as_ours():
            return [_piece(one.content) for one in (await self._client.get_prompt(name, arguments)).messages]

    @contextlib.contextmanager
    def _as_ours(self) -> Iterator[None]:
        try:
            yield
        except SessionNotFoundError:
            raise Forgotten("it has forgotten our session") from None
        except ConnectionClosedError:
            self._lost("the connection was lost", "")
            raise PillionError("the connection was lost") from None
        except Exception as error:
            raise PillionError(_cause(error)) from None


@contextlib.asynccontextmanager
async def connect(
    spec: ServerSpec, environment: Mapping[str, str], changed: Callable[[], None], lost: transports.Lost
) -> AsyncIterator[ServerConnection]:
    async def hear(message: object) -> None:
        if isinstance(message, _CHANGES):
            changed()

    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": spec.folder.as_uri()}]})

    def client(mode: str) -> Client:
        return Client(
            (transports.stdio if spec.transport == "stdio" else transports.http)(spec, environment, lost),
            mode=mode,
            client_info=types.Implementation(name="pillion", version=__version__),
            message_handler=hear,
            list_roots_callback=roots,
            validate_tool_results=False,  # The model can use a result that breaks its schema.
            cache=None,
        )

    tasks = Tasks()
    try:
        async with contextlib.AsyncExitStack() as stack:
            try:
                # Older servers on stdio crash on the newer opening, or never answer it.
                opened = await stack.enter_async_context(client("auto" if spec.transport == "http" else "legacy"))
            except Exception as error:
                refusal = _leaf(error)
                if spec.transport != "stdio" or type(refusal) is not MCPError:
                    raise
                opened = await stack.enter_async_context(client("auto"))
            if opened.protocol_version in MODERN_PROTOCOL_VERSIONS:
                tasks.start(_listen(opened, changed))
            try:
                yield ServerConnection(opened, lost)
            finally:
                tasks.cancel()
    except Exception as error:
        raise PillionError(_cause(error)) from None


async def _listen(client: Client, changed: Callable[[], None]) -> None:
    """Since the revision of 2026-07-28, a server tells of changes only on a stream that the client asks for."""
    able = client.server_capabilities
    tools, prompts = (bool(one and one.list_changed) for one in (able.tools, able.prompts))
    while tools or prompts:
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=tools, prompts_list_changed=prompts) as changes:
                tools, prompts = bool(changes.honored.tools_list_changed), bool(changes.honored.prompts_list_changed)
                changed()  # Something may have, before the stream was open.
                async for _ in changes:
                    changed()
        await asyncio.sleep(_BEFORE_LISTENING_AGAIN)


async def _all(page_of: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    found: list[Any] = []
    cursors: list[str | None] = [None]
    while len(found) <= _MAX_LISTED and len(cursors) <= _MAX_PAGES:
        try:
            page = await page_of(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return found
            raise
        found += getattr(page, field)
        if page.next_cursor in cursors or (page.next_cursor == "" and not getattr(page, field)):
            return found
        cursors.append(page.next_cursor)
    raise PillionError(f"it lists more than {_MAX_LISTED:,} {field}, or takes more than {_MAX_PAGES} pages")


def _tool(tool: types.Tool) -> OfferedTool:
    schema, keys = tool.input_schema, tool.input_schema.get("properties", {})
    is_plain = schema.get("type") == "object" and schema.keys().isdisjoint(("oneOf", "anyOf", "allOf"))
    is_plain = is_plain and _SCHEMAS.is_valid(schema) and all(map(_PROPERTY.fullmatch, keys))
    only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
    return OfferedTool(tool.name, tool.description or tool.title or "", schema, only_reads, is_plain)


def _prompt(prompt: types.Prompt) -> OfferedPrompt:
    taken = prompt.arguments or ()
    required = frozenset(one.name for one in taken if one.required)
    return OfferedPrompt(prompt.name, prompt.description or "", tuple(one.name for one in taken), required)


def _piece(content: object) -> Piece:
    match content:
        case types.TextContent():
            return Piece(content.text)
        case types.ImageContent() | types.AudioContent():
            return Piece(base64=content.data, kind=content.mime_type)
        case types.EmbeddedResource():
            return _piece(content.resource)
        case types.TextResourceContents():
            return Piece(content.text, uri=str(content.uri))
        case types.BlobResourceContents():
            return Piece(base64=content.blob, kind=content.mime_type or "", uri=str(content.uri))
        case types.ResourceLink():
            return Piece(f"[The resource {content.uri}: {content.description or content.name}]", uri=str(content.uri))
    return Piece("[Content of an unknown kind was left out.]")


def _leaf(error: BaseException) -> BaseException:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _cause(error: BaseException) -> str:
    match error := _leaf(error):
        case ValidationError():
            return f"its answer is not valid MCP ({describe_invalid(error)})"
        case httpx2.HTTPStatusError():
            return f"it answered with HTTP {error.response.status_code}"
        case httpx2.NetworkError() | httpx2.TimeoutException():
            return f"it cannot be reached ({error or type(error).__name__})"
    return str(error).rstrip(".") or type(error).__name__
