"""`pillion attach --stdio`, which ssh runs on the machine that has the files."""

import json
import os
import queue
import threading
import time

from pillion import __version__, dial
from pillion.client.connection import SocketWire, Stopped
from pillion.client.ssh.frames import FramePipe, Verb
from pillion.errors import PillionError

_GREETING_TIMEOUT = 60.0


class _Carrier:
    """One of the near end's connections."""

    def __init__(self, pipe: FramePipe, number: int, *, wake: bool) -> None:
        self.requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._wire: SocketWire | None = None
        threading.Thread(target=self._carry, args=(pipe, number, wake), daemon=True).start()

    def close(self) -> None:
        self.requests.put(None)
        if self._wire:
            self._wire.hang_up()

    def _carry(self, pipe: FramePipe, number: int, wake: bool) -> None:
        try:
            self._wire = wire = SocketWire.reach("ssh", wake=wake)
        except (PillionError, OSError) as error:
            pipe.send(
                Verb.STOPPED if isinstance(error, Stopped) else Verb.FAILED, number, json.dumps(str(error)).encode()
            )
            return
        pipe.send(Verb.OPEN, number)
        while (request := self.requests.get()) and (reply := wire.exchange(request + b"\n")).endswith(b"\n"):
            pipe.send(Verb.CALL, number, reply)
        wire.hang_up()
        pipe.send(Verb.CLOSE, number)


def serve() -> int:
    pipe, carriers = FramePipe(0, 1), dict[int, _Carrier]()
    pipe.send(Verb.HELLO, data=json.dumps({"protocol": dial.PROTOCOL, "version": __version__}).encode())
    greeted = threading.Event()
    threading.Thread(target=lambda: greeted.wait(_GREETING_TIMEOUT) or os._exit(1), daemon=True).start()
    for verb, number, data in pipe.frames():
        if verb == Verb.HELLO:
            greeted.set()
            for job in (_beat, _watch):
                threading.Thread(target=job, args=(pipe, float(data)), daemon=True).start()
        elif verb == Verb.OPEN:
            carriers[number] = _Carrier(pipe, number, wake=data == b"wake")
        elif verb == Verb.CALL and number in carriers:
            carriers[number].requests.put(data)
        elif verb == Verb.CLOSE and number in carriers:
            carriers.pop(number).close()
    return 0


def _beat(pipe: FramePipe, period: float) -> None:
    while True:
        time.sleep(period)
        pipe.send(Verb.BEAT)


def _watch(pipe: FramePipe, period: float) -> None:
    """sshd can take hours to notice that a link is gone, and until then the session would count as attended."""
    while not pipe.is_silent(2 * period):
        time.sleep(period)
    os._exit(1)
