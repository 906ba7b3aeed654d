"""A workspace's listeners, on loopback only and behind a token. Claude Code's speaks WebSocket."""

import asyncio
import contextlib
import logging
import secrets
import socket
from collections.abc import Callable, Container, Iterable
from pathlib import Path

from websockets import Subprotocol
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from pillion import limits
from pillion.errors import PillionError
from pillion.tasks import Tasks
from pillion.workspace.view import AgentView
from pillion_bridge.claude import locks
from pillion_bridge.claude.connection import ClaudeSession
from pillion_bridge.gemini.companion import Companion
from pillion_bridge.mcp.loopback import refusal

log = logging.getLogger("pillion")

TOKEN_HEADER = "X-Claude-Code-Ide-Authorization"
_RESTORE_SECONDS = 3.0
_MCP = Subprotocol("mcp")


class Bridge:
    def __init__(
        self,
        root: Path,
        admit: Callable[[str], AgentView],
        claude_folders: Iterable[Path],
        last_port: int | None,
        reserved: Container[int],
    ) -> None:
        self._root = root
        self._admit = admit
        self._token = secrets.token_urlsafe(32)
        self._socket = _listen([*claude_folders, locks.usual_folder()], last_port, reserved)
        self.gemini = Companion(root, admit)
        self.port: int = self._socket.getsockname()[1]
        self.claude_folders: set[Path] = set()
        self.lock: Path | None = None
        self._tasks = Tasks()
        self._tasks.start(self._serve()).add_done_callback(lambda _: self._socket.close())
        self._tasks.start(self._stay_published())

    def publish(self, claude_folders: Iterable[Path]) -> None:
        """Make sure that agents which use any of these config folders find the lock file."""
        self.claude_folders.update(claude_folders)
        # Claude Code looks in its own folder and in ~/.claude, and connects to neither of two locks.
        [folder] = self.claude_folders if len(self.claude_folders) == 1 else [locks.usual_folder()]
        file = locks.lock_file(folder, self.port)
        if file != self.lock or not file.exists():
            self._withdraw()
            locks.publish(file, self._root, self._token)
            self.lock = file

    async def _stay_published(self) -> None:
        """Restore the files by which agents find this bridge. A slow timer wakes far less often than a watch would."""
        while True:
            await asyncio.sleep(_RESTORE_SECONDS)
            if self.lock:
                with contextlib.suppress(PillionError, OSError):  # `pillion doctor` reports a lock that stays gone.
                    locks.restore(self.lock, self._root, self._token)
            self.gemini.restore()

    def _withdraw(self) -> None:
        if self.lock:
            locks.withdraw(self.lock)

    def close(self) -> None:
        self._withdraw()
        self.gemini.close()
        self._tasks.cancel()

    async def _serve(self) -> None:
        server = await serve(
            self._converse,
            sock=self._socket,
            process_request=self._check,
            select_subprotocol=lambda _, offered: _MCP if _MCP in offered else None,
            compression=None,
            max_size=limits.MESSAGE_BYTES,
            max_queue=4,
            ping_interval=None,  # On loopback a dead peer closes its socket, and a suspended one is not dead.
            close_timeout=1,
            server_header=None,
        )
        try:
            await server.wait_closed()
        finally:
            server.close()

    def _check(self, connection: ServerConnection, request: Request) -> Response | None:
        refused = refusal(self.port, self._token, TOKEN_HEADER, request.headers.get_all)
        return connection.respond(refused[0], f"pillion: {refused[1]}.\n") if refused else None

    async def _converse(self, link: ServerConnection) -> None:
        async def send(message: str) -> None:
            with contextlib.suppress(ConnectionClosed):
                await link.send(message)

        agent = ClaudeSession(send, self._admit)
        log.info("an agent connected to port %d", self.port)
        try:
            with contextlib.suppress(ConnectionClosed):
                async for message in link:
                    await agent.peer.receive(message)
        finally:
            agent.close()
            log.info("an agent left port %d with code %s", self.port, link.close_code)


def _listen(claude_folders: list[Path], last_port: int | None, reserved: Container[int]) -> socket.socket:
    """Claude Code reconnects only to the port that it knew, so the last one is tried first."""
    for wanted in [last_port] * bool(last_port) + [0] * 20:
        try:
            listener = socket.create_server(("127.0.0.1", wanted), backlog=128)
        except OSError as error:
            if wanted:
                continue
            raise PillionError(f"cannot listen on loopback: {error.strerror}.") from None
        port = listener.getsockname()[1]
        if (wanted or port not in reserved) and all(locks.is_free(locks.lock_file(at, port)) for at in claude_folders):
            return listener
        listener.close()
    raise PillionError("cannot find a loopback port that no other IDE has a lock file for.")
