"""One run of `ssh`, from its greeting until it drops."""

import collections
import itertools
import json
import queue
import shlex
import subprocess
import threading
from collections.abc import Sequence

from pillion import __version__, dial
from pillion.client.connection import Dropped, Stopped
from pillion.client.ssh.frames import FramePipe, Verb
from pillion.errors import PillionError

# A command's PATH over ssh is the bare system one. Quoted once, this means the same to sh, fish and csh.
_FIND_PILLION = (
    'PATH="$PATH:$HOME/.local/bin:/opt/homebrew/bin:/usr/local/bin"; '
    "command -v pillion >/dev/null && exec pillion attach --stdio; "
    '"${SHELL:-sh}" -lc "command -v pillion" </dev/null >/dev/null 2>&1 || exit 127; '
    'exec "${SHELL:-sh}" -lc "exec pillion attach --stdio"'
)
# Whatever the host's entry says, this is no terminal session, and it opens no port.
_OPTIONS = ("-T", "-x", "-o", "ClearAllForwardings=yes", "-o", "RemoteCommand=none")
_NOT_FOUND = (126, 127)
_SSH_FAILED = 255
_REFUSALS = ("Permission denied (", "Host key verification failed")

_Frame = tuple[str, bytes] | None


class GreetingTimeout(PillionError):
    """ssh neither got through nor gave up."""


class LoginRefused(PillionError):
    """Trying again would not help, and a server may ban those who do."""


class SshWire:
    def __init__(self, pipe: FramePipe, number: int) -> None:
        self._pipe = pipe
        self._number = number
        self._is_closed = False
        self.inbox: queue.SimpleQueue[_Frame] = queue.SimpleQueue()

    def exchange(self, request: bytes) -> bytes:
        if self._is_closed:
            return b""
        verb, data = self.ask(Verb.CALL, request)
        self._is_closed |= verb != Verb.CALL
        return b"" if self._is_closed else data + b"\n"

    def ask(self, verb: Verb, data: bytes) -> tuple[str, bytes]:
        self._pipe.send(verb, self._number, data)
        if not (frame := self.inbox.get()):
            self.inbox.put(None)
            raise Dropped("the ssh link dropped.")
        return frame

    def hang_up(self) -> None:
        self.inbox.put((Verb.CLOSE, b""))
        self._pipe.send(Verb.CLOSE, self._number)


class Tunnel:
    def __init__(self, host: str, program: str | None, options: Sequence[str], heartbeat: float) -> None:
        self._host = host
        self._heartbeat = heartbeat
        self._wires: dict[int, SshWire] = {}
        self._numbers = itertools.count(1)
        self._said: collections.deque[str] = collections.deque(maxlen=20)
        self._greetings: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self.ended = threading.Event()
        command = f"{_quoted(program)} attach --stdio" if program else f"exec sh -c {shlex.quote(_FIND_PILLION)}"
        pipe = subprocess.PIPE
        try:
            self._ssh = subprocess.Popen(
                ["ssh", *_OPTIONS, *options, "--", host, command], stdin=pipe, stdout=pipe, stderr=pipe, bufsize=0
            )
        except OSError as error:
            raise PillionError(f"cannot run ssh: {error.strerror}. --ssh needs OpenSSH on PATH.") from None
        assert self._ssh.stdin
        assert self._ssh.stdout
        self._pipe = FramePipe(self._ssh.stdout.fileno(), self._ssh.stdin.fileno())
        self._hearing = threading.Thread(target=self._hear_complaints, daemon=True)
        self._hearing.start()
        threading.Thread(target=self._read, daemon=True).start()

    def greet(self, patience: float | None) -> None:
        try:
            greeting = self._greetings.get(timeout=patience)
        except queue.Empty:
            self.close()
            raise GreetingTimeout(f"{self._host} does not answer.") from None
        if greeting is None:
            raise self._why_not()
        if (far := json.loads(greeting))["protocol"] != dial.PROTOCOL:
            self.close()
            raise PillionError(
                f"{self._host} has Pillion {far['version']}, which cannot serve version {__version__}. "
                f"Upgrade it {'there' if far['protocol'] < dial.PROTOCOL else 'here'}."
            )
        self._pipe.send(Verb.HELLO, data=str(self._heartbeat).encode())
        for job in (self._beat, self._watch):
            threading.Thread(target=job, daemon=True).start()

    def wire(self, *, wake: bool) -> SshWire:
        number = next(self._numbers)
        wire = self._wires[number] = SshWire(self._pipe, number)
        if self.ended.is_set():
            wire.inbox.put(None)
        verb, data = wire.ask(Verb.OPEN, b"wake" if wake else b"")
        if verb != Verb.OPEN:
            raise (Stopped if verb == Verb.STOPPED else PillionError)(f"on {self._host}, {json.loads(data)}")
        return wire

    def close(self) -> None:
        self._end()
        self._ssh.terminate()  # Which lets it give the terminal its echo back, if it was asking for a password.

    def _end(self) -> None:
        self.ended.set()
        for wire in list(self._wires.values()):
            wire.inbox.put(None)

    def _read(self) -> None:
        for verb, number, data in self._pipe.frames():
            if verb == Verb.HELLO:
                self._greetings.put(data)
            elif wire := self._wires.get(number):
                wire.inbox.put((verb, data))
        self._end()
        self._ssh.wait()
        self._pipe.stop_sending()
        for stream in filter(None, (self._ssh.stdin, self._ssh.stdout)):
            stream.close()
        self._greetings.put(None)

    def _hear_complaints(self) -> None:
        assert self._ssh.stderr
        with self._ssh.stderr as stream:
            self._said.extend(filter(None, (line.decode(errors="replace").strip() for line in stream)))

    def _beat(self) -> None:
        while not self.ended.wait(self._heartbeat):
            self._pipe.send(Verb.BEAT)

    def _watch(self) -> None:
        while not self.ended.wait(self._heartbeat / 2):
            if self._pipe.is_silent(self._heartbeat):
                self.close()

    def _why_not(self) -> PillionError:
        self._hearing.join(1)  # A ControlMaster in the background keeps that stream open.
        host, status, said = self._host, self._ssh.returncode, list(self._said)
        if status in _NOT_FOUND:
            return PillionError(
                f"{host} has no `pillion` that ssh can run. Install it there, or name it with --ssh-pillion."
            )
        if any(line.startswith("usage: pillion") for line in said):
            return PillionError(f"the Pillion on {host} is too old for --ssh. Upgrade it there to {__version__}.")
        if status == _SSH_FAILED:
            kind = LoginRefused if any(refusal in line for line in said for refusal in _REFUSALS) else PillionError
            return kind("\n".join([f"cannot reach {host}.", *said]))
        return PillionError("\n".join([f"pillion did not start on {host}, and ssh ended with status {status}.", *said]))


def _quoted(program: str) -> str:
    """The far shell is left to expand a leading `~/`."""
    return f"~/{shlex.quote(program[2:])}" if program.startswith("~/") else shlex.quote(program)
