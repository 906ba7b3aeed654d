"""`pillion lsp`: the process that an editor starts. It carries stdio to the daemon, and outlives the daemon.

The shim does the I/O in one `select` loop, and `Relay` decides what is sent. The shim is in one of three states:

- Connected. Messages flow both ways. When the socket closes, the shim is disconnected.
- Disconnected. The shim connects again at once, and starts a daemon if none is running. The relay then replays the
  editor's state, so the editor never notices.
- Waiting. The shim may not start a daemon, because the last one was stopped on purpose, or because daemons keep
  crashing or failing to start and it is backing off. It looks for a running daemon every second, and keeps reading from
  the editor, whose requests the relay answers.

The loop ends when the editor sends `exit` or closes stdin.
"""

import os
import select
import socket
import time

from pillion import dial
from pillion.errors import PillionError
from pillion_lsp.framing import Frames
from pillion_lsp.relay import Relay
from pillion_lsp.uris import link_target

_STDIN = 0
_STDOUT = 1
_CHUNK = 1 << 20
_RECONNECT_INTERVAL = 1.0
_EARLY_CRASH_SECONDS = 10.0
_RESTARTS_BEFORE_BACKOFF = 5
_MAX_PAUSE_SECONDS = 30.0


class _Shim:
    def __init__(self) -> None:
        self._relay = Relay(link_target)
        self._from_editor = Frames()
        self._from_daemon = Frames()
        self._socket: socket.socket | None = None
        self._connected_at = 0.0
        self._failures = 0  # Early crashes and failed starts in a row.
        self._start_again_at = 0.0

    def run(self) -> int:
        """Relay messages until the editor leaves, and return the exit status."""
        relay = self._relay
        os.set_blocking(_STDOUT, False)
        while relay.exit_status is None:
            if self._socket is None:
                self._connect()
            daemon = self._socket
            readable, writable = self._wait_for_io()
            if _STDOUT in writable:
                self._write_to_editor()
            if daemon:
                self._serve_daemon(daemon, daemon.fileno() in readable, daemon.fileno() in writable)
                if self._socket is None:
                    continue  # The daemon has just gone. Get another before reading more from the editor.
            if _STDIN in readable:
                data = os.read(_STDIN, _CHUNK)
                if not data:
                    break
                for body in self._from_editor.feed(data):
                    relay.from_editor(body)
        self._finish()
        return relay.exit_status or 0

    def _wait_for_io(self) -> tuple[list[int], list[int]]:
        """Return the descriptors that can be read, and those that can take output that is waiting."""
        readers = [_STDIN]
        writers = [_STDOUT] if self._relay.to_editor else []
        if self._socket:
            readers.append(self._socket.fileno())
            if self._relay.to_daemon:
                writers.append(self._socket.fileno())
        timeout = None if self._socket else _RECONNECT_INTERVAL
        readable, writable, _ = select.select(readers, writers, [], timeout)
        return readable, writable

    def _write_to_editor(self) -> None:
        written = os.write(_STDOUT, self._relay.to_editor[:_CHUNK])
        del self._relay.to_editor[:written]

    def _serve_daemon(self, daemon: socket.socket, readable: bool, writable: bool) -> None:
        try:
            if readable:
                data = daemon.recv(_CHUNK)
                if not data:
                    raise ConnectionResetError
                for body in self._from_daemon.feed(data):
                    if isinstance(body, bytes):
                        self._relay.from_daemon(body)
            elif writable:
                sent = daemon.send(self._relay.to_daemon[:_CHUNK])
                del self._relay.to_daemon[:sent]
        except BlockingIOError:
            pass
        except OSError:
            daemon.close()
            self._socket = None
            self._relay.disconnected()
            self._back_off(failed=time.monotonic() - self._connected_at < _EARLY_CRASH_SECONDS)

    def _connect(self) -> None:
        may_start = not self._relay.was_stopped and time.monotonic() >= self._start_again_at
        try:
            connection = dial.connect_or_start("lsp") if may_start else dial.connect("lsp")
        except PillionError as error:
            self._failures = max(self._failures, _RESTARTS_BEFORE_BACKOFF)  # Trying again at once would not help.
            self._back_off(failed=True)
            self._relay.unreachable(str(error))
            return
        if connection:
            self._socket = connection.socket
            self._connected_at = time.monotonic()
            self._socket.setblocking(False)
            self._from_daemon = Frames(limit=1 << 40)
            self._relay.connected()

    def _back_off(self, failed: bool) -> None:
        """Set when a daemon may next be started: at once for the first few failures, then after a doubling pause."""
        self._failures = self._failures + 1 if failed else 0
        excess = min(self._failures - _RESTARTS_BEFORE_BACKOFF, 8)
        pause = min(2.0 ** (excess - 1), _MAX_PAUSE_SECONDS) if excess > 0 else 0
        self._start_again_at = time.monotonic() + pause

    def _finish(self) -> None:
        """Deliver the editor's last messages, which may include a save, and pass on the replies to them."""
        if daemon := self._socket:
            daemon.settimeout(2)
            try:
                daemon.sendall(self._relay.to_daemon)
                daemon.shutdown(socket.SHUT_WR)
            except OSError:
                pass
            while self._socket and select.select([daemon], [], [], 2)[0]:
                self._serve_daemon(daemon, readable=True, writable=False)
        while self._relay.to_editor and select.select([], [_STDOUT], [], 1)[1]:
            self._write_to_editor()


def main() -> int:
    try:
        return _Shim().run()
    except (BrokenPipeError, ConnectionResetError, KeyboardInterrupt):
        return 0
    finally:
        os.set_blocking(_STDOUT, True)
