"""A short list to choose from, or a line to fill in, beneath the transcript."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pillion.cli.tui import paint
from pillion.output import Styled


@dataclass(frozen=True, slots=True)
class Option:
    """One entry of a menu, and what choosing it does."""

    label: str
    choose: Callable[[], object]
    detail: str = ""


@dataclass(slots=True, eq=False)
class Menu:
    """A title with either options or, if it has `on_text`, a line of text that the user types at the prompt."""

    title: str
    options: Sequence[Option] = ()
    detail: str = ""
    on_text: Callable[[str], object] | None = None
    on_escape: Callable[[], object] | None = None  # Without this, Esc interrupts the turn.
    cursor: int = 0  # The index of the option that Enter chooses.

    def move(self, by: int) -> None:
        self.cursor = (self.cursor + by) % len(self.options)

    def rows(self, width: int, height: int, *, is_armed: bool) -> list[str]:
        """The menu's rows. A menu that is not armed takes no keys, and is drawn dim."""
        rows = paint.folded([("", "  ")], [("bold", self.title), _detail(self.detail)], width)
        entries = [self._option_rows(index, width, is_armed) for index in range(len(self.options))]
        # Drop the options that are furthest from the cursor, until the rest fit.
        start = 0
        end = len(entries)
        while end - start > 1 and len(rows) + sum(len(entry) for entry in entries[start:end]) >= height:
            if end - 1 - self.cursor > self.cursor - start:
                end -= 1
            else:
                start += 1
        for entry in entries[start:end]:
            rows += entry
        if hidden := len(entries) - (end - start):
            rows.append(paint.clipped([("dim", f"       … {hidden} more")], width))
        return rows

    def _option_rows(self, index: int, width: int, is_armed: bool) -> list[str]:
        style = "" if is_armed else "dim"
        pointer = " "
        if is_armed and index == self.cursor:
            style = "bold cyan"
            pointer = "›"  # noqa: RUF001
        number = f"{index + 1}." if index < 9 else "  "  # Only the keys 1 to 9 choose an option.
        option = self.options[index]
        body = [(style, option.label), _detail(option.detail)]
        return paint.folded([(style, f"  {pointer} {number} ")], body, width)


def _detail(text: str) -> Styled:
    return ("dim", f" · {text}" if text else "")
