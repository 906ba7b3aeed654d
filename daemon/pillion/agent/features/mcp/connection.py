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
_LISTEN_RETRY_DELAY = 5.0
_PROPERTY_NAME = re.compile(r"[\w.-]{1,64}", re.ASCII)
_SCHEMA_VALIDATOR = Draft202012Validator(Draft202012Validator.META_SCHEMA)
_CHANGES = (types.ToolListChangedNotification, types.PromptListChangedNotification)

# Roots are deprecated, but servers that work on files still ask for them.
warnings.simplefilter("ignore", MCPDeprecationWarning)


class ServerConnection:
    """An open connection to a server. Its methods return the types of `catalog`, not the SDK's."""

    def __init__(self, client: Client, lost: transports.Lost) -> None:
        self._client = client
        self._lost = lost

    async def offer(self) -> Catalog:
        """List the server's tools and prompts."""
        client = self._client
        capabilities = client.server_capabilities
        tools = []
        prompts = []
        with self._translating_errors():
            # Small servers declare no capabilities at all.
            if capabilities.tools or not (capabilities.prompts or capabilities.resources):
                tools = await _list_all(client.list_tools, "tools")
            if capabilities.prompts:
                with contextlib.suppress(MCPError, ValidationError):  # The server's tools are still of use.
                    prompts = await _list_all(client.list_prompts, "prompts")
            tools = [tool for tool in tools if not (tool.execution and tool.execution.task_support == "required")]
            offered_tools = await asyncio.to_thread(lambda: tuple(map(_to_tool, tools)))
        offered_prompts = tuple(map(_to_prompt, prompts))
        return Catalog(client.instructions or "", offered_tools, offered_prompts, bool(capabilities.resources))

    async def call(self, name: str, arguments: dict[str, Any]) -> tuple[list[Piece], bool]:
        """Call a tool, and return its answer and whether it failed."""
        with self._translating_errors():
            result = await self._client.call_tool(name, arguments)
        pieces = list(map(_to_piece, result.content))
        if result.structured_content is not None and not any(piece.text for piece in pieces):
            pieces.append(Piece(json.dumps(result.structured_content, ensure_ascii=False)))
        return pieces, result.is_error

    async def resources(self) -> list[OfferedResource]:
        with self._translating_errors():
            fixed = await _list_all(self._client.list_resources, "resources")
            templates = await _list_all(self._client.list_resource_templates, "resource_templates")
        offered = [OfferedResource(str(resource.uri), resource.description or resource.name) for resource in fixed]
        for template in templates:
            description = template.description or template.name
            offered.append(OfferedResource(template.uri_template, description, is_template=True))
        return offered

    async def read(self, uri: str) -> list[Piece]:
        with self._translating_errors():
            result = await self._client.read_resource(uri)
            return [_to_piece(content) for content in result.contents]

    async def prompt(self, name: str, arguments: dict[str, str]) -> list[Piece]:
        with self._translating_errors():
            result = await self._client.get_prompt(name, arguments)
            return [_to_piece(message.content) for message in result.messages]

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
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
    """Open a connection. `changed` is called when the server's tools or prompts may have changed."""

    async def on_message(message: object) -> None:
        if isinstance(message, _CHANGES):
            changed()

    async def roots(context: object) -> types.ListRootsResult:
        return types.ListRootsResult.model_validate({"roots": [{"uri": spec.folder.as_uri()}]})

    def client(mode: str) -> Client:
        open_transport = transports.stdio if spec.transport == "stdio" else transports.http
        return Client(
            open_transport(spec, environment, lost),
            mode=mode,
            client_info=types.Implementation(name="pillion", version=__version__),
            message_handler=on_message,
            list_roots_callback=roots,
            validate_tool_results=False,  # The model can use a result that breaks its schema.
            cache=None,
        )

    tasks = Tasks()
    try:
        async with contextlib.AsyncExitStack() as stack:
            # Older servers on stdio crash on the newer handshake, or never answer it. So they get the older one first,
            # and the newer one only if they refuse that.
            first_mode = "auto" if spec.transport == "http" else "legacy"
            try:
                opened = await stack.enter_async_context(client(first_mode))
            except Exception as error:
                refusal = _first_error(error)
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
    """Keep a stream of changes open. Since the revision of 2026-07-28, a server announces them only on that."""
    capabilities = client.server_capabilities
    tools = bool(capabilities.tools and capabilities.tools.list_changed)
    prompts = bool(capabilities.prompts and capabilities.prompts.list_changed)
    while tools or prompts:
        with contextlib.suppress(Exception):
            async with client.listen(tools_list_changed=tools, prompts_list_changed=prompts) as changes:
                tools = bool(changes.honored.tools_list_changed)
                prompts = bool(changes.honored.prompts_list_changed)
                changed()  # Something may have changed before the stream was open.
                async for _ in changes:
                    changed()
        await asyncio.sleep(_LISTEN_RETRY_DELAY)


async def _list_all(list_page: Callable[..., Awaitable[Any]], field: str) -> list[Any]:
    """Collect `field` from every page of a listing. A server that lacks the method lists nothing."""
    found: list[Any] = []
    cursors: list[str | None] = [None]
    while len(found) <= _MAX_LISTED and len(cursors) <= _MAX_PAGES:
        try:
            page = await list_page(cursor=cursors[-1])
        except MCPError as error:
            if error.code == types.METHOD_NOT_FOUND:
                return found
            raise
        items = getattr(page, field)
        found += items
        # The last page has no cursor, and None is in `cursors`. A repeated cursor would go round in circles.
        if page.next_cursor in cursors or (page.next_cursor == "" and not items):
            return found
        cursors.append(page.next_cursor)
    raise PillionError(f"it lists more than {_MAX_LISTED:,} {field}, or takes more than {_MAX_PAGES} pages")


def _to_tool(tool: types.Tool) -> OfferedTool:
    only_reads = bool(tool.annotations and tool.annotations.read_only_hint)
    description = tool.description or tool.title or ""
    return OfferedTool(tool.name, description, tool.input_schema, only_reads, _is_accepted_by_api(tool.input_schema))


def _is_accepted_by_api(schema: dict[str, Any]) -> bool:
    """Whether the Messages API would accept this as a tool's input schema."""
    if schema.get("type") != "object" or not schema.keys().isdisjoint(("oneOf", "anyOf", "allOf")):
        return False
    if not _SCHEMA_VALIDATOR.is_valid(schema):
        return False
    return all(_PROPERTY_NAME.fullmatch(name) for name in schema.get("properties", {}))


def _to_prompt(prompt: types.Prompt) -> OfferedPrompt:
    arguments = prompt.arguments or ()
    names = tuple(argument.name for argument in arguments)
    required = frozenset(argument.name for argument in arguments if argument.required)
    return OfferedPrompt(prompt.name, prompt.description or "", names, required)


def _to_piece(content: object) -> Piece:
    match content:
        case types.TextContent():
            return Piece(content.text)
        case types.ImageContent() | types.AudioContent():
            return Piece(base64=content.data, kind=content.mime_type)
        case types.EmbeddedResource():
            return _to_piece(content.resource)
        case types.TextResourceContents():
            return Piece(content.text, uri=str(content.uri))
        case types.BlobResourceContents():
            return Piece(base64=content.blob, kind=content.mime_type or "", uri=str(content.uri))
        case types.ResourceLink():
            return Piece(f"[The resource {content.uri}: {content.description or content.name}]", uri=str(content.uri))
    return Piece("[Content of an unknown kind was left out.]")


def _first_error(error: BaseException) -> BaseException:
    """Unwrap the exception groups in which the SDK's task groups raise an error."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error


def _cause(error: BaseException) -> str:
    """An error as a clause in which "it" is the server."""
    error = _first_error(error)
    match error:
        case ValidationError():
            return f"its answer is not valid MCP ({describe_invalid(error)})"
        case httpx2.HTTPStatusError():
            return f"it answered with HTTP {error.response.status_code}"
        case httpx2.NetworkError() | httpx2.TimeoutException():
            return f"it cannot be reached ({error or type(error).__name__})"
    return str(error).rstrip(".") or type(error).__name__
