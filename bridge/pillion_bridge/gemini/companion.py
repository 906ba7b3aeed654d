"""A workspace's listener for Gemini CLI."""

import asyncio
import contextlib
import os
import secrets
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

from pillion.errors import PillionError
from pillion.tasks import Tasks
from pillion.workspace.view import AgentView
from pillion_bridge.gemini import discovery

if TYPE_CHECKING:
    from pillion_bridge.gemini.http import Endpoint


class Companion:
    """Listens on loopback and keeps the discovery files in place. The HTTP server is loaded at the first connection."""

    def __init__(self, root: Path, admit: Callable[[str], AgentView]) -> None:
        self._root = root
        self._admit = admit
        self._token = secrets.token_urlsafe(32)
        try:
            self._socket = socket.create_server(("127.0.0.1", 0), backlog=128)
        except OSError as error:
            raise PillionError(f"cannot listen on loopback: {error.strerror}.") from None
        self.port: int = self._socket.getsockname()[1]
        self._files: dict[Path, Path] = {}  # The discovery file in each temporary folder.
        self._endpoint: Endpoint | None = None
        self._tasks = Tasks()
        listening = self._tasks.start(self._listen())
        listening.add_done_callback(lambda _: self._socket.close())

    @property
    def file(self) -> Path | None:
        """The first discovery file that still exists."""
        return next((file for file in self._files.values() if file.exists()), None)

    @property
    def files(self) -> list[Path]:
        """Every discovery file that has been published, whether or not it still exists."""
        return list(self._files.values())

    def publish(self, temporary: Path) -> None:
        """Make sure that a Gemini CLI with this temporary folder finds us."""
        if temporary not in self._files or not self._files[temporary].exists():
            self._files[temporary] = discovery.publish(temporary, self._root, self.port, self._token)
            discovery.sweep(temporary)

    def restore(self) -> None:
        """Write again each discovery file that is gone or damaged, unless its temporary folder has gone too."""
        for temporary in self._files:
            if os.path.isdir(temporary):
                with contextlib.suppress(PillionError, OSError):  # `pillion gemini` says why.
                    discovery.publish(temporary, self._root, self.port, self._token)

    def close(self) -> None:
        for file in self._files.values():
            with contextlib.suppress(OSError):
                file.unlink()
        self._tasks.cancel()
        if self._endpoint:
            self._endpoint.close()

    async def _listen(self) -> None:
        server = await asyncio.start_server(self._accept, sock=self._socket)
        try:
            await asyncio.Event().wait()
        finally:
            server.close()

    def _accept(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        if self._endpoint is None:
            from pillion_bridge.gemini.http import Endpoint
            from pillion_bridge.gemini.session import GeminiSession

            self._endpoint = Endpoint(self._token, lambda send: GeminiSession(send, self._admit, self._find_process))
        serving = self._tasks.start(self._endpoint.serve(reader, writer))
        serving.add_done_callback(lambda _: writer.close())

    async def _find_process(self, client_port: int) -> tuple[int, Path] | None:
        return await asyncio.to_thread(_gemini_at, client_port, self.port)


def _gemini_at(client_port: int, port: int) -> tuple[int, Path] | None:
    """The id and working directory of the Gemini CLI that is connected from `client_port`.

    Gemini CLI reports neither, so its process is found by its end of the connection.
    """
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.uids().real != os.getuid() or not any("gemini" in word for word in process.cmdline()):
                continue
            for connection in process.net_connections("tcp"):
                if connection.raddr and (connection.laddr.port, connection.raddr.port) == (client_port, port):
                    return process.pid, Path(process.cwd())
    return None
