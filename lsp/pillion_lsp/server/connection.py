"""One pygls server for each editor's connection, all in the one daemon."""

import asyncio
import enum
import functools
import json
import sys
from collections.abc import Generator
from typing import Any

import cattrs
from lsprotocol import types
from pygls.exceptions import FeatureNotificationError, JsonRpcException, JsonRpcInvalidParams
from pygls.lsp.server import LanguageServer
from pygls.protocol import LanguageServerProtocol, lsp_method

from pillion import __version__, limits
from pillion.errors import PillionError
from pillion.sessions.host import Host
from pillion.tasks import log_failure
from pillion.workspace.caller import Caller
from pillion.workspace.notices import Notice
from pillion.workspace.registry import Registry
from pillion_lsp import framing
from pillion_lsp.protocol import messages
from pillion_lsp.protocol.plain import plain_message
from pillion_lsp.protocol.validation import converter
from pillion_lsp.server import sync
from pillion_lsp.server.actions import Actions
from pillion_lsp.server.plugin import Plugin
from pillion_lsp.server.recent_buffers import RecentBuffers
from pillion_lsp.server.session import Session

_DOCUMENT_SYNC_METHODS = (types.TEXT_DOCUMENT_DID_OPEN, types.TEXT_DOCUMENT_DID_CHANGE, types.TEXT_DOCUMENT_DID_CLOSE)


@functools.cache
def _converter() -> cattrs.Converter:
    """LSP lets any enumeration grow. lsprotocol would refuse a whole `initialize` for one value that is new to it."""
    shared: cattrs.Converter = converter()

    def member(value: object, kind: type[enum.Enum]) -> enum.Enum:
        return next((one for one in kind if one.value == value), next(iter(kind)))

    for kind in vars(types).values():
        if isinstance(kind, enum.EnumType):
            shared.register_structure_hook(kind, member)
    return shared


class _Protocol(LanguageServerProtocol):
    def __init__(self, server: LanguageServer, converter: cattrs.Converter) -> None:
        super().__init__(server, converter)
        for method in _DOCUMENT_SYNC_METHODS:  # pygls's document copy breaks on form feeds, and is slow on large files.
            del self.fm.builtin_features[method]

    def structure_message(self, data: dict[str, Any]) -> Any:
        if "method" not in data or data["method"] in types.METHOD_TO_TYPES:
            return super().structure_message(data)
        return plain_message(data)

    def objection(self, method: str) -> tuple[int, str] | None:
        """Why a message is out of turn. pygls would serve one that is early, and never answer one that is late."""
        if self._shutdown:
            return framing.INVALID_REQUEST, "the server has been shut down"
        if self._workspace is None:
            is_due = method == types.INITIALIZE
            return None if is_due else (types.ErrorCodes.ServerNotInitialized, "send `initialize` first")
        return (framing.INVALID_REQUEST, "`initialize` was sent already") if method == types.INITIALIZE else None

    @lsp_method(types.EXIT)
    def lsp_exit(self, *args: Any) -> Generator[Any, Any, None]:
        """pygls would exit the process. The shim hangs up instead."""
        yield from ()


class _Server(LanguageServer):
    session: Session
    protocol: _Protocol

    def report_server_error(self, error: Exception, source: object) -> None:
        cause = sys.exception() or error  # pygls passes on a summary, while it is still handling the real one.
        if isinstance(cause, PillionError):
            self.session.client.tell(Notice(str(cause), warning=True))
        elif isinstance(cause, JsonRpcInvalidParams) and source is FeatureNotificationError:
            self.session.client.tell(Notice(f"invalid notification: {cause}", warning=True))
        elif not isinstance(cause, JsonRpcException):
            log_failure("an editor's message", cause)


class _BoundedWriter:
    """Hangs up on a shim that has stopped reading. It reconnects and replays once it goes on."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self._writer = writer

    def write(self, data: bytes) -> None:
        if self._writer.transport.get_write_buffer_size() > 2 * limits.MESSAGE_BYTES:
            self._writer.transport.abort()
        elif not self._writer.is_closing():
            self._writer.write(data)

    def close(self) -> None:
        self._writer.close()


async def serve_editor(
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
    registry: Registry,
    host: Host,
    caller: Caller,
    recent: RecentBuffers | None = None,
) -> None:
    recent = recent or RecentBuffers()
    server = _Server("pillion", __version__, protocol_cls=_Protocol, converter_factory=_converter)
    session = server.session = Session(server, registry, host, caller)
    sync.register(server, session, recent)
    Actions(session).register(server)
    Plugin(session).register(server)
    outlet = _BoundedWriter(writer)
    server.protocol.set_writer(outlet)
    frames = framing.Frames(limit=limits.LINE_BYTES)  # The shim's replay may escape more than the editor.
    try:
        while data := await reader.read(limits.MB):
            for body in frames.feed(data):
                if isinstance(body, bytes) and _dispatch(server, outlet, json.loads(body)):
                    await asyncio.sleep(0)  # A request's handler starts before the next edit moves its range.
    except asyncio.CancelledError:
        outlet.write(framing.encode(method=messages.STOPPING))
        raise
    finally:
        for document in session.client.documents.values():
            recent.closed(document)
        session.close()


def _dispatch(server: _Server, outlet: _BoundedWriter, raw: dict[str, Any]) -> bool:
    """Returns whether the message was a request."""
    is_request = "id" in raw and "method" in raw
    if "method" in raw and (objection := server.protocol.objection(raw["method"])):
        if is_request:
            outlet.write(framing.encode_error(raw["id"], *objection))
        return False
    if raw.get("error", True) is None:  # Some clients send both members of a reply, and pygls would lose the result.
        del raw["error"]
    match raw:
        case {"method": "$/cancelRequest", "params": {"id": list() | dict()}}:  # pygls would end the connection.
            raw = raw | {"params": {}}
    try:
        server.protocol.handle_message(server.protocol.structure_message(raw))
    except JsonRpcException as error:
        cause = error.__cause__
        faults = cattrs.transform_error(cause) if isinstance(cause, cattrs.BaseValidationError) else ["no such shape"]
        complaint = f"invalid {raw.get('method', 'reply')}: {'; '.join(faults[:3])}"
        if is_request:
            outlet.write(framing.encode_error(raw["id"], framing.INVALID_PARAMS, complaint))
        else:
            server.session.client.tell(Notice(complaint, warning=True))
    return is_request
