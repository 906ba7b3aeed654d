"""What an instruction file's Markdown holds besides its words: comments for people, and `@imports`."""

import re
from dataclasses import dataclass

_FENCE = re.compile(r"[ \t>]*+(?:(?:[-*+]|[0-9]{1,9}[.)])[ \t]++)?(`{3,}+(?![^`]*+`)|~{3,}+)(.*)")
_TICKS = re.compile(r"(`++)")
_IMPORT = re.compile(r"(?<![^\s*(\[])@((?:\\ |[^\s\\#\0])++)")


@dataclass(frozen=True, slots=True)
class Prose:
    text: str
    imports: tuple[tuple[str, int], ...]  # Each as it is written, and its line.

    @classmethod
    def of(cls, text: str, first_line: int = 1) -> "Prose":
        kept: list[str] = []
        imports: list[tuple[str, int]] = []
        lines, fence, is_comment = text.split("\n"), "", False
        last_closing = text.count("\n", 0, text.rindex("-->")) if "-->" in text else -1
        for at, line in enumerate(lines):
            marker = _FENCE.match(line)
            if fence:
                fence = "" if marker and marker[1].startswith(fence) and not marker[2].strip() else fence
            elif is_comment or (line.lstrip().startswith("<!--") and at <= last_closing):
                _, closing, line = line.partition("-->")
                is_comment, marker = not closing, None
                if not line.strip():
                    continue
            elif marker:
                fence = marker[1]
            if "@" in line and not (fence or marker):
                imports += [(name.replace("\\ ", " "), first_line + at) for name in _IMPORT.findall(_uncoded(line))]
            kept.append(line)
        return cls("\n".join(kept).strip(), tuple(imports))


def _uncoded(line: str) -> str:
    """Without its code spans. Ticks that nothing closes open none."""
    pieces = _TICKS.split(line)
    last = {ticks: at for at, ticks in enumerate(pieces) if at % 2}
    kept, opened = [], ""
    for at, piece in enumerate(pieces):
        if opened:
            opened = "" if piece == opened else opened
        elif at % 2 and last[piece] > at:
            opened = piece
        else:
            kept.append(piece)
    return " ".join(kept)
