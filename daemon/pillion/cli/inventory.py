"""Describes the instructions, skills, hooks and other items of a workspace's set-up, for `pillion doctor`."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pillion.config.instructions import LARGE
from pillion.config.item import Item, LoadStatus, shortened
from pillion.policy.settings.effective import EffectiveSettings, Grants
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.scope import Scope

_KINDS_WITHOUT_PLURAL = ("memory", "sandbox", "default mode")
_KINDS_NAMED_BY_FILE = ("instructions", "memory")
_NOTE_KINDS = ("size", "encoding")  # Items of these kinds are remarks about other items.
_TOO_LARGE = f"Every request pays for them. Keep below {LARGE:,}: move detail into skills, or rules with `paths`."


@dataclass(frozen=True, slots=True)
class Finding:
    """One result of `pillion doctor`: what was found and, if something is wrong, how to fix it."""

    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""


def book_for(root: Path, *, trusted: bool | None = None) -> EffectiveSettings:
    """The settings that a session would have if it started in the current folder, or else at the root.

    `trusted` overrides whether the workspace is trusted.
    """
    start = Path.cwd() if Path.cwd().is_relative_to(root) else root
    effective = EffectiveSettings(SettingsFiles(), root, Scope.of(start, os.environ, ()), Grants(), ())
    if trusted is not None:
        effective.is_trusted = trusted
        effective.believed = [(layer, settings) for layer, settings in effective.chosen if effective.believes(layer)]
    return effective


def findings(items: Sequence[Item], root: Path) -> Iterator[Finding]:
    """Report what is loaded, then what waits for trust, then each warning."""
    loaded = [item for item in items if item.standing is LoadStatus.LOADED and item.kind not in _NOTE_KINDS]
    for kind, names in _names_by_kind(loaded, root).items():
        title = _title(kind)
        yield Finding("ok", f"{title}: {names}." if names else f"{title}.")

    untrusted = [item for item in items if item.standing is LoadStatus.UNTRUSTED]
    if untrusted:
        groups = []
        for kind, names in _names_by_kind(untrusted, root).items():
            groups.append(f"{_plural(kind)} ({names})" if names else _plural(kind))
        yield Finding("warning", f"These wait for trust: {'; '.join(groups)}.", "`pillion trust` lets them count.")

    yield from _warnings(items, root)


def _warnings(items: Sequence[Item], root: Path) -> Iterator[Finding]:
    """One warning for each group of items that have the same remark."""
    groups: dict[tuple[str, LoadStatus, str], list[Item]] = {}
    for item in items:
        if item.remark and item.standing is not LoadStatus.UNTRUSTED:
            subject = item.origin if item.standing is LoadStatus.SKIPPED else item.name
            groups.setdefault((subject, item.standing, item.remark), []).append(item)
    for first, *others in groups.values():
        other_places = ", ".join(shortened(item.origin, root) for item in others)
        if first.standing is LoadStatus.LOADED and first.kind in ("size", "instructions"):
            fix = _TOO_LARGE
        elif other_places:
            fix = f"Likewise in {other_places}."
        else:
            fix = ""
        yield Finding("warning", first.sentence(root), fix)


def _names_by_kind(items: Sequence[Item], root: Path) -> dict[str, str]:
    """For each kind, the distinct names of its items, joined by commas."""
    names_by_kind: dict[str, list[str]] = {}
    for item in items:
        names = names_by_kind.setdefault(item.kind, [])
        name = shortened(item.origin, root) if item.kind in _KINDS_NAMED_BY_FILE else item.name
        if name:
            names.append(name)
    return {kind: ", ".join(dict.fromkeys(names)) for kind, names in names_by_kind.items()}


def _plural(kind: str) -> str:
    if kind in _KINDS_WITHOUT_PLURAL or kind.endswith("s"):
        return kind
    return f"{kind}s"


def _title(kind: str) -> str:
    plural = _plural(kind)
    return plural[0].upper() + plural[1:]  # `capitalize` would spoil "MCP servers".
