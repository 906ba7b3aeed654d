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
    """A rule's pattern for just this path."""
    escaped = re.sub(r"([*?\[\\])", r"\\\1", str(path))
    return re.sub(r"\s\Z", r"[\g<0>]", escaped)  # A rule's ends are stripped.


class Access:
    """It remembers what it reads, so make a new one for each call."""

    def __init__(self, book: EffectiveSettings, mode: Mode) -> None:
        self._book, self.mode = book, mode
        self._working = book.working_folders()
        self._judges = {
            (tool, decision): book.judge(tool, decision)
            for decision in (Decision.DENY, Decision.ASK)
            for tool in ("Read", "Edit")
        }

    def has_rules(self, *, changing: bool) -> bool:
        """Whether a path that is not known could be one that a rule guards."""
        tools = ("Read", "Edit") if changing else ("Read",)
        return any(
            settings.path_rules(*key) for _, settings in self._book.loaded for key in self._judges if key[0] in tools
        )

    def rules(self, path: Path, *, changing: bool, is_named: bool = True) -> Iterator[Concern]:
        """The agent learns neither the path nor the rule, unless it named the path."""
        for (tool, decision), judge in self._judges.items():
            if (changing or tool == "Read") and (found := judge.denial(path)):
                if found.ground is DenialKind.BROKEN:
                    yield deny(found.reason)
                elif decision is Decision.ASK:
                    yield ask(f"{found.rule} in {found.origin} asks first", is_firm=True)
                else:
                    yield deny(found.reason if is_named else f"it would reach a file that {tool} rules deny")
                return

    def read(self, path: Path, *, is_named: bool = True, is_granted: bool = False) -> Iterator[Concern]:
        yield from self.rules(path, changing=False, is_named=is_named)
        names = spellings(path)
        if self.is_inside(names[-1]):
            return
        if origin := self._book.restriction("blockReadsOutsideWorkingDirectories"):
            yield deny(f"{origin} blocks reads outside the working directories")
        elif not is_granted and (missing := [one for one in self.unallowed("Read", path) if not self.is_inside(one)]):
            yield ask(f"{names[-1]} is outside the working directories", *(self._rule("Read", one) for one in missing))

    def change(
        self, path: Path, *, is_named: bool = True, is_granted: bool = False, is_approved: bool = False
    ) -> Iterator[Concern]:
        """`is_granted` covers any path. `is_approved` covers one inside the working directories."""
        yield from self.rules(path, changing=True, is_named=is_named)
        names = spellings(path)
        is_inside = self.is_inside(names[-1])
        if self.mode is Mode.PLAN:
            yield deny("plan mode changes no files")
        elif not is_inside and (origin := self._book.restriction("blockWritesOutsideWorkingDirectories")):
            yield deny(f"{origin} blocks writes outside the working directories")
        elif any(map(self.is_protected, names)):
            yield ask(f"{names[0]} is a protected path", is_firm=self.mode is Mode.AUTO)
        elif is_granted or (is_inside and (is_approved or self.mode is Mode.ACCEPT_EDITS)):
            return
        elif missing := self.unallowed("Edit", path):
            reason = f"it changes {names[0]}" if is_inside else f"{names[-1]} is outside the working directories"
            yield ask(reason, *(self._rule("Edit", one) for one in missing), is_containable=is_inside)

    def is_inside(self, real: Path) -> bool:
        return any(map(real.is_relative_to, self._working))

    def is_vital(self, path: Path, cwd: Path) -> bool:
        real = real_path_or_same(path)
        kept = (real_path_or_same(Path.home()), real_path_or_same(cwd), *self._working)
        return len(real.parts) <= 2 or len(path.parts) <= 2 or any(one.is_relative_to(real) for one in kept)

    def is_protected(self, path: Path) -> bool:
        return is_protected(path) or folded(f"{path}/").startswith(self._own)

    def unallowed(self, tool: str, path: Path) -> list[Path]:
        """Those of the path as spelled and as resolved that no allow rule covers."""
        names = spellings(path)
        rules = [(layer, parse_path_rules(one.allow, tool, allowing=True)) for layer, one in self._book.allowing]
        return [name for name in dict.fromkeys((names[0], names[-1])) if not any(covers(*one, name) for one in rules)]

    @cached_property
    def _own(self) -> tuple[str, ...]:
        """Settings and state, wherever flags, variables and links have put them."""
        book = self._book
        places: list[str | Path] = [home.state_folder(), home.config_folder(), layers.MANAGED_FOLDER]
        places += filter(
            os.path.islink, (book.root / name for name in (".git", ".git/hooks", *layers.SETTINGS_FOLDERS))
        )
        places += [layer.source for layer in book.layers if isinstance(layer.source, Path)]
        places += [book.scope.claude_folder] if book.scope.claude_folder else []
        names = {name for place in places for name in (os.path.normpath(place), str(real_path_or_same(place)))}
        return tuple(folded(f"{name}/") for name in names)

    def _rule(self, tool: str, path: Path) -> str:
        root = self._book.root
        name = f"/{path.relative_to(root)}" if root in path.parents else f"/{path}"
        name = literal(name)
        return f"{tool}({name.rstrip('/')}/**)" if os.path.isdir(path) and len(path.parts) > 1 else f"{tool}({name})"
