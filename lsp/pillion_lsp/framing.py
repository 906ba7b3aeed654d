"""LSP's `Content-Length` framing, with no I/O."""

import json

from pillion import limits

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
INVALID_PARAMS = -32602
CONTENT_MODIFIED = -32801
REQUEST_FAILED = -32803

_MAX_HEADER_LENGTH = 8192
_GLIMPSE = 2048


class Unreadable:
    """A frame that was skipped. `glimpse` holds its first and last bytes, where an id or a URI may be found."""

    def __init__(self, cause: str, glimpse: bytes = b"") -> None:
        self.cause = cause
        self.glimpse = glimpse


def frame(body: bytes) -> bytes:
    return b"Content-Length: %d\r\n\r\n%s" % (len(body), body)


def encode(**message: object) -> bytes:
    return frame(json.dumps({"jsonrpc": "2.0", **message}).encode())


def encode_error(id: object, code: int, message: str) -> bytes:
    return encode(id=id, error={"code": code, "message": message})


class Frames:
    """Splits a stream of bytes into message bodies.

    A bad header or a body over `limit` yields an `Unreadable`, and reading goes on with the next frame. An oversized
    body is discarded as it arrives, so it is never held in memory.
    """

    def __init__(self, limit: int = limits.MESSAGE_BYTES) -> None:
        self._limit = limit
        self._data = bytearray()
        self._length: int | None = None  # Of the body that is being read. None while a header is expected.
        self._skipped = 0  # How much of that body has been discarded.

    def feed(self, data: bytes) -> list[bytes | Unreadable]:
        """Return the bodies that `data` completes."""
        self._data += data
        bodies = []
        while (body := self._next()) is not None:
            bodies.append(body)
        return bodies

    def _next(self) -> bytes | Unreadable | None:
        if self._length is None:
            end = self._data.find(b"\r\n\r\n")
            if end < 0:
                del self._data[:-_MAX_HEADER_LENGTH]
                return None
            # Searching from the right finds the next frame even behind rubbish.
            _, header_name, rest = bytes(self._data[:end]).lower().rpartition(b"content-length:")
            del self._data[: end + 4]
            digits = rest.partition(b"\r\n")[0].strip()
            if not header_name or not digits.isdigit() or len(digits) > 15:
                return Unreadable("a message has no valid Content-Length header")
            self._length = int(digits)
            self._skipped = 0
        is_too_long = self._length > self._limit
        needed = self._length - self._skipped
        if len(self._data) < needed:
            if is_too_long and len(self._data) > 2 * _GLIMPSE:
                self._skipped += len(self._data) - 2 * _GLIMPSE
                del self._data[_GLIMPSE:-_GLIMPSE]
            return None
        body = bytes(self._data[:needed])
        del self._data[:needed]
        self._length = None
        if is_too_long:
            cause = f"a message is larger than {self._limit // limits.MB} MB, the limit"
            return Unreadable(cause, body[:_GLIMPSE] + body[-_GLIMPSE:])
        return body
