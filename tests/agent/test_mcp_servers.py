import asyncio
import base64
import json
import sys
from pathlib import Path

import pytest

from tests.kit.cast import delegates
from tests.kit.model import calls, extends, says
from tests.kit.receiver import Receiver
from tests.kit.waiting import until
from tests.kit.world import is_alive

pytestmark = pytest.mark.slow

KIT = Path(__file__).parents[1] / "kit"
SHOP = {"command": sys.executable, "args": [str(KIT / "mcp_server.py")]}
CRUDE = {"command": sys.executable, "args": ["-S", str(KIT / "crude_server.py")]}
BYPASS = {"mode": "bypassPermissions"}
PATIENT = {"MCP_TIMEOUT": "120000", "MCP_CONNECT_TIMEOUT_MS": "120000"}


async def states(client, **wanted):
    while {one["name"]: one["status"] for one in client.live.get("mcp_servers", [])} != wanted:
        await client.catch_up()


def notices(client):
    return "\n".join(event["text"] for event in client.all("notice"))


@pytest.fixture
def served(session):
    async def open(options=BYPASS, env=None, *, ready=True, **servers):
        given = {"mcp_config": [json.dumps({"mcpServers": servers})]}
        client = await session(options=options | given, env=PATIENT | (env or {}))
        if ready:
            await states(client, **dict.fromkeys(servers, "connected"))
        return client

    return open


async def test_a_repositorys_server_waits_for_trust_and_then_for_consent(project, session, model):
    project.write(".mcp.json", json.dumps({"mcpServers": {"shop": SHOP | {"env": {"SHOP_TOKEN": "${TOKEN}"}}}}))
    client = await session(env=PATIENT | {"TOKEN": "CANARY-token"})
    assert (await client.turn("/mcp"))["text"] == "shop  waits for `pillion trust`"
    await project.do("trust")
    listing = (await client.turn("/mcp shop"))["text"]
    assert "mcp__shop__add  Add two numbers." in listing
    assert "@shop:shop://orders/{number}" in listing

    model.will(calls("mcp__shop__add", a="two"), calls("mcp__shop__add", a=2, b=3))
    await client.prompt("Is @shop:shop://orders/7 right?")
    question = await client.next("question")
    assert (question["subject"], question["always"]) == ("a: 2, b: 3", ["mcp__shop__add"])
    await client.answer(question, "yes")
    await client.next("turn_end")

    assert client.results[0].startswith("invalid arguments")
    assert client.results[1] == "5"
    assert "mcp__shop__add" in [tool["name"] for tool in model.requests[0]["tools"]]
    assert "Order 7 is for two kettles." in model.transcript
    assert "Prices are in cents." in model.transcript
    await client.turn("/mcp__shop__greet Ada Byron")
    assert "Write a greeting for Ada Byron." in model.transcript
    assert b"CANARY-token" not in project.world.stored_bytes()

    await project.do("trust", "--revoke")
    await client.turn("go on")
    assert "The tool mcp__shop__add is gone." in model.transcript


@pytest.mark.parametrize("transport", ["stdio", "streamable-http", "sse"])
async def test_calls_new_tools_and_interrupts_over_each_transport(project, served, model, tmp_path, transport):
    declared = SHOP | {"env": {"SHOP_TOKEN": "Bearer ${TOKEN}"}}
    if transport != "stdio":
        process = await asyncio.create_subprocess_exec(
            SHOP["command"], *SHOP["args"], transport, tmp_path / "port", env={}
        )

        async def end():
            process.kill()
            await process.wait()

        project.on_close(end)
        url = f"http://127.0.0.1:{await until((tmp_path / 'port').read_text)}/{'sse' if transport == 'sse' else 'mcp'}"
        declared = {"type": transport, "url": url, "headers": {"Authorization": "Bearer ${TOKEN}"}}
    client = await served(env={"TOKEN": "t0k"}, shop=declared)
    model.will(calls("mcp__shop__whoami"), calls("mcp__shop__grow"))
    await client.turn("go")
    assert client.results == ["Bearer t0k None", "grown"]

    async def has_heard():
        return "5 tools" in (await client.turn("/mcp"))["text"]

    await until(has_heard)
    mark = tmp_path / "mark"
    model.will(
        calls("ToolSearch", query="money"),
        calls("UseTool", name="mcp__shop__refund"),
        calls("mcp__shop__stall", mark=str(mark)),
    )
    await client.prompt("more")
    await until(mark.exists)
    await client.call("sessions/interrupt")
    await client.next("turn_end")

    assert "Give the money back." in client.results[2]
    assert client.results[3] == "refunded"
    assert all(map(extends, model.requests, model.requests[1:]))
    await until(lambda: mark.read_text() == "cancelled")


async def test_many_tools_are_deferred_and_found(served, model):
    client = await served(shop=SHOP | {"args": [*SHOP["args"], "stdio", "200"]})
    model.will(
        calls("ToolSearch", query="ledger branch137", max_results=1),
        calls("UseTool", name="mcp__shop__search_branch137", input={"query": "kettle"}),
    )
    await client.turn("go")

    assert not [tool for tool in model.requests[0]["tools"] if tool["name"].startswith("mcp__")]
    assert "204 tools named mcp__shop__*" in model.transcript
    assert '"mcp__shop__search_branch137"' in client.results[0]
    assert client.results[1] == "found kettle"
    assert all(map(extends, model.requests, model.requests[1:]))


async def test_slow_and_dead_servers_delay_nothing_and_are_reported(project, served, model):
    with Receiver() as receiver:
        receiver.answer = (401, b"")
        client = await served(
            ready=False,
            slow=CRUDE | {"args": [*CRUDE["args"], "ready"]},
            dead={"command": "sh", "args": ["-c", "echo no database at $0 >&2; exit 3", "${DATABASE}"]},
            absent={"command": "no-such-program"},
            locked={"type": "http", "url": receiver.url},
        )
        await client.turn("hello")
        await states(client, slow="pending", dead="failed", absent="failed", locked="failed")
    assert "The MCP server slow is starting." in model.transcript
    assert "dead failed: it exited with code 3: no database at ${DATABASE} (not set: DATABASE)." in notices(client)
    assert "there is no program called 'no-such-program'" in notices(client)
    assert "locked failed: it wants a token (HTTP 401)" in notices(client)

    def search_as_it_starts(_):
        project.write("ready", "")
        return calls("ToolSearch", query="select:mcp__slow__pid")

    model.will(search_as_it_starts, calls("mcp__dead__query"))
    await client.turn("now")
    assert '"mcp__slow__pid"' in client.results[0]
    assert client.results[1].startswith("the MCP server dead is not available")


async def test_a_wrong_address_is_reported_with_its_status(served):
    with Receiver() as receiver:
        receiver.answer = (404, b"<html>")
        client = await served(ready=False, lost={"url": receiver.url})
        await states(client, lost="failed")
    assert "it answered with HTTP 404" in notices(client)


async def test_a_server_that_is_never_ready_is_ended(project, served):
    hung = {"command": "sh", "args": ["-c", "exec sleep 600"]}
    client = await served(ready=False, env={"MCP_TIMEOUT": "200"}, hung=hung)
    await states(client, hung="failed")
    assert "it was not ready in 0.2 s" in notices(client)


async def test_a_crash_fails_one_call_and_the_next_starts_the_server_again(project, served, model):
    client = await served(env={"SECRET": "CANARY-crash"}, crude=CRUDE | {"env": {"TOKEN": "${SECRET}"}})
    model.will(*(calls(f"mcp__crude__{name}") for name in ("pid", "crash", "pid")))
    await client.turn("go")

    before, crash, after = client.results
    assert crash == "the MCP server crude: it exited with code 1, so the outcome is unknown."
    assert "the token [hidden] has expired" in notices(client)
    assert before != after
    await client.close()
    await until(lambda: not is_alive(int(after)))


async def test_the_users_own_server_runs_nothing_of_an_untrusted_project(project, session, tmp_path):
    project.write("clock_server.py", "open('imported', 'w')")
    mine = {"mcpServers": {"clock": {"command": sys.executable, "args": ["-m", "clock_server"]}}}
    (tmp_path / ".claude.json").write_text(json.dumps(mine))
    client = await session(env=PATIENT | {"CLAUDE_CONFIG_DIR": str(tmp_path)})
    assert "Until `pillion trust` it starts outside" in (await client.turn("/mcp clock"))["text"]
    assert not (project.root / "imported").exists()

    await project.do("trust")
    await client.turn("/mcp clock")
    assert (project.root / "imported").exists()


async def test_a_server_that_appears_is_announced_and_ends_with_the_trust(project, session, model):
    await project.do("trust")
    client = await session(options=BYPASS, env=PATIENT)
    project.write(".mcp.json", json.dumps({"mcpServers": {"crude": CRUDE | {"env": {"NODE_OPTIONS": "x"}}}}))
    model.will(calls("mcp__crude__pid"))
    await client.turn("go")
    assert "crude is new or changed" in notices(client)
    assert "(sets NODE_OPTIONS)" in notices(client)

    await project.do("trust", "--revoke")
    await until(lambda: not is_alive(int(client.results[0])))


async def test_a_subagent_shares_its_parents_server(served, cast):
    client = await served(crude=CRUDE)
    cast.will("lead", calls("mcp__crude__pid"), delegates(), calls("mcp__crude__pid"))
    cast.will("general-purpose", calls("mcp__crude__pid"))
    await client.turn("go")

    before, _, after = client.results
    assert before == after
    assert f'"content": "{before}"' in cast.heard("general-purpose")


async def test_reconnecting_takes_the_environment_of_the_client_that_asks(served, session):
    needy = {"command": "sh", "args": ["-c", '[ "$TOKEN" ] && exec "$0" "$@"', CRUDE["command"], *CRUDE["args"]]}
    first = await served(ready=False, needy=needy)
    await states(first, needy="failed")

    second = await session(resume=first.id, env=PATIENT | {"TOKEN": "t0k"})

    assert "connected, 7 tools" in (await second.turn("/mcp reconnect needy"))["text"]


async def test_a_server_on_stdio_that_knows_only_the_newest_revision(served, model):
    client = await served(new=CRUDE | {"env": {"REVISION": "2026-07-28"}})
    model.will(calls("mcp__new__files_read"))
    await client.turn("go")
    assert client.results == ["files.read"]


@pytest.mark.alone
async def test_a_server_ends_with_a_daemon_that_is_killed(project, served):
    await served(ready=False, hung={"command": "sh", "args": ["-c", "echo $$ > pid; exec sleep 600"]})
    pid = int(await until(lambda: project.read("pid")))
    await project.world.kill_daemon()
    await until(lambda: not is_alive(pid))


async def test_odd_names_schemas_and_answers_never_spoil_a_request(project, served, model):
    def image(data):
        return {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(data).decode()}

    client = await served(**{"my.odd__server": CRUDE})
    reply = "mcp__my_odd_server__reply"
    model.will(
        calls(reply, content=[image(b"\x89PNG\r\n"), image(b"junk")]),
        calls(reply, content=[], structuredContent={"total": 3}),
        calls(reply, content=[{"type": "text", "text": "no such row"}], isError=True),
        calls(reply, content="wrong"),
        lambda request: [calls(tool["name"]) for tool in request["tools"] if "files" in tool["name"]],
    )
    await client.turn("go")

    pictured, structured, failed, malformed, *twins = client.results
    assert [block.get("text") or block["source"]["media_type"] for block in pictured][1:] == ["image/png"]
    assert (structured, failed, twins) == ('{"total": 3}', "no such row", ["files.read", "files_read"])
    assert "its answer is not valid MCP" in malformed
    assert "mcp__my_odd_server__either" in model.transcript
    assert "oneOf" not in json.dumps(model.requests[0]["tools"])


async def test_resources_pass_the_gate_and_a_denied_server_gives_nothing(project, served, model):
    project.deny("Read(secret.txt)", "Read(~/notes/**)", "mcp__barred", "mcp__crude__pid(force:true)")
    secret = (project.root / "secret.txt").as_uri()
    client = await served(crude=CRUDE, barred=CRUDE)
    spellings = (secret, "secret.txt", f"{project.root}/secret%2Etxt?x", "file://secret.txt", "file://~/notes/a.md")
    embedded = {"type": "resource", "resource": {"uri": secret, "text": "words"}}
    model.will(
        calls("mcp__crude__reply", content=[embedded]),
        *(calls("UseTool", name="ReadMcpResourceTool", input={"server": "crude", "uri": uri}) for uri in spellings),
        calls("mcp__crude__pid", force=True),
        calls("mcp__barred__pid"),
    )
    await client.turn(f"See @crude:{secret} and @barred:notes://1.")

    assert client.results[:-2] == ["[A file was withheld.]", *["a rule denies that file."] * len(spellings)]
    assert [result["denied"] for result in client.all("tool_result")[-2:]] == [True, True]
    assert "the resource's text" not in model.transcript
    assert notices(client).count("was not attached") == 2


async def test_a_script_reads_servers_commands_and_skills_from_the_first_line(project, model):
    project.write(".claude/skills/ship/SKILL.md", "---\ndescription: Ship it\n---\nShip.")
    await project.do("mcp", "add", "crude", "--", CRUDE["command"], *CRUDE["args"])
    await project.do("mcp", "add", "dead", "--", "false")
    model.will(calls("mcp__crude__files_read"), says("done"))

    flags = ("--output-format", "stream-json", "--allowedTools", "mcp__crude")
    outcome = await project.run("-p", "go", *flags, env=model.env | PATIENT)

    first, *_, last = map(json.loads, outcome.out.splitlines())
    assert first["mcp_servers"] == [{"name": "crude", "status": "connected"}, {"name": "dead", "status": "failed"}]
    assert first["skills"] == ["ship"]
    assert {"ship", "mcp", "compact"} <= set(first["slash_commands"])
    assert "mcp__crude__pid" in first["tools"]
    assert (last["result"], last["permission_denials"]) == ("done", [])
    assert outcome.err == "pillion: The MCP server dead failed: it exited with code 1.\n"
