"""The frames that pass through ssh. Each is one line: `MARK VERB NUMBER DATA`.

MARK sets frames apart from whatever else a login shell prints, which is skipped. Each NUMBER stands for one connection
to the daemon. All connections share one ssh process, so that the user is asked for a password only once.
"""

import contextlib
import enum
import os
import threading
import time
from collections.abc import Iterator

_MARK = b"\x1epillion "
_MISSED_BEATS = 3


class Verb(enum.StrEnum):
    """The kind of a frame. The client is the end that runs ssh, and the server is the end that has the daemon."""

    HELLO = "hello"  # From the server, its protocol and version. From the client, the heartbeat's period.
    BEAT = "beat"
    OPEN = "open"  # Asks for a connection, or confirms it. With the data `wake`, even a stopped daemon is started.
    CALL = "call"  # A request, or the reply to it.
    CLOSE = "close"
    STOPPED = "stopped"  # Refuses OPEN, because the daemon was stopped.
    FAILED = "failed"  # Refuses OPEN for any other reason.


class FramePipe:
    """Reads frames from one file descriptor, and writes frames to another. Any thread may send."""

    def __init__(self, source: int, sink: int) -> None:
        self._source = source
        self._sink = sink
        self._write_lock = threading.Lock()
        # When the last byte arrived. Any byte counts, so that a long reply on a slow link is not taken for silence.
        self.heard_at = time.monotonic()

    def is_silent(self, period: float) -> bool:
        """Whether the other end has missed several heartbeats of this period."""
        return time.monotonic() - self.heard_at > _MISSED_BEATS * period

    def send(self, verb: Verb, number: int = 0, data: bytes = b"") -> None:
        unsent = memoryview(b"%s%s %d %s\n" % (_MARK, verb.encode(), number, data.removesuffix(b"\n")))
        with self._write_lock, contextlib.suppress(OSError):  # The reading thread notices a broken link too.
            while unsent and self._sink >= 0:
                written = os.write(self._sink, unsent)
                unsent = unsent[written:]

    def stop_sending(self) -> None:
        """Discard all later frames, so that the descriptor can safely be closed and its number used again."""
        with self._write_lock:
            self._sink = -1

    def frames(self) -> Iterator[tuple[str, int, bytes]]:
        """Yield the verb, number and data of each frame, until the other end closes."""
        pending = bytearray()
        while chunk := os.read(self._source, 1 << 20):
            self.heard_at = time.monotonic()
            pending += chunk
            if b"\n" not in chunk:
                continue
            *lines, pending = pending.split(b"\n")
            for line in lines:
                _, _, frame = bytes(line).partition(_MARK)
                match frame.split(b" ", 2):
                    case [verb, number, data] if number.isdigit():
                        yield verb.decode(errors="replace"), int(number), data
