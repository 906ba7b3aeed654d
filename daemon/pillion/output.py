"""Printing. Text from files, agents and paths is always escaped before it reaches a terminal."""

import json
import os
import sys
import time
from typing import TextIO

from pillion.text.display import printable

_CODES = {"bold": "1", "dim": "2", "red": "31", "green": "32", "yellow": "33", "cyan": "36", "reverse": "7"}

Styled = tuple[str, str]  # Names from `_CODES`, and text.


def has_colour(stream: TextIO) -> bool:
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def say(*parts: str | Styled, to: TextIO | None = None) -> None:
    """Print one line."""
    stream, line = to or sys.stdout, ""
    for part in parts:
        style, text = ("", part) if isinstance(part, str) else part
        codes = ";".join(_CODES[name] for name in style.split()) if has_colour(stream) else ""
        line += f"\x1b[{codes}m{printable(text)}\x1b[0m" if codes else printable(text)
    print(line, file=stream, flush=True)


def complain(message: str, style: str = "red") -> None:
    first, *rest = message.split("\n")
    say((style, "pillion:"), " ", first, to=sys.stderr)
    for line in rest:
        say(line, to=sys.stderr)


def warn(message: str) -> None:
    complain(message, "yellow")


def warn_of_fault(fault: str | None) -> None:
    """`fault` is why a workspace's settings cannot be read, if they cannot."""
    if fault:
        warn(f"{fault}.\nEditor context is withheld until the file is fixed.")


def say_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def short(path: str) -> str:
    """A path as seen from here, if it lies below here."""
    return path.removeprefix(os.getcwd().rstrip("/") + "/")


def clock(at: float) -> str:
    return time.strftime("%H:%M:%S" if time.time() - at < 43200 else "%Y-%m-%d %H:%M", time.localtime(at))
