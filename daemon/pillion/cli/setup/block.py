"""Setup's own lines in a script, between two comments that mark them."""

import re
from dataclasses import dataclass

from pillion.cli.setup.rewrite import UnusableFile, appended


@dataclass(frozen=True, slots=True)
class Block:
    """Setup's marked block in one editor's script. `comment` starts a comment in that script's language."""

    comment: str
    editor: str

    @property
    def _start(self) -> str:
        return f"{self.comment} >>> pillion setup {self.editor} >>>"

    @property
    def _end(self) -> str:
        return f"{self.comment} <<< pillion setup {self.editor} <<<"

    def put(self, text: str, lines: str) -> str:
        """Return `text` with `lines` as the block. An existing block is replaced where the user has put it."""
        block = f"{self._start}\n{lines}{self._end}\n"
        if found := self._find(text):
            return text[: found.start()] + block + text[found.end() :]
        return appended(text, block)

    def strip(self, text: str) -> str:
        """Return `text` without any copy of the block, or the blank line above it."""
        while found := self._find(text):
            above = text[: found.start()]
            if above.endswith("\n\n"):
                above = above[:-1]
            text = above + text[found.end() :]
        return text

    def _find(self, text: str) -> re.Match[str] | None:
        start = re.escape(self._start)
        end = re.escape(self._end)
        # A match never spans a second start marker, since the lines between two of those are the user's.
        found = re.search(rf"^[ \t]*{start}(?:(?!{start}).)*?{end}[ \t]*\n?", text, re.DOTALL | re.MULTILINE)
        if not found and self._start in text:
            raise UnusableFile(f"`{self._start}` has no `{self._end}` after it")
        return found
