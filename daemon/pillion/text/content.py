"""A file's content as plain lines, from which its exact bytes can be restored."""

from collections.abc import Callable, Sequence
from functools import cached_property

from pillion import limits
from pillion.errors import PillionError
from pillion.text.diff import Change, Lines, apply

UTF8 = "utf-8"
_BOM = "\ufeff"

# How other programs decode bytes that are not UTF-8.
_FALLBACK_DECODERS: Sequence[Callable[[bytes], str]] = (
    lambda data: data.decode("cp1252", "replace"),  # Helix and Emacs.
    lambda data: data.decode("latin-1"),  # Neovim.
    lambda data: data.decode("utf-8", "replace"),  # VS Code and Claude Code.
)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def well_formed(text: str) -> str:
    """Return `text` with U+FFFD in place of whatever cannot be written as UTF-8."""
    if text.isascii():
        return text
    try:
        return _encode(text).decode("utf-8", "replace")
    except UnicodeEncodeError:
        return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def body(lines: Lines) -> Lines:
    """Return `lines` without the final newline, which editors add and drop without reporting it."""
    return lines[:-1] if ends_in_newline(lines) else lines


def ends_in_newline(lines: Lines) -> bool:
    return len(lines) > 1 and not lines[-1]


class Text:
    """The exact content of a text file. Two texts are equal if their bytes are.

    `raw` is the whole decoded content, including any BOM and CRs. A file is read as UTF-8 unless an editor has reported
    its encoding. Bytes that are not valid UTF-8 are then held as lone surrogates, so that they are written back intact.
    """

    def __init__(self, raw: str, encoding: str = UTF8) -> None:
        self.raw = raw
        self.encoding = encoding
        self._exact_decodings: dict[str, Text | None] = {}

    @classmethod
    def decode(cls, data: bytes, name: str) -> "Text":
        """Read the bytes of a file for review. Raises PillionError, naming `name`, if it is too large or not text."""
        check_size(len(data), name)
        if b"\0" in data[: limits.BINARY_PROBE_BYTES]:
            kind = "UTF-16 or UTF-32" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "binary"
            raise PillionError(f"{name} is {kind} (a NUL in the first 8 KB), and only text can be reviewed.")
        return cls.of(data)

    @classmethod
    def of(cls, data: bytes) -> "Text":
        """Wrap any bytes, without checking their size or that they are text."""
        return cls(data.decode("utf-8", "surrogateescape"))

    def encode(self) -> bytes:
        if self.encoding == UTF8:
            return _encode(self.raw)
        try:
            return self.raw.encode(self.encoding)
        except UnicodeError:
            raise PillionError(f"the file is in {self.encoding}, which cannot hold the new text.") from None

    def undecoded(self) -> "Text":
        """Return the same bytes as they are read when no encoding is known."""
        return self if self.encoding == UTF8 else Text.of(self.encode())

    def read_as(self, encoding: str) -> "Text | None":
        """Decode the same bytes in another encoding. Returns None unless the result encodes back to those bytes."""
        if encoding == self.encoding:
            return self
        if encoding == UTF8:
            return self.undecoded()
        if encoding not in self._exact_decodings:
            text = self.shown_as(encoding)
            # Some encodings have two ways to write one character, and a codec knows only one of them.
            is_exact = text is not None and text.raw.encode(encoding, "replace") == self.encode()
            self._exact_decodings[encoding] = text if is_exact else None
        return self._exact_decodings[encoding]

    def shown_as(self, encoding: str) -> "Text | None":
        """Return what an editor shows for these bytes in `encoding`, or None if they are not text in it."""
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
        if self.encoding == other.encoding:
            return self.raw == other.raw
        return self.encode() == other.encode()

    def __hash__(self) -> int:
        return hash(self.undecoded().raw)

    @property
    def is_binary(self) -> bool:
        return "\0" in self.raw[: limits.BINARY_PROBE_BYTES]

    @cached_property
    def lines(self) -> Lines:
        """The lines, without BOM or line endings."""
        text = self.raw.removeprefix(_BOM)
        if "\r" in text:
            text = text.replace("\r\n", "\n")
        return text.split("\n")

    @cached_property
    def is_utf8(self) -> bool:
        if self.encoding != UTF8:
            return False
        if self.raw.isascii():
            return True
        try:
            self.raw.encode()
        except UnicodeEncodeError:
            return False
        return True

    def has_form_of(self, other: "Text") -> bool:
        """Whether the two texts agree on having a BOM, and on using CRLF."""
        if self.raw.startswith(_BOM) != other.raw.startswith(_BOM):
            return False
        if "\n" not in self.raw or "\n" not in other.raw:
            return True  # A text with no line endings agrees with either kind.
        return ("\r\n" in self.raw) == ("\r\n" in other.raw)

    def changed(self, changes: Sequence[Change]) -> "Text":
        """Return this text after `changes`. New lines get the endings of the lines that they replace or follow."""
        if not changes:
            return self
        bom = _BOM if self.raw.startswith(_BOM) else ""
        lines = apply(self.lines, changes)
        if "\r\n" not in self.raw:
            return Text(bom + "\n".join(lines), self.encoding)
        # The endings may be mixed, so they are kept in a parallel list that gets the same changes as the lines.
        endings = ["\r\n" if line.endswith("\r") else "\n" for line in self.raw.split("\n")[:-1]]
        endings.append(endings[-1])  # The last line has none, but needs one if lines come after it.
        endings = apply(endings, [_endings_for(change, endings) for change in changes])
        if endings:
            endings[-1] = ""
        return Text(bom + "".join(map(str.__add__, lines, endings)), self.encoding)

    def recognise(self, lines: Lines) -> Lines:
        """Restore the original bytes in lines that another program has decoded wrongly.

        Each of `lines` that is a misreading of a line of this text is replaced with that line.
        """
        if self.is_utf8:
            return lines
        non_ascii = [line for line in self.lines if not line.isascii()]
        own_lines = set(non_ascii)
        originals: dict[str, Lines] = {}  # For each misreading, the lines that it could stand for, last first.
        for line in reversed(non_ascii):
            data = _encode(line) if self.encoding == UTF8 else line.encode(self.encoding)
            for misreading in {decode(data) for decode in _FALLBACK_DECODERS} - own_lines:
                originals.setdefault(misreading, []).append(line)
        restored = []
        for line in lines:
            candidates = originals.get(line)
            if not candidates:
                restored.append(line)
            elif len(candidates) > 1:
                # Lines that differ only in undecodable bytes read the same, so they are matched in order.
                restored.append(candidates.pop())
            else:
                restored.append(candidates[0])
        return restored

    def as_shown(self, shown: Lines) -> Lines | None:
        """Decode the lines in the way that best matches `shown`, an editor's buffer. Returns None if no way matches.

        This is a guess, so its result must never be put into a buffer or a file.
        """
        if self.is_utf8 or self.encoding != UTF8:
            return self.lines
        shown_non_ascii = {line for line in shown if not line.isascii()}
        decodings = [[decode(_encode(line)) for line in self.lines] for decode in _FALLBACK_DECODERS]
        best = max(decodings, key=lambda lines: len(shown_non_ascii.intersection(lines)))
        return best if shown_non_ascii.intersection(best) else None


def check_size(size: int, name: str) -> None:
    if size > limits.FILE_BYTES:
        raise PillionError(f"{name} is larger than {limits.FILE_BYTES // limits.MB} MB, the limit for review.")


def _endings_for(change: Change, endings: Lines) -> Change:
    """Return the change to the list of line endings that goes with a change to the lines."""
    last = max(change.end - 1, 0)
    new = [endings[min(change.start + offset, last)] for offset in range(len(change.lines))]
    return Change(change.start, change.end, new)
