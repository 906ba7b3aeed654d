"""`pillion lsp`: carries an editor's stdio to the daemon, and outlives it."""

import os
import select
import socket
import time

from pillion import dial
from pillion.errors import PillionError
from pillion_lsp.framing import Frames
from pillion_lsp.relay import Relay
from pillion_lsp.uris import link_target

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
        self._link: socket.socket | None = None
        self._linked_at = 0.0
        self._failures = 0
        self._start_again_at = 0.0

    def run(self) -> int:
        relay = self._relay
        os.set_blocking(1, False)
        while relay.exit_status is None:
            if self._link is None:
                self._connect()
            link = self._link
            daemon = [link.fileno()] if link else []
            writers = ([1] if relay.to_editor else []) + (daemon if relay.to_daemon else [])
            readable, writable, _ = select.select([0, *daemon], writers, [], None if link else _RECONNECT_INTERVAL)
            if 1 in writable:
                del relay.to_editor[: os.write(1, relay.to_editor[:_CHUNK])]
            if link:
                self._serve_daemon(link, link.fileno() in readable, link.fileno() in writable)
            if 0 in readable and (self._link or not link):  # With the daemon just gone, first get another.
                if not (data := os.read(0, _CHUNK)):
                    break
                for body in self._from_editor.feed(data):
                    relay.from_editor(body)
        self._finish()
        return relay.exit_status or 0

    def _serve_daemon(self, link: socket.socket, readable: bool, writable: bool) -> None:
        try:
            if readable:
                if not (data := link.recv(_CHUNK)):
                    raise ConnectionResetError
                for body in self._from_daemon.feed(data):
                    if isinstance(body, bytes):
                        self._relay.from_daemon(body)
            elif writable:
                del self._relay.to_daemon[: link.send(self._relay.to_daemon[:_CHUNK])]
        except BlockingIOError:
            pass
        except OSError:
            link.close()
            self._link = None
            self._relay.disconnected()
            self._back_off(time.monotonic() - self._linked_at < _EARLY_CRASH_SECONDS)

    def _connect(self) -> None:
        may_start = not self._relay.was_stopped and time.monotonic() >= self._start_again_at
        try:
            connection = dial.connect_or_start("lsp") if may_start else dial.connect("lsp")
        except PillionError as error:
            self._failures = max(self._failures, _RESTARTS_BEFORE_BACKOFF)
            self._back_off(failed=True)
            self._relay.unreachable(str(error))
            return
        if connection:
            self._link, self._linked_at = connection.socket, time.monotonic()
            self._link.setblocking(False)
            self._from_daemon = Frames(limit=1 << 40)
            self._relay.connected()

    def _back_off(self, failed: bool) -> None:
        self._failures = self._failures + 1 if failed else 0
        over = min(self._failures - _RESTARTS_BEFORE_BACKOFF, 8)
        self._start_again_at = time.monotonic() + (min(2.0 ** (over - 1), _MAX_PAUSE_SECONDS) if over > 0 else 0)

    def _finish(self) -> None:
        """Hand over the editor's last words, a save perhaps, and pass on the replies to them."""
        relay = self._relay
        if link := self._link:
            link.settimeout(2)
            try:
                link.sendall(relay.to_daemon)
                link.shutdown(socket.SHUT_WR)
            except OSError:
                pass
            while self._link and select.select([link], [], [], 2)[0]:
                self._serve_daemon(link, readable=True, writable=False)
        while relay.to_editor and select.select([], [1], [], 1)[1]:
            del relay.to_editor[: os.write(1, relay.to_editor[:_CHUNK])]


def main() -> int:
    try:
        return _Shim().run()
    except (BrokenPipeError, ConnectionResetError, KeyboardInterrupt):
        return 0
    finally:
        os.set_blocking(1, True)
