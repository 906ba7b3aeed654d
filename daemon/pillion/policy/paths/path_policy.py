"""Verdicts on paths, from every layer of settings at one moment.

A path is checked under each of its names, against the rules of every project that holds it. The rules of one settings
file that start from the same folder form one `_AnchoredRules`. The first of those that denies any name decides, so a
`!` in one file never lifts a rule in another.
"""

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
    """Why a path is kept from an agent."""

    RULE = "rule"  # A rule matches the path.
    BROKEN = "broken"  # A settings file cannot be read, or the path cannot be resolved.
    SECRET = "secret"  # Files with such a name usually hold secrets.
    OUTSIDE = "outside"  # The path is outside the workspace.
    UNNAMED = "unnamed"  # The buffer has no file.
    IGNORED = "ignored"  # Another tool's ignore file names the path.


@dataclass(frozen=True, slots=True)
class Denial:
    """The verdict that a path is kept from an agent, with the rule and its source if a rule is the cause."""

    ground: DenialKind
    reason: str
    rule: str | None = None
    origin: str | None = None


@dataclass(frozen=True, slots=True)
class _AnchoredRules:
    """The rules of one source that are relative to the same folder."""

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

    `denial` applies the rules alone, and is for a file that was asked for by name. `withheld` is stricter, and is for
    context that an agent gets unasked. Both return None for a path that may pass.

    A policy caches the settings that it reads, so make a new one for each message that leaves.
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
        self._tool_and_decision = (tool, decision)
        self._files = files
        self._root = root
        self._scopes = scopes
        self._other_workspaces = other_workspaces or {}
        self._projects = Projects(root, self._other_workspaces)
        self._by_folder: dict[Path, list[_AnchoredRules]] = {}
        self._by_other_root: dict[Path, list[_AnchoredRules]] = {}
        self._ignored_by_folder: dict[Path, list[_AnchoredRules]] = {}
        self._real_folders: dict[str, str] = {}

    def denial(self, path: Path) -> Denial | None:
        """Why the rules keep `path` from an agent, if they do. A path that cannot be checked is denied."""
        try:
            return self.denial_of(spellings(path))
        except PillionError as error:
            return _denial_for_error(error)

    def withheld(self, path: Path | None) -> Denial | None:
        """Why `path` stays out of the context that agents get unasked, if it does."""
        try:
            return self.withheld_of(spellings(path) if path else [])
        except PillionError as error:
            return _denial_for_error(error)

    def denial_of(self, names: Sequence[Path], originals: Sequence[Path] = ()) -> Denial | None:
        """Like `denial`, for the names that a file had at some moment. Its symlinks are not followed again.

        `originals` are the files that it was a worktree's copy of at that moment. The worktree may have gone since.
        """
        try:
            return self._denial(names, originals)
        except PillionError as error:
            return _denial_for_error(error)

    def withheld_of(self, names: Sequence[Path], originals: Sequence[Path] = ()) -> Denial | None:
        """Like `withheld`, with the arguments of `denial_of`. A buffer with no file has no names."""
        try:
            if denial := self._denial(names, originals):
                return denial
            if denial := self._first_match(names, originals, self._ignore_patterns):
                return denial
            if denial := self._withheld_with_no_rule(names):
                # Only the user's own settings can turn this default off.
                own_settings = self._files.load(layers.own_settings_file())
                if own_settings is None or own_settings.withhold_sensitive_files:
                    return denial
        except PillionError as error:
            return _denial_for_error(error)
        return None

    def sources(self, paths: Iterable[Path]) -> set[Path]:
        """The files, existing or not, that could change a verdict on `paths`, beyond this workspace's general ones."""
        ignore_files: set[Path] = set()
        found: list[Layer] = []
        one_per_folder = {path.parent: path for path in paths}  # The files in a folder all have the same sources.
        for path in one_per_folder.values():
            for names in ([path], self._projects.originals([path])):
                place = self._projects.place_of(names)
                for folder in (self._root, *place.other_roots, *place.folders):
                    ignore_files.update(ignore_files_in(folder))
                found += [layer for folder in place.folders for layer in layers.folder_layers(folder)]
                for root in place.other_roots:
                    with contextlib.suppress(PillionError):  # The verdict itself says what is broken.
                        found += self._layers_of_other_root(root)
        return ignore_files | {layer.source for layer in found if isinstance(layer.source, Path)}

    def patterns(self, folder: Path | None = None) -> Iterator[tuple[str, Glob]]:
        """Each glob that could deny a path, paired with the real folder that it starts from.

        They come from the settings in `folder`, or from the workspace's general layers if no folder is given.
        """
        groups = self._folder_rules(folder) if folder else self._general_rules
        for anchored in groups:
            if not anchored.real:
                continue
            for rule in anchored.rules:
                if rule.negated:
                    continue
                fixed_folders = rule.literal.split("/")[:-1]
                for glob in rule.globs:
                    yield anchored.real, glob
                    if fixed_folders:  # Start below them too, since a folder on the way may not be listable.
                        rest = replace(glob, segments=glob.segments[len(fixed_folders) :])
                        yield os.path.join(anchored.real, *fixed_folders), rest

    def _denial(self, names: Sequence[Path], originals: Sequence[Path]) -> Denial | None:
        return self._first_match(names, originals, self._rules_at)

    def _withheld_with_no_rule(self, names: Sequence[Path]) -> Denial | None:
        if not names:
            return Denial(DenialKind.UNNAMED, "it has no file")
        if any(map(is_secret, names)):
            return Denial(DenialKind.SECRET, "files with such a name usually hold secrets")
        if not f"{names[-1]}/".startswith(os.path.join(self._root, "")):
            return Denial(DenialKind.OUTSIDE, "it is outside the workspace")
        return None

    def _first_match(
        self,
        names: Sequence[Path],
        earlier_originals: Sequence[Path],
        rules_at: Callable[[Place], list[_AnchoredRules]],
    ) -> Denial | None:
        """The first denial of a file by the rules that `rules_at` finds for it.

        A file in a worktree is a copy of one in the main checkout, and whatever denies that original denies the copy.
        """
        # Only Read denials carry over to the user's own worktrees, which exist so that the original is not edited.
        is_about_secrecy = self._tool_and_decision == ("Read", Decision.DENY)
        originals = self._projects.originals(names) if is_about_secrecy else originals_of_agents_copies(names)
        for original in dict.fromkeys([*originals, *earlier_originals]):
            place = self._projects.place_of([original])
            groups = [
                anchored for anchored in rules_at(place) if not self._denies_main_checkout(anchored, original, place)
            ]
            if denial := _first_denial(groups, [original], names[-1]):
                return denial
        groups = rules_at(self._projects.place_of(names))
        return _first_denial(groups, names, names[-1]) if names else None

    def _denies_main_checkout(self, anchored: _AnchoredRules, original: Path, place: Place) -> bool:
        """Whether these are a worktree's own rules that keep its agent out of the whole main checkout.

        Such rules must not carry over from an original to its copy, or they would deny every file in the worktree.
        """
        if original.is_relative_to(self._root) or not place.other_roots:
            return False
        is_own = any(anchored is own for own in self._general_rules)
        return is_own and anchored.denial(_nfc(place.other_roots[0]) + "/") is not None

    def _rules_at(self, place: Place) -> list[_AnchoredRules]:
        groups = list(self._general_rules)
        for root in place.other_roots:
            if root not in self._by_other_root:
                self._by_other_root[root] = self._anchor_all(self._layers_of_other_root(root))
            groups += self._by_other_root[root]
        for folder in place.folders:
            groups += self._folder_rules(folder)
        return groups

    def _layers_of_other_root(self, root: Path) -> Sequence[Layer]:
        """The layers that another project's own workspace would use. Flags are for one agent, so are left out."""
        folders = [*(scope.claude_folder for scope in self._scopes), *self._other_workspaces.get(root, ())]
        return layers.general_layers(root, [Scope(claude_folder=folder) for folder in dict.fromkeys(folders)])

    def _ignore_patterns(self, place: Place) -> list[_AnchoredRules]:
        groups = []
        for folder in (self._root, *place.other_roots, *place.folders):
            if folder not in self._ignored_by_folder:
                self._ignored_by_folder[folder] = list(self._load_ignore_files(folder))
            groups += self._ignored_by_folder[folder]
        return groups

    def _load_ignore_files(self, folder: Path) -> Iterator[_AnchoredRules]:
        for file in filter(self._files.may_have, ignore_files_in(folder)):
            if settings := self._files.load(file, parse_ignore_file):
                layer = Layer(file, (folder,), (folder,))
                for anchored in _anchor(layer, settings.origin, settings.read_rules, self._real_folders):
                    yield replace(anchored, ground=DenialKind.IGNORED)

    @cached_property
    def _general_rules(self) -> list[_AnchoredRules]:
        """The rules of the layers that count for every path."""
        found = self._anchor_all(layers.general_layers(self._root, self._scopes))
        if not os.path.isdir(self._root):  # Its buffers are still open, and its rules have gone with it.
            raise PillionError(f"the workspace {self._root} no longer exists")
        return found

    def _folder_rules(self, folder: Path) -> list[_AnchoredRules]:
        if folder not in self._by_folder:
            self._by_folder[folder] = self._anchor_all(layers.folder_layers(folder))
        return self._by_folder[folder]

    def _anchor_all(self, sources: Iterable[Layer]) -> list[_AnchoredRules]:
        loaded = [(layer, layer.load(self._files)) for layer in sources]
        groups: list[_AnchoredRules] = []
        for layer, settings in loaded:
            if settings:
                rules = settings.path_rules(*self._tool_and_decision)
                groups += _anchor(layer, settings.origin, rules, self._real_folders)
        return groups


def _first_denial(groups: Sequence[_AnchoredRules], names: Sequence[Path], real: Path) -> Denial | None:
    # A folder's name must end in a slash. With no rules to match, the system call is saved.
    slash = "/" if groups and os.path.isdir(real) else ""
    for name in names:
        text = _nfc(name) + slash
        for anchored in groups:
            if denial := anchored.denial(text):
                return denial
    return None


def _denial_for_error(error: PillionError) -> Denial:
    return Denial(DenialKind.BROKEN, str(error).rstrip("."))


def covers(layer: Layer, rules: Sequence[ReadRule], path: Path) -> bool:
    """Whether one of a layer's allow rules matches `path`, as it is spelled."""
    name = _nfc(path)
    if rules and os.path.isdir(path):
        name += "/"
    # Allow rules are matched as deny rules are, so a "denial" here is only a match.
    return any(anchored.denial(name) for anchored in _anchor(layer, "", rules, {}))


def _anchor(
    layer: Layer, origin: str, found: Sequence[ReadRule], real_folders: dict[str, str]
) -> Iterator[_AnchoredRules]:
    """Group one layer's rules by the folder that they are relative to.

    Each group is yielded for that folder as written, for its real path, and for the target of each symlink that a rule
    names. `real_folders` caches the real paths, since many sources share a folder.
    """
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
                yield _AnchoredRules(origin, _nfc(name), rules, real=real)
            for literal in dict.fromkeys(rule.literal for rule in rules if rule.literal and not rule.negated):
                if target := _link_target(real, literal):
                    yield _AnchoredRules(origin, _nfc(target), rules, via=literal)


def _link_target(real_folder: str, relative: str) -> str | None:
    """Where `relative` really is, if a symlink leads it elsewhere."""
    path = real_folder
    for segment in relative.split("/"):
        path = os.path.join(path, segment)
        if os.path.islink(path):
            return str(real_path_or_same(os.path.join(real_folder, relative)))
    return None


def anchor_folders(layer: Layer, anchor: Anchor) -> Sequence[Path]:
    """The folders that a layer's rules with this anchor are relative to."""
    match anchor:
        case Anchor.FILESYSTEM:
            return [Path("/")]
        case Anchor.HOME:
            return [Path.home()]
        case Anchor.SOURCE:
            return layer.anchors
        case Anchor.WORKING:
            return layer.working


def _nfc(path: Path | str) -> str:
    return unicodedata.normalize("NFC", str(path))
