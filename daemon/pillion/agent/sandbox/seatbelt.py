"""The sandbox on macOS. It is untested there."""

import json
import os
import socket

from pillion.agent.sandbox import proxy
from pillion.agent.sandbox.layout import Layout, Right
from pillion.agent.tools.child import Child
from pillion.agent.tools.jobs import Launch
from pillion.errors import PillionError

_PROGRAM = "/usr/bin/sandbox-exec"
# No service that opens applications or the keychain is among these.
_BASE = """(version 1)
(deny default)
(allow process-exec process-fork sysctl-read ipc-posix-sem ipc-posix-shm user-preference-read file-read*)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo" "com.apple.system.logger"
  "com.apple.system.opendirectoryd.membership" "com.apple.system.notification_center" "com.apple.logd"
  "com.apple.bsd.dirhelper"))
(allow file-write-data file-ioctl (literal "/dev/null" "/dev/zero" "/dev/dtracehelper") (subpath "/dev/fd"))"""
_RULES = {
    Right.WRITE: "(allow file-read* file-write* (subpath {0}))\n(deny file-write-unlink (literal {0}))",
    Right.READ: "(allow file-read* (subpath {0}))\n(deny file-write* (subpath {0}))",
    Right.NONE: "(deny file-read* file-write* (subpath {0}))\n(deny network-outbound (subpath {0}))",
}


def profile(layout: Layout, port: int, *, with_unix_sockets: bool) -> str:
    """The last rule that matches wins, as the innermost place does."""
    lines = [_BASE, f'(allow network-outbound (remote ip "localhost:{port}"))']
    lines += ["(allow network* (local unix-socket) (remote unix-socket))"] * with_unix_sockets
    lines += [_RULES[right].format(json.dumps(str(path), ensure_ascii=False)) for path, right in layout.places.items()]
    return "\n".join(lines)


async def start(launch: Launch, layout: Layout, *, with_unix_sockets: bool) -> tuple[Child, socket.socket]:
    if not os.path.exists(_PROGRAM):
        raise PillionError(f"{_PROGRAM} is missing.")
    listener = socket.create_server(("127.0.0.1", 0))
    port = listener.getsockname()[1]
    words = [_PROGRAM, "-p", profile(layout, port, with_unix_sockets=with_unix_sockets), *launch.words]
    try:
        environment = {**launch.environment, **proxy.variables(port)}
        return await Child.start(words, launch.cwd, environment, launch.stderr), listener
    except BaseException:
        listener.close()
        raise
