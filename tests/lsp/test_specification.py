"""Where LSP asks for something that pygls does not do by itself."""

import pytest

from tests.kit.editor import Editor
from tests.kit.model import Model
from tests.kit.waiting import until

pytestmark = pytest.mark.slow

HOVER = {"textDocument": {"uri": "none:"}, "position": {"line": 0, "character": 0}}


async def new_editor(project, env=None):
    editor = Editor(await project.start("lsp", env=env), project.root)
    project.on_close(editor.close)
    return editor


async def initialize(editor, capabilities, **more):
    params = {"processId": None, "rootUri": editor.root.as_uri(), "capabilities": capabilities, **more}
    reply = await editor.request("initialize", params)
    editor.notify("initialized", {})
    return reply


async def test_a_request_out_of_turn_gets_the_error_that_is_set_for_it(project):
    editor = await new_editor(project)
    assert (await editor.request("textDocument/hover", HOVER))["error"]["code"] == -32002
    assert "result" in await initialize(editor, {})
    assert (await initialize(editor, {}))["error"]["code"] == -32600
    editor.notify("$/cancelRequest", {"id": []})
    await editor.is_told("invalid $/cancelRequest")
    await editor.request("shutdown", None)
    assert (await editor.request("textDocument/hover", HOVER))["error"]["code"] == -32600


async def test_values_from_a_newer_protocol_fail_nothing(project):
    editor = await new_editor(project)
    newer = {
        "workspace": {"symbol": {"symbolKind": {"valueSet": [99]}}},
        "textDocument": {"hover": {"contentFormat": ["x"]}},
    }
    assert "result" in await initialize(editor, newer, trace="compact")
    doc = await editor.open("a.py", "one\n")

    odd = {"range": doc.range(0, 3), "message": "odd", "tags": [7], "severity": 9}
    assert "Fix with Pillion: odd" in [action["title"] for action in await doc.select("one", [odd])]
    assert "error" not in await editor.request("textDocument/willSaveWaitUntil", {"textDocument": doc.id, "reason": 9})


async def test_an_editor_that_cannot_check_an_edits_version_is_sent_none(project):
    editor = await new_editor(project)
    await initialize(editor, {"workspace": {"applyEdit": True, "workspaceEdit": {"documentChanges": False}}})
    doc = await editor.open("a.py", "one\n")

    project.write("a.py", "two\n")

    await doc.action("Load changes from disk")
    assert editor.got("workspace/applyEdit") == []


@pytest.mark.parametrize("reply", [{"error": {"code": -32603, "message": "no"}}, {"result": None, "error": None}])
async def test_progress_is_shown_only_with_a_token_that_the_editor_took(project, reply):
    model = Model()
    editor = await new_editor(project, model.env)
    await initialize(editor, {"window": {"workDoneProgress": True}})
    doc, send = await editor.open("a.py", "one\n"), editor.send
    editor.send = lambda **message: send(**message) if "method" in message else send(id=message["id"], **reply)
    actions = await doc.select("one", [{"range": doc.range(0, 3), "message": "odd"}])

    await editor.run(next(action for action in actions if action["title"].startswith("Fix")))

    await editor.is_told("The script has ended.")
    await editor.settled()
    model.close()
    if "result" in reply:
        await until(lambda: [one["value"]["kind"] for one in editor.got("$/progress")][-1:] == ["end"])
    else:
        assert editor.got("$/progress") == []
