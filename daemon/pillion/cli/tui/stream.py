"""Drawing a reply in Markdown while it is still arriving."""

from markdown_it.token import Token

from pillion.cli.tui import paint

_MAX_OPEN_FENCE_LENGTH = 12


class Stream:
    """Splits an arriving reply into a settled start, which goes to the scrollback, and a tail, which is redrawn.

    The tail is the last Markdown block or list item, since more text could still change how that is drawn. Each frame
    therefore costs only as much as the tail, however long the reply is. A long code block is settled line by line.
    """

    def __init__(self) -> None:
        self._text = ""
        self._settled_length = 0
        self._open_fence = ""  # The opening line of a code block whose start has gone to the scrollback.
        self._continues_block = False  # The tail is more of the same block, so no blank row comes before it.

    def feed(self, text: str, width: int) -> list[str]:
        """Take the reply so far, and return the rows that have become final."""
        if text == self._text:
            return []
        self._set_text(text)
        # The last line is still growing, and could yet turn out to belong to the block above it.
        lines = self._tail_source().split("\n")[:-1]
        blocks = _blocks(lines)
        if not blocks:
            return []
        tail_start, last_block = blocks[-1]
        is_list_item = last_block.level == 1
        # A list's first item starts on the same line as the list itself, which is the block before it.
        continues_block = is_list_item and blocks[-2][0] != tail_start
        open_fence = ""
        code_lines = last_block.content.count("\n")
        if last_block.type == "fence" and code_lines > _MAX_OPEN_FENCE_LENGTH:
            open_fence = f"{lines[tail_start]}\n"
            tail_start += code_lines
            continues_block = True
        if not tail_start:
            return []
        settled = _joined(lines[:tail_start])
        rows = self._rows(settled, width)
        self._settled_length += len(settled) - len(self._open_fence)
        self._open_fence = open_fence
        self._continues_block = continues_block
        return rows

    def tail(self, width: int) -> list[str]:
        return self._rows(self._tail_source(), width)

    def finish(self, width: int, text: str | None = None) -> list[str]:
        """End the reply, and return its remaining rows. `text` is the whole reply, if it was completed."""
        if text is not None:
            self._set_text(text)
        rows = self.tail(width)
        self._set_text("")
        return rows

    def _set_text(self, text: str) -> None:
        if not text.startswith(self._text[: self._settled_length]):  # This is another reply.
            self._settled_length = 0
            self._open_fence = ""
            self._continues_block = False
        self._text = text

    def _tail_source(self) -> str:
        return self._open_fence + self._text[self._settled_length :]

    def _rows(self, source: str, width: int) -> list[str]:
        rows = paint.markdown(source, width) if source.strip() else []
        return ["", *rows] if rows and not self._continues_block else rows


def _joined(lines: list[str]) -> str:
    return "".join(f"{line}\n" for line in lines)


def _blocks(lines: list[str]) -> list[tuple[int, Token]]:
    """The top-level blocks and the items of top-level lists, each with the index of its first line."""
    tokens = paint.PARSER.parse(_joined(lines).replace("\r", " "))
    return [
        (token.map[0], token)
        for token in tokens
        if token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open"))
    ]
