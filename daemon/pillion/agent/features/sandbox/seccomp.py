"""A kernel filter that keeps a command from Unix sockets.

A read-only mount does not stop `connect`, and an editor, tmux, Docker or the keyring would each do as they were told.
"""

import errno
import platform
import struct

from pillion.errors import PillionError

# For each machine: its audit number, and its numbers for `socket` and `socketpair`.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425  # A ring opens sockets with no system call.
_X32 = 0x40000000  # Calls from here up are another ABI's, with other numbers.
_AF_UNIX, _AF_VSOCK, _SOCK_STREAM, _SOCK_SEQPACKET, _TYPE_MASK = 1, 40, 1, 5, 0xF
_LOAD, _AND, _IF_EQUAL, _IF_AT_LEAST, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x06
_NUMBER, _MACHINE, _FIRST_ARGUMENT, _SECOND_ARGUMENT = 0, 4, 16, 24
_ALLOW, _REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def without_unix_sockets() -> bytes:
    if platform.machine() not in _MACHINES:
        raise PillionError(f"Unix sockets cannot be blocked on {platform.machine()}. See allowAllUnixSockets.")
    machine, socket, socketpair = _MACHINES[platform.machine()]
    pair, allow, refuse = 9, 14, 15
    # An operation, its operand, and the steps to go to if it holds and if it does not. None is the next.
    steps: list[tuple[int, int, int | None, int | None]] = [
        (_LOAD, _MACHINE, None, None),
        (_IF_EQUAL, machine, None, refuse),
        (_LOAD, _NUMBER, None, None),
        (_IF_AT_LEAST, _X32, refuse, None),
        (_IF_EQUAL, _IO_URING_SETUP, refuse, None),
        (_IF_EQUAL, socket, None, pair),
        (_LOAD, _FIRST_ARGUMENT, None, None),
        (_IF_EQUAL, _AF_UNIX, refuse, None),
        (_IF_EQUAL, _AF_VSOCK, refuse, allow),
        # Programs need pairs. But one of datagrams can send to any path.
        (_IF_EQUAL, socketpair, None, allow),
        (_LOAD, _SECOND_ARGUMENT, None, None),
        (_AND, _TYPE_MASK, None, None),
        (_IF_EQUAL, _SOCK_STREAM, allow, None),
        (_IF_EQUAL, _SOCK_SEQPACKET, allow, refuse),
        (_RETURN, _ALLOW, None, None),
        (_RETURN, _REFUSE, None, None),
    ]
    return b"".join(
        struct.pack("HBBI", operation, *(to - at - 1 if to else 0 for to in jumps), operand)
        for at, (operation, operand, *jumps) in enumerate(steps)
    )
