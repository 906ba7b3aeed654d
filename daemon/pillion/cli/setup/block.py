"""Setup's own lines in a script, between two comments that mark them."""

import re
from dataclasses import dataclass

from pillion.cli.setup.rewrite import UnusableFile, appended


@dataclass(frozen=True, slots=True)
class Block:
    comment: str
    editor: str

    @property
    def _start(self) -> str:
        return f"{self.comment} >>> pillion setup {self.editor} >>>"

    @property
    def _end(self) -> str:
        return f"{self.comment} <<< pillion setup {self.editor} <<<"

    def put(self, text: str, lines: str) -> str:
        """A block that is there already stays where the user has it."""
        block = f"{self._start}\n{lines}{self._end}\n"
        found = self._find(text)
        return text[: found.start()] + block + text[found.end() :] if found else appended(text, block)

    def strip(self, text: str) -> str:
        while found := self._find(text):
            above = text[: found.start()]
            text = (above[:-1] if above.endswith("\n\n") else above) + text[found.end() :]
        return text

    def _find(self, text: str) -> re.Match[str] | None:
        start, end = re.escape(self._start), re.escape(self._end)
        found = re.search(rf"^[ \t]*{start}(?:(?!{start}).)*?{end}[ \t]*\n?", text, re.DOTALL | re.MULTILINE)
        if not found and self._start in text:
            raise UnusableFile(f"`{self._start}` has no `{self._end}` after it")
        return found
