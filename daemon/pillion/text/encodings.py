"""Checks that keep a file in one encoding when new text is added to it.

A file's encoding is known only if it is valid UTF-8, or if an editor has reported it. Nothing here tries to detect one.
A "run" is an unbroken stretch of characters outside ASCII.
"""

import codecs
import re
from collections.abc import Iterable

from pillion.errors import PillionError
from pillion.text.content import UTF8, Text
from pillion.text.diff import Lines

# Splitting on this puts the ASCII stretches at even indexes, and the runs at odd ones.
_NOT_ASCII = re.compile(r"([^\x00-\x7f]+)")


def codec_named(name: str) -> str | None:
    """Return Python's name for a text encoding, or None if Python has no such codec."""
    try:
        "a".encode(name)  # This fails for codecs that are not for text, such as base64.
        codec = codecs.lookup(name).name
    except (LookupError, ValueError):
        return None
    return UTF8 if codec == "utf-8-sig" else codec


def extends_ascii(encoding: str) -> bool:
    """Whether ASCII text has the same bytes in this encoding. It does not in UTF-16."""
    return "a".encode(encoding) == b"a"


def is_utf8_instead(file: Text, encoding: str) -> bool:
    """Whether an undecoded file that is said to be in `encoding` is really UTF-8."""
    if not file.shown_as(UTF8):
        return False
    return not file.raw.isascii() or not extends_ascii(encoding)


def check_fits(file: Text, lines: Iterable[str], name: str, *, may_be_bytes: bool = False) -> None:
    """Raise PillionError if new lines cannot be written in the file's encoding.

    If that encoding is unknown, the lines may hold only ASCII and runs that the file already has. With `may_be_bytes`,
    they may also hold bytes that are not UTF-8, such as `sed` prints for that file.
    """
    if file.is_utf8:
        return
    for run in new_non_ascii(file, lines):
        if file.encoding != UTF8:
            _check_encodable(run, file.encoding, name)
        elif not may_be_bytes or Text(run).is_utf8:
            raise PillionError(
                f"{name} is not UTF-8 and its encoding is unknown, so only ASCII can be added to it. "
                "Nothing was changed. Open it, in the right encoding, in an editor that has Pillion's plugin."
            )


def new_non_ascii(file: Text, lines: Iterable[str]) -> list[str]:
    """Return the runs of non-ASCII characters that are in `lines` and nowhere in the file."""
    runs = [run for line in lines if not line.isascii() for run in _NOT_ASCII.findall(line)]
    if not runs:
        return []
    present = set(_NOT_ASCII.findall(file.raw.removeprefix("\ufeff")))
    return [run for run in runs if run not in present]


def _check_encodable(run: str, encoding: str, name: str) -> None:
    if _round_trips(run, encoding):
        return
    lacking = next((char for char in run if not _round_trips(char, encoding)), run)
    raise PillionError(f"{name} is in {encoding}, which cannot hold {lacking!r}. Nothing was changed.")


def _round_trips(text: str, encoding: str) -> bool:
    # A codec may write a look-alike in place of a character that it lacks, so the test is to read it back.
    return text.encode(encoding, "replace").decode(encoding, "replace") == text


def in_encoding_of(file: Text, proposed: Text, name: str) -> Text:
    """Decode the proposed content of `file`. Raises PillionError if it mixes encodings.

    A proposal that is not UTF-8 is taken to be bytes in the encoding that an editor reported for the file.
    """
    if proposed.encoding != UTF8 or proposed.is_utf8:
        return proposed
    if file.encoding == UTF8:
        kept_lines = set(file.lines).intersection(proposed.lines)
        if file.is_utf8 and not all(line.isascii() for line in kept_lines):
            raise PillionError(f"{name} is UTF-8, and some of the new text is not. Nothing was changed.")
        return proposed
    has_utf8_too = any(Text(run).is_utf8 for run in new_non_ascii(file.undecoded(), proposed.lines))
    decoded = proposed.read_as(file.encoding)
    if decoded is None or has_utf8_too:
        raise PillionError(
            f"the new text for {name} is neither all UTF-8 nor all {file.encoding}. Nothing was changed."
        )
    return decoded


class SeenText:
    """A record of how an editor has displayed the bytes of a file whose encoding is unknown.

    The record is learned from a buffer that holds exactly what is in the file. That is enough to follow changes on disk
    that add only ASCII. Bytes that the editor has never shown cannot be read.
    """

    def __init__(self) -> None:
        # Both map undecoded text to what the editor showed for it.
        self._tails: dict[str, str] = {}  # The rest of a line, from its first byte outside ASCII.
        self._runs: dict[str, str] = {}

    def learn(self, undecoded: Lines, shown: Lines) -> None:
        """Record that the editor shows `undecoded` as `shown`. The caller has checked this with `could_show`."""
        for line, shown_line in zip(undecoded, shown, strict=False):
            if line.isascii():
                continue
            start = len(_ascii_prefix(line))
            self._tails[line[start:]] = shown_line[start:]
            parts, shown_parts = _NOT_ASCII.split(line), _NOT_ASCII.split(shown_line)
            # In Shift-JIS and GBK a character can end in an ASCII byte. A run is then not whole characters.
            if parts[::2] == shown_parts[::2]:
                self._runs.update(zip(parts[1::2], shown_parts[1::2], strict=True))

    def read(self, undecoded: Lines) -> Lines | None:
        """Return the lines as the editor would show them, or None if it has not shown all of their bytes."""
        lines = []
        for line in undecoded:
            shown = line if line.isascii() else self._read_line(line)
            if shown is None:
                return None
            lines.append(shown)
        return lines

    def _read_line(self, line: str) -> str | None:
        start = _ascii_prefix(line)
        if (tail := self._tails.get(line[len(start) :])) is not None:
            return start + tail
        parts = _NOT_ASCII.split(line)
        if not all(run in self._runs for run in parts[1::2]):
            return None
        parts[1::2] = [self._runs[run] for run in parts[1::2]]
        return "".join(parts)


def could_show(undecoded: Lines, shown: Lines) -> bool:
    """Whether `shown` could be these lines in some encoding that extends ASCII."""
    if len(undecoded) != len(shown):
        return False
    return all(
        line == shown_line if line.isascii() else _could_show_line(line, shown_line)
        for line, shown_line in zip(undecoded, shown, strict=True)
    )


def _could_show_line(line: str, shown: str) -> bool:
    if shown.isascii() or _ascii_prefix(line) != _ascii_prefix(shown):
        return False
    end, shown_end = _NOT_ASCII.split(line)[-1], _NOT_ASCII.split(shown)[-1]
    return shown_end in (end, end[1:])  # The first byte may be the last of a character.


def _ascii_prefix(line: str) -> str:
    return _NOT_ASCII.split(line, maxsplit=1)[0]
