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


class _Relay:
    """Serves one of the client's connections, in a thread that passes its requests to the daemon."""

    def __init__(self, pipe: FramePipe, number: int, *, wake: bool) -> None:
        self.requests: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()  # None ends the thread.
        self._wire: SocketWire | None = None
        threading.Thread(target=self._run, args=(pipe, number, wake), daemon=True).start()

    def close(self) -> None:
        self.requests.put(None)
        if self._wire:
            self._wire.hang_up()

    def _run(self, pipe: FramePipe, number: int, wake: bool) -> None:
        try:
            self._wire = SocketWire.reach("ssh", wake=wake)
        except (PillionError, OSError) as error:
            verb = Verb.STOPPED if isinstance(error, Stopped) else Verb.FAILED
            pipe.send(verb, number, json.dumps(str(error)).encode())
            return
        pipe.send(Verb.OPEN, number)
        while request := self.requests.get():
            reply = self._wire.exchange(request + b"\n")
            if not reply.endswith(b"\n"):  # The daemon has gone.
                break
            pipe.send(Verb.CALL, number, reply)
        self._wire.hang_up()
        pipe.send(Verb.CLOSE, number)


def serve() -> int:
    """Pass calls between the frames on stdio and the daemon, until stdin closes."""
    pipe = FramePipe(source=0, sink=1)
    relays: dict[int, _Relay] = {}
    pipe.send(Verb.HELLO, data=json.dumps({"protocol": dial.PROTOCOL, "version": __version__}).encode())
    greeted = threading.Event()
    threading.Thread(target=_exit_unless_greeted, args=(greeted,), daemon=True).start()
    for verb, number, data in pipe.frames():
        if verb == Verb.HELLO:
            greeted.set()
            period = float(data)
            threading.Thread(target=_send_heartbeats, args=(pipe, period), daemon=True).start()
            threading.Thread(target=_exit_when_silent, args=(pipe, period), daemon=True).start()
        elif verb == Verb.OPEN:
            relays[number] = _Relay(pipe, number, wake=data == b"wake")
        elif verb == Verb.CALL and number in relays:
            relays[number].requests.put(data)
        elif verb == Verb.CLOSE and number in relays:
            relays.pop(number).close()
    return 0


def _exit_unless_greeted(greeted: threading.Event) -> None:
    if not greeted.wait(_GREETING_TIMEOUT):
        os._exit(1)


def _send_heartbeats(pipe: FramePipe, period: float) -> None:
    while True:
        time.sleep(period)
        pipe.send(Verb.BEAT)


def _exit_when_silent(pipe: FramePipe, period: float) -> None:
    """End the process when the client's heartbeats stop.

    sshd can take hours to notice that a link is gone, and until then the session would count as attended.
    """
    while not pipe.is_silent(2 * period):
        time.sleep(period)
    os._exit(1)
