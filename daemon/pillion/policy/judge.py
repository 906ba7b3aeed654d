"""Verdicts on paths, from every layer of settings at one moment."""

import enum
import os
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy import layers
from pillion.policy.calls import Decision
from pillion.policy.globs import Glob
from pillion.policy.layers import Layer
from pillion.policy.rules import Anchor, ReadRule, deciding_rule
from pillion.policy.scope import Scope
from pillion.policy.sensitive import is_secret
from pillion.policy.settings import SettingsFiles
from pillion.policy.spellings import spellings

WORKTREES = ".claude/worktrees"


class Ground(enum.StrEnum):
    RULE = "rule"
    BROKEN = "broken"
    SECRET = "secret"
    OUTSIDE = "outside"
    UNNAMED = "unnamed"


@dataclass(frozen=True, slots=True)
class Denial:
    ground: Ground
    reason: str
    rule: str | None = None
    origin: str | None = None


@dataclass(frozen=True, slots=True)
class _Anchored:
    """One source's rules that share a folder."""

    origin: str
    folder: str
    rules: list[ReadRule]
    via: str = ""  # Set when `folder` is where a symlink leads: the link's path, as the rules spell it.
    real: str = ""  # Otherwise, where `folder` is on the disk.

    def denial(self, path: str) -> Denial | None:
        inside = (path + "/").startswith(self.folder.rstrip("/") + "/")
        relative = (self.via + path[len(self.folder.rstrip("/")) :]).lstrip("/")
        if inside and (rule := deciding_rule(self.rules, relative)):
            return Denial(Ground.RULE, f"denied by {rule.text} in {self.origin}", rule.text, self.origin)
        return None


class Judge:
    """It remembers what it reads, so make a new one for each message that leaves."""

    def __init__(
        self,
        files: SettingsFiles,
        root: Path,
        scopes: Sequence[Scope],
        tool: str = "Read",
        decision: Decision = Decision.DENY,
    ) -> None:
        """`tool` and `decision` choose other rules than Read denies, such as those that ask before an Edit."""
        self._kind = (tool, decision)
        self._files = files
        self._root = root
        self._scopes = scopes
        self._by_folder: dict[Path, list[_Anchored]] = {}

    def denial(self, path: Path) -> Denial | None:
        """Why Read rules keep `path` from an agent, if they do. Whatever cannot be judged is denied."""
        try:
            return self._denial(spellings(path))
        except PillionError as error:
            return Denial(Ground.BROKEN, str(error).rstrip("."))

    def withheld(self, path: Path | None) -> Denial | None:
        """Why `path` stays out of the context that agents get unasked, if it does."""
        try:
            names = spellings(path) if path else []
            if denial := self._denial(names):
                return denial
            own = self._files.load(layers.own_settings_file())
        except PillionError as error:
            return Denial(Ground.BROKEN, str(error).rstrip("."))
        if own and not own.withhold_sensitive_files:
            return None
        if not names:
            return Denial(Ground.UNNAMED, "it has no file")
        if any(map(is_secret, names)):
            return Denial(Ground.SECRET, "files with such a name usually hold secrets")
        if not names[-1].is_relative_to(self._root):
            return Denial(Ground.OUTSIDE, "it is outside the workspace")
        return None

    def patterns(self, folder: Path | None = None) -> Iterator[tuple[str, Glob]]:
        """What could deny a path, and the folder that it starts from: those of one folder's settings, or the rest."""
        for anchored in self._of_folder(folder) if folder else self._general:
            for rule in (rule for rule in anchored.rules if anchored.real and not rule.negated):
                for glob in rule.globs:
                    yield anchored.real, glob
                    if way := rule.literal.split("/")[:-1]:  # A folder on the way may not let itself be listed.
                        yield os.path.join(anchored.real, *way), replace(glob, segments=glob.segments[len(way) :])

    def _denial(self, names: list[Path]) -> Denial | None:
        names = [*filter(None, map(_in_main_tree, names)), *names]
        between = dict.fromkeys(folder for name in names for folder in _folders_between(self._root, name.parent))
        pooled = self._general + [anchored for folder in between for anchored in self._of_folder(folder)]
        slash = "/" if pooled and names and os.path.isdir(names[-1]) else ""
        for name in names:
            for anchored in pooled:
                if denial := anchored.denial(_canonical(name) + slash):
                    return denial
        return None

    @cached_property
    def _general(self) -> list[_Anchored]:
        found = self._anchor_all(layers.general_layers(self._root, self._scopes))
        if not os.path.isdir(self._root):  # Its buffers are still open, and its rules have gone with it.
            raise PillionError(f"the workspace {self._root} no longer exists")
        return found

    def _of_folder(self, folder: Path) -> list[_Anchored]:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._anchor_all(layers.folder_layers(folder))
        return self._by_folder[folder]

    def _anchor_all(self, found: Iterable[Layer]) -> list[_Anchored]:
        loaded = [(layer, layer.load(self._files)) for layer in found]
        return [
            anchored
            for layer, settings in loaded
            if settings
            for anchored in _anchor(layer, settings.origin, settings.path_rules(*self._kind))
        ]


def _in_main_tree(path: Path) -> Path | None:
    """A file in a worktree is a copy of one outside it, and whatever denies that denies the copy."""
    root, found, rest = str(path).partition(f"/{WORKTREES}/")
    return Path(root or "/", inside) if found and (inside := rest.partition("/")[2]) else None


@lru_cache(maxsize=4096)
def _folders_between(root: Path, last: Path) -> list[Path]:
    return [folder for folder in (last, *last.parents) if folder != root and folder.is_relative_to(root)]


def covers(layer: Layer, rules: Sequence[ReadRule], path: Path) -> bool:
    """Whether one of a layer's allow rules matches `path`, as it is spelled."""
    name = _canonical(path) + ("/" if rules and os.path.isdir(path) else "")
    return any(anchored.denial(name) for anchored in _anchor(layer, "", rules))


def _anchor(layer: Layer, origin: str, found: Sequence[ReadRule]) -> Iterator[_Anchored]:
    groups: dict[tuple[Anchor, int], list[ReadRule]] = {}
    for rule in found:
        groups.setdefault((rule.anchor, rule.levels_up), []).append(rule)
    for (anchor, levels_up), rules in groups.items():
        for start in anchor_folders(layer, anchor):
            folder = os.path.normpath(start.joinpath(*[".."] * levels_up))
            real = os.path.realpath(folder)
            for name in dict.fromkeys((folder, real)):
                yield _Anchored(origin, _canonical(name), rules, real=real)
            for literal in dict.fromkeys(rule.literal for rule in rules if rule.literal and not rule.negated):
                if target := _link_target(real, literal):
                    yield _Anchored(origin, _canonical(target), rules, via=literal)


def _link_target(real_folder: str, relative: str) -> str | None:
    """Where `relative` really is, if a symlink leads it elsewhere."""
    path = real_folder
    for segment in relative.split("/"):
        path = os.path.join(path, segment)
        if os.path.islink(path):
            return os.path.realpath(os.path.join(real_folder, relative))
    return None


def anchor_folders(layer: Layer, anchor: Anchor) -> Sequence[Path]:
    match anchor:
        case Anchor.FILESYSTEM:
            return [Path("/")]
        case Anchor.HOME:
            return [Path.home()]
        case Anchor.SOURCE:
            return layer.anchors
        case Anchor.WORKING:
            return layer.working


def _canonical(path: Path | str) -> str:
    return unicodedata.normalize("NFC", str(path))
