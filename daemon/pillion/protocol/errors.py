"""How a request fails: the JSON-RPC error codes, and the reasons that a client can act on."""

import enum
from typing import NotRequired, TypedDict

from pillion.errors import PillionError


class ErrorCode(enum.IntEnum):
    """The `code` of a JSON-RPC error."""

    PARSE_ERROR = -32700
    INVALID_REQUEST = -32600
    METHOD_NOT_FOUND = -32601
    INVALID_PARAMS = -32602
    INTERNAL_ERROR = -32603
    REFUSED = -32000  # The request was understood, and the message tells the user why it was not carried out.
    REQUEST_FAILED = -32803  # LSP's code for a refusal, which editors get in place of REFUSED.


class ErrorReason(enum.StrEnum):
    """Why a request was refused. Only the refusals that some client handles by itself have a reason."""

    SESSION_NOT_OPEN = "session_not_open"  # The daemon has unloaded the session, and `sessions/open` loads it again.


class ErrorData(TypedDict):
    """The `data` of a refusal that has a reason."""

    reason: str  # An `ErrorReason`, or one that a later release has added.


class ErrorObject(TypedDict):
    """The `error` of a JSON-RPC reply."""

    code: int
    message: str
    data: NotRequired[ErrorData]


class Refusal(PillionError):
    """A refusal with a reason, so that a client need not recognise it by its wording."""

    def __init__(self, message: str, reason: str) -> None:
        super().__init__(message)
        self.reason = reason


def encode_refusal(error: PillionError) -> ErrorObject:
    """The error that the daemon sends when a handler refuses a request."""
    encoded: ErrorObject = {"code": ErrorCode.REFUSED, "message": str(error)}
    if isinstance(error, Refusal):
        encoded["data"] = {"reason": error.reason}
    return encoded


def decode_error(error: ErrorObject) -> PillionError:
    """The exception that a client raises when the daemon sends an error."""
    if "data" in error:
        return Refusal(error["message"], error["data"]["reason"])
    return PillionError(error["message"])
