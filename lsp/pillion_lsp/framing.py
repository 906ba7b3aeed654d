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
    """A frame that was skipped. `glimpse` has both its ends, where an id or a URI may be found."""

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
    def __init__(self, limit: int = limits.MESSAGE_BYTES) -> None:
        self._limit = limit
        self._data = bytearray()
        self._length: int | None = None
        self._skipped = 0

    def feed(self, data: bytes) -> list[bytes | Unreadable]:
        """The bodies that `data` completes."""
        self._data += data
        found = []
        while (one := self._next()) is not None:
            found.append(one)
        return found

    def _next(self) -> bytes | Unreadable | None:
        if self._length is None:
            end = self._data.find(b"\r\n\r\n")
            if end < 0:
                del self._data[:-_MAX_HEADER_LENGTH]
                return None
            # Searching from the right finds the next frame even behind rubbish.
            _, named, rest = bytes(self._data[:end]).lower().rpartition(b"content-length:")
            del self._data[: end + 4]
            digits = rest.partition(b"\r\n")[0].strip()
            if not named or not digits.isdigit() or len(digits) > 15:
                return Unreadable("a message has no valid Content-Length header")
            self._length, self._skipped = int(digits), 0
        needed = self._length - self._skipped
        if len(self._data) < needed:
            if self._length > self._limit and len(self._data) > 2 * _GLIMPSE:
                self._skipped += len(self._data) - 2 * _GLIMPSE
                del self._data[_GLIMPSE:-_GLIMPSE]
            return None
        body, too_long, self._length = bytes(self._data[:needed]), self._length > self._limit, None
        del self._data[:needed]
        if too_long:
            cause = f"a message is larger than {self._limit // limits.MB} MB, the limit"
            return Unreadable(cause, body[:_GLIMPSE] + body[-_GLIMPSE:])
        return body
