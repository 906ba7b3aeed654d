"""Text that a save has replaced, in a file that we cannot decode as its editor does.

Such text must never go into the buffer. Its conflict is made of the file's own bytes, keeps the whole replaced
file, and is settled on disk.
"""

import codecs
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from pillion.errors import PillionError
from pillion.text.content import Text, body
from pillion.text.diff import Change, Lines
from pillion.text.merge import merge
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk

_NAMED_BY_BOM = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


@dataclass(frozen=True, slots=True)
class Overwrite:
    """What a save has removed from a file."""

    replaced: Text
    saved: Lines
    lost: list[Change]  # These would put the replaced text back into `saved`.


async def find_overwrite(base: Text | None, replaced: Text, saved: Text) -> Overwrite:
    """Find the lines of `replaced` that `saved` lacks. `base` is the file that both came from, if that is known."""
    theirs = _in_lines(replaced)
    ours = _in_lines(saved)
    if not _can_share_a_file(theirs, ours):
        lines = body(saved.lines)
        return Overwrite(replaced, lines, [Change(0, len(lines), body(replaced.lines))])
    lines = body(ours.lines)
    if base is None:
        changes = await changes_between(lines, body(theirs.lines))
        return Overwrite(theirs, lines, [change for change in changes if change.lines])
    common = body(_in_lines(base).lines)
    merged = merge(common, await changes_between(common, lines), await changes_between(common, body(theirs.lines)))
    return Overwrite(theirs, lines, merged.missing)


async def put_back(
    disk: Disk, path: Path, replaced: Text, changes_to: Callable[[Lines], Awaitable[list[Change]]]
) -> None:
    """Write lines of `replaced` into the file. `changes_to` says where they go among the file's lines."""
    file = disk.read_undecoded(path)
    if file is None:
        raise PillionError(f"{disk.name(path)} no longer exists. Reject to dismiss this.")
    now = file.read_as(replaced.encoding) or file
    after = now.changed(await changes_to(body(now.lines)))
    if body(after.lines) == body(replaced.lines):
        after = replaced
    elif not _can_share_a_file(now, replaced):
        raise PillionError(f"the two sides of {disk.name(path)} are in different encodings, so they cannot be joined.")
    if after != file:
        disk.check_writable(path)
        disk.swap(path, file, after, None)


def _in_lines(file: Text) -> Text:
    """UTF-16 cannot be split into lines undecoded, but its byte order mark says what it is."""
    encoding = _NAMED_BY_BOM.get(file.encode()[:2])
    return (file.read_as(encoding) if encoding else None) or file


def _can_share_a_file(first: Text, second: Text) -> bool:
    if first.encoding != second.encoding or first.is_binary or second.is_binary:
        return False
    return first.is_utf8 == second.is_utf8 or first.raw.isascii() or second.raw.isascii()
