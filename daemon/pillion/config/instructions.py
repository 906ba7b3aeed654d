"""CLAUDE.md and its kin: which files count, in what order, and what they import."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion.config.frontmatter import Page
from pillion.config.item import Item, LoadStatus
from pillion.config.loader import Loader, Refused, Source
from pillion.config.patterns import Patterns
from pillion.config.prose import Prose
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.layers import Level

LARGE = 40_000  # Characters.
_MAX_HOPS = 4
_MAX_IMPORTS = 200  # For one file, with all that those import.
_PUNCTUATION = ".,;:!?)]*_'\""
_LOCAL = "CLAUDE.local.md"
# `@types/node` and `@alice` are not files that have gone missing.
_SURELY_A_FILE = re.compile(r"(\.{1,2}|~)/.*[^/]|.*\.(md|mdc|txt)", re.IGNORECASE)
_WHOSE = {Level.MANAGED: "the organisation's", Level.USER: "the user's, for all projects"}


@dataclass(frozen=True, slots=True)
class Instruction:
    file: Path
    scope: str  # Whose they are, or what they are for.
    texts: tuple[tuple[Path, str], ...]  # Its own, and then those that it imports.


def instructions(
    book: EffectiveSettings, visited: Sequence[Path] = (), given: Collection[Path] = ()
) -> tuple[list[Instruction], list[Item]]:
    """Those that hold once the agent has worked on the `visited` files. The `given` ones go on holding."""
    reader = _Reader(Loader(book), visited, given)
    reader.read(reader.shelf.below([*visited, *given]))
    return reader.found, reader.shelf.items


def survey(book: EffectiveSettings, folders: Sequence[Path] = ()) -> list[Item]:
    """With the rules that wait for a file, and what `folders` hold."""
    reader = _Reader(Loader(book), None, ())
    reader.read(reader.shelf.below([folder / "file" for folder in folders]))
    return reader.shelf.items


class _Reader:
    def __init__(self, shelf: Loader, visited: Sequence[Path] | None, given: Collection[Path]) -> None:
        self.shelf = shelf
        self.found: list[Instruction] = []
        self._book = shelf.book
        self._visited = visited  # None for every file.
        self._given = given
        self._seen: set[str] = set()
        self._waiting: list[tuple[Path, Source, Page, Patterns]] = []
        self._always = 0  # Characters that every session starts with.
        self._excluded = [
            (Patterns.of(Path("/"), map(os.path.expanduser, listed), floating=True), self._book.believes(layer), one)
            for layer, one in self._book.chosen
            if isinstance(value := one.values.get("claudeMdExcludes"), list)
            and (listed := [pattern for pattern in value if isinstance(pattern, str) and "\0" not in pattern])
        ]

    def read(self, below: Sequence[Path]) -> None:
        shelf, book = self.shelf, self._book
        self._managed()
        for source in shelf.users():
            self._take(source.folder / "CLAUDE.md", source, _WHOSE[Level.USER])
            self._rules(source, book.root)
        above = [*reversed(book.start.parents), book.start]
        has_claudes = any(any(self._files(folder, "CLAUDE.md", _LOCAL)) for folder in above)
        main = layers.main_checkout(book.root)
        for folder in above:
            # A worktree inside its main checkout has its own copy of all but the local file.
            is_twin = folder.is_relative_to(main) and not folder.is_relative_to(book.root)
            self._folder(folder, "the project's", has_claudes=has_claudes, local_only=is_twin)
        if self._always > LARGE and sum(len(one.texts) for one in self.found) > 1:
            remark = f"every session starts with {self._always:,} characters of instructions"
            shelf.items.append(Item("size", "instructions", str(book.root), remark=remark))
        for folder in below:
            self._folder(folder, f"for files in {folder}", has_claudes=has_claudes)
        for file, source, page, patterns in self._waiting:
            if self._visited is None or file in self._given or any(map(patterns.match, self._visited)):
                self._add(file, source, f"for {patterns}", page)
        for folder in (*above, *below) if has_claudes else ():
            for file, _ in self._files(folder, "AGENTS.md"):
                if os.path.realpath(file) not in self._seen:
                    remark = "CLAUDE.md is read in its place. Write @AGENTS.md there to have both"
                    shelf.items.append(Item("instructions", file.name, str(file), LoadStatus.HIDDEN, remark))

    def _managed(self) -> None:
        source, whose = Source(layers.MANAGED_FOLDER, Level.MANAGED), _WHOSE[Level.MANAGED]
        self._take(source.folder / "CLAUDE.md", source, whose)
        for layer, settings in self._book.loaded:
            if layer.level is Level.MANAGED and isinstance(text := settings.values.get("claudeMd"), str):
                self._add(Path(settings.origin), source, whose, Page(text))
        for source in self.shelf.managed():
            self._rules(source, self._book.root)

    def _files(self, folder: Path, *names: str) -> Iterator[tuple[Path, Source]]:
        for name in names:
            if self.shelf.chooses("local" if name == _LOCAL else "project") and os.path.lexists(folder / name):
                yield folder / name, self.shelf.repositorys(folder, folder)
            for source in self.shelf.within(folder) if name != _LOCAL else ():
                if os.path.lexists(source.folder / name):
                    yield source.folder / name, source

    def _folder(self, folder: Path, scope: str, *, has_claudes: bool, local_only: bool = False) -> None:
        if not local_only:
            shared = list(self._files(folder, "CLAUDE.md"))
            for file, source in shared if shared or has_claudes else self._files(folder, "AGENTS.md"):
                self._take(file, source, scope)
            for source in self.shelf.within(folder):
                self._rules(source, folder, scope)
        for file, source in self._files(folder, _LOCAL):
            self._take(file, source, f"{scope}, and this user's alone")

    def _take(self, file: Path, source: Source, scope: str) -> None:
        if os.path.lexists(file):
            with self.shelf.trying("instructions", file.name, file):
                self._add(file, source, scope, Page(self._text(file, source)))

    def _rules(self, source: Source, anchor: Path, scope: str = "") -> None:
        for file in self.shelf.pages(source, "rules"):
            with self.shelf.trying("instructions", file.name, file):
                self._check_wanted(file, source)
                page = self.shelf.page(file, source, "instructions")
                self.shelf.check_keys(page, file, ["paths"], ["globs", "alwaysApply"])
                patterns = Patterns.of(anchor, page.strings("paths"))
                if patterns and "**" not in patterns.written:
                    self._waiting.append((file, source, page, patterns))
                else:
                    self._add(file, source, scope or _WHOSE[source.level], page)

    def _text(self, file: Path, source: Source, *, is_imported: bool = False) -> str:
        self._check_wanted(file, source)
        return self.shelf.text(file, source, "instructions", is_imported=is_imported)

    def _check_wanted(self, file: Path, source: Source) -> None:
        """An untrusted repository can leave out none of the user's files, and nobody any of the organisation's."""
        for patterns, is_believed, settings in self._excluded if source.level is not Level.MANAGED else ():
            if (is_believed or source.bound == self._book.root) and patterns.match(file):
                raise Refused(f"`claudeMdExcludes` in {settings.origin} leaves it out", LoadStatus.HIDDEN)

    def _add(self, file: Path, source: Source, scope: str, page: Page) -> None:
        if os.path.realpath(file) in self._seen:
            return
        texts: list[tuple[Path, str]] = []
        self._gather([file], source, page, texts)
        self.found.append(Instruction(file, scope, tuple(one for one in texts if one[1])))
        self._always += sum(len(text) for _, text in texts)

    def _gather(self, chain: list[Path], source: Source, page: Page, texts: list[tuple[Path, str]]) -> None:
        file, prose = chain[-1], Prose.of(page.body, page.first_line)
        self._seen.add(real := os.path.realpath(file))
        if Path(real).is_relative_to(self._book.root) and not self.shelf.is_users(Path(real)):
            source = self.shelf.repositorys(source.folder, self._book.root)  # Whoever led here, the agent can write it.
        texts.append((file, prose.text))
        remark = f"it has grown to {len(prose.text):,} characters" if len(prose.text) > LARGE else ""
        self.shelf.items.append(Item("instructions", file.name, str(file), remark=remark))
        for name, line in prose.imports[: 10 * _MAX_IMPORTS]:
            if not (target := self._target(name, file)):
                continue
            with self.shelf.trying("import", f"@{name.rstrip(_PUNCTUATION)}", f"{file}:{line}"):
                if (real := os.path.realpath(target)) in map(os.path.realpath, chain):
                    raise Refused(f"it closes a cycle: {' → '.join(one.name for one in (*chain, target))}")
                if real in self._seen:
                    continue
                if len(chain) > _MAX_HOPS:
                    raise Refused(f"imports go at most {_MAX_HOPS} deep")
                if len(texts) > _MAX_IMPORTS:
                    raise Refused(f"a file can import at most {_MAX_IMPORTS} others")
                self._gather([*chain, target], source, Page(self._text(target, source, is_imported=True)), texts)

    def _target(self, name: str, importer: Path) -> Path | None:
        """A name that ends a sentence has its punctuation stuck to it."""
        bare = name.rstrip(_PUNCTUATION)
        for folder in dict.fromkeys((importer.parent, real_path_or_same(importer).parent)):
            paths = [Path.home() / one[2:] if one.startswith("~/") else folder / one for one in (name, bare)]
            if found := next(filter(os.path.isfile, paths), None):
                return Path(os.path.normpath(found))
        return paths[1] if _SURELY_A_FILE.fullmatch(bare) and not os.path.isdir(paths[1]) else None
