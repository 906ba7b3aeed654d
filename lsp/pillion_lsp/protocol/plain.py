"""Messages for pygls whose params and results stay plain JSON."""

from dataclasses import dataclass
from typing import Any


@dataclass
class _Notification:
    method: str
    params: Any
    jsonrpc: str = "2.0"


@dataclass
class _Request(_Notification):
    id: int | str = 0


@dataclass
class _Response:
    id: int | str
    result: Any
    jsonrpc: str = "2.0"


def plain_message(data: dict[str, Any]) -> object:
    """Wrap a JSON-RPC message so that pygls can dispatch it without converting its contents.

    For a method that LSP does not define, pygls would insist on params, and make a new class for each message.
    """
    if "method" not in data:
        return _Response(data["id"], data.get("result"))
    if "id" in data:
        return _Request(data["method"], data.get("params"), id=data["id"])
    return _Notification(data["method"], data.get("params"))
