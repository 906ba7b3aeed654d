"""Prints to the terminal. Text from files, agents and paths is always escaped first."""

import json
import os
import sys
import time
from typing import TextIO

from pillion.text.display import printable

_ANSI_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36", "reverse": "7"}

Styled = tuple[str, str]  # Names from `_ANSI_CODES` with spaces between them, and the text to show in that style.


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(*parts: str | Styled, to: TextIO | None = None) -> None:
    """Print `parts` as one line, to standard output unless `to` is given."""
    stream = to or sys.stdout
    line = ""
    for part in parts:
        style, text = ("", part) if isinstance(part, str) else part
        codes = ";".join(_ANSI_CODES[name] for name in style.split()) if has_colour(stream) else ""
        if codes:
            line += f"\x1b[{codes}m{printable(text)}\x1b[0m"
        else:
            line += printable(text)
    print(line, file=stream, flush=True)


def complain(message: str, style: str = "red") -> None:
    """Print an error message to standard error, after the prefix "pillion:"."""
    first, *rest = message.split("\n")
    say((style, "pillion:"), " ", first, to=sys.stderr)
    for line in rest:
        say(line, to=sys.stderr)


def warn(message: str) -> None:
    complain(message, "yellow")


def warn_of_fault(fault: str | None) -> None:
    """Warn that a workspace's settings cannot be read. `fault` is the reason, or None if they can."""
    if fault:
        warn(f"{fault}.\nEditor context is withheld until the file is fixed.")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def short(path: str) -> str:
    """Return `path` relative to the working folder if it lies inside that folder, and otherwise unchanged."""
    return path.removeprefix(os.getcwd().rstrip("/") + "/")


def clock(at: float) -> str:
    """Format a timestamp in local time, with its date if it is more than twelve hours old."""
    is_recent = time.time() - at < 12 * 3600
    return time.strftime("%H:%M:%S" if is_recent else "%Y-%m-%d %H:%M", time.localtime(at))
