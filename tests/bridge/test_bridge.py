import asyncio
import contextlib
import json
import socket

import anyio
import psutil
import pytest
from mcp import ClientSession
from mcp.shared.message import SessionMessage
from mcp_types import jsonrpc_message_adapter
from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed, InvalidStatus

from pillion import limits
from tests.kit.agent import Refusal, dial
from tests.kit.waiting import until


@pytest.mark.parametrize("token", [None, "", "wrong", "é"])
async def test_a_connection_without_the_token_is_refused(project, agent, token):
    with pytest.raises(InvalidStatus, match="401"):
        await dial(project.lock()[0], token)


async def test_the_token_is_not_enough_from_a_browser_or_under_another_name(project, agent):
    port, token = project.lock()
    with pytest.raises(InvalidStatus, match="403"):
        await dial(port, token, origin="http://localhost")
    link, headers = socket.create_connection(("127.0.0.1", port)), {"X-Claude-Code-Ide-Authorization": token}
    with pytest.raises(InvalidStatus, match="403"):
        await connect(f"ws://rebound.example:{port}", sock=link, additional_headers=headers, proxy=None)


async def test_no_docstring_of_ours_is_sent_in_a_tools_schema(agent):
    tools = (await agent.request("tools/list", {}))["result"]["tools"]
    assert "getOpenEditors" in [tool["name"] for tool in tools]
    assert [tool["name"] for tool in tools if "description" in tool["inputSchema"]] == []


async def test_a_token_opens_its_own_workspace_alone(project, agent, new_project):
    other = new_project("other")
    await other.do("up")
    with pytest.raises(InvalidStatus, match="401"):
        await dial(other.lock()[0], project.lock()[1])


async def test_the_lock_is_private_the_port_is_loopback_and_the_token_is_not_stored(project, agent):
    port, token = project.lock()
    lock = project.world.home / f".claude/ide/{port}.lock"
    assert (lock.stat().st_mode & 0o777, lock.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    assert {link.laddr.ip for link in psutil.Process(project.world.daemon_pid).net_connections()} == {"127.0.0.1"}
    assert token.encode() not in project.world.stored_bytes()


@pytest.mark.parametrize(
    ("frame", "code", "cause"),
    [
        ("{not json", -32700, "not JSON"),
        (b"\xff\x00\xfe", -32700, "not JSON"),
        ("[" * 100_000, -32700, "not JSON"),
        ("42", -32600, "object"),
        ("[]", -32600, "object"),
        ('{"jsonrpc": "2.0", "id": {}, "method": "ping"}', -32600, '"id"'),
        ('{"jsonrpc": "2.0", "id": "x", "method": 7}', -32600, '"method"'),
        ('{"jsonrpc": "2.0", "id": "x", "method": "reviews/answer"}', -32601, "reviews/answer"),
        ('{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": {"name": 7}}', -32602, "name"),
        ('{"jsonrpc": "2.0", "id": "x", "method": "tools/call", "params": {"name": "rm"}}', -32602, "unknown tool"),
    ],
    ids=range(10),
)
@pytest.mark.slow
async def test_a_bad_message_gets_its_cause_and_the_connection_goes_on(agent, frame, code, cause):
    await agent.socket.send(frame)
    [error] = await until(lambda: [message["error"] for message in agent.messages if "error" in message])
    assert (error["code"], cause in error["message"]) == (code, True)
    assert (await agent.request("ping", {}))["result"] == {}


async def test_a_diff_that_cannot_be_reviewed_is_refused_with_its_cause(project, agent):
    project.write("picture.png", b"\x89PNG\0")
    project.write("locked.py", "x\n").chmod(0o444)
    with project.write("huge.txt", "").open("wb") as file:
        file.truncate(limits.FILE_BYTES + 1)
    (project.root / "out.py").symlink_to(project.root.parent / "out.py")
    cases = {
        ("picture.png", "x"): "binary",
        ("a.py", "x\0"): "binary",
        ("locked.py", "y\n"): "read-only",
        ("huge.txt", "x"): "20 MB",
        ("a.py", "x" * (limits.FILE_BYTES + 1)): "20 MB",
        ("../out.py", "x"): "outside the workspace",
        ("out.py", "x"): "outside the workspace",
        (".git", "x"): "a folder",
        ("locked.py/a", "x"): "Not a directory",
        ("a\0b", "x"): "NUL",
        ("a" * 5000, "x"): "too long",
    }
    for (name, text), cause in cases.items():
        with pytest.raises(Refusal, match=cause):
            await (await agent.propose(name, text)).answer()
    with pytest.raises(Refusal, match="new_file_contents: Input should be a valid string"):
        await agent.call("openDiff", old_file_path="a.py", new_file_contents=7)
    assert (await project.reviews(), project.read("locked.py")) == ([], "x\n")


async def test_a_message_over_the_limit_ends_only_its_own_connection(project, agent):
    link = await dial(*project.lock())
    with pytest.raises(ConnectionClosed, match="1009"):  # noqa: PT012
        await link.send("x" * (limits.MESSAGE_BYTES + 1))
        await link.recv()
    assert (await agent.request("ping", {}))["result"] == {}


async def test_an_agent_that_stops_reading_holds_up_nobody_and_costs_little(project, editor, agent):
    stuck, third = await project.agent(), await project.agent()
    stuck.socket.transport.pause_reading()
    doc = await editor.open("big.txt", "x" * 200_000 + "\n")
    daemon = psutil.Process(project.world.daemon_pid)
    before = daemon.memory_info().rss

    async def flood():
        while True:
            await stuck.send(id=1, method="tools/call", params={"name": "getCurrentSelection"})
            await asyncio.sleep(0)

    flooding = asyncio.create_task(flood())
    for size in range(199_700, 200_000):
        await doc.actions(doc.range(0, size))
    for reader in (agent, third):
        await reader.hears_selection("x" * 199_999)
    flooding.cancel()
    assert daemon.memory_info().rss - before < 30 * limits.MB

    await doc.choose("Send to agent claude-code-3")
    await until(lambda: third.heard("at_mentioned"))
    await agent.request("ping", {})
    assert agent.heard("at_mentioned") == []


async def test_the_editor_tools(project, editor, agent):
    doc = await editor.open("cart.py", "total = 0\n😀 rate = 1\n")
    path = str(doc.path)
    assert (await agent.ask("getWorkspaceFolders"))["rootPath"] == str(project.root)
    assert (await agent.ask("saveDocument", filePath=path))["saved"] is True

    await agent.call("openFile", filePath=path, startText="rate", selectToEndOfLine=True, makeFrontmost=False)
    assert editor.got("window/showDocument") == [
        {"uri": doc.uri, "takeFocus": False, "selection": doc.range_of("rate = 1")}
    ]

    await doc.type(line=0, text="# mine\n")
    assert [(tab["label"], tab["isDirty"]) for tab in (await agent.ask("getOpenEditors"))["tabs"]] == [
        ("cart.py", True)
    ]
    assert (await agent.ask("saveDocument", filePath=path))["saved"] is False
    assert "# mine" not in doc.on_disk
    assert (await agent.ask("checkDocumentDirty", filePath="other.py"))["success"] is False


@contextlib.asynccontextmanager
async def official_client(link):
    to_client, inbox = anyio.create_memory_object_stream(16)
    outbox, from_client = anyio.create_memory_object_stream(16)

    async def down():
        async for frame in link:
            await to_client.send(SessionMessage(jsonrpc_message_adapter.validate_json(frame)))

    async def up():
        async for item in from_client:
            await link.send(item.message.model_dump_json(by_alias=True, exclude_none=True))

    async with anyio.create_task_group() as group, ClientSession(inbox, outbox) as session:
        group.start_soon(down)
        group.start_soon(up)
        yield session
        group.cancel_scope.cancel()


async def test_the_official_mcp_client_can_use_the_bridge(project):
    await project.do("up")
    async with dial(*project.lock()) as link, official_client(link) as session:
        await session.initialize()
        names = {tool.name for tool in (await session.list_tools()).tools}
        result = await session.call_tool("getWorkspaceFolders", {})
    assert len(names) == 11
    assert json.loads(result.content[0].text)["rootPath"] == str(project.root)
