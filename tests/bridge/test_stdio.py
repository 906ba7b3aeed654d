import asyncio
import json
import re

import pytest

from pillion import limits
from tests.kit.agent import Refusal
from tests.kit.mcp_client import McpClient
from tests.kit.waiting import until

pytestmark = pytest.mark.slow
CART = "rate = 1\n\ntotal = 0\n\nlabel = 0\n"


async def test_a_model_sees_what_the_user_sees(project, editor):
    doc = await editor.open("src/cart.py", CART)
    mcp = await McpClient.start(project, cwd=project.root / "src")
    assert [one["name"] for one in (await project.status())["agents"]] == ["codex"]
    assert [tool.name for tool in mcp.tools if not tool.annotations] == ["propose_edit"]
    assert not re.search("anyOf|[$]ref", json.dumps([tool.input_schema for tool in mcp.tools]))
    assert "Not checked" in await mcp.call("diagnostics", path="cart.py")

    await doc.type(line=0, text="# mine\n")
    complaint = {"range": doc.range_of("total"), "message": "never used", "severity": 2, "source": "lint"}
    await doc.select("total", [complaint])
    assert "line 4: warning: never used" in await mcp.call("diagnostics", path="cart.py")
    context = await mcp.call("editor_context")
    assert re.search(rf"Selected {doc.path}, lines 4-4, \d+ s ago:\ntotal\n", context)
    assert f"{doc.path} (unsaved)" in context
    await doc.choose("Send to agent")
    assert f"The user sent you {doc.path}" in await mcp.call("editor_context")
    assert "sent you" not in await mcp.call("editor_context")

    page = await mcp.call("read_buffer", path="cart.py", line_count="2")
    assert page == f"{doc.path}, lines 1-2 of 6, with unsaved changes (go on with first_line 3):\n# mine\nrate = 1"
    project.write("src/runs.txt", "x\nx\nx\n")
    project.deny("Edit(locked.py)")
    for tool, arguments, cause in [
        ("read_buffer", {"path": "cart.py", "first_line": 9}, "only 6 lines"),
        ("read_buffer", {"path": "../../elsewhere"}, "outside the workspace"),
        ("read_buffer", {"file": "cart.py"}, "path: Field required"),
        ("propose_edit", {"path": "cart.py", "old_text": "= 0", "new_text": "= 1"}, "more than once"),
        ("propose_edit", {"path": "runs.txt", "old_text": "x\nx", "new_text": "y"}, "more than once"),
        ("propose_edit", {"path": "locked.py", "content": "x\n"}, r"denied by Edit\(locked.py\)"),
        ("show_in_editor", {"path": "x" * 300}, "not a file|too long"),
        ("propose_edit", {"path": "cart.py", "old_text": "absent", "new_text": ""}, "is not in"),
        ("propose_edit", {"path": "cart.py", "old_text": "rate"}, "either"),
        ("propose_edit", {"path": "cart.py", "content": "\0"}, "binary"),
        ("await_review", {"review": 99999}, "no review 99999"),
    ]:
        with pytest.raises(Refusal, match=cause):
            await mcp.call(tool, **arguments)

    assert await mcp.call("show_in_editor", path="cart.py", line=4) == "Shown."
    assert editor.got("window/showDocument")[-1]["selection"] == doc.range_of("total = 0")
    assert "not in it" in await mcp.call("show_in_editor", path="cart.py", text="absent")


async def test_a_review_outlasts_the_clients_timeout_and_typing_survives(project, editor):
    mcp = await McpClient.start(project, mode="legacy")
    doc = await editor.open("cart.py", CART.replace("\n", "\r\n"))
    await doc.type(line=2, text="# mine\r\n")
    wish = {"path": "cart.py", "content": CART.replace("rate = 1", "rate = 2").replace("label = 0", "label = 5")}

    call = asyncio.create_task(mcp.call("propose_edit", **wish))
    review = await project.review()
    call.cancel()
    assert f"Review {review['id']} is still open" in await mcp.call("propose_edit", wait_seconds=0, **wish)
    assert f"await_review for your reviews: {review['id']}" in await mcp.call("editor_context")
    await project.do("review", "reject", review["id"], "--hunk", 1, "--why", "the rate is fixed")
    await project.do("review", "accept", review["id"])

    verdict = await mcp.call("await_review")
    assert all(words in verdict for words in ("accepted 1 of 2 hunks", "written", "+rate = 2", "the rate is fixed"))
    assert doc.on_disk == "rate = 1\r\n\r\ntotal = 0\r\n\r\nlabel = 5\r\n"
    await doc.shows("rate = 1\r\n\r\n# mine\r\ntotal = 0\r\n\r\nlabel = 5\r\n")

    call = asyncio.create_task(mcp.call("propose_edit", path="cart.py", old_text="# mine", new_text="# ours"))
    await doc.choose("Accept all")
    assert "in their unsaved buffer" in await call
    assert ("# ours" in doc.text, "# ours" in doc.on_disk) == (True, False)

    await mcp.call("propose_edit", path="new/tax.py", content="tax = 0\n", wait_seconds=0)
    await mcp.close()
    await editor.is_told("tax.py", "withdrawn")
    assert (await project.reviews(), (project.root / "new").exists()) == ([], False)


@pytest.mark.both_volumes
async def test_what_a_model_has_not_read_is_never_undone_and_two_agents_lose_nothing(project, editor, agent):
    mcp, doc = await McpClient.start(project), await editor.open("cart.py", CART)

    async def accepted(**wish):
        await mcp.call("propose_edit", path="cart.py", wait_seconds=0, **wish)
        await doc.choose("Accept all")
        return await mcp.call("await_review")

    await mcp.call("read_buffer", path="cart.py")
    await doc.type(line=2, text="mine = 1\n\n")
    await accepted(old_text="rate = 1", new_text="rate = 2")
    wished = CART.replace("rate = 1", "rate = 2").replace("label = 0", "label = 5")
    assert "changes that you had not read" in await accepted(content=wished)
    await doc.shows(wished.replace("total", "mine = 1\n\ntotal"))
    assert "had not read" in await mcp.call("propose_edit", path="cart.py", content=wished)

    for number in (2, 3):  # These lines are in the buffer alone.
        await mcp.call("propose_edit", path="cart.py", old_text="mine = 1", new_text=f"mine = {number}", wait_seconds=0)
    for review in await project.reviews():
        await project.do("review", "accept", review["id"])
    assert ["conflict" in await mcp.call("await_review") for _ in range(2)] == [False, True]
    await doc.choose("Keep both", line=2)
    await doc.shows(wished.replace("total", "mine = 2\nmine = 3\n\ntotal"))

    await mcp.call("propose_edit", path="new.json", content='{"a": 1}\n', wait_seconds=0)
    second = await agent.propose("new.json", '{"b": 1}\n')
    await project.review(count=2)
    for review in await project.reviews():
        await project.do("review", "accept", review["id"])
    assert ((await second.answer())[0], project.read("new.json")) == ("DIFF_REJECTED", '{"a": 1}\n')
    await project.do("review", "accept", (await project.review("conflict"))["id"])
    assert project.read("new.json") == '{"b": 1}\n'


@pytest.mark.alone
async def test_it_outlives_a_crash_and_a_closed_workspace(project):
    project.write("cart.py", CART)
    mcp = await McpClient.start(project)
    call = asyncio.create_task(mcp.call("propose_edit", path="cart.py", old_text="rate", new_text="tax"))
    await project.review()
    await project.world.kill_daemon()
    with pytest.raises(Refusal, match="withdrew your open reviews"):
        await call
    assert "rate = 1" in await mcp.call("read_buffer", path="cart.py")
    await project.do("down")
    assert "Nothing is selected" in await mcp.call("editor_context")
    assert [one["name"] for one in (await project.status())["agents"]] == ["codex"]


async def test_a_message_past_the_limit_is_refused_and_the_server_goes_on(project):
    server = await project.start("mcp")

    async def ask(id, method, **params):
        server.stdin.write(
            json.dumps({"jsonrpc": "2.0", "method": method, "params": params, "id": id}).encode() + b"\n"
        )
        return json.loads(await server.stdout.readline())

    await ask(1, "initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo={"name": "x", "version": "1"})
    refused = await ask(2, "tools/call", name="propose_edit", arguments={"content": "x" * limits.MESSAGE_BYTES})
    assert (refused["id"], "64 MB" in refused["error"]["message"]) == (2, True)
    assert "unknown tool" in (await ask(3, "tools/call", name="rm"))["error"]["message"]
    server.stdin.close()
    await until(lambda: server.returncode == 0)
