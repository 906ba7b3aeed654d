"""What programs send: LSP frames and JSON-RPC, with no daemon."""

import json

import pytest

from pillion.rpc import INTERNAL_ERROR, Method, Params, Peer
from pillion_lsp.framing import Frames, Unreadable, frame
from pillion_lsp.relay import Relay
from tests.kit.mutants import as_bytes, garbled, given, misshapen, rounds

pytestmark = pytest.mark.slow
TOKENS = ["Content-Length: ", "\r\n\r\n", "-1", "99", "NaN", "1e999", '"uri":"', "\\ud800", "\\", *'{}[]",:']
DOCUMENT = {"uri": "file:///a", "version": 1}
SPAN = {"start": {"line": 0, "character": 1}, "end": {"line": 1, "character": 0}}
STORY = [
    {"id": 1, "method": "initialize", "params": {}},
    {"method": "initialized", "params": {}},
    {"method": "textDocument/didOpen", "params": {"textDocument": DOCUMENT | {"text": "a😀\nb", "languageId": "c"}}},
    {
        "method": "textDocument/didChange",
        "params": {"textDocument": DOCUMENT, "contentChanges": [{"range": SPAN, "text": "c"}]},
    },
    {"method": "textDocument/didSave", "params": {"textDocument": DOCUMENT}},
    {"id": 2, "method": "textDocument/hover", "params": {}},
    {"id": 3, "result": None},
]


def strictly(text):
    def refuse(name):
        raise AssertionError(f"{name} is not JSON")

    return json.loads(text, parse_constant=refuse)


def in_pieces(chance, data, frames):
    cuts = sorted(chance.randint(0, len(data)) for _ in range(chance.randint(0, 8)))
    pieces = [data[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return [body for piece in pieces for body in frames.feed(piece)]


def drained(outbox):
    """The bodies that the relay has queued, which are then cleared as if they had been sent."""
    bodies = Frames().feed(outbox)
    outbox.clear()
    return bodies


def test_frames_are_the_same_however_they_arrive_and_are_found_again_after_rubbish():
    for chance in rounds(2000):
        bodies = [chance.randbytes(chance.choice([0, 5, 50, 5000])) for _ in range(3)]
        found = in_pieces(chance, b"".join(map(frame, bodies)), Frames(limit=100))
        assert [None if isinstance(item, Unreadable) else item for item in found] == [
            body if len(body) <= 100 else None for body in bodies
        ]
        with given(as_bytes(garbled(chance, frame(b"{}").decode() * 2, TOKENS))) as data:
            whole, split = Frames().feed(data), in_pieces(chance, data, Frames())
            assert [getattr(item, "cause", item) for item in whole] == [getattr(item, "cause", item) for item in split]
            assert Frames().feed(data.replace(b":", b"") + frame(b"[]"))[-1] == b"[]"


def test_the_shim_outlives_whatever_an_editor_sends_and_can_still_brief_a_new_daemon():
    bystander = {"uri": "file:///bystander", "languageId": "c", "version": 1, "text": "unsaved"}
    opening = {"jsonrpc": "2.0", "method": "textDocument/didOpen", "params": {"textDocument": bystander}}
    for chance in rounds(1500):
        story = [json.dumps({"jsonrpc": "2.0"} | message) for message in STORY]
        at = chance.randrange(len(story))
        spoilt = [garbled(chance, story[at], TOKENS), json.dumps(misshapen(chance, json.loads(story[at])))]
        with given(chance.choice(spoilt)) as story[at]:
            relay = Relay()
            relay.connected()
            for text in [*story, json.dumps(opening)]:
                relay.from_editor(as_bytes(text))
            relay.from_editor(Unreadable("it is too large", as_bytes(story[at])))
            forwarded = drained(relay.to_daemon)
            relay.disconnected()
            relay.connected()
            briefing = [json.loads(body) for body in drained(relay.to_daemon)]
            replies = [strictly(body) for body in drained(relay.to_editor)]

            # The first daemon got every intact message, but for the reply to a request that it never made.
            intact = [text for index, text in enumerate(story) if index != at and "method" in STORY[index]]
            assert [text for text in intact if as_bytes(text) not in forwarded] == []

            assert {reply["jsonrpc"] for reply in replies} == {"2.0"}
            assert "it is too large" in [reply["error"]["message"] for reply in replies if "error" in reply]

            assert all(isinstance(message, dict) for message in briefing)
            if STORY[at].get("method") != "initialize":  # Without that, there is no session to hand over.
                assert opening in briefing
                assert briefing[0]["method"] == "initialize"


class Echo(Params):
    text: str
    times: int = 1


async def test_a_request_gets_one_well_formed_reply_and_never_an_internal_error():
    async def echo(params):
        return params.text

    peer = Peer(None, {"echo": Method(Echo, echo)})
    request = {"jsonrpc": "2.0", "id": 7, "method": "echo", "params": {"text": "a", "times": 2}}
    for chance in rounds(3000):
        shaped = misshapen(chance, request)
        with given(chance.choice([json.dumps(shaped), garbled(chance, json.dumps(request), TOKENS)])) as text:
            reply = await peer.answer(sent := chance.choice([text, as_bytes(text)]))
            if reply is None:
                assert json.loads(sent).get("id") is None
            else:
                reply = strictly(reply.encode())
                assert ("result" in reply) != ("error" in reply)
                assert reply.get("error", {}).get("code") != INTERNAL_ERROR
