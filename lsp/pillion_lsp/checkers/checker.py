"""One language server that the daemon runs, and restarts when it dies or hangs."""

import asyncio
import contextlib
import os
import signal
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.client import LanguageClient

from pillion import __version__, limits
from pillion.errors import PillionError
from pillion.policy.settings.checkers import CheckerSpec
from pillion.tasks import Tasks, wait_for_event
from pillion.text.content import well_formed
from pillion.text.diff import Lines
from pillion.workspace.diagnostics.model import Batch, FileDiagnostics, Freshness
from pillion.workspace.diagnostics.navigation import Location, NavigationQuery
from pillion_lsp.checkers.client import LANGUAGES, CheckerError, initialize_params, receive, request
from pillion_lsp.checkers.requests import locations_in, request_for
from pillion_lsp.framing import Frames
from pillion_lsp.protocol import convert
from pillion_lsp.protocol.diagnostics import WireDiagnostic, from_wire
from pillion_lsp.protocol.validation import converter, validate

_PUBLISH_TIMEOUT = 5.0  # Some servers publish nothing when nothing has changed.
_FIRST_PAUSE_SECONDS = 0.5
_MAX_PAUSE_SECONDS = 60.0
_HEALTHY_RUN_SECONDS = 60.0


@dataclass(eq=False, slots=True)
class _CheckedFile:
    lines: Lines
    version: int = 1
    sent: int = 0
    findings: FileDiagnostics = field(default_factory=FileDiagnostics)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    answered: asyncio.Event = field(default_factory=asyncio.Event)


class Checker:
    def __init__(self, spec: CheckerSpec, root: Path, search_path: str, on_news: Callable[[], None]) -> None:
        self.spec = spec
        self.trouble: str | None = None
        self.restarts = 0
        self.is_running = False
        self._root = root
        self._search_path = search_path
        self._on_news = on_news
        self._files: dict[Path, _CheckedFile] = {}
        self._files_changed = asyncio.Event()
        self._is_down = False
        self._line: tuple[LanguageClient, Mapping[str, object]] | None = None  # With the server's capabilities.
        self._stirred = asyncio.Event()
        self._tasks = Tasks()
        self._tasks.start(self._keep_running())

    def close(self) -> None:
        self._tasks.cancel()

    def check(self, path: Path, lines: Lines) -> FileDiagnostics:
        if (file := self._files.get(path)) is None:
            file = self._files[path] = _CheckedFile(lines)
            self._files_changed.set()
        elif file.lines is not lines and file.lines != lines:
            file.version += 1
            file.changed.set()
        file.lines = lines
        if file.findings.version == file.version:
            return file.findings
        return FileDiagnostics(freshness=Freshness.UNCHECKED if self._is_down else Freshness.PENDING)

    def drop(self, path: Path) -> None:
        if file := self._files.pop(path, None):
            file.changed.set()
            self._stir()

    async def answer(self, inquiry: NavigationQuery) -> list[Location] | None:
        """About the text that it was last given. None if the server does not offer that."""
        try:
            async with asyncio.timeout(self.spec.timeout):
                while not self._line or (self._offers(inquiry) and self._is_behind()):
                    await self._progress()
                if not self._offers(inquiry):
                    return None
                asked = asyncio.create_task(request(self._line[0], *request_for(inquiry)))
                asked.add_done_callback(lambda _: self._stir())
                try:
                    while not asked.done():
                        await self._progress()
                finally:
                    asked.cancel()
                return locations_in(asked.result(), inquiry)
        except TimeoutError:
            raise PillionError(f"it gave no answer in {self.spec.timeout:g} s") from None
        except JsonRpcException as error:  # Its message could quote a file.
            raise PillionError(f"it answered with error {error.code}") from None

    def _offers(self, inquiry: NavigationQuery) -> bool:
        return bool(self._line and self._line[1].get(f"{inquiry.topic}Provider") not in (None, False))

    def _is_behind(self) -> bool:
        return any(file.sent != file.version for file in self._files.values())

    async def _progress(self) -> None:
        if not self._is_down:
            await self._stirred.wait()
        if self._is_down:
            raise PillionError(self.trouble)

    def _stir(self) -> None:
        self._stirred.set()
        self._stirred = asyncio.Event()

    async def _keep_running(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while True:
            began, self._is_down = time.monotonic(), False
            try:
                await self._run()
            except* (CheckerError, OSError, JsonRpcException) as group:
                error = group.exceptions[0]
                self.trouble = f"it cannot run: {error.strerror}" if isinstance(error, OSError) else str(error)
            self.is_running, self._is_down = False, True
            self._line = None
            for file in self._files.values():
                file.sent = 0
            self._stir()
            self._on_news()
            pause = _FIRST_PAUSE_SECONDS if time.monotonic() - began > _HEALTHY_RUN_SECONDS else pause
            await asyncio.sleep(pause)
            pause, self.restarts = min(2 * pause, _MAX_PAUSE_SECONDS), self.restarts + 1

    async def _run(self) -> None:
        process = await asyncio.create_subprocess_exec(
            *self.spec.command,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,  # It may quote files, so it is not logged.
            cwd=self._root,
            env={**os.environ, "PATH": self._search_path},
            start_new_session=True,
        )
        assert process.stdin
        client = self._client()
        client.protocol.set_writer(process.stdin)

        async def listen() -> None:
            assert process.stdout
            frames = Frames()
            while data := await process.stdout.read(limits.MB):
                for body in frames.feed(data):
                    receive(client, body)
            raise CheckerError(f"it exited with status {await process.wait()}")

        try:
            async with asyncio.TaskGroup() as group:
                group.create_task(listen())
                offered = await self._initialize(client)
                self.is_running, self._line = True, (client, offered)
                pulls = offered.get("diagnosticProvider") not in (None, False)
                self._stir()
                followed: set[_CheckedFile] = set()
                while True:
                    self._files_changed.clear()
                    for path, file in self._files.items():
                        if file not in followed:
                            group.create_task(self._follow(client, path, file, pulls=pulls))
                    followed = set(self._files.values())
                    await self._files_changed.wait()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.stdin.close()

    def _client(self) -> LanguageClient:
        client = LanguageClient("pillion", __version__, converter_factory=converter)

        @client.feature(types.TEXT_DOCUMENT_PUBLISH_DIAGNOSTICS)
        def published(params: Any) -> None:
            path = convert.to_path(params["uri"])
            if path and (file := self._files.get(path)) and params.get("version") in (None, file.sent):
                self._take(file, _batch(params["diagnostics"]), Freshness.CHECKED)

        client.feature(types.WORKSPACE_CONFIGURATION)(lambda params: [None] * len(params["items"]))
        folders = [types.WorkspaceFolder(self._root.as_uri(), self._root.name)]
        client.feature(types.WORKSPACE_WORKSPACE_FOLDERS)(lambda _: folders)
        for method in (types.CLIENT_REGISTER_CAPABILITY, types.WINDOW_WORK_DONE_PROGRESS_CREATE):
            client.feature(method)(lambda _: None)
        return client

    async def _ask(self, client: LanguageClient, method: str, params: object) -> Any:
        try:
            async with asyncio.timeout(self.spec.timeout):
                return await request(client, method, params)
        except TimeoutError:
            raise CheckerError(f"it hung: no answer in {self.spec.timeout:g} s") from None

    async def _initialize(self, client: LanguageClient) -> Mapping[str, object]:
        """Returns the server's capabilities."""
        result = await self._ask(client, types.INITIALIZE, initialize_params(self._root))
        client.initialized(types.InitializedParams())
        offered = result.get("capabilities") if isinstance(result, dict) else None
        return offered if isinstance(offered, dict) else {}

    async def _follow(self, client: LanguageClient, path: Path, file: _CheckedFile, *, pulls: bool) -> None:
        """One version is out at a time, so even an answer that names no version describes a known text."""
        uri, is_open = path.as_uri(), False
        while self._files.get(path) is file:
            file.changed.clear()
            file.answered.clear()
            file.sent, text = file.version, well_formed("\n".join(file.lines))
            if is_open:
                target = types.VersionedTextDocumentIdentifier(file.sent, uri)
                change = types.TextDocumentContentChangeWholeDocument(text)
                client.text_document_did_change(types.DidChangeTextDocumentParams(target, [change]))
            else:
                item = types.TextDocumentItem(uri, LANGUAGES.get(path.suffix, path.suffix[1:]), file.sent, text)
                client.text_document_did_open(types.DidOpenTextDocumentParams(item))
            is_open = True
            self._stir()
            await (self._pull(client, uri, file) if pulls else self._await_push(client, file))
            await file.changed.wait()
        if is_open and path not in self._files:
            client.text_document_did_close(types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri)))

    async def _pull(self, client: LanguageClient, uri: str, file: _CheckedFile) -> None:
        params = types.DocumentDiagnosticParams(types.TextDocumentIdentifier(uri))
        try:
            report = await self._ask(client, types.TEXT_DOCUMENT_DIAGNOSTIC, params)
            self._take(file, _batch(report.get("items") if isinstance(report, dict) else None), Freshness.CHECKED)
        except JsonRpcException:
            self._take(file, Batch(), Freshness.UNCHECKED)

    async def _await_push(self, client: LanguageClient, file: _CheckedFile) -> None:
        if not await wait_for_event(file.answered, min(_PUBLISH_TIMEOUT, self.spec.timeout)):
            with contextlib.suppress(JsonRpcException):  # A live server answers even a method that it does not know.
                await self._ask(client, "$/alive", {})
            if not file.answered.is_set():
                self._take(file, Batch(), Freshness.UNCHECKED)

    def _take(self, file: _CheckedFile, batch: Batch, freshness: Freshness) -> None:
        file.findings = FileDiagnostics(batch, freshness, file.sent, time.time())
        file.answered.set()
        self._on_news()


def _batch(items: object) -> Batch:
    return Batch(tuple(from_wire(validate(list[WireDiagnostic], items), None, "utf-16")))
