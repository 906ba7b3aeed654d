"""The route through ssh. It comes back by itself after a drop."""

import atexit
import os
import random
import threading
import time
from functools import partial

from pillion.client.connection import Dropped, Route, Wire
from pillion.client.ssh.tunnel import GreetingTimeout, LoginRefused, Tunnel
from pillion.errors import PillionError
from pillion.output import warn

_HEARTBEAT_SECONDS = 5.0
_TIMEOUT = 30.0
# The terminal is in use by then, so ssh must not ask for anything on it.
_AGAIN = ("-o", "BatchMode=yes", "-o", "ConnectTimeout=10")


def _heartbeat() -> float:
    value = os.environ.get("PILLION_HEARTBEAT") or str(_HEARTBEAT_SECONDS)
    if not (value.replace(".", "", 1).isdecimal() and 0.1 <= float(value) <= 3600):
        raise PillionError(f"PILLION_HEARTBEAT must be from 0.1 to 3600 seconds, not {value!r}.")
    return float(value)


class SshRoute(Route):
    def __init__(self, host: str, program: str | None) -> None:
        if not host or host.startswith("-"):
            raise PillionError(f"--ssh takes a host as ssh does, such as me@desk, not {host!r}.")
        super().__init__(host)
        self.on_change = lambda: warn(self.trouble or f"connected to {host} again.")
        self._heartbeat = _heartbeat()
        self._dial = partial(Tunnel, host, program, heartbeat=self._heartbeat)
        self._refusal: LoginRefused | None = None
        self._dialling = threading.Lock()
        self._tunnel = self._dial(())
        atexit.register(lambda: self._tunnel.close())
        self._tunnel.greet(None)  # The user may be typing a password.

    def wire(self, *, wake: bool) -> Wire:
        while True:
            with self._dialling:
                if self._tunnel.ended.is_set():
                    self._reconnect()
                tunnel = self._tunnel
            try:
                return tunnel.wire(wake=wake)
            except Dropped:
                continue

    def _reconnect(self) -> None:
        down, pause = f"the link to {self.host} is down; reconnecting", self._heartbeat / 10
        if self._refusal:
            raise self._refusal
        self._tell(f"{down}.")
        options: tuple[str, ...] = _AGAIN
        while True:
            time.sleep(pause * random.uniform(0.5, 1))
            try:
                self._tunnel = self._dial(options)
                self._tunnel.greet(_TIMEOUT)
            except LoginRefused as error:
                self._refusal = error
                self._tell(f"ssh cannot log in to {self.host} again by itself. Leave, and run this again.")
                raise
            except GreetingTimeout:  # The user's ControlMaster may be holding on to the dead link.
                options = (*_AGAIN, "-o", "ControlPath=none")
            except PillionError as error:
                self._tell(f"{down} ({str(error).splitlines()[-1].rstrip('.')}).")
                pause = min(2 * pause, 3 * self._heartbeat)
            else:
                return self._tell(None)

    def _tell(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.on_change()
