"""The daemon says why it cannot act on a session that it has unloaded, and a channel loads the session again."""

import json
from unittest.mock import MagicMock

import pytest

from pillion.client.channel import Channel
from pillion.client.connection import DaemonConnection, Route
from pillion.errors import PillionError
from pillion.rpc import Peer
from pillion.service.handlers.sessions import SessionHandlers

WORDING = "session s1 is not open. Its workspace may have been closed."
REASON = {"reason": "session_not_open"}


class ScriptedWire:
    """Refuses the first request with `error`, and carries out the rest."""

    def __init__(self, error):
        self.error = error
        self.methods = []

    def exchange(self, request):
        self.methods.append(json.loads(request)["method"])
        reply = {"error": self.error} if len(self.methods) == 1 else {"result": None}
        return json.dumps(reply).encode() + b"\n"


def channel_over(wire, monkeypatch):
    monkeypatch.setattr(Route.current, "wire", lambda wake: wire)
    return Channel({"id": "s1", "title": "A session"}, {}, DaemonConnection())


async def test_the_refusal_has_a_reason_and_the_released_wording():
    host = MagicMock()
    host.sessions.loaded.return_value = None
    peer = Peer(MagicMock(), SessionHandlers(host, MagicMock(), MagicMock()).methods)
    request = {"jsonrpc": "2.0", "id": 1, "method": "sessions/interrupt", "params": {"id": "s1"}}
    reply = json.loads(await peer.answer(json.dumps(request)))
    assert reply["error"] == {"code": -32000, "message": WORDING, "data": REASON}


@pytest.mark.parametrize(
    "error", [{"message": "Other words.", "data": REASON}, {"message": WORDING}], ids=["reason", "released daemon"]
)
def test_a_channel_opens_the_session_again(error, monkeypatch):
    wire = ScriptedWire({"code": -32000, **error})
    channel_over(wire, monkeypatch).ask("interrupt", wake=True)
    assert wire.methods == ["sessions/interrupt", "sessions/open", "sessions/interrupt"]


def test_a_channel_passes_on_any_other_refusal(monkeypatch):
    wire = ScriptedWire({"code": -32000, "message": "No.", "data": {"reason": "another"}})
    with pytest.raises(PillionError, match="No"):
        channel_over(wire, monkeypatch).ask("interrupt", wake=True)
    assert wire.methods == ["sessions/interrupt"]
