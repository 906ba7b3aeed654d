"""The far end of a link. Its source is sent there and run, so it needs nothing but Python 3.8.

It reads frames on stdin and writes them on stdout, as the package's overview describes. It must import nothing from
Pillion, so it writes Claude Code's lock file and Gemini CLI's discovery file with code of its own.
"""

from __future__ import annotations

import base64
import contextlib
import glob
import hashlib
import itertools
import json
import os
import queue
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from typing import Any

NAME = "Pillion link"
CHUNK = 1 << 16
# The stub exits after this many seconds without a frame. A command that ssh began outlives a cut connection, and its
# lock file would mislead agents.
SILENCE = 90
_MAX_QUEUED = 2048  # Chunks, for one agent that does not read.
SAMPLE_FILES = 200
_SAMPLE_BYTES = 1 << 20
_IDENTITY_FIELDS = ("ideName", "workspaceFolders", "workspacePath")


def digest(path: str) -> str:
    """A file's SHA-256 in hexadecimal, or an empty string if it is not a regular file that can be read."""
    hashed = hashlib.sha256()
    with contextlib.suppress(OSError, ValueError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                while chunk := file.read(CHUNK):
                    hashed.update(chunk)
            return hashed.hexdigest()
    return ""


def _small_files(root: str) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        for name in sorted(names):
            path = os.path.join(folder, name)
            with contextlib.suppress(OSError):
                if not os.path.islink(path) and os.path.getsize(path) <= _SAMPLE_BYTES:
                    yield path


def sample_names(root: str) -> list[str]:
    """The relative paths of the first few small files in a tree, in an order that is the same at both ends."""
    return [os.path.relpath(path, root) for path in itertools.islice(_small_files(root), SAMPLE_FILES)]


def _competing_files(path: str, content: dict[str, object]) -> Iterator[str]:
    """The files of other links to the same folder. Of two matches, an agent may choose neither."""
    folder = os.path.dirname(path)
    extension = os.path.splitext(path)[1]
    for other in glob.glob(os.path.join(glob.escape(folder), "*" + extension)):
        with contextlib.suppress(OSError, ValueError, AttributeError), open(other) as file:
            found = json.load(file)
            if other != path and all(found.get(key) == content.get(key) for key in _IDENTITY_FIELDS):
                yield other


def _publish(path: str, content: dict[str, object]) -> None:
    """Write a lock or discovery file in a private folder, and remove the files of other links to the same folder."""
    folder = os.path.dirname(path)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid() and os.stat(os.path.dirname(folder)).st_mode & 0o002:
        raise PermissionError(0, "it belongs to another user", folder)
    os.chmod(folder, 0o700)
    for other in list(_competing_files(path, content)):
        with contextlib.suppress(OSError):
            os.unlink(other)
    descriptor, temporary_file = tempfile.mkstemp(dir=folder)
    with open(descriptor, "w") as file:
        json.dump(content, file)
    os.replace(temporary_file, path)


class RemoteStub:
    """Listens for agents on loopback, and passes their bytes to and from the local end.

    The main thread handles frames. Each listener has a thread, and each agent has one for each direction.
    """

    def __init__(self) -> None:
        self._output_lock = threading.RLock()
        self._streams: dict[int, tuple[socket.socket, queue.Queue[bytes]]] = {}
        self._ids = itertools.count(1)
        self._ports: dict[str, int] = {}
        self._published: dict[str, dict[str, object]] = {}  # The content of each file, by path.

    def run(self) -> None:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, lambda *_: sys.exit(1))
        try:
            signal.alarm(SILENCE)
            for line in sys.stdin.buffer:
                signal.alarm(SILENCE)
                self._handle(json.loads(line))
        except OSError as error:
            self._send("fault", text=f"{error.filename or 'loopback'}: {error.strerror}")
        finally:
            for path in self._published:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _send(self, do: str, **fields: object) -> None:
        line = json.dumps({"do": do, **fields}).encode() + b"\n"
        with self._output_lock, contextlib.suppress(OSError):
            while line:
                written = os.write(1, line)
                line = line[written:]

    def _handle(self, frame: dict[str, Any]) -> None:
        if frame["do"] == "start":
            self._start(os.path.abspath(os.path.expanduser(frame["root"])), frame["token"])
        elif frame["do"] == "digest":
            self._send("digest", id=frame["id"], text=digest(frame["path"]))
        elif frame["do"] == "ping":
            self._restore_files()
            self._send("ping")
        elif frame["do"] in ("data", "close") and (stream := self._streams.get(frame["id"])):
            connection, inbox = stream
            try:
                inbox.put_nowait(base64.b64decode(frame.get("text", "")))  # An empty chunk ends the connection.
            except queue.Full:
                _hang_up(connection)

    def _restore_files(self) -> None:
        """Write again each published file that has gone, unless a newer link has taken its place.

        Claude Code deletes a lock whose process it cannot see, as from outside a container that shares the folder.
        """
        for path, content in self._published.items():
            if not os.path.exists(path) and not list(_competing_files(path, content)):
                with contextlib.suppress(OSError):
                    _publish(path, content)

    def _start(self, spelled_root: str, token: str) -> None:
        """Publish the listeners with a daemon's token, and report that the stub is ready.

        Each new daemon sends `start` again. The ports stay, since agents reconnect only to the port that they knew.
        """
        root = os.path.realpath(spelled_root)
        if not os.path.isdir(root):
            raise NotADirectoryError(0, "there is no such folder. --path says where the project is there", spelled_root)
        for connection, _ in list(self._streams.values()):
            _hang_up(connection)
        if not self._ports:
            self._ports = {kind: self._listen(kind) for kind in ("claude", "gemini")}
        sample = {name: digest(os.path.join(root, name)) for name in sample_names(root)}
        self._published = self._files_to_publish(root, token)
        with self._output_lock:  # `ready` must come before the `open` of any agent that finds the files.
            for path, content in self._published.items():
                _publish(path, content)
            self._send("ready", roots=[root, spelled_root], text=socket.gethostname(), ports=self._ports, sample=sample)

    def _files_to_publish(self, root: str, token: str) -> dict[str, dict[str, object]]:
        """The path and content of Claude Code's lock file, and of Gemini CLI's discovery file."""
        claude_folder = os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
        lock = os.path.join(claude_folder, "ide", f"{self._ports['claude']}.lock")
        gemini_port = self._ports["gemini"]
        gemini_folder = os.path.join(os.environ.get("TMPDIR") or "/tmp", f"gemini-ide-{os.getuid()}")
        discovery = os.path.join(gemini_folder, f"gemini-ide-server-{os.getpid()}-{gemini_port}.json")
        common: dict[str, object] = {"pid": os.getpid(), "ideName": NAME, "authToken": token}
        ide_info = {"name": "pillion", "displayName": NAME}
        return {
            lock: {**common, "workspaceFolders": [root], "transport": "ws"},
            discovery: {**common, "port": gemini_port, "workspacePath": root, "ideInfo": ide_info},
        }

    def _listen(self, kind: str) -> int:
        """Accept one kind of agent on a new loopback port, and return the port."""
        listener = socket.create_server(("127.0.0.1", 0))

        def accept() -> None:
            while True:
                with contextlib.suppress(OSError):
                    connection, _ = listener.accept()
                    threading.Thread(target=self._serve_agent, args=(connection, kind), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return int(listener.getsockname()[1])

    def _serve_agent(self, connection: socket.socket, kind: str) -> None:
        inbox: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED)

        def deliver() -> None:
            with contextlib.suppress(OSError):
                while chunk := inbox.get():
                    connection.sendall(chunk)
            _hang_up(connection)

        id = next(self._ids)
        self._streams[id] = (connection, inbox)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        delivery = threading.Thread(target=deliver, daemon=True)
        delivery.start()
        self._send("open", id=id, text=kind)
        with contextlib.suppress(OSError):
            while chunk := connection.recv(CHUNK):
                self._send("data", id=id, text=base64.b64encode(chunk).decode())
        self._send("close", id=id)
        del self._streams[id]
        _hang_up(connection)
        with contextlib.suppress(queue.Full):
            inbox.put_nowait(b"")
        delivery.join()
        connection.close()


def _hang_up(connection: socket.socket) -> None:
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    RemoteStub().run()
