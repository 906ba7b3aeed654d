"""A file's bytes as lines, with everything that lines leave out kept on the side."""

from collections.abc import Callable, Sequence
from functools import cached_property

from pillion import limits
from pillion.errors import PillionError
from pillion.text.diff import Change, Lines, apply

UTF8 = "utf-8"
_BOM = "\ufeff"

# How programs show bytes that are not UTF-8: Helix and Emacs, Neovim, VS Code and Claude Code.
_READINGS: Sequence[Callable[[bytes], str]] = (
    lambda data: data.decode("cp1252", "replace"),
    lambda data: data.decode("latin-1"),
    lambda data: data.decode("utf-8", "replace"),
)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def well_formed(text: str) -> str:
    """`text` with U+FFFD for whatever cannot be written as UTF-8."""
    if text.isascii():
        return text
    try:
        return _encode(text).decode("utf-8", "replace")
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def body(lines: Lines) -> Lines:
    """`lines` without the final newline, which editors add and drop without saying."""
    return lines[:-1] if ends_in_newline(lines) else lines


def ends_in_newline(lines: Lines) -> bool:
    return len(lines) > 1 and not lines[-1]


class Text:
    """The exact content of a text file. Two are equal if their bytes are.

    A file is read as UTF-8 unless an editor has reported its encoding. Bytes that are not UTF-8 are then held as lone
    surrogates.
    """

    def __init__(self, raw: str, encoding: str = UTF8) -> None:
        self.raw = raw
        self.encoding = encoding
        self._readings: dict[str, Text | None] = {}

    @classmethod
    def decode(cls, data: bytes, name: str) -> "Text":
        check_size(len(data), name)
        if b"\0" in data[: limits.BINARY_PROBE_BYTES]:
            kind = "UTF-16 or UTF-32" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "binary"
            raise PillionError(f"{name} is {kind} (a NUL in the first 8 KB), and only text can be reviewed.")
        return cls.of(data)

    @classmethod
    def of(cls, data: bytes) -> "Text":
        """Any bytes, of any size, text or not."""
        return cls(data.decode("utf-8", "surrogateescape"))

    def encode(self) -> bytes:
        if self.encoding == UTF8:
            return _encode(self.raw)
        try:
            return self.raw.encode(self.encoding)
        except UnicodeError:
            raise PillionError(f"the file is in {self.encoding}, which cannot hold the new text.") from None

    def undecoded(self) -> "Text":
        """The same bytes, as they are read when no encoding is known."""
        return self if self.encoding == UTF8 else Text.of(self.encode())

    def read_as(self, encoding: str) -> "Text | None":
        """The same bytes in another encoding, or None unless writing that text would give them back exactly."""
        if encoding == self.encoding:
            return self
        if encoding == UTF8:
            return self.undecoded()
        if encoding not in self._readings:
            text = self.shown_as(encoding)
            # Some encodings have two ways to write one character, and a codec knows only one of them.
            is_exact = text is not None and text.raw.encode(encoding, "replace") == self.encode()
            self._readings[encoding] = text if is_exact else None
        return self._readings[encoding]

    def shown_as(self, encoding: str) -> "Text | None":
        """What an editor shows for these bytes in an encoding, or None if they are not text in it."""
        if encoding == self.encoding == UTF8:
            return self if self.is_utf8 and not self.is_binary else None
        try:
            text = Text(self.encode().decode(encoding), encoding)
        except UnicodeError:
            return None
        has_other_byte_order = text.raw.startswith("\ufffe")
        return None if text.is_binary or has_other_byte_order else text

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Text):
            return False
        return self.raw == other.raw if self.encoding == other.encoding else self.encode() == other.encode()

    def __hash__(self) -> int:
        return hash(self.undecoded().raw)

    @property
    def is_binary(self) -> bool:
        return "\0" in self.raw[: limits.BINARY_PROBE_BYTES]

    @cached_property
    def lines(self) -> Lines:
        """The lines, without BOM or line endings."""
        text = self.raw.removeprefix(_BOM)
        return (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")

    @cached_property
    def is_utf8(self) -> bool:
        if self.encoding != UTF8:
            return False
        try:
            return self.raw.isascii() or bool(self.raw.encode())
        except UnicodeEncodeError:
            return False

    def has_form_of(self, other: "Text") -> bool:
        """Whether both have a BOM or neither, and their lines end alike."""
        if self.raw.startswith(_BOM) != other.raw.startswith(_BOM):
            return False
        return "\n" not in self.raw or "\n" not in other.raw or ("\r\n" in self.raw) == ("\r\n" in other.raw)

    def changed(self, changes: Sequence[Change]) -> "Text":
        """This text after `changes`. New lines end like the lines that they replace or follow."""
        if not changes:
            return self
        bom = _BOM if self.raw.startswith(_BOM) else ""
        lines = apply(self.lines, changes)
        if "\r\n" not in self.raw:
            return Text(bom + "\n".join(lines), self.encoding)
        endings = ["\r\n" if line.endswith("\r") else "\n" for line in self.raw.split("\n")[:-1]]
        endings.append(endings[-1])  # The last line has none, but needs one if lines come after it.
        endings = apply(endings, [_endings_for(change, endings) for change in changes])
        if endings:
            endings[-1] = ""
        return Text(bom + "".join(map(str.__add__, lines, endings)), self.encoding)

    def recognise(self, lines: Lines) -> Lines:
        """`lines`, where each one that is another program's reading of a line here becomes that line."""
        if self.is_utf8:
            return lines
        odd = [line for line in self.lines if not line.isascii()]
        own = set(odd)
        alike: dict[str, Lines] = {}
        for line in reversed(odd):
            data = _encode(line) if self.encoding == UTF8 else line.encode(self.encoding)
            for reading in {read(data) for read in _READINGS} - own:
                alike.setdefault(reading, []).append(line)
        # Lines that differ only in undecodable bytes read the same, so they are matched in order.
        return [line if not (same := alike.get(line)) else same.pop() if len(same) > 1 else same[0] for line in lines]

    def as_shown(self, shown: Lines) -> Lines | None:
        """The lines as the editor that shows `shown` seems to decode them, or None if nothing fits.

        This is a guess, so its result must never be put into a buffer or a file.
        """
        if self.is_utf8 or self.encoding != UTF8:
            return self.lines
        known = {line for line in shown if not line.isascii()}
        readings = [[read(_encode(line)) for line in self.lines] for read in _READINGS]
        best = max(readings, key=lambda lines: len(known.intersection(lines)))
        return best if known.intersection(best) else None


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise PillionError(f"{name} is larger than {limits.FILE_BYTES // limits.MB} MB, the limit for review.")


def _endings_for(change: Change, endings: Lines) -> Change:
    last = max(change.end - 1, 0)
    new = [endings[min(change.start + offset, last)] for offset in range(len(change.lines))]
    return Change(change.start, change.end, new)
