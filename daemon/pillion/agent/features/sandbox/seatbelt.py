"""Starts a command in the sandbox on macOS, with `sandbox-exec`. It has not been tested on a Mac."""

import json
import os
import socket

from pillion.agent.features.sandbox import proxy
from pillion.agent.features.sandbox.layout import Layout, Right
from pillion.agent.tools.jobs import Launch
from pillion.errors import PillionError
from pillion.process import ChildProcess

_PROGRAM = "/usr/bin/sandbox-exec"
# None of the services that this allows can open an application or the keychain.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm user-preference-read file-read*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"
  "com.apple.system.opendirectoryd.membership" "com.apple.system.notification_center" "com.apple.logd"
  "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))"""
# A Mac has one loopback, so a command that can reach its own servers can reach the user's too.
_LOOPBACK = """(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))"""
# Go programs need this to check a certificate. It fetches what a certificate links to, and not through our proxy.
_TRUST_SERVICE = '(allow mach-lookup (global-name "com.apple.trustd.agent"))'
# Apple's tools ignore TMPDIR and ask the system, which answers with the subfolder that this variable names.
_SUFFIX_VARIABLE = "DIRHELPER_USER_DIR_SUFFIX"
_SYSTEM_TEMPORARY = '(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/[TC]/{0}(/|$)"))'
_RULES = {
    Right.WRITE: "(allow file-read* file-write* (subpath {0}))\n(deny file-write-unlink (literal {0}))",
    Right.READ: "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))",
    Right.NONE: "(deny file-read* file-write* (subpath {0}))\n(deny network-outbound (subpath {0}))",
}


def profile(
    layout: Layout,
    port: int,
    *,
    with_unix_sockets: bool,
    with_loopback: bool = False,
    with_trust_service: bool = False,
    temporary_name: str = "",
) -> str:
    """The Seatbelt profile for a layout, with the proxy at `port`.

    In a profile the last rule that matches wins. The layout lists inner paths last, so they override outer ones.
    """
    lines = [_BASE, f'(allow network-outbound (remote ip "localhost:{port}"))']
    if with_unix_sockets:
        lines.append("(allow network* (local unix-socket) (remote unix-socket))")
    if with_loopback:
        lines.append(_LOOPBACK)
    if with_trust_service:
        lines.append(_TRUST_SERVICE)
    if temporary_name:
        lines.append(_SYSTEM_TEMPORARY.format(temporary_name))
    for path, right in layout.places.items():
        quoted_path = json.dumps(str(path), ensure_ascii=False)
        lines.append(_RULES[right].format(quoted_path))
    return "\n".join(lines)


async def start(
    launch: Launch,
    layout: Layout,
    *,
    with_unix_sockets: bool,
    with_loopback: bool = False,
    with_trust_service: bool = False,
) -> tuple[ChildProcess, socket.socket]:
    """Start a confined command, and return it with the listening socket on which it expects a proxy."""
    if not os.path.exists(_PROGRAM):
        raise PillionError(f"{_PROGRAM} is missing.")
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    temporary_name = os.path.basename(launch.environment.get("TMPDIR", ""))  # The session's own, with a random name.
    rules = profile(
        layout,
        port,
        with_unix_sockets=with_unix_sockets,
        with_loopback=with_loopback,
        with_trust_service=with_trust_service,
        temporary_name=temporary_name,
    )
    words = [_PROGRAM, "-p", rules, *launch.words]
    try:
        environment = {**launch.environment, **proxy.variables(port), _SUFFIX_VARIABLE: temporary_name}
        return await ChildProcess.start(words, launch.cwd, environment, launch.stderr), listener
    except BaseException:
        listener.close()
        raise
