"""Turning text into rows for the terminal. Everything shown passes `printable` here, after any decoding."""

import io
import os
from typing import ClassVar

from markdown_it import MarkdownIt
from rich.color import ColorSystem
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, TableElement
from rich.segment import Segment
from rich.style import Style
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from pillion.cli.tui.hunks import Line
from pillion.text.display import printable

# HTML, images and link definitions would be hidden, and a reply should hide nothing.
PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable(["image", "reference"])

# Only the terminal's own colours, and no backgrounds, so that light and dark themes both work.
_THEME = {
    "markdown.code": "cyan",
    "markdown.block_quote": "italic",
    "markdown.link": "underline",
    "markdown.link_url": "dim",
    "markdown.list": "none",
    "markdown.item.bullet": "dim",
    "markdown.item.number": "dim",
    "markdown.table.border": "dim",
    "markdown.table.header": "bold",
    "markdown.h1": "bold underline",
    **{f"markdown.h{level}": "bold" for level in range(2, 7)},
}
_CONSOLE = Console(file=io.StringIO(), theme=Theme(_THEME), emoji=False, markup=False, highlight=False, tab_size=4)
_MIN_WIDTH = 10


class _Code(CodeBlock):
    """A code block with no padding or background, whose long lines wrap."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        code = str(self.text).removesuffix("\n").expandtabs(4)
        text = Syntax("", self.lexer_name, theme="ansi_dark", background_color="default").highlight(code)
        for line in text.split(allow_blank=True)[: code.count("\n") + 1]:
            line.no_wrap = False
            line.overflow = "fold"
            yield line


class _Heading(Heading):
    """A heading that is aligned to the left."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self.text


class _Table(TableElement):
    """A table with no outer border, whose cells wrap and are never cut."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            if isinstance(table, Table):
                table.show_edge = False
                for column in table.columns:
                    column.overflow = "fold"
            yield table


class _Markdown(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = Markdown.elements | {
        "fence": _Code,
        "code_block": _Code,
        "heading_open": _Heading,
        "table_open": _Table,
    }


def _printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.replace("\r\n", "\n").split("\n")))


def _styled(text: str, style: Style | None) -> str:
    if style and os.environ.get("NO_COLOR"):
        style = style.without_color
    if not style:
        return printable(text)
    return style.render(printable(text), color_system=ColorSystem.STANDARD)


def _strip_padding(line: list[Segment]) -> None:
    """Remove the spaces at the end of a row, which would wrap into blank rows when the terminal is made narrower."""
    while line:
        last = line[-1]
        if last.style and last.style.reverse:  # Spaces that a diff marks as changed must stay visible.
            return
        if stripped := last.text.rstrip(" "):
            line[-1] = Segment(stripped, last.style)
            return
        line.pop()


def _rows(renderable: RenderableType, width: int) -> list[str]:
    rows = []
    options = _CONSOLE.options.update(width=max(width, _MIN_WIDTH), overflow="fold")
    options.encoding = "utf-8"
    for line in _CONSOLE.render_lines(renderable, options, pad=False):
        _strip_padding(line)
        rows.append("".join(_styled(segment.text, segment.style) for segment in line))
    return rows


def _text(line: Line) -> Text:
    return Text.assemble(*((_printable_lines(text), style) for style, text in line))


def markdown(source: str, width: int) -> list[str]:
    """The rows of a Markdown text, indented, and with no blank rows around them."""
    document = _Markdown("", hyperlinks=False)
    document.parsed = PARSER.parse(_printable_lines(source))
    rows = _rows(document, width - 2)
    while rows and not rows[0]:
        del rows[0]
    while rows and not rows[-1] and document.parsed[-1].type != "fence":
        rows.pop()
    return [f"  {row}" if row else "" for row in rows]


def folded(prefix: Line, body: Line, width: int) -> list[str]:
    """The rows of `body`, wrapped and never cut, in a column to the right of `prefix`."""
    indent = _text(prefix).cell_len
    start = "".join(_styled(text, Style.parse(style)) for style, text in prefix)
    first, *rest = _rows(_text(body), width - indent) or [""]
    return [start + first, *(" " * indent + row for row in rest)]


def clipped(line: Line, width: int) -> str:
    """A line as one row, cut short if need be."""
    text = _text([(style, words.replace("\n", " ").replace("\t", " ")) for style, words in line])
    text.truncate(width, overflow="ellipsis")
    return "".join(_rows(text, width)[:1])
