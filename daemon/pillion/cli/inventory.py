"""A set-up's items, in words."""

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

_UNCOUNTED = ("memory", "sandbox", "default mode")
_BY_FILE = ("instructions", "memory")
_NOTES = ("size", "encoding")  # They are about other items.
_TOO_LARGE = f"Every request pays for them. Keep below {LARGE:,}: move detail into skills, or rules with `paths`."


@dataclass(frozen=True, slots=True)
class Finding:
    level: Literal["ok", "warning", "problem"]
    text: str
    fix: str = ""


def book_for(root: Path, *, trusted: bool | None = None) -> EffectiveSettings:
    """The settings of a session that started here, or as they would be with other trust."""
    start = Path.cwd() if Path.cwd().is_relative_to(root) else root
    book = EffectiveSettings(SettingsFiles(), root, Scope.of(start, os.environ, ()), Grants(), ())
    if trusted is not None:
        book.is_trusted = trusted
        book.believed = [(layer, settings) for layer, settings in book.chosen if book.believes(layer)]
    return book


def findings(items: Sequence[Item], root: Path) -> Iterator[Finding]:
    loaded = [item for item in items if item.standing is LoadStatus.LOADED and item.kind not in _NOTES]
    for kind, names in _by_kind(loaded, root).items():
        yield Finding("ok", f"{_title(kind)}{': ' * bool(names)}{names}.")
    if waiting := _by_kind([item for item in items if item.standing is LoadStatus.UNTRUSTED], root):
        listed = "; ".join(f"{_plural(kind)}{f' ({names})' * bool(names)}" for kind, names in waiting.items())
        yield Finding("warning", f"These wait for trust: {listed}.", "`pillion trust` lets them count.")
    alike: dict[tuple[str, LoadStatus, str], list[Item]] = {}
    for item in items:
        if item.remark and item.standing is not LoadStatus.UNTRUSTED:
            whose = item.origin if item.standing is LoadStatus.SKIPPED else item.name
            alike.setdefault((whose, item.standing, item.remark), []).append(item)
    for first, *others in alike.values():
        is_large = first.standing is LoadStatus.LOADED and first.kind in ("size", "instructions")
        places = ", ".join(shortened(item.origin, root) for item in others)
        yield Finding("warning", first.sentence(root), _TOO_LARGE if is_large else places and f"Likewise in {places}.")


def _by_kind(items: Sequence[Item], root: Path) -> dict[str, str]:
    kinds: dict[str, dict[str, None]] = {}
    for item in items:
        kinds.setdefault(item.kind, {})[shortened(item.origin, root) if item.kind in _BY_FILE else item.name] = None
    return {kind: ", ".join(filter(None, names)) for kind, names in kinds.items()}


def _plural(kind: str) -> str:
    return kind if kind in _UNCOUNTED or kind.endswith("s") else f"{kind}s"


def _title(kind: str) -> str:
    return _plural(kind)[0].upper() + _plural(kind)[1:]
