"""A short list to choose from, or a line to fill in, beneath the transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pillion.cli.tui import paint


@dataclass(frozen=True, slots=True)
class Option:
    label: str
    choose: Callable[[], object]
    detail: str = ""


@dataclass(slots=True, eq=False)
class Menu:
    title: str
    options: Sequence[Option] = ()
    detail: str = ""
    typed: Callable[[str], object] | None = None  # Takes a line of text, in place of options.
    back: Callable[[], object] | None = None  # What Esc does, if not interrupt.
    at: int = 0

    def move(self, by: int) -> None:
        self.at = (self.at + by) % len(self.options)

    def rows(self, width: int, height: int, *, is_armed: bool) -> list[str]:
        rows = paint.folded([("", "  ")], [("bold", self.title), ("dim", self.detail and f" · {self.detail}")], width)
        entries = []
        for index, option in enumerate(self.options):
            is_current = is_armed and index == self.at
            style = "bold cyan" if is_current else "" if is_armed else "dim"
            lead = f"  {'›' if is_current else ' '} {f'{index + 1}.' if index < 9 else '  '} "  # noqa: RUF001
            body = [(style, option.label), ("dim", option.detail and f" · {option.detail}")]
            entries.append(paint.folded([(style, lead)], body, width))
        first, last = 0, len(entries)
        while last - first > 1 and len(rows) + sum(map(len, entries[first:last])) >= height:
            first, last = (first, last - 1) if last - 1 - self.at > self.at - first else (first + 1, last)
        rows += [row for entry in entries[first:last] for row in entry]
        if hidden := len(entries) - (last - first):
            rows.append(paint.clipped([("dim", f"       … {hidden} more")], width))
        return rows
