import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pillion_lsp.framing import Frames, Unreadable, frame
from pillion_lsp.relay import Relay
from tests.kit.waiting import until


@given(st.lists(st.binary(max_size=30)), st.integers(1, 40))
def test_frames_survive_any_chunking(bodies, size):
    stream, frames = b"".join(map(frame, bodies)), Frames()
    assert [body for at in range(0, len(stream), size) for body in frames.feed(stream[at : at + size])] == bodies


def test_an_oversized_frame_or_a_bad_header_is_skipped_and_the_next_is_read():
    stream = frame(b"<" + b"x" * 50_000 + b">") + b"Content-Length: many\r\n\r\n{}" + frame(b"next")
    frames = Frames(limit=10_000)
    huge, bad, good = [body for at in range(0, len(stream), 999) for body in frames.feed(stream[at : at + 999])]
    assert (huge.glimpse[:1], huge.glimpse[-1:], isinstance(bad, Unreadable), good) == (b"<", b">", True, b"next")


def feed(receive, **message):
    receive(json.dumps({"jsonrpc": "2.0", **message}).encode())


def drain(buffer):
    messages = [json.loads(body) for body in Frames().feed(bytes(buffer))]
    buffer.clear()
    return messages


def test_a_new_daemon_is_caught_up_and_the_editor_sees_none_of_it():
    relay = Relay()
    relay.connected()
    feed(relay.from_editor, id=1, method="initialize", params={})
    feed(relay.from_daemon, id=1, result={"capabilities": {"positionEncoding": "utf-8"}})
    feed(relay.from_editor, method="initialized", params={})
    item = {"uri": "file:///a", "languageId": "c", "version": 0, "text": "é1\n"}
    feed(relay.from_editor, method="textDocument/didOpen", params={"textDocument": item})
    feed(relay.from_daemon, method="pillion/base", params={"uri": "file:///a", "text": "é1\n"})
    change = {"range": {"start": {"line": 0, "character": 2}, "end": {"line": 0, "character": 3}}, "text": "2"}
    params = {"textDocument": {"uri": "file:///a", "version": 4}, "contentChanges": [change]}
    feed(relay.from_editor, method="textDocument/didChange", params=params)
    feed(relay.from_editor, id=2, method="textDocument/hover", params={})
    feed(relay.from_daemon, id="old", method="workspace/applyEdit", params={})
    drain(relay.to_editor)

    relay.disconnected()
    relay.connected()
    feed(relay.from_editor, id="old", result={"applied": True})
    initialize, initialized, base, opened = drain(relay.to_daemon)
    feed(relay.from_daemon, id=initialize["id"], result={"capabilities": {}})

    assert (initialized["method"], base["params"]["text"]) == ("initialized", "é1\n")
    assert opened["params"]["textDocument"] == item | {"version": 4, "text": "é2\n"}
    assert [(reply["id"], reply["error"]["code"]) for reply in drain(relay.to_editor)] == [(2, -32801)]


def test_a_new_daemon_gets_the_folders_of_that_moment_and_no_spinner_is_left():
    relay, (a, b, c) = Relay(), ({"uri": f"file:///{name}", "name": name} for name in "abc")
    relay.connected()
    feed(relay.from_editor, id=1, method="initialize", params={"rootUri": a["uri"]})
    feed(relay.from_daemon, id=1, result={"capabilities": {}})
    feed(relay.from_editor, method="initialized", params={})
    for event in ({"added": [b, c], "removed": []}, {"added": [], "removed": [a, c]}):
        feed(relay.from_editor, method="workspace/didChangeWorkspaceFolders", params={"event": event})
    feed(relay.from_daemon, method="$/progress", params={"token": "t", "value": {"kind": "begin", "title": "x"}})
    drain(relay.to_editor)

    relay.disconnected()
    relay.connected()
    assert drain(relay.to_daemon)[0]["params"] == {"workspaceFolders": [b], "rootUri": None, "rootPath": None}
    assert [message["params"] for message in drain(relay.to_editor)] == [{"token": "t", "value": {"kind": "end"}}]


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        (b"{oops", -32700, "not JSON"),
        (b"null", -32600, "object"),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "no/such"}', -32601, "no/such"),
        (b'{"jsonrpc": "2.0", "id": "x", "method": "textDocument/hover", "params": {}}', -32602, "textDocument"),
        (
            b'{"jsonrpc": "2.0", "id": "x", "method": "workspace/executeCommand",'
            b' "params": {"command": "pillion.answer", "arguments": ["1", "maybe"]}}',
            -32602,
            "'accept'",
        ),
    ],
    ids=range(5),
)
async def test_a_bad_message_gets_its_cause_and_the_editor_goes_on(editor, body, code, cause):
    editor.send_raw(body)
    [error] = await until(lambda: [message["error"] for message in editor.messages if "error" in message])
    assert (error["code"], cause in error["message"]) == (code, True), error
    assert await (await editor.open("a.py", "abc\n")).select("abc")


async def test_one_editors_exit_leaves_the_others_connected(project, editor):
    assert await (await project.editor()).quit() == 0
    assert await (await editor.open("a.py", "abc\n")).select("abc")
    assert len((await project.status())["editors"]) == 1


async def test_neovim_never_gets_a_message_that_needs_enter(project):
    editor = await project.editor(name="Neovim")
    project.write(".claude/settings.json", "{\n\n oops")
    await (await editor.open("a.py", "abc\n")).select("abc")
    assert len(await editor.is_told("settings.json", "line 3")) <= 54
