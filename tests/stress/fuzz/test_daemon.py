"""Misshapen messages to a real daemon. It may refuse each, but never fails inside, and goes on serving."""

import asyncio
import copy
import json
import re

import pytest

from pillion.rpc import INTERNAL_ERROR
from tests.kit.client import Client
from tests.kit.device import Device
from tests.kit.model import Model, calls, says
from tests.kit.mutants import given, misshapen, rounds
from tests.kit.waiting import PATIENCE

pytestmark = [pytest.mark.slow, pytest.mark.alone]
SPAN = {"start": {"line": 0, "character": 1}, "end": {"line": 1, "character": 0}}
OPTIONS = {
    "model": "haiku", "mode": "default", "allowed_tools": ["Read"], "disallowed_tools": ["Bash(rm *)"], "max_turns": 3,
    "tools": ["Read", "Bash"], "settings": ["{}"], "setting_sources": ["user"], "add_dirs": ["."], "unattended": False,
    "append_system_prompt": "Be brief.", "max_budget_usd": 5, "fallback_model": "opus",
}  # fmt: skip


@pytest.fixture
def model(world):
    model = Model(strict=False)
    world.env |= model.env
    yield model
    model.close()


@pytest.fixture(autouse=True)
def _nothing_fails_inside(world):
    yield
    assert not set(re.findall(r"ERROR .*(?:\n .*)*", (world.state / "daemon.log").read_text()))


async def test_an_editors_messages(model, project, editor):
    doc = await editor.open("a.py", "a = 1\nb = 2\n")
    project.propose("a.py", stdin="a = 1\nb = 3\n")
    review, here = (await project.review())["id"], {"textDocument": doc.id}
    mark = {"range": SPAN, "message": "odd", "severity": 1, "source": "x", "code": 1}
    related = [{"location": {"uri": doc.uri, "range": SPAN}, "message": "here"}]
    changes = [{"range": SPAN, "text": "c"}]
    notifications = {
        "textDocument/didOpen": {"textDocument": doc.id | {"languageId": "c", "version": 1, "text": "a = 1\nb = 2\n"}},
        "textDocument/didChange": {"textDocument": doc.id | {"version": 2}, "contentChanges": changes},
        "textDocument/didSave": here | {"text": "a"},
        "textDocument/didClose": here,
        "$/cancelRequest": {"id": "none"},
        "pillion/selection": doc.id | {"ranges": [SPAN]},
        "pillion/diagnostics": doc.id | {"diagnostics": [mark | {"relatedInformation": related}]},
    }
    requests = {
        "textDocument/codeAction": here | {"range": SPAN, "context": {"diagnostics": [mark]}},
        "textDocument/hover": here | {"position": SPAN["end"]},
        "textDocument/codeLens": here,
        "textDocument/willSaveWaitUntil": here | {"reason": 1},
        "workspace/executeCommand": (await doc.action("Send to agent"))["command"],
        "pillion/answer": {"review": review, "hunk": 7, "choice": "reject", "reason": "no"},
        "pillion/edit": {"review": review, "hunk": 1, "text": "b = 4\n"},
        "pillion/text": {"review": review, "hunk": 1},
        "pillion/send": doc.id | {"range": SPAN, "note": "see"},
    }
    editor.refuse_edits()
    for chance in rounds(500):
        method, params = chance.choice([*notifications.items(), *requests.items()])
        with given((method, params := misshapen(chance, params) if chance.random() < 0.8 else params)):
            if method in notifications:
                editor.notify(method, params)
                await editor.settled()
            else:
                assert (await editor.request(method, params)).get("error", {}).get("code") != INTERNAL_ERROR
    assert doc.on_disk == "a = 1\nb = 2\n"


async def test_an_agents_calls(project, editor, agent):
    doc = await editor.open("a.py", "a = 1\n")
    calls = {
        "openFile": {"filePath": "a.py", "startText": "a", "endText": "1", "makeFrontmost": False},
        "openDiff": {"old_file_path": "a.py", "new_file_path": "a.py", "new_file_contents": "b", "tab_name": "t"},
        "getDiagnostics": {"uri": doc.uri},
        "checkDocumentDirty": {"filePath": "a.py"},
        "saveDocument": {"filePath": "a.py"},
        "close_tab": {"tab_name": "t"},
    }
    messages = [("tools/call", {"name": name, "arguments": arguments}) for name, arguments in calls.items()]
    messages += [("ide_connected", {"pid": 0}), ("notifications/cancelled", {"requestId": "none"})]
    messages += [("initialize", {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "a"}})]
    for chance in rounds(300):
        method, params = chance.choice(messages)
        with given((method, params := misshapen(chance, params))):
            await agent.send(method=method, params=params)  # With no id, since a diff would wait for the user.
            await agent.call("closeAllDiffTabs")
    assert doc.on_disk == "a = 1\n"


def session_calls(chance, id, events):
    question = next((event["id"] for event in reversed(events) if event["type"] == "question"), "none")
    prompt = next((event["seq"] for event in events if event["type"] == "prompt"), 1)
    mine, key = {"id": id}, str(chance.random())
    return [
        ("sessions/prompt", mine | {"text": chance.choice(["hi @a.py#L1", "/memory", "/context"]), "key": key}),
        ("sessions/answer", mine | {"question": question, "key": key, "choice": "no", "text": "a", "answers": {}}),
        ("sessions/set", mine | {"mode": "plan", "model": "opus"}),
        ("sessions/rewind", mine | {"to": prompt, "files": True, "conversation": True}),
        ("sessions/events", mine | {"after": 1, "seen": 0}),
        ("sessions/read", mine | {"after": 1, "before": 9, "count": 3}),
        ("sessions/interrupt", mine),
        ("sessions/list", {"all": True}),
        ("sessions/delete", {"id": "none"}),
    ]


async def exchange(client, request):
    if isinstance(client, Device):
        await client.socket.send(json.dumps(request))
        return await client.receive()
    client.writer.write(json.dumps(request).encode() + b"\n")
    return json.loads(await asyncio.wait_for(client.reader.readline(), PATIENCE))


@pytest.mark.parametrize("who", ["terminal", "device"])
async def test_a_session_clients_calls(project, model, who):
    model.always(lambda request: says("ok") if "tool_result" in json.dumps(request) else calls("Bash", command="zok"))
    client, here = await Client.open(project, model), {"cwd": str(project.root), "lazily": False, "id": None}
    if who == "device":
        project.propose("a.py", stdin="a = 1\n")
        review, session, client = {"id": (await project.review())["id"]}, client.id, await Device.pair(project)
        await client.join(resume=session)
        answer = review | {"choice": "reject", "hunk": 2, "seen": "open", "reason": "no", "key": "k"}
        own = [("sessions/open", here), ("reviews/show", review), ("reviews/answer", answer)]
    else:
        own = [("sessions/open", here | {"environment": {"A": "b"}, "options": OPTIONS})]
    for chance in rounds(300):
        events = (await client.call("sessions/events", after=0))["events"]
        again = ("sessions/open", {"environment": {}, "resume": client.id, "fork": True, "latest": False})
        method, params = chance.choice([*own, again, *session_calls(chance, client.id, events)])
        params = misshapen(chance, params) if chance.random() < 0.8 else copy.deepcopy(params)
        if isinstance(params, dict) and isinstance(params.get("environment"), dict):
            params["environment"] |= project.world.env  # Whatever else it holds, requests go to our own model.
        with given((method, params)):
            reply = await exchange(client, {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
            assert reply.get("error", {}).get("code") != INTERNAL_ERROR
            client.id = reply["result"]["id"] if method == "sessions/open" and "result" in reply else client.id
