"""The route through ssh, which reconnects by itself when the link drops."""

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
# By the time of a reconnection the terminal is in use, so ssh must not ask for anything on it.
_RECONNECT_OPTIONS = ("-o", "BatchMode=yes", "-o", "ConnectTimeout=10")


def _heartbeat_period() -> float:
    value = os.environ.get("PILLION_HEARTBEAT") or str(_HEARTBEAT_SECONDS)
    is_number = value.replace(".", "", 1).isdecimal()
    if not is_number or not 0.1 <= float(value) <= 3600:
        raise PillionError(f"PILLION_HEARTBEAT must be from 0.1 to 3600 seconds, not {value!r}.")
    return float(value)


class SshRoute(Route):
    """Reaches the daemon on another machine, through one tunnel at a time.

    The route is in one of three states:

    - Connected. The constructor logs in, and ssh may ask for a password.
    - Reconnecting. The tunnel has ended, so the next call of `wire` starts new ones, with growing pauses, until one
      works. Other threads wait for it, and `trouble` says what is wrong.
    - Refused. The host has rejected a login. This is final, and `wire` raises from then on.
    """

    def __init__(self, host: str, program: str | None) -> None:
        if not host or host.startswith("-"):
            raise PillionError(f"--ssh takes a host as ssh does, such as me@desk, not {host!r}.")
        super().__init__(host)
        self.on_change = lambda: warn(self.trouble or f"connected to {host} again.")
        self._heartbeat = _heartbeat_period()
        self._start_tunnel = partial(Tunnel, host, program, heartbeat=self._heartbeat)
        self._refusal: LoginRefused | None = None
        self._reconnect_lock = threading.Lock()
        self._tunnel = self._start_tunnel(options=())
        atexit.register(lambda: self._tunnel.close())  # Whichever tunnel is current by then.
        self._tunnel.greet(None)  # No timeout, since the user may be typing a password.

    def wire(self, *, wake: bool) -> Wire:
        while True:
            with self._reconnect_lock:
                if self._tunnel.ended.is_set():
                    self._reconnect()
                tunnel = self._tunnel
            try:
                return tunnel.wire(wake=wake)
            except Dropped:
                continue

    def _reconnect(self) -> None:
        if self._refusal:
            raise self._refusal
        message = f"the link to {self.host} is down; reconnecting"
        self._set_trouble(f"{message}.")
        pause = self._heartbeat / 10
        options: tuple[str, ...] = _RECONNECT_OPTIONS
        while True:
            time.sleep(pause * random.uniform(0.5, 1))
            try:
                self._tunnel = self._start_tunnel(options=options)
                self._tunnel.greet(_TIMEOUT)
            except LoginRefused as error:
                self._refusal = error
                self._set_trouble(f"ssh cannot log in to {self.host} again by itself. Leave, and run this again.")
                raise
            except GreetingTimeout:  # The user's ControlMaster may be holding on to the dead link.
                options = (*_RECONNECT_OPTIONS, "-o", "ControlPath=none")
            except PillionError as error:
                cause = str(error).splitlines()[-1].rstrip(".")
                self._set_trouble(f"{message} ({cause}).")
                pause = min(2 * pause, 3 * self._heartbeat)
            else:
                self._set_trouble(None)
                return

    def _set_trouble(self, trouble: str | None) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self.on_change()
