"""Runs ripgrep for Grep: first to learn which files match, and then for the lines of those that may be shown.

Ripgrep's error messages could name withheld files, so stderr is read only from a run that has no file to search.
"""

import asyncio
import os
import tempfile
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.paths.walk import VERSION_CONTROL, repository_of
from pillion.process import ChildProcess, find_program

_INHERITED_VARIABLES = ("HOME", "XDG_CONFIG_HOME", "PATH")  # Enough to find git's global ignore file.
_MAX_LINE_WIDTH = 500
_MAX_RECORD_LENGTH = 8192
_FILES_AT_ONCE = 100  # With names of the greatest length, they still fit on a command line.


class Ripgrep:
    """One query, given as ripgrep's arguments, that can be run over the files in `folder`."""

    def __init__(self, environment: Mapping[str, str], folder: Path, query: Sequence[str]) -> None:
        if not (program := find_program("rg", environment)):
            raise PillionError(
                "Grep needs ripgrep, and `rg` is not on PATH. Install it with `brew install ripgrep` or "
                "`apt install ripgrep`. Until then, use grep through Bash."
            )
        self._words = [program, "--no-config", "--color=never", "--null", *query]
        self._folder = folder
        self._environment = {name: environment[name] for name in _INHERITED_VARIABLES if name in environment}

    async def check(self) -> None:
        """Raise with ripgrep's own message if the query is invalid."""
        with tempfile.TemporaryFile() as stderr:
            child = await ChildProcess.start([*self._words, "--", os.devnull], self._folder, self._environment, stderr)
            try:
                if await child.exit_status() > 1:
                    stderr.seek(0)
                    raise PillionError(stderr.read(2000).decode(errors="replace").strip() or "ripgrep failed.")
            finally:
                child.end()

    async def files(self, within: str) -> AsyncGenerator[list[str], None]:
        """Yield batches of the names of matching files. `within` is one file's name, or empty for the whole folder."""
        options = ["--files-with-matches", "--hidden", *(f"--glob=!{name}" for name in VERSION_CONTROL)]
        if not repository_of(self._folder):
            options.append("--no-require-git")  # In a repository it would let ignore files above the top apply.
        rest = b""
        async with aclosing(self._output(options, [within])) as output:
            async for data in output:
                *names, rest = (rest + data).split(b"\0")
                yield [os.fsdecode(name).removeprefix("./") for name in names]

    async def lines(self, options: Sequence[str], names: Sequence[str]) -> AsyncGenerator[tuple[str, str], None]:
        """Yield a file's name and a line of output for it, for each such line, in the order of `names`."""
        # With these options every record is a name, a NUL, and text that ends at the first newline.
        options = [*options, "--threads=1", "--text", "--with-filename", "--no-heading", "--no-context-separator"]
        options += [f"--max-columns={_MAX_LINE_WIDTH}", "--max-columns-preview"]
        for first in range(0, len(names), _FILES_AT_ONCE):
            rest = b""
            async with aclosing(self._output(options, names[first : first + _FILES_AT_ONCE])) as output:
                async for data in output:
                    records, rest = _split_records(rest + data)
                    for record in records:
                        yield record

    async def _output(self, options: Sequence[str], names: Sequence[str]) -> AsyncGenerator[bytes, None]:
        # Even after `--`, a bare `-` would mean stdin.
        words = [*self._words, *options, "--", *(f"./{name}" for name in names)]
        child = await ChildProcess.start(words, self._folder, self._environment)
        try:
            while data := await child.output.read(1 << 15):
                yield data
                await asyncio.sleep(0)
            # Status 2 is not reported: it may mean that a withheld file could not be opened.
            if await child.exit_status() > 2:
                raise PillionError("ripgrep ended before it had finished. Search a smaller folder.")
        finally:
            child.end()


def _split_records(data: bytes) -> tuple[list[tuple[str, str]], bytes]:
    """The file name and text of each complete record in `data`, and the start of the incomplete one that follows."""
    records = []
    start = 0
    while (name_end := data.find(b"\0", start)) >= 0:
        line_end = data.find(b"\n", name_end)
        if line_end < 0:
            break
        name = os.fsdecode(data[start:name_end]).removeprefix("./")
        text = data[name_end + 1 : line_end][:_MAX_RECORD_LENGTH].decode(errors="replace")
        records.append((name, text.rstrip("\r").replace("\0", "\ufffd")))
        start = line_end + 1
    return records, data[start : start + 2 * _MAX_RECORD_LENGTH]
