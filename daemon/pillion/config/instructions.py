"""Reads instruction files: CLAUDE.md, CLAUDE.local.md, AGENTS.md and the pages in `rules` folders.

They are given to the model in this order:

1. The organisation's, and then the user's.
2. Those of each folder from the top of the file system down to where the session started.
3. Those of the subfolders in which the agent has worked on a file.
4. Rules with `paths` that match a file that the agent has worked on.

A file's `@imports` follow the file. AGENTS.md is read only where there is no CLAUDE.md.
"""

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

LARGE = 40_000  # Instructions with more characters than this get a warning.
_MAX_HOPS = 4
_MAX_IMPORTS = 200  # For one file, with all that those import.
_PUNCTUATION = ".,;:!?)]*_'\""
_LOCAL_FILE = "CLAUDE.local.md"
# `@types/node` and `@alice` are not files that have gone missing.
_SURELY_A_FILE = re.compile(r"(\.{1,2}|~)/.*[^/]|.*\.(md|mdc|txt)", re.IGNORECASE)
_SCOPE_BY_LEVEL = {Level.MANAGED: "the organisation's", Level.USER: "the user's, for all projects"}


@dataclass(frozen=True, slots=True)
class Instruction:
    """One instruction file, with everything that it imports."""

    file: Path
    scope: str  # A phrase for the model that says whose instructions these are, or which files they are for.
    texts: tuple[tuple[Path, str], ...]  # The file's own text, and then the texts that it imports.


@dataclass(frozen=True, slots=True)
class _Exclusion:
    """The `claudeMdExcludes` of one settings file."""

    patterns: Patterns
    is_trusted: bool
    origin: str


def instructions(
    book: EffectiveSettings, visited: Sequence[Path] = (), given: Collection[Path] = ()
) -> tuple[list[Instruction], list[Item]]:
    """Return the instructions that apply once the agent has worked on `visited`, and what became of each file.

    `given` are instruction files that the model already has. They continue to apply.
    """
    loader = Loader(book)
    reader = _Reader(loader, visited, given)
    reader.read(loader.below([*visited, *given]))
    return reader.found, loader.items


def survey(book: EffectiveSettings, folders: Sequence[Path] = ()) -> list[Item]:
    """Return what became of each instruction file, including every rule with `paths` and the files in `folders`."""
    loader = Loader(book)
    _Reader(loader, None, ()).read(loader.below([folder / "file" for folder in folders]))
    return loader.items


def _exclusions(effective: EffectiveSettings) -> list[_Exclusion]:
    exclusions = []
    for layer, settings in effective.chosen:
        value = settings.values.get("claudeMdExcludes")
        if not isinstance(value, list):
            continue
        globs = [os.path.expanduser(glob) for glob in value if isinstance(glob, str) and "\0" not in glob]
        if globs:
            patterns = Patterns.of(Path("/"), globs, floating=True)
            exclusions.append(_Exclusion(patterns, effective.believes(layer), settings.origin))
    return exclusions


def _import_target(name: str, importer: Path) -> Path | None:
    """Return the file that `@name` imports, which may be missing, or None if `name` does not seem to be a file."""
    bare = name.rstrip(_PUNCTUATION)  # A name that ends a sentence has its punctuation stuck to it.
    real_folder = real_path_or_same(importer).parent
    for folder in dict.fromkeys((importer.parent, real_folder)):
        for path in (_resolve(name, folder), _resolve(bare, folder)):
            if os.path.isfile(path):
                return Path(os.path.normpath(path))
    missing = _resolve(bare, real_folder)
    if _SURELY_A_FILE.fullmatch(bare) and not os.path.isdir(missing):
        return missing
    return None


def _resolve(name: str, folder: Path) -> Path:
    return Path.home() / name[2:] if name.startswith("~/") else folder / name


class _Reader:
    """One pass over the instruction files. It collects them in `found`, and reads no file twice."""

    def __init__(self, loader: Loader, visited: Sequence[Path] | None, given: Collection[Path]) -> None:
        self.found: list[Instruction] = []
        self._loader = loader
        self._effective = loader.book
        self._visited = visited  # None stands for every file.
        self._given = given
        self._seen: set[str] = set()  # Real paths.
        self._rules_with_paths: list[tuple[Path, Source, Page, Patterns]] = []
        self._total_length = 0
        self._exclusions = _exclusions(self._effective)

    def read(self, below: Sequence[Path]) -> None:
        """Read every file that applies. `below` are the subfolders whose own instructions count."""
        root, start = self._effective.root, self._effective.start
        self._read_managed()
        for source in self._loader.users():
            self._read_file(source.folder / "CLAUDE.md", source, _SCOPE_BY_LEVEL[Level.USER])
            self._read_rules(source, root)
        above = [*reversed(start.parents), start]
        has_claude_md = any(any(self._files(folder, "CLAUDE.md", _LOCAL_FILE)) for folder in above)
        main_checkout = layers.main_checkout(root)
        for folder in above:
            # A worktree inside its main checkout has its own copy of all but the local file.
            is_in_main_only = folder.is_relative_to(main_checkout) and not folder.is_relative_to(root)
            self._read_folder(folder, "the project's", has_claude_md=has_claude_md, local_only=is_in_main_only)
        self._report_size()
        for folder in below:
            self._read_folder(folder, f"for files in {folder}", has_claude_md=has_claude_md)
        for file, source, page, patterns in self._rules_with_paths:
            if self._visited is None or file in self._given or any(map(patterns.match, self._visited)):
                self._add(file, source, f"for {patterns}", page)
        if has_claude_md:
            self._report_unread_agents_md([*above, *below])

    def _report_size(self) -> None:
        """Warn if the files read so far, which every session starts with, are too large together."""
        file_count = sum(len(instruction.texts) for instruction in self.found)
        if self._total_length > LARGE and file_count > 1:
            remark = f"every session starts with {self._total_length:,} characters of instructions"
            self._loader.items.append(Item("size", "instructions", str(self._effective.root), remark=remark))

    def _report_unread_agents_md(self, folders: Sequence[Path]) -> None:
        for folder in folders:
            for file, _ in self._files(folder, "AGENTS.md"):
                if os.path.realpath(file) not in self._seen:
                    remark = "CLAUDE.md is read in its place. Write @AGENTS.md there to have both"
                    self._loader.items.append(Item("instructions", file.name, str(file), LoadStatus.HIDDEN, remark))

    def _read_managed(self) -> None:
        source = Source(layers.MANAGED_FOLDER, Level.MANAGED)
        scope = _SCOPE_BY_LEVEL[Level.MANAGED]
        self._read_file(source.folder / "CLAUDE.md", source, scope)
        for layer, settings in self._effective.loaded:
            text = settings.values.get("claudeMd")
            if layer.level is Level.MANAGED and isinstance(text, str):
                self._add(Path(settings.origin), source, scope, Page(text))
        for source in self._loader.managed():
            self._read_rules(source, self._effective.root)

    def _files(self, folder: Path, *names: str) -> Iterator[tuple[Path, Source]]:
        """Yield the files with these names in `folder` and, except for the local file, in its settings folders."""
        for name in names:
            is_local = name == _LOCAL_FILE
            if self._loader.chooses("local" if is_local else "project") and os.path.lexists(folder / name):
                yield folder / name, self._loader.repositorys(folder, folder)
            if not is_local:
                for source in self._loader.within(folder):
                    if os.path.lexists(source.folder / name):
                        yield source.folder / name, source

    def _read_folder(self, folder: Path, scope: str, *, has_claude_md: bool, local_only: bool = False) -> None:
        if not local_only:
            files = list(self._files(folder, "CLAUDE.md"))
            if not files and not has_claude_md:
                files = list(self._files(folder, "AGENTS.md"))
            for file, source in files:
                self._read_file(file, source, scope)
            for source in self._loader.within(folder):
                self._read_rules(source, folder, scope)
        for file, source in self._files(folder, _LOCAL_FILE):
            self._read_file(file, source, f"{scope}, and this user's alone")

    def _read_file(self, file: Path, source: Source, scope: str) -> None:
        if os.path.lexists(file):
            with self._loader.trying("instructions", file.name, file):
                self._add(file, source, scope, Page(self._text(file, source)))

    def _read_rules(self, source: Source, anchor: Path, scope: str = "") -> None:
        """Read a source's `rules` folder. Rules with `paths`, which are relative to `anchor`, are set aside."""
        for file in self._loader.pages(source, "rules"):
            with self._loader.trying("instructions", file.name, file):
                self._check_not_excluded(file, source)
                page = self._loader.page(file, source, "instructions")
                self._loader.check_keys(page, file, known=["paths"], unsupported=["globs", "alwaysApply"])
                patterns = Patterns.of(anchor, page.strings("paths"))
                if patterns and "**" not in patterns.written:
                    self._rules_with_paths.append((file, source, page, patterns))
                else:
                    self._add(file, source, scope or _SCOPE_BY_LEVEL[source.level], page)

    def _text(self, file: Path, source: Source, *, is_imported: bool = False) -> str:
        self._check_not_excluded(file, source)
        return self._loader.text(file, source, "instructions", is_imported=is_imported)

    def _check_not_excluded(self, file: Path, source: Source) -> None:
        """Raise Refused if `claudeMdExcludes` leaves the file out.

        An untrusted repository can exclude only its own files, and nobody can exclude the organisation's.
        """
        if source.level is Level.MANAGED:
            return
        for exclusion in self._exclusions:
            applies = exclusion.is_trusted or source.bound == self._effective.root
            if applies and exclusion.patterns.match(file):
                raise Refused(f"`claudeMdExcludes` in {exclusion.origin} leaves it out", LoadStatus.HIDDEN)

    def _add(self, file: Path, source: Source, scope: str, page: Page) -> None:
        if os.path.realpath(file) in self._seen:
            return
        texts: list[tuple[Path, str]] = []
        self._collect_texts([file], source, page, texts)
        self.found.append(Instruction(file, scope, tuple((path, text) for path, text in texts if text)))
        self._total_length += sum(len(text) for _, text in texts)

    def _collect_texts(self, chain: list[Path], source: Source, page: Page, texts: list[tuple[Path, str]]) -> None:
        """Append the page's text, and then all that it imports, to `texts`.

        `chain` is the path of imports that led here, and ends with the page's own file.
        """
        file = chain[-1]
        prose = Prose.of(page.body, page.first_line)
        real = os.path.realpath(file)
        self._seen.add(real)
        root = self._effective.root
        if Path(real).is_relative_to(root) and not self._loader.is_users(Path(real)):
            # The agent can write this file, so its imports have a repository's limits whoever imported it.
            source = self._loader.repositorys(source.folder, root)
        texts.append((file, prose.text))
        remark = f"it has grown to {len(prose.text):,} characters" if len(prose.text) > LARGE else ""
        self._loader.items.append(Item("instructions", file.name, str(file), remark=remark))
        for name, line in prose.imports[: 10 * _MAX_IMPORTS]:
            if target := _import_target(name, file):
                with self._loader.trying("import", f"@{name.rstrip(_PUNCTUATION)}", f"{file}:{line}"):
                    self._follow_import(target, chain, source, texts)

    def _follow_import(self, target: Path, chain: list[Path], source: Source, texts: list[tuple[Path, str]]) -> None:
        real = os.path.realpath(target)
        if real in map(os.path.realpath, chain):
            raise Refused(f"it closes a cycle: {' → '.join(file.name for file in (*chain, target))}")
        if real in self._seen:
            return
        if len(chain) > _MAX_HOPS:
            raise Refused(f"imports go at most {_MAX_HOPS} deep")
        if len(texts) > _MAX_IMPORTS:
            raise Refused(f"a file can import at most {_MAX_IMPORTS} others")
        page = Page(self._text(target, source, is_imported=True))
        self._collect_texts([*chain, target], source, page, texts)
