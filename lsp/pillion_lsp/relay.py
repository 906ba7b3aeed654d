"""What the shim remembers, so that a new daemon can take over unnoticed. No I/O."""

import contextlib
import json
import re

from pillion.text.buffer import Buffer
from pillion_lsp import framing
from pillion_lsp.framing import Unreadable, encode, encode_error, frame
from pillion_lsp.protocol import messages

TYPE_CHECKING = False  # Importing `typing` would slow every editor's start.
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_REPLAY_ID = "pillion-replay"
_FOLDERS_CHANGED = "workspace/didChangeWorkspaceFolders"
_DECORATION_FIELDS = {"textDocument/publishDiagnostics": "diagnostics", messages.HUNKS: "hunks"}


class _OpenDocument:
    def __init__(self, item: "dict[str, Any]") -> None:
        self.language: str = item.get("languageId", "")
        self.version: int = item["version"]
        self.buffer = Buffer(item["text"])
        self.base: dict[str, Any] | None = None  # The parameters of `pillion/base`.
        self.encoding: str | None = None  # As the plugin last reported it.
        self.link_targets: set[str] = set()  # The files whose text it may hold, since a link can be pointed elsewhere.


class Relay:
    """Feed it each side's messages, and send on whatever collects in `to_editor` and `to_daemon`."""

    def __init__(self, link_target: "Callable[[str], str | None]" = lambda _: None) -> None:
        """`link_target` says which file a URI leads to, if that is through a link."""
        self._link_target = link_target
        self.to_editor = bytearray()
        self.to_daemon = bytearray()
        self.is_connected = False
        self.was_stopped = False  # The daemon went on purpose, so it is not ours to start again.
        self.exit_status: int | None = None
        self._why_away = "the daemon is not running."
        self._initialize: dict[str, Any] | None = None
        self._is_initialized = False
        self._is_shut_down = False
        self._encoding = "utf-16"
        self._copies: dict[str, _OpenDocument] = {}
        self._editor_asked: dict[int | str, str] = {}
        self._daemon_asked: set[int | str] = set()
        self._marked: set[tuple[str, str]] = set()
        self._progress: set[int | str] = set()
        self._has_plugin = False

    def from_editor(self, body: bytes | Unreadable) -> None:
        if isinstance(body, Unreadable):
            self._skip(body)
            return
        try:
            message = json.loads(body)
        except (ValueError, RecursionError) as error:
            self.to_editor += encode_error(None, framing.PARSE_ERROR, f"the message is not JSON: {error}")
            return
        if fault := _envelope_error(message):
            id = message.get("id") if isinstance(message, dict) else None
            self.to_editor += encode_error(id if _is_id(id) else None, framing.INVALID_REQUEST, fault)
        elif self._note(message) and self.is_connected:
            self.to_daemon += frame(body)

    def from_daemon(self, body: bytes) -> None:
        message = json.loads(body)
        method, params = message.get("method"), message.get("params")
        if method == messages.STOPPING:
            self.was_stopped = True
        elif method == messages.BASE:
            if copy := self._copies.get(params["uri"]):
                copy.base = None if params["text"] is None else params
        elif message.get("id") != _REPLAY_ID:
            if key := _DECORATION_FIELDS.get(method):
                (self._marked.add if params[key] else self._marked.discard)((method, params["uri"]))
            elif method == messages.STATUS:
                self._has_plugin = True
            elif method == "$/progress":
                (self._progress.discard if params["value"]["kind"] == "end" else self._progress.add)(params["token"])
            elif method and "id" in message:
                self._daemon_asked.add(message["id"])
            elif not method and self._editor_asked.pop(message["id"], "") == "initialize" and "result" in message:
                self._encoding = message["result"]["capabilities"].get("positionEncoding", "utf-16")
            self.to_editor += frame(body)

    def connected(self) -> None:
        """Tell a new daemon everything that the old one knew."""
        self.is_connected, self.was_stopped = True, False
        if self._initialize is None:
            return
        answered = self._initialize["id"] not in self._editor_asked
        self.to_daemon += encode(**self._initialize | ({"id": _REPLAY_ID} if answered else {}))
        if self._is_initialized:
            self.to_daemon += encode(method="initialized", params={})
        for uri, copy in self._copies.items():
            if copy.base is not None:
                self.to_daemon += encode(method=messages.BASE, params=copy.base)
            if copy.link_targets:
                targets = {"uri": uri, "paths": sorted(copy.link_targets)}
                self.to_daemon += encode(method=messages.LINK_TARGETS, params=targets)
            item = {"uri": uri, "languageId": copy.language, "version": copy.version, "text": copy.buffer.text}
            self.to_daemon += encode(method="textDocument/didOpen", params={"textDocument": item})
            if copy.encoding is not None:
                self.to_daemon += encode(method=messages.ENCODING, params={"uri": uri, "encoding": copy.encoding})

    def disconnected(self) -> None:
        self.is_connected = False
        self.to_daemon.clear()
        self._daemon_asked.clear()
        asked, self._editor_asked = self._editor_asked, {}
        for id, method in asked.items():
            if method == "initialize":
                self._editor_asked[id] = method
            elif method == "shutdown":
                self.to_editor += encode(id=id, result=None)
            else:  # Editors take this code as "ask again", and show no error.
                self.to_editor += encode_error(id, framing.CONTENT_MODIFIED, "Pillion is restarting.")
        while self._marked:
            method, uri = self._marked.pop()
            self.to_editor += encode(method=method, params={"uri": uri, _DECORATION_FIELDS[method]: []})
        while self._progress:
            params = {"token": self._progress.pop(), "value": {"kind": "end"}}
            self.to_editor += encode(method="$/progress", params=params)
        if self._has_plugin:
            status = {"connected": False, "agents": [], "hunks": 0, "withheld": []}
            self.to_editor += encode(method=messages.STATUS, params=status)

    def unreachable(self, why: str) -> None:
        """No daemon can be had for now."""
        if self._is_initialized and why != self._why_away:
            self._warn(why)
        self._why_away = why
        while self._editor_asked:
            self._answer_alone(*self._editor_asked.popitem())

    def _note(self, message: "dict[str, Any]") -> bool:
        """Remember what matters of an editor's message. Returns whether the daemon should get it."""
        method = message.get("method")
        if method is None:
            awaited = message["id"] in self._daemon_asked
            self._daemon_asked.discard(message["id"])
            return awaited
        self._is_shut_down |= method == "shutdown"
        if "id" in message:
            if method == "initialize" and not self._is_initialized:
                self._initialize = message
            if self.is_connected:
                self._editor_asked[message["id"]] = method
            else:
                self._answer_alone(message["id"], method)
        elif method == "initialized":
            self._is_initialized = True
        elif method == "exit":
            self.exit_status = 0 if self._is_shut_down else 1
        elif method.startswith("textDocument/did") or method in (_FOLDERS_CHANGED, messages.ENCODING):
            # The daemon gets a malformed message too, and says what is wrong with it.
            with contextlib.suppress(LookupError, TypeError, AttributeError, ValueError):
                self._sync(method, message["params"])
        return bool(method != messages.BASE)

    def _sync(self, method: str, params: "dict[str, Any]") -> None:
        if method == _FOLDERS_CHANGED:
            self._change_folders(params["event"])
            return
        if method == messages.ENCODING:
            if isinstance(params["encoding"], str):
                self._copies[params["uri"]].encoding = params["encoding"]
            return
        item = params["textDocument"]
        if method == "textDocument/didOpen":
            self._copies[item["uri"]] = _OpenDocument(item)
        copy = self._copies[item["uri"]]
        if target := self._link_target(item["uri"]):
            copy.link_targets.add(target)
        if method == "textDocument/didClose":
            del self._copies[item["uri"]]
        elif method == "textDocument/didSave":
            copy.base = {"uri": item["uri"], "text": "\n".join(copy.buffer.lines), "encoding": copy.encoding}
        elif method == "textDocument/didChange":
            for change in params["contentChanges"]:
                span = None
                if where := change.get("range"):
                    start, end = ((where[side]["line"], where[side]["character"]) for side in ("start", "end"))
                    span = (start, end)
                copy.buffer.edit(span, change["text"], self._encoding)
            copy.version = item["version"]

    def _change_folders(self, event: "dict[str, Any]") -> None:
        """The next daemon is initialized with the folders of that moment."""
        params, gone = (self._initialize or {})["params"], {one["uri"] for one in event["removed"]}
        known = params.get("workspaceFolders") or [{"uri": uri, "name": ""} for uri in [params.get("rootUri")] if uri]
        folders = [one for one in known if one["uri"] not in gone] + event["added"]
        params.update(workspaceFolders=folders, rootUri=None, rootPath=None)

    def _answer_alone(self, id: int | str, method: str) -> None:
        if method in ("initialize", "workspace/executeCommand"):
            self.to_editor += encode_error(id, framing.REQUEST_FAILED, f"pillion: {self._why_away}")
        else:
            self.to_editor += encode(id=id, result=None)

    def _skip(self, unreadable: Unreadable) -> None:
        """A document that has missed a change is no longer known, so the daemon must let go of it."""
        self.to_editor += encode_error(None, framing.INVALID_REQUEST, unreadable.cause)
        if found := re.search(rb'"uri"\s*:\s*("[^"\\]*(?:\\/[^"\\]*)*")', unreadable.glimpse):
            uri = json.loads(found[1].decode(errors="replace"), strict=False)
            self._warn(f"{unreadable.cause}. {uri.rpartition('/')[2]} is left alone.")
            if self._copies.pop(uri, None) and self.is_connected:
                self.to_daemon += encode(method="textDocument/didClose", params={"textDocument": {"uri": uri}})

    def _warn(self, text: str) -> None:
        self.to_editor += encode(method="window/showMessage", params={"type": 2, "message": text})


def _is_id(id: object) -> bool:
    return isinstance(id, int | str) and not isinstance(id, bool)


def _envelope_error(message: object) -> str | None:
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        return 'a message must be an object with "jsonrpc": "2.0"'
    if "id" in message and not _is_id(message["id"]):
        return '"id" must be a number or a string'
    if not isinstance(message.get("method", "" if "id" in message else None), str):
        return '"method" must be a string'
    return None
