"""Verdicts on paths, from every layer of settings at one moment."""

import contextlib
import enum
import os
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.calls import Decision
from pillion.policy.paths.globs import Glob
from pillion.policy.paths.identity import real_path_or_same, spellings
from pillion.policy.paths.ignore_files import ignore_files_in, parse_ignore_file
from pillion.policy.paths.projects import WORKTREES as WORKTREES
from pillion.policy.paths.projects import Place, Projects, originals_of_agents_copies
from pillion.policy.paths.rules import Anchor, ReadRule, deciding_rule
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings import layers
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import Layer
from pillion.policy.settings.scope import Scope


class DenialKind(enum.StrEnum):
    RULE = "rule"
    BROKEN = "broken"
    SECRET = "secret"
    OUTSIDE = "outside"
    UNNAMED = "unnamed"
    IGNORED = "ignored"  # Another tool's ignore file names it.


@dataclass(frozen=True, slots=True)
class Denial:
    ground: DenialKind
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
    ground: DenialKind = DenialKind.RULE

    def denial(self, path: str) -> Denial | None:
        folder = self.folder.rstrip("/")
        if not f"{path}/".startswith(f"{folder}/"):
            return None
        if rule := deciding_rule(self.rules, (self.via + path[len(folder) :]).lstrip("/")):
            verb = "denied" if self.ground is DenialKind.RULE else "excluded"
            return Denial(self.ground, f"{verb} by {rule.text} in {self.origin}", rule.text, self.origin)
        return None


class PathPolicy:
    """Decides whether rules keep a path from an agent.

    It remembers what it reads, so make a new one for each message that leaves.
    """

    def __init__(
        self,
        files: SettingsFiles,
        root: Path,
        scopes: Sequence[Scope],
        tool: str = "Read",
        decision: Decision = Decision.DENY,
        *,
        other_workspaces: Mapping[Path, Sequence[Path]] | None = None,
    ) -> None:
        """`tool` and `decision` choose other rules than Read denies, such as those that ask before an Edit.

        `other_workspaces` gives the root of each open workspace, and the Claude config folders whose rules hold there.
        """
        self._kind = (tool, decision)
        self._files = files
        self._root = root
        self._scopes = scopes
        self._other_workspaces = other_workspaces or {}
        self._projects = Projects(root, self._other_workspaces)
        self._by_folder: dict[Path, list[_Anchored]] = {}
        self._by_other_root: dict[Path, list[_Anchored]] = {}
        self._ignored_by_folder: dict[Path, list[_Anchored]] = {}
        self._real_folders: dict[str, str] = {}

    def denial(self, path: Path) -> Denial | None:
        """Why Read rules keep `path` from an agent, if they do. Whatever cannot be judged is denied."""
        try:
            return self.denial_of(spellings(path))
        except PillionError as error:
            return _broken(error)

    def withheld(self, path: Path | None) -> Denial | None:
        """Why `path` stays out of the context that agents get unasked, if it does."""
        try:
            return self.withheld_of(spellings(path) if path else [])
        except PillionError as error:
            return _broken(error)

    def denial_of(self, names: Sequence[Path], originals: Sequence[Path] = ()) -> Denial | None:
        """Like `denial`, for a path's `spellings` as they were at some moment. Its links are not followed again.

        `originals` are the files that it was a worktree's copy of at that moment. The worktree may have gone since.
        """
        try:
            return self._denial(names, originals)
        except PillionError as error:
            return _broken(error)

    def withheld_of(self, names: Sequence[Path], originals: Sequence[Path] = ()) -> Denial | None:
        """Like `withheld`, with the arguments of `denial_of`. A buffer with no file has no names."""
        try:
            if denial := self._denial(names, originals) or self._first_match(names, originals, self._ignore_patterns):
                return denial
            if denial := self._withheld_with_no_rule(names):
                own = self._files.load(layers.own_settings_file())
                return None if own and not own.withhold_sensitive_files else denial
        except PillionError as error:
            return _broken(error)
        return None

    def sources(self, paths: Iterable[Path]) -> set[Path]:
        """The files, existing or not, that could change a verdict on `paths`, beyond this workspace's general ones."""
        ignore_files: set[Path] = set()
        found: list[Layer] = []
        for path in {path.parent: path for path in paths}.values():  # One file speaks for its folder.
            for names in ([path], self._projects.originals([path])):
                place = self._projects.place_of(names)
                ignore_files.update(*map(ignore_files_in, (self._root, *place.other_roots, *place.folders)))
                found += [layer for folder in place.folders for layer in layers.folder_layers(folder)]
                for root in place.other_roots:
                    with contextlib.suppress(PillionError):  # The verdict itself says what is broken.
                        found += self._layers_of_other_root(root)
        return ignore_files | {layer.source for layer in found if isinstance(layer.source, Path)}

    def patterns(self, folder: Path | None = None) -> Iterator[tuple[str, Glob]]:
        """What could deny a path, and the folder that it starts from: those of one folder's settings, or the rest."""
        for anchored in self._of_folder(folder) if folder else self._general:
            for rule in (rule for rule in anchored.rules if anchored.real and not rule.negated):
                for glob in rule.globs:
                    yield anchored.real, glob
                    if way := rule.literal.split("/")[:-1]:  # A folder on the way may not let itself be listed.
                        yield os.path.join(anchored.real, *way), replace(glob, segments=glob.segments[len(way) :])

    def _denial(self, names: Sequence[Path], originals: Sequence[Path]) -> Denial | None:
        return self._first_match(names, originals, self._rules)

    def _withheld_with_no_rule(self, names: Sequence[Path]) -> Denial | None:
        if not names:
            return Denial(DenialKind.UNNAMED, "it has no file")
        if any(map(is_secret, names)):
            return Denial(DenialKind.SECRET, "files with such a name usually hold secrets")
        if not f"{names[-1]}/".startswith(os.path.join(self._root, "")):
            return Denial(DenialKind.OUTSIDE, "it is outside the workspace")
        return None

    def _first_match(
        self, names: Sequence[Path], earlier_originals: Sequence[Path], rules_at: Callable[[Place], list[_Anchored]]
    ) -> Denial | None:
        """A file in a worktree is a copy of one in the main checkout, and whatever denies that denies the copy."""
        # Only secrecy carries over to the user's own worktrees. Being kept from editing the original is their point.
        is_about_secrecy = self._kind == ("Read", Decision.DENY)
        originals = self._projects.originals(names) if is_about_secrecy else originals_of_agents_copies(names)
        for original in dict.fromkeys([*originals, *earlier_originals]):
            place = self._projects.place_of([original])
            pooled = [anchored for anchored in rules_at(place) if not self._is_fence(anchored, original, place)]
            if denial := _first_denial(pooled, [original], names[-1]):
                return denial
        pooled = rules_at(self._projects.place_of(names))
        return _first_denial(pooled, names, names[-1]) if names else None

    def _is_fence(self, anchored: _Anchored, original: Path, place: Place) -> bool:
        """Whether these are a worktree's own rules that keep its agent out of the whole main checkout."""
        if original.is_relative_to(self._root) or not place.other_roots:
            return False
        is_own = any(anchored is own for own in self._general)
        return is_own and anchored.denial(_canonical(place.other_roots[0]) + "/") is not None

    def _rules(self, place: Place) -> list[_Anchored]:
        pooled = list(self._general)
        for root in place.other_roots:
            if root not in self._by_other_root:
                self._by_other_root[root] = self._anchor_all(self._layers_of_other_root(root))
            pooled += self._by_other_root[root]
        for folder in place.folders:
            pooled += self._of_folder(folder)
        return pooled

    def _layers_of_other_root(self, root: Path) -> Sequence[Layer]:
        """What that project's own workspace goes by. Flags stay with the agent that was given them."""
        folders = [*(scope.claude_folder for scope in self._scopes), *self._other_workspaces.get(root, ())]
        return layers.general_layers(root, [Scope(claude_folder=folder) for folder in dict.fromkeys(folders)])

    def _ignore_patterns(self, place: Place) -> list[_Anchored]:
        pooled = []
        for folder in (self._root, *place.other_roots, *place.folders):
            if folder not in self._ignored_by_folder:
                self._ignored_by_folder[folder] = list(self._load_ignore_files(folder))
            pooled += self._ignored_by_folder[folder]
        return pooled

    def _load_ignore_files(self, folder: Path) -> Iterator[_Anchored]:
        for file in filter(self._files.may_have, ignore_files_in(folder)):
            if settings := self._files.load(file, parse_ignore_file):
                layer = Layer(file, (folder,), (folder,))
                for anchored in _anchor(layer, settings.origin, settings.read_rules, self._real_folders):
                    yield replace(anchored, ground=DenialKind.IGNORED)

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
            for anchored in _anchor(layer, settings.origin, settings.path_rules(*self._kind), self._real_folders)
        ]


def _first_denial(pooled: Sequence[_Anchored], names: Sequence[Path], real: Path) -> Denial | None:
    slash = "/" if pooled and os.path.isdir(real) else ""
    for name in names:
        text = _canonical(name) + slash
        for anchored in pooled:
            if denial := anchored.denial(text):
                return denial
    return None


def _broken(error: PillionError) -> Denial:
    return Denial(DenialKind.BROKEN, str(error).rstrip("."))


def covers(layer: Layer, rules: Sequence[ReadRule], path: Path) -> bool:
    """Whether one of a layer's allow rules matches `path`, as it is spelled."""
    name = _canonical(path) + ("/" if rules and os.path.isdir(path) else "")
    return any(anchored.denial(name) for anchored in _anchor(layer, "", rules, {}))


def _anchor(layer: Layer, origin: str, found: Sequence[ReadRule], real_folders: dict[str, str]) -> Iterator[_Anchored]:
    """`real_folders` remembers where folders are on the disk, since many sources share one."""
    groups: dict[tuple[Anchor, int], list[ReadRule]] = {}
    for rule in found:
        groups.setdefault((rule.anchor, rule.levels_up), []).append(rule)
    for (anchor, levels_up), rules in groups.items():
        for start in anchor_folders(layer, anchor):
            folder = os.path.normpath(os.path.join(start, *[".."] * levels_up))
            if folder not in real_folders:
                real_folders[folder] = str(real_path_or_same(folder))
            real = real_folders[folder]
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
            return str(real_path_or_same(os.path.join(real_folder, relative)))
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
