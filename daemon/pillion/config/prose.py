"""Finds the `@imports` in an instruction file, and removes its HTML comments, which are meant for people."""

import re
from dataclasses import dataclass

# A code fence, perhaps inside a quotation or a list item. The groups are the fence itself and the rest of its line.
_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|[0-9]{1,9}[.)])[ \t]++)?(`{3,}+(?![^`]*+`)|~{3,}+)(.*)")
_TICKS = re.compile(r"(`++)")
_IMPORT = re.compile(r"(?<![^\s*(\[])@((?:\\ |[^\s\\#\0])++)")


@dataclass(frozen=True, slots=True)
class Prose:
    """An instruction file's text without its comments, and the files that it imports."""

    text: str
    imports: tuple[tuple[str, int], ...]  # Each name as it is written, and its line.

    @classmethod
    def of(cls, text: str, first_line: int = 1) -> "Prose":
        """Scan Markdown line by line. Code blocks are kept as they are, and nothing in code is an import."""
        kept: list[str] = []
        imports: list[tuple[str, int]] = []
        open_fence = ""
        in_comment = False
        # A comment that is never closed is ordinary text.
        last_closing_index = text.count("\n", 0, text.rindex("-->")) if "-->" in text else -1
        for index, line in enumerate(text.split("\n")):
            fence = _FENCE.match(line)
            if open_fence:
                if fence and fence[1].startswith(open_fence) and not fence[2].strip():
                    open_fence = ""
                kept.append(line)
                continue
            if in_comment or (line.lstrip().startswith("<!--") and index <= last_closing_index):
                _, closing, line = line.partition("-->")
                in_comment = not closing
                if not line.strip():
                    continue
            elif fence:
                open_fence = fence[1]
            if "@" in line and not open_fence:
                for name in _IMPORT.findall(_without_code_spans(line)):
                    imports.append((name.replace("\\ ", " "), first_line + index))
            kept.append(line)
        return cls("\n".join(kept).strip(), tuple(imports))


def _without_code_spans(line: str) -> str:
    """Remove inline code. A run of backticks opens a span only if an equal run follows it."""
    pieces = _TICKS.split(line)  # The runs of backticks are at odd indexes.
    last_index = {ticks: index for index, ticks in enumerate(pieces) if index % 2}
    kept = []
    open_ticks = ""
    for index, piece in enumerate(pieces):
        if open_ticks:
            if piece == open_ticks:
                open_ticks = ""
        elif index % 2 and last_index[piece] > index:
            open_ticks = piece
        else:
            kept.append(piece)
    return " ".join(kept)
