"""A reply that is still arriving. What can no longer change goes to the scrollback, so a frame costs only its tail."""

from pillion.cli.tui import paint

_MAX_OPEN_FENCE_LENGTH = 12


class Stream:
    def __init__(self) -> None:
        self._text = ""
        self._settled = 0
        self._fence = ""  # The opening line of a code block whose start has gone to the scrollback.
        self._goes_on = False  # The tail is more of the same block, so no blank row comes before it.

    def feed(self, text: str, width: int) -> list[str]:
        """Take the reply so far, and give the rows that are newly final."""
        if text == self._text:
            return []
        self._take(text)
        # A line that is still growing could yet turn out to belong to the block above it.
        lines = self._source().split("\n")[:-1]
        tokens = paint.PARSER.parse("".join(f"{line}\n" for line in lines).replace("\r", " "))
        starts = [
            (token.map[0], token)
            for token in tokens
            if token.map and (token.level == 0 or (token.level == 1 and token.type == "list_item_open"))
        ]
        if not starts:
            return []
        cut, last = starts[-1]
        goes_on, fence = last.level == 1 and starts[-2][0] != cut, ""
        if last.type == "fence" and last.content.count("\n") > _MAX_OPEN_FENCE_LENGTH:
            cut, goes_on, fence = cut + last.content.count("\n"), True, f"{lines[cut]}\n"
        if not cut:
            return []
        final = "".join(f"{line}\n" for line in lines[:cut])
        rows = self._rows(final, width)
        self._settled += len(final) - len(self._fence)
        self._fence, self._goes_on = fence, goes_on
        return rows

    def tail(self, width: int) -> list[str]:
        return self._rows(self._source(), width)

    def finish(self, width: int, text: str | None = None) -> list[str]:
        """The rest of the reply: of `text`, or of as much as came."""
        if text is not None:
            self._take(text)
        rows = self.tail(width)
        self._take("")
        return rows

    def _take(self, text: str) -> None:
        if not text.startswith(self._text[: self._settled]):
            self._settled, self._fence, self._goes_on = 0, "", False
        self._text = text

    def _source(self) -> str:
        return self._fence + self._text[self._settled :]

    def _rows(self, source: str, width: int) -> list[str]:
        rows = paint.markdown(source, width) if source.strip() else []
        return ["", *rows] if rows and not self._goes_on else rows
