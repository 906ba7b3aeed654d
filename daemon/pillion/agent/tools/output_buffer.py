"""What a command has printed, in a fixed amount of memory."""

import codecs

_HEAD = 200_000
_TAIL = 300_000  # The larger share, since a failing build or test run explains itself last.


class OutputBuffer:
    """The output that has not been taken yet. If there is too much, the middle is dropped."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._head = self._tail = ""
        self._length = 0

    def add(self, data: bytes, *, is_last: bool = False) -> None:
        text = self._decoder.decode(data, is_last)
        room = _HEAD - len(self._head)
        self._head += text[:room]
        self._tail = (self._tail + text[room:])[-_TAIL:]
        self._length += len(text)

    def take(self) -> str:
        """Return what was printed since the last call, and empty the buffer."""
        lost = self._length - len(self._head) - len(self._tail)
        gap = f"\n[{lost:,} characters left out. Redirect the output to a file to see it all.]\n" if lost else ""
        text = self._head + gap + self._tail
        self._head = self._tail = ""
        self._length = 0
        return text.replace("\0", "\ufffd").rstrip("\n")
