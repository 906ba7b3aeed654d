"""The far end of a link. Its source is sent there and run, so it needs nothing but Python 3.8."""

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
SILENCE = 90  # Seconds. A command that ssh began outlives a cut connection, and its lock file would mislead agents.
_MAX_QUEUED = 2048  # Chunks, for one agent that does not read.
SAMPLE_FILES = 200
_SAMPLE_BYTES = 1 << 20
_IDENTITY = ("ideName", "workspaceFolders", "workspacePath")


def digest(path: str) -> str:
    """Empty for whatever is not a file that can be read."""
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
        folders[:] = sorted(one for one in folders if not one.startswith(".") and one != "node_modules")
        for path in (os.path.join(folder, name) for name in sorted(names)):
            with contextlib.suppress(OSError):
                if not os.path.islink(path) and os.path.getsize(path) <= _SAMPLE_BYTES:
                    yield path


def sample_names(root: str) -> list[str]:
    return [os.path.relpath(path, root) for path in itertools.islice(_small_files(root), SAMPLE_FILES)]


def _competing_files(path: str, content: dict[str, object]) -> Iterator[str]:
    """The files of other links to the same folder. Of two matches, an agent may choose neither."""
    for other in glob.glob(os.path.join(glob.escape(os.path.dirname(path)), "*" + os.path.splitext(path)[1])):
        with contextlib.suppress(OSError, ValueError, AttributeError), open(other) as file:
            found = json.load(file)
            if other != path and all(found.get(key) == content.get(key) for key in _IDENTITY):
                yield other


def _publish(path: str, content: dict[str, object]) -> None:
    folder = os.path.dirname(path)
    os.makedirs(folder, 0o700, exist_ok=True)
    if os.lstat(folder).st_uid != os.getuid() and os.stat(os.path.dirname(folder)).st_mode & 0o002:
        raise PermissionError(0, "it belongs to another user", folder)
    os.chmod(folder, 0o700)
    for other in list(_competing_files(path, content)):
        with contextlib.suppress(OSError):
            os.unlink(other)
    descriptor, draft = tempfile.mkstemp(dir=folder)
    with open(descriptor, "w") as file:
        json.dump(content, file)
    os.replace(draft, path)


class RemoteStub:
    def __init__(self) -> None:
        self._speaking = threading.RLock()
        self._streams: dict[int, tuple[socket.socket, queue.Queue[bytes]]] = {}
        self._ids = itertools.count(1)
        self._ports: dict[str, int] = {}
        self._published: dict[str, dict[str, object]] = {}

    def run(self) -> None:
        for number in (signal.SIGHUP, signal.SIGINT, signal.SIGTERM, signal.SIGALRM):
            signal.signal(number, lambda *_: sys.exit(1))
        try:
            signal.alarm(SILENCE)
            for line in sys.stdin.buffer:
                signal.alarm(SILENCE)
                self._obey(json.loads(line))
        except OSError as error:
            self._say("fault", text=f"{error.filename or 'loopback'}: {error.strerror}")
        finally:
            for path in self._published:
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _say(self, do: str, **fields: object) -> None:
        line = json.dumps({"do": do, **fields}).encode() + b"\n"
        with self._speaking, contextlib.suppress(OSError):
            while line:
                line = line[os.write(1, line) :]

    def _obey(self, frame: dict[str, Any]) -> None:
        if frame["do"] == "start":
            self._start(os.path.abspath(os.path.expanduser(frame["root"])), frame["token"])
        elif frame["do"] == "digest":
            self._say("digest", id=frame["id"], text=digest(frame["path"]))
        elif frame["do"] == "ping":
            # Claude Code deletes a lock whose process it cannot see, as from outside a container with this folder.
            for path, content in self._published.items():
                if not os.path.exists(path) and not list(_competing_files(path, content)):
                    with contextlib.suppress(OSError):
                        _publish(path, content)
            self._say("ping")
        elif frame["do"] in ("data", "close") and (stream := self._streams.get(frame["id"])):
            try:
                stream[1].put_nowait(base64.b64decode(frame.get("text", "")))
            except queue.Full:
                _hang_up(stream[0])

    def _start(self, spelled: str, token: str) -> None:
        """Each new daemon says this again. The ports stay, since agents reconnect only to the port that they knew."""
        if not os.path.isdir(root := os.path.realpath(spelled)):
            raise NotADirectoryError(0, "there is no such folder. --path says where the project is there", spelled)
        for link, _ in list(self._streams.values()):
            _hang_up(link)
        self._ports = self._ports or {kind: self._listen(kind) for kind in ("claude", "gemini")}
        sample = {name: digest(os.path.join(root, name)) for name in sample_names(root)}

        claude = os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude")
        lock = os.path.join(claude, "ide", f"{self._ports['claude']}.lock")
        port, temporary = self._ports["gemini"], os.environ.get("TMPDIR") or "/tmp"
        discovery = os.path.join(temporary, f"gemini-ide-{os.getuid()}", f"gemini-ide-server-{os.getpid()}-{port}.json")
        both: dict[str, object] = {"pid": os.getpid(), "ideName": NAME, "authToken": token}
        about = {"port": port, "workspacePath": root, "ideInfo": {"name": "pillion", "displayName": NAME}}
        self._published = {lock: {**both, "workspaceFolders": [root], "transport": "ws"}, discovery: {**both, **about}}
        with self._speaking:  # No agent that finds the files is announced before we are.
            for path, content in self._published.items():
                _publish(path, content)
            self._say("ready", roots=[root, spelled], text=socket.gethostname(), ports=self._ports, sample=sample)

    def _listen(self, kind: str) -> int:
        listener = socket.create_server(("127.0.0.1", 0))

        def accept() -> None:
            while True:
                with contextlib.suppress(OSError):
                    threading.Thread(target=self._carry, args=(listener.accept()[0], kind), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return int(listener.getsockname()[1])

    def _carry(self, link: socket.socket, kind: str) -> None:
        inbox: queue.Queue[bytes] = queue.Queue(_MAX_QUEUED)

        def deliver() -> None:
            with contextlib.suppress(OSError):
                while chunk := inbox.get():
                    link.sendall(chunk)
            _hang_up(link)

        id = next(self._ids)
        self._streams[id] = (link, inbox)
        link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        (delivery := threading.Thread(target=deliver, daemon=True)).start()
        self._say("open", id=id, text=kind)
        with contextlib.suppress(OSError):
            while chunk := link.recv(CHUNK):
                self._say("data", id=id, text=base64.b64encode(chunk).decode())
        self._say("close", id=id)
        del self._streams[id]
        _hang_up(link)
        with contextlib.suppress(queue.Full):
            inbox.put_nowait(b"")
        delivery.join()
        link.close()


def _hang_up(link: socket.socket) -> None:
    with contextlib.suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)


if __name__ == "__main__":
    RemoteStub().run()
