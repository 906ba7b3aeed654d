"""A file's bytes as lines, with everything that lines leave out kept on the side."""

from collections.abc import Callable, Sequence
from functools import cached_property

from pillion import limits
from pillion.errors import PillionError
from pillion.text.diff import Change, Lines, apply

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
    """The exact content of a text file. Bytes that are not UTF-8 are held as lone surrogates."""

    def __init__(self, raw: str) -> None:
        self.raw = raw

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
        return _encode(self.raw)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Text) and self.raw == other.raw

    def __hash__(self) -> int:
        return hash(self.raw)

    @cached_property
    def lines(self) -> Lines:
        """The lines, without BOM or line endings."""
        text = self.raw.removeprefix(_BOM)
        return (text.replace("\r\n", "\n") if "\r" in text else text).split("\n")

    @cached_property
    def is_utf8(self) -> bool:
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
            return Text(bom + "\n".join(lines))
        endings = ["\r\n" if line.endswith("\r") else "\n" for line in self.raw.split("\n")[:-1]]
        endings.append(endings[-1])  # The last line has none, but needs one if lines come after it.
        endings = apply(endings, [_endings_for(change, endings) for change in changes])
        if endings:
            endings[-1] = ""
        return Text(bom + "".join(map(str.__add__, lines, endings)))

    def recognise(self, lines: Lines) -> Lines:
        """`lines`, where each one that is another program's reading of a line here becomes that line."""
        if self.is_utf8:
            return lines
        odd = [line for line in self.lines if not line.isascii()]
        alike: dict[str, Lines] = {}
        for line in reversed(odd):
            for reading in {read(_encode(line)) for read in _READINGS}:
                alike.setdefault(reading, []).append(line)
        # Lines that differ only in undecodable bytes read the same, so they are matched in order.
        return [line if not (same := alike.get(line)) else same.pop() if len(same) > 1 else same[0] for line in lines]

    def as_shown(self, shown: Lines) -> Lines | None:
        """The lines as the editor that shows `shown` would decode them, or None if that is unknown."""
        if self.is_utf8:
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
