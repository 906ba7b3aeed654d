"""Glob and Grep."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pillion.agent.tools.base import Input, Invocation, Result, Tool, ToolContext
from pillion.agent.tools.ripgrep import Ripgrep
from pillion.agent.tools.search_scope import MAX_FILES, SearchScope
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.policy.paths.walk import walk
from pillion.policy.paths.wildcards import Wildcard, split_fixed
from pillion.text.display import count

TIMEOUT = 20.0  # Seconds to find files, and as long again to fetch their lines.
_MAX_NAMES = 100
_MAX_CHARACTERS = 27_000


class GlobInput(Input):
    pattern: str = Field(min_length=1)
    path: str = ""


class GrepInput(Input):
    pattern: str
    path: str = ""
    glob: str = Field("", description="Such as *.{ts,tsx} or !tests")
    type: str = Field("", description="Such as py")
    output_mode: Literal["content", "files_with_matches", "count"] = "files_with_matches"
    before: int = Field(0, alias="-B", ge=0)
    after: int = Field(0, alias="-A", ge=0)
    around: int = Field(0, alias="-C", ge=0)
    context: int = Field(0, ge=0)
    numbered: bool = Field(True, alias="-n")
    ignore_case: bool = Field(False, alias="-i")
    only_matching: bool = Field(False, alias="-o")
    head_limit: int = Field(250, ge=0, description="0 for all")
    offset: int = Field(0, ge=0)
    multiline: bool = False


class _Page:
    """The rows of a result that fit, each with the name of the file that it came from."""

    def __init__(self, sieve: SearchScope, limit: int, offset: int = 0) -> None:
        self.rows: list[tuple[str, str]] = []
        self.is_full = False
        self._sieve = sieve
        self._limit = limit
        self._to_skip = offset
        self._room = _MAX_CHARACTERS
        self._is_late = False

    @asynccontextmanager
    async def in_time(self) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(TIMEOUT):
                yield
        except TimeoutError:
            self._is_late = True

    def add(self, name: str, detail: str = "") -> bool:
        """Whether there was room."""
        if self._to_skip:
            self._to_skip -= 1
            return True
        row = self._sieve.label(name) + detail
        self._room -= len(row) + 1
        self.is_full = self._room < 0 or 0 < self._limit <= len(self.rows)
        if not self.is_full:
            self.rows.append((name, row))
        return not self.is_full

    async def list_files(self) -> None:
        for name in await self._sieve.newest_first():
            if not self.add(name):
                break

    async def result(self, noun: str, if_full: str, *, has_content: bool = False) -> Result:
        # A rule may have been added while the search ran.
        passed = dict.fromkeys(await self._sieve.passing(list(dict.fromkeys(name for name, _ in self.rows))))
        rows = [row for name, row in self.rows if name in passed]
        lines = [*rows] or ["No matches."]
        if self.is_full:
            lines.append(f"[There are more. {if_full}]")
        if self._is_late:
            lines.append(f"[Incomplete: the search stopped after {TIMEOUT:g} s. Narrow it.]")
        elif len(self._sieve.found) >= MAX_FILES:
            lines.append(f"[Incomplete: the search stopped at {MAX_FILES:,} files. Narrow it.]")
        quoted = passed if has_content else ()
        # The search read the real folder, and a link that led there may have been pointed elsewhere since.
        paths = tuple(
            dict.fromkeys(path for name in quoted for path in (self._sieve.path(name), self._sieve.folder / name))
        )
        return Result("\n".join(lines), count(len(rows), noun) + (", and more" if self.is_full else ""), paths=paths)


class Glob(Tool[GlobInput]):
    name = "Glob"
    description = (
        "List files that match a pattern such as src/**/*.{ts,tsx}, newest first, under path or the working "
        "directory. Skips git-ignored and secret files."
    )
    input = GlobInput
    is_read_only = True

    def call(self, arguments: GlobInput) -> Call:
        return Call(self.name, Effect.READS, self._split(arguments)[0])

    def subject(self, arguments: GlobInput) -> str:
        return _subject(arguments)

    async def run(self, arguments: GlobInput, use: Invocation) -> Result:
        folder, pattern = self._split(arguments)
        sieve = SearchScope(self.place, folder, "file name")
        if not sieve.is_folder:
            raise PillionError(f"{sieve.label('')} is a file, and Glob searches a folder.")
        page = _Page(sieve, _MAX_NAMES)
        async with page.in_time():
            await sieve.gather(walk(sieve.folder, Wildcard(pattern or "*")))
        await page.list_files()
        return await page.result("file", "Narrow the pattern or the path.")

    def _split(self, arguments: GlobInput) -> tuple[Path, str]:
        """A pattern can lead out of `path`, so the rules must judge the folder where the walk really starts."""
        fixed, rest = split_fixed(arguments.pattern)
        return self.place.path(fixed) if fixed.startswith("~/") else self.place.path(arguments.path) / fixed, rest


class Grep(Tool[GrepInput]):
    name = "Grep"
    description = (
        "Search files for a ripgrep regex, in path (a file or folder) or the working directory. Skips binary, "
        "git-ignored and secret files unless path names one. -A, -B, -C, -n and -o apply to content mode."
    )
    input = GrepInput
    is_read_only = True
    sees_disk_only = True

    def call(self, arguments: GrepInput) -> Call:
        return Call(self.name, Effect.READS, self.place.path(arguments.path))

    def subject(self, arguments: GrepInput) -> str:
        return _subject(arguments)

    async def run(self, arguments: GrepInput, use: Invocation) -> Result:
        sieve = SearchScope(self.place, self.place.path(arguments.path), "search", quotes=True)
        ripgrep = Ripgrep(self.place.environment, sieve.folder, _query(arguments))
        page = _Page(sieve, arguments.head_limit, arguments.offset)
        async with page.in_time():
            await ripgrep.check()
            await sieve.gather(ripgrep.files(sieve.within), self._filter(arguments.glob, sieve))
        has_content = arguments.output_mode == "content"
        if arguments.output_mode == "files_with_matches":
            await page.list_files()
        else:
            options = _content_options(arguments) if has_content else ["--count"]
            async with page.in_time(), aclosing(ripgrep.lines(options, sorted(sieve.found))) as lines:
                async for name, text in lines:
                    if not page.add(name, _detail(text, arguments) if has_content else f":{text}"):
                        break
        onward = f"Go on with offset={arguments.offset + len(page.rows)}."
        return await page.result("line" if has_content else "file", onward, has_content=has_content)

    def _filter(self, glob: str, sieve: SearchScope) -> Callable[[str], bool]:
        """Not ripgrep's --glob, which overrides .gitignore: `**/*` would search node_modules."""
        if not glob or not sieve.is_folder:
            return lambda name: True
        wildcard = Wildcard(glob.removeprefix("!"), floats=True)

        def wanted(name: str) -> bool:
            # Models write a glob relative to either `path` or the working directory.
            spellings = (name.split("/"), sieve.label(name).split("/"))
            if glob.startswith("!"):
                return not any(map(wildcard.covers, spellings))
            return any(map(wildcard.matches, spellings))

        return wanted


def search_tools(place: ToolContext) -> list[Tool[Any]]:
    return [Glob(place), Grep(place)]


def _subject(arguments: GlobInput | GrepInput) -> str:
    return f"{arguments.pattern} in {arguments.path}" if arguments.path else arguments.pattern


def _query(arguments: GrepInput) -> list[str]:
    # As a word of its own after --regexp, a pattern may begin with `-` or `=`.
    words = ["--regexp", arguments.pattern]
    if arguments.type:
        words.append(f"--type={arguments.type}")
    if arguments.ignore_case:
        words.append("--ignore-case")
    if arguments.multiline:
        words += ["--multiline", "--multiline-dotall"]
    return words


def _content_options(arguments: GrepInput) -> list[str]:
    around = arguments.context or arguments.around
    before, after = (min(lines or around, _MAX_CHARACTERS) for lines in (arguments.before, arguments.after))
    options = ["--line-number", f"--before-context={before}", f"--after-context={after}"]
    return [*options, "--only-matching"] if arguments.only_matching else options


def _detail(text: str, arguments: GrepInput) -> str:
    """What follows a file's name, as grep prints it: `:7:text` for a match, `-8-text` for context."""
    unnumbered = text.lstrip("0123456789")
    return unnumbered[:1] + text if arguments.numbered else unnumbered
