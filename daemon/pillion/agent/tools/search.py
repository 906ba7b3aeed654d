"""The Glob and Grep tools. Each gathers file names in a `SearchScope`, and then fills one page of results."""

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


# The arguments of Glob.
class GlobInput(Input):
    pattern: str = Field(min_length=1)
    path: str = ""


# The arguments of Grep.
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

    def __init__(self, scope: SearchScope, limit: int, offset: int = 0) -> None:
        self.rows: list[tuple[str, str]] = []
        self.is_full = False
        self._scope = scope
        self._limit = limit
        self._to_skip = offset
        self._room = _MAX_CHARACTERS
        self._timed_out = False

    @asynccontextmanager
    async def time_limit(self) -> AsyncIterator[None]:
        """End the block after `TIMEOUT` seconds. What it found until then is kept, and marked as incomplete."""
        try:
            async with asyncio.timeout(TIMEOUT):
                yield
        except TimeoutError:
            self._timed_out = True

    def add(self, name: str, detail: str = "") -> bool:
        """Add a row for the file `name`, and return whether there was room for it."""
        if self._to_skip:
            self._to_skip -= 1
            return True
        row = self._scope.label(name) + detail
        self._room -= len(row) + 1
        is_at_limit = self._limit > 0 and len(self.rows) >= self._limit
        self.is_full = self._room < 0 or is_at_limit
        if not self.is_full:
            self.rows.append((name, row))
        return not self.is_full

    async def list_files(self) -> None:
        for name in await self._scope.newest_first():
            if not self.add(name):
                break

    async def result(self, noun: str, if_full: str, *, has_content: bool = False) -> Result:
        """The page as a result. `noun` is what a row is called, and `if_full` tells the model how to get more."""
        # The files are checked again, since a rule may have been added while the search ran.
        names = list(dict.fromkeys(name for name, _ in self.rows))
        readable = dict.fromkeys(await self._scope.passing(names))
        rows = [row for name, row in self.rows if name in readable]
        lines = [*rows] or ["No matches."]
        if self.is_full:
            lines.append(f"[There are more. {if_full}]")
        if self._timed_out:
            lines.append(f"[Incomplete: the search stopped after {TIMEOUT:g} s. Narrow it.]")
        elif len(self._scope.found) >= MAX_FILES:
            lines.append(f"[Incomplete: the search stopped at {MAX_FILES:,} files. Narrow it.]")
        paths = []
        if has_content:
            for name in readable:
                # The search read the real folder, and a link that led there may have been pointed elsewhere since.
                paths += [self._scope.path(name), self._scope.folder / name]
        summary = count(len(rows), noun)
        if self.is_full:
            summary += ", and more"
        return Result("\n".join(lines), summary, paths=tuple(dict.fromkeys(paths)))


class Glob(Tool[GlobInput]):
    """Lists the files whose names match a pattern, newest first."""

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
        scope = SearchScope(self.tool_context, folder, "file name")
        if not scope.is_folder:
            raise PillionError(f"{scope.label('')} is a file, and Glob searches a folder.")
        page = _Page(scope, _MAX_NAMES)
        async with page.time_limit():
            await scope.gather(walk(scope.folder, Wildcard(pattern or "*")))
        await page.list_files()
        return await page.result("file", "Narrow the pattern or the path.")

    def _split(self, arguments: GlobInput) -> tuple[Path, str]:
        """The folder in which the walk starts, and the rest of the pattern.

        A pattern can lead out of `path`, so the rules must be applied to this folder instead.
        """
        fixed, rest = split_fixed(arguments.pattern)
        if fixed.startswith("~/"):
            return self.tool_context.path(fixed), rest
        return self.tool_context.path(arguments.path) / fixed, rest


class Grep(Tool[GrepInput]):
    """Searches the text of files on disk with ripgrep."""

    name = "Grep"
    description = (
        "Search files for a ripgrep regex, in path (a file or folder) or the working directory. Skips binary, "
        "git-ignored and secret files unless path names one. -A, -B, -C, -n and -o apply to content mode."
    )
    input = GrepInput
    is_read_only = True
    sees_disk_only = True

    def call(self, arguments: GrepInput) -> Call:
        return Call(self.name, Effect.READS, self.tool_context.path(arguments.path))

    def subject(self, arguments: GrepInput) -> str:
        return _subject(arguments)

    async def run(self, arguments: GrepInput, use: Invocation) -> Result:
        scope = SearchScope(self.tool_context, self.tool_context.path(arguments.path), "search", quotes=True)
        ripgrep = Ripgrep(self.tool_context.environment, scope.folder, _query(arguments))
        page = _Page(scope, arguments.head_limit, arguments.offset)
        async with page.time_limit():
            await ripgrep.check()
            await scope.gather(ripgrep.files(scope.within), self._filter(arguments.glob, scope))
        has_content = arguments.output_mode == "content"
        if arguments.output_mode == "files_with_matches":
            await page.list_files()
        else:
            options = _content_options(arguments) if has_content else ["--count"]
            async with page.time_limit(), aclosing(ripgrep.lines(options, sorted(scope.found))) as lines:
                async for name, text in lines:
                    detail = _detail(text, arguments) if has_content else f":{text}"
                    if not page.add(name, detail):
                        break
        how_to_continue = f"Go on with offset={arguments.offset + len(page.rows)}."
        return await page.result("line" if has_content else "file", how_to_continue, has_content=has_content)

    def _filter(self, glob: str, scope: SearchScope) -> Callable[[str], bool]:
        """A test of file names against the `glob` argument.

        Ripgrep's own --glob is not used, since it overrides .gitignore: `**/*` would search node_modules.
        """
        if not glob or not scope.is_folder:
            return lambda name: True
        wildcard = Wildcard(glob.removeprefix("!"), floats=True)

        def wanted(name: str) -> bool:
            # Models write a glob relative to either `path` or the working directory.
            candidates = (name.split("/"), scope.label(name).split("/"))
            if glob.startswith("!"):
                return not any(map(wildcard.covers, candidates))
            return any(map(wildcard.matches, candidates))

        return wanted


def search_tools(tool_context: ToolContext) -> list[Tool[Any]]:
    return [Glob(tool_context), Grep(tool_context)]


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
    before = min(arguments.before or around, _MAX_CHARACTERS)
    after = min(arguments.after or around, _MAX_CHARACTERS)
    options = ["--line-number", f"--before-context={before}", f"--after-context={after}"]
    return [*options, "--only-matching"] if arguments.only_matching else options


def _detail(text: str, arguments: GrepInput) -> str:
    """What follows a file's name, as grep prints it: `:7:text` for a match, `-8-text` for context."""
    unnumbered = text.lstrip("0123456789")
    separator = unnumbered[:1]
    return separator + text if arguments.numbered else unnumbered
