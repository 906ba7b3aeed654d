"""A seccomp filter that keeps a command from Unix sockets.

A read-only mount does not stop `connect`, and an editor, tmux, Docker or the keyring would each obey a command that
reached its socket.
"""

import errno
import platform
import struct

from pillion.errors import PillionError

# For each machine: its audit number, and its numbers for `socket` and `socketpair`.
_MACHINES = {"x86_64": (0xC000003E, 41, 53), "aarch64": (0xC00000B7, 198, 199)}
_IO_URING_SETUP = 425  # A ring opens sockets with no system call.
_X32 = 0x40000000  # Calls from here up are another ABI's, with other numbers.

# Arguments of `socket` and `socketpair`.
_AF_UNIX = 1
_AF_VSOCK = 40
_SOCK_STREAM = 1
_SOCK_SEQPACKET = 5
_TYPE_MASK = 0xF

# Opcodes of classic BPF.
_LOAD = 0x20
_AND = 0x54
_IF_EQUAL = 0x15
_IF_AT_LEAST = 0x35
_RETURN = 0x06

# Offsets into the kernel's `struct seccomp_data`, which describes the system call.
_NUMBER = 0
_MACHINE = 4
_FIRST_ARGUMENT = 16
_SECOND_ARGUMENT = 24

# What the filter returns.
_ALLOW = 0x7FFF0000
_REFUSE = 0x00050000 | errno.EPERM


def without_unix_sockets() -> bytes:
    """The filter as a compiled BPF program, for bubblewrap's `--seccomp`."""
    if platform.machine() not in _MACHINES:
        raise PillionError(f"Unix sockets cannot be blocked on {platform.machine()}. See allowAllUnixSockets.")
    machine, socket, socketpair = _MACHINES[platform.machine()]
    check_pair, allow, refuse = 9, 14, 15  # The indexes of the steps that are jumped to.
    # Each step has an opcode, an operand, and where to jump if its test holds and if it does not. None means the next.
    steps: list[tuple[int, int, int | None, int | None]] = [
        (_LOAD, _MACHINE, None, None),
        (_IF_EQUAL, machine, None, refuse),
        (_LOAD, _NUMBER, None, None),
        (_IF_AT_LEAST, _X32, refuse, None),
        (_IF_EQUAL, _IO_URING_SETUP, refuse, None),
        (_IF_EQUAL, socket, None, check_pair),
        (_LOAD, _FIRST_ARGUMENT, None, None),
        (_IF_EQUAL, _AF_UNIX, refuse, None),
        (_IF_EQUAL, _AF_VSOCK, refuse, allow),
        # Programs need socket pairs, but a datagram pair can send to any path.
        (_IF_EQUAL, socketpair, None, allow),
        (_LOAD, _SECOND_ARGUMENT, None, None),
        (_AND, _TYPE_MASK, None, None),
        (_IF_EQUAL, _SOCK_STREAM, allow, None),
        (_IF_EQUAL, _SOCK_SEQPACKET, allow, refuse),
        (_RETURN, _ALLOW, None, None),
        (_RETURN, _REFUSE, None, None),
    ]
    program = b""
    for index, (opcode, operand, if_true, if_false) in enumerate(steps):
        program += struct.pack("HBBI", opcode, _jump_offset(index, if_true), _jump_offset(index, if_false), operand)
    return program


def _jump_offset(index: int, target: int | None) -> int:
    """BPF gives a jump as the number of steps to skip."""
    return 0 if target is None else target - index - 1
