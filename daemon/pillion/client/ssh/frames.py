"""What passes through ssh: lines of `MARK VERB NUMBER DATA`. Whatever else a login shell prints is skipped.

Each NUMBER is one connection to the daemon, so that a password is asked for only once.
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
    HELLO = "hello"  # The far end's has its protocol and version. The near end's has the heartbeat's period.
    BEAT = "beat"
    OPEN = "open"  # With `wake`, even a daemon that was stopped is started.
    CALL = "call"  # A request, or the reply to it.
    CLOSE = "close"
    STOPPED = "stopped"
    FAILED = "failed"


class FramePipe:
    def __init__(self, source: int, sink: int) -> None:
        self._source = source
        self._sink = sink
        self._writing = threading.Lock()
        self.heard_at = time.monotonic()  # Any byte counts, so a long reply on a slow link is no silence.

    def is_silent(self, period: float) -> bool:
        return time.monotonic() - self.heard_at > _MISSED_BEATS * period

    def send(self, verb: Verb, number: int = 0, data: bytes = b"") -> None:
        rest = memoryview(b"%s%s %d %s\n" % (_MARK, verb.encode(), number, data.removesuffix(b"\n")))
        with self._writing, contextlib.suppress(OSError):  # The reader finds that out too.
            while rest and self._sink >= 0:
                rest = rest[os.write(self._sink, rest) :]

    def stop_sending(self) -> None:
        """After this the descriptor may be closed, and its number used again."""
        with self._writing:
            self._sink = -1

    def frames(self) -> Iterator[tuple[str, int, bytes]]:
        pending = bytearray()
        while chunk := os.read(self._source, 1 << 20):
            self.heard_at = time.monotonic()
            pending += chunk
            if b"\n" in chunk:
                *lines, pending = pending.split(b"\n")
                for line in lines:
                    fields = bytes(line).partition(_MARK)[2].split(b" ", 2)
                    if len(fields) == 3 and fields[1].isdigit():
                        yield fields[0].decode(errors="replace"), int(fields[1]), fields[2]
