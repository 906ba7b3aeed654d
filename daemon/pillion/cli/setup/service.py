"""A systemd user unit or a launchd agent, which starts the daemon at login and again after a crash."""

import os
import plistlib
import shlex
import sys
from pathlib import Path

from pillion import dial
from pillion.cli.setup import places
from pillion.cli.setup.plan import Plan
from pillion.cli.setup.rewrite import UnusableFile, rewrite
from pillion.output import say

_LABEL = "pillion.daemon"
_MARK = "Written by `pillion setup service`."
_SET_AT_LOGIN = ("HOME", "TMPDIR", "DBUS_SESSION_BUS_ADDRESS")  # The service manager has newer values than ours.
_UNIT = """\
# {mark} To change it, use `systemctl --user edit pillion`.
[Unit]
Description=Pillion

[Service]
ExecStart={command} daemon
{environment}
Restart=on-failure
RestartSec=2

[Install]
WantedBy=default.target
"""


def _file() -> Path:
    if sys.platform == "darwin":
        return Path.home() / f"Library/LaunchAgents/{_LABEL}.plist"
    return places.xdg_folder("XDG_CONFIG_HOME", ".config") / "systemd/user/pillion.service"


def plan(remove: bool) -> Plan:
    def strip(text: str) -> str:
        return "" if _MARK in text else text

    def add(text: str) -> str:
        if strip(text).strip():
            raise UnusableFile("it is not one that Pillion wrote")
        # A service starts with almost no environment, and must reach the same daemon as this shell. No key is kept.
        environment = {name: value for name, value in dial.inherited().items() if name not in _SET_AT_LOGIN}
        return (launchd_agent if sys.platform == "darwin" else systemd_unit)(places.command(), environment)

    return Plan(rewrite(_file(), strip=strip, add=None if remove else add))


def systemd_unit(command: str, environment: dict[str, str]) -> str:
    lines = "\n".join(f"Environment={_quoted(f'{name}={value}')}" for name, value in environment.items())
    return _UNIT.format(mark=_MARK, command=_quoted(command), environment=lines)


def launchd_agent(command: str, environment: dict[str, str]) -> str:
    agent = {
        "Label": _LABEL,
        "ProgramArguments": [command, "daemon"],
        "EnvironmentVariables": environment,
        "RunAtLoad": True,
        "KeepAlive": {"SuccessfulExit": False},
    }
    return plistlib.dumps(agent).decode().replace("<plist", f"<!-- {_MARK} -->\n<plist", 1)


def _quoted(text: str) -> str:
    """systemd reads C escapes inside quotes, and `%` as a specifier."""
    escapes = {"\\": "\\\\", '"': '\\"', "%": "%%", "\n": "\\n", "\r": "\\r"}
    return f'"{"".join(escapes.get(character, character) for character in text)}"'


def print_next_steps(remove: bool) -> None:
    if sys.platform == "darwin":
        domain = f"gui/{os.getuid()}"
        start, stop = (
            f"launchctl bootstrap {domain} {shlex.quote(str(_file()))}",
            f"launchctl bootout {domain}/{_LABEL}",
        )
    else:
        start, stop = "systemctl --user enable --now pillion", "systemctl --user disable --now pillion"
    say("If it was started, end it with:  " if remove else "Start it with:  ", ("bold", stop if remove else start))
    if not remove and sys.platform != "darwin":
        say("To keep it running while you are logged out:  ", ("bold", "loginctl enable-linger"))
