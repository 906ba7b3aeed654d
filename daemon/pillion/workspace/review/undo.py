"""Taking an applied review's hunks back off the disk, and putting them on again."""

import os
import secrets
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.identity import respelled
from pillion.text.content import Text
from pillion.text.diff import Change
from pillion.text.encodings import new_non_ascii
from pillion.text.merge import Merge, merge
from pillion.workspace.diff_worker import changes_between
from pillion.workspace.disk import Disk
from pillion.workspace.review.model import Action, Hunk, Review


async def undo(disk: Disk, review: Review, hunks: list[Hunk]) -> None:
    if review.obstacle:
        raise PillionError(f"the change to {disk.name(review.path)} cannot be undone: {review.obstacle}.")
    if review.action is not Action.EDIT:
        return _swap(disk, review, backwards=True)
    now, merged = await _locate(disk, review, hunks)
    after = now.changed(merged.changes)
    if review.original_text and any(hunk.is_line_ending_change for hunk in hunks):
        after = review.original_text.changed(await changes_between(review.original_text.lines, after.lines))
    elif (
        review.original_text
        and review.is_captured
        and after.lines == review.original_text.lines
        and now.has_form_of(review.original_text)
    ):
        after = review.original_text  # Only this brings back a mix of line endings.
    return _put(disk, review, now, after, review.modes[0] if any(hunk.is_mode_change for hunk in hunks) else None)


async def redo(disk: Disk, review: Review, hunks: list[Hunk]) -> None:
    if review.action is not Action.EDIT:
        return _swap(disk, review, backwards=False)
    now, merged = await _locate(disk, review, hunks)
    after = now.changed(merged.shared)
    if after.lines == review.anchor.lines and now.has_form_of(review.anchor):
        after = review.anchor
    elif any(hunk.is_line_ending_change for hunk in hunks):
        after = review.anchor.changed(await changes_between(review.anchor.lines, after.lines))
    return _put(disk, review, now, after, review.modes[1] if any(hunk.is_mode_change for hunk in hunks) else None)


async def _locate(disk: Disk, review: Review, hunks: list[Hunk]) -> tuple[Text, Merge]:
    """The file as it is now, and the hunks' undoing placed in it."""
    if (now := disk.read(review.path, like=review.anchor)) is None:
        raise PillionError(f"{disk.name(review.path)} no longer exists, so nothing was done.")
    since = await changes_between(review.anchor.lines, now.lines)
    merged = merge(review.anchor.lines, since, [hunk.undo for hunk in hunks if hunk.changes_lines])
    if merged.conflicts:
        raise _changed_since(disk, review.path, now, merged.conflicts[0])
    return now, merged


def _put(disk: Disk, review: Review, now: Text, after: Text, mode: int | None) -> None:
    if _was_converted(review.anchor, now) and after != review.original_text:
        _check_same_encoding(disk, review, now, after)
    if after != now or mode is not None:
        disk.swap(review.path, now, after, mode)


def _was_converted(earlier: Text, now: Text) -> bool:
    return now.is_utf8 != earlier.is_utf8 and not now.raw.isascii()


def _check_same_encoding(disk: Disk, review: Review, now: Text, after: Text) -> None:
    added = Text("\n".join(new_non_ascii(now, after.lines)))
    if added.raw and added.is_utf8 != now.is_utf8:
        raise PillionError(f"the encoding of {disk.name(review.path)} has changed since, so nothing was done.")


def _swap(disk: Disk, review: Review, *, backwards: bool) -> None:
    """Go from one whole file to the other, if the first is still exactly what is there."""
    if review.origin:
        source, target = (review.path, review.origin) if backwards else (review.origin, review.path)
        if source.exists() and respelled(source) == respelled(target):
            _respell(source, target)
            return
        if os.path.lexists(target) or not source.exists():
            raise PillionError(f"{disk.name(source)} cannot be renamed to {disk.name(target)} any more.")
        target.parent.mkdir(parents=True, exist_ok=True)
        source.rename(target)
        return
    before = None if review.action is Action.CREATE else review.original_text
    after = None if review.action is Action.DELETE else review.anchor
    expected, wanted = (after, before) if backwards else (before, after)
    disk.swap(review.path, expected, wanted, review.modes[not backwards] or None)


def _respell(source: Path, target: Path) -> None:
    """Rename a file, and the folders above it, wherever two spellings of its path differ."""
    for old, new in zip((source, *source.parents), (target, *target.parents), strict=True):
        if old.name != new.name:
            # To Linux both names are one file, so renaming one to the other would do nothing.
            aside = old.rename(old.with_name(f"{old.name}.{secrets.token_hex(4)}"))
            aside.rename(old.with_name(new.name))


def _changed_since(disk: Disk, path: Path, now: Text, clash: Change) -> PillionError:
    sides = ("Now:", *_quoted(now.lines[clash.start : clash.end]), "Before:", *_quoted(clash.lines))
    return PillionError(
        f"line {clash.start + 1} of {disk.name(path)} has changed since, so nothing was done.\n" + "\n".join(sides)
    )


def _quoted(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines] or ["    (nothing)"]
