"""Whether one path may be read or changed, by a tool or by a shell command."""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pillion import home
from pillion.policy.calls import Decision, Mode
from pillion.policy.decisions import Concern, ask, deny
from pillion.policy.paths.identity import folded, real_path_or_same, spellings
from pillion.policy.paths.path_policy import DenialKind, covers
from pillion.policy.paths.protected import is_protected
from pillion.policy.paths.rules import parse_path_rules
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings


def literal(path: Path | str) -> str:
    """Escape a path, so that as a rule's pattern it matches only itself."""
    escaped = re.sub(r"([*?\[\\])", r"\\\1", str(path))
    # A rule is stripped of white space when it is parsed, so a trailing space goes in brackets.
    return re.sub(r"\s\Z", r"[\g<0>]", escaped)


class Access:
    """Finds the concerns about reading or changing a path, under one session's rules and mode.

    It caches the settings that it reads, so make a new one for each call. In its methods, `is_named` is false for a
    path that the agent reached without naming it, as through a wildcard.
    """

    def __init__(self, book: EffectiveSettings, mode: Mode) -> None:
        self._settings = book
        self.mode = mode
        self._working = book.working_folders()
        # Denials come first, because the first policy that matches a path decides.
        self._policies = {
            (tool, decision): book.judge(tool, decision)
            for decision in (Decision.DENY, Decision.ASK)
            for tool in ("Read", "Edit")
        }

    def has_rules(self, *, changing: bool) -> bool:
        """Whether there is any deny or ask rule that an unknown path could break."""
        tools = ("Read", "Edit") if changing else ("Read",)
        for _, settings in self._settings.loaded:
            for tool, decision in self._policies:
                if tool in tools and settings.path_rules(tool, decision):
                    return True
        return False

    def rules(self, path: Path, *, changing: bool, is_named: bool = True) -> Iterator[Concern]:
        """The concern from the first deny or ask rule that covers `path`. Read rules guard against changes too.

        A denial tells the agent neither the path nor the rule, unless the agent named the path.
        """
        for (tool, decision), policy in self._policies.items():
            if tool == "Edit" and not changing:
                continue
            denial = policy.denial(path)
            if not denial:
                continue
            if denial.ground is DenialKind.BROKEN:
                yield deny(denial.reason)
            elif decision is Decision.ASK:
                yield ask(f"{denial.rule} in {denial.origin} asks first", is_firm=True)
            else:
                yield deny(denial.reason if is_named else f"it would reach a file that {tool} rules deny")
            return

    def read(self, path: Path, *, is_named: bool = True, is_granted: bool = False) -> Iterator[Concern]:
        """The concerns about reading `path`. With `is_granted`, it may be outside the working directories."""
        yield from self.rules(path, changing=False, is_named=is_named)
        real = spellings(path)[-1]
        if self.is_inside(real):
            return
        if origin := self._settings.restriction("blockReadsOutsideWorkingDirectories"):
            yield deny(f"{origin} blocks reads outside the working directories")
        elif not is_granted:
            unallowed = [name for name in self.unallowed("Read", path) if not self.is_inside(name)]
            if unallowed:
                always = [self._allow_rule_for("Read", name) for name in unallowed]
                yield ask(f"{real} is outside the working directories", *always)

    def change(
        self, path: Path, *, is_named: bool = True, is_granted: bool = False, is_approved: bool = False
    ) -> Iterator[Concern]:
        """The concerns about writing or removing `path`.

        `is_granted` stands in for an allow rule on any path, and `is_approved` for one inside the working directories.
        """
        yield from self.rules(path, changing=True, is_named=is_named)
        names = spellings(path)
        is_inside = self.is_inside(names[-1])
        if self.mode is Mode.PLAN:
            yield deny("plan mode changes no files")
        elif not is_inside and (origin := self._settings.restriction("blockWritesOutsideWorkingDirectories")):
            yield deny(f"{origin} blocks writes outside the working directories")
        elif any(map(self.is_protected, names)):
            yield ask(f"{names[0]} is a protected path", is_firm=self.mode is Mode.AUTO)
        elif is_granted or (is_inside and (is_approved or self.mode is Mode.ACCEPT_EDITS)):
            return
        elif unallowed := self.unallowed("Edit", path):
            reason = f"it changes {names[0]}" if is_inside else f"{names[-1]} is outside the working directories"
            always = [self._allow_rule_for("Edit", name) for name in unallowed]
            yield ask(reason, *always, is_containable=is_inside)

    def is_inside(self, real: Path) -> bool:
        """Whether a real path is in one of the working directories."""
        return any(map(real.is_relative_to, self._working))

    def is_vital(self, path: Path, cwd: Path) -> bool:
        """Whether removing `path` would remove a top-level folder, the home folder, `cwd` or a working directory."""
        real = real_path_or_same(path)
        vital_folders = (real_path_or_same(Path.home()), real_path_or_same(cwd), *self._working)
        is_top_level = len(real.parts) <= 2 or len(path.parts) <= 2
        return is_top_level or any(folder.is_relative_to(real) for folder in vital_folders)

    def is_protected(self, path: Path) -> bool:
        """Whether `path` is on the list of protected paths, or holds this session's settings or Pillion's state."""
        return is_protected(path) or folded(f"{path}/").startswith(self._own_prefixes)

    def unallowed(self, tool: str, path: Path) -> list[Path]:
        """Of the path as written and its real path, those that no allow rule covers. Both need a rule."""
        names = spellings(path)
        rules_by_layer = [
            (layer, parse_path_rules(settings.allow, tool, allowing=True))
            for layer, settings in self._settings.allowing
        ]
        return [
            name
            for name in dict.fromkeys((names[0], names[-1]))
            if not any(covers(layer, rules, name) for layer, rules in rules_by_layer)
        ]

    @cached_property
    def _own_prefixes(self) -> tuple[str, ...]:
        """The case-folded paths of settings and state, wherever flags, variables and symlinks have put them."""
        places: list[str | Path] = [home.state_folder(), home.config_folder(), layers.MANAGED_FOLDER]
        for name in (".git", ".git/hooks", *layers.SETTINGS_FOLDERS):
            if os.path.islink(self._settings.root / name):
                places.append(self._settings.root / name)
        places += [layer.source for layer in self._settings.layers if isinstance(layer.source, Path)]
        if self._settings.scope.claude_folder:
            places.append(self._settings.scope.claude_folder)
        names = {name for place in places for name in (os.path.normpath(place), str(real_path_or_same(place)))}
        return tuple(folded(f"{name}/") for name in names)

    def _allow_rule_for(self, tool: str, path: Path) -> str:
        """The rule that "always allow" would save for a file, or for a folder and everything in it."""
        root = self._settings.root
        # One leading slash anchors a rule to the workspace, and two make it absolute.
        anchored = f"/{path.relative_to(root)}" if root in path.parents else f"/{path}"
        pattern = literal(anchored)
        if os.path.isdir(path) and len(path.parts) > 1:
            return f"{tool}({pattern.rstrip('/')}/**)"
        return f"{tool}({pattern})"
