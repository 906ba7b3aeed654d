import json
import signal
import subprocess
import sys
import uuid

import pytest

from tests.kit.model import Model, calls, fails, held, says
from tests.kit.waiting import until


@pytest.fixture
def model(world, monkeypatch):
    model = Model()
    monkeypatch.setattr(world, "env", world.env | model.env)
    yield model
    model.close()


async def begin(project, model, *arguments):
    """A command whose turn is under way, and the reply that it waits for."""
    model.will(reply := held(says("Late.")))
    process = await project.start("-p", "go", *arguments)
    process.stdin.close()
    await until(lambda: reply.holding)
    return process, reply


async def test_the_reply_is_printed_and_stdin_joins_the_prompt(project, model):
    model.will(says("It is **fine**."))
    assert await project.do("-p", "explain", stdin=b"caf\xe9 log line") == "It is **fine**.\n"
    assert "explain\\n\\ncaf� log line" in model.transcript


async def test_stream_json_has_claude_codes_shapes(project, model):
    path = project.write("cart.py", "total = 0\n")
    model.will(fails(529, retry_after=0), calls("Read", file_path=str(path)), says("Zero."))
    out = await project.do("-p", "look", "--output-format", "stream-json", "--verbose", "--tools", "Read,Grep")
    init, retry, call, result, _, end = lines = [json.loads(line) for line in out.splitlines()]

    assert [line["type"] for line in lines] == ["system", "system", "assistant", "user", "assistant", "result"]
    assert (init["subtype"], init["cwd"], sorted(init["tools"])) == ("init", str(project.root), ["Grep", "Read"])
    assert (retry["subtype"], retry["error_status"]) == ("api_retry", 529)
    assert result["message"]["content"][0]["tool_use_id"] == call["message"]["content"][0]["id"]
    assert (end["subtype"], end["is_error"], end["result"], end["num_turns"]) == ("success", False, "Zero.", 2)
    assert end["usage"]["output_tokens"] == end["modelUsage"][init["model"]]["outputTokens"] == 20
    assert {line["session_id"] for line in lines} == {init["session_id"]}
    assert len({uuid.UUID(line["uuid"]) for line in lines}) == len(lines)


async def test_what_would_be_asked_is_refused_unless_a_flag_allows_it(project, model):
    model.will(calls("Bash", command="touch a"), calls("Bash", command="mkdir b"), says("Done."))
    out = await project.do("-p", "go", "--output-format", "json", "--allowedTools", "Read,Bash(mkdir *)")
    assert [denial["tool_input"] for denial in json.loads(out)["permission_denials"]] == [{"command": "touch a"}]
    assert ((project.root / "a").exists(), (project.root / "b").exists()) == (False, True)


async def test_the_status_tells_a_limit_from_a_failure(project, model):
    model.will(calls("Glob", pattern="*"), fails(400, message="no such model"))
    limited = await project.run("-p", "go", "--max-turns", 1, "--output-format", "json")
    assert (limited.status, json.loads(limited.out)["subtype"]) == (3, "error_max_turns")
    failed = await project.run("-p", "go")
    assert (failed.status, failed.out, "no such model" in failed.err) == (1, "", True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
async def test_a_signal_interrupts_the_turn(project, model, number):
    process, reply = await begin(project, model, "--output-format", "json")
    process.send_signal(number)
    out, _ = await process.communicate()
    assert (process.returncode, json.loads(out)["subtype"]) == (128 + number, "error_during_execution")
    await until(lambda: reply.abandoned)


@pytest.mark.alone
@pytest.mark.slow
async def test_a_crash_of_the_daemon_is_survived(project, model, world):
    process, _ = await begin(project, model)
    model.will(says("Back."))
    await world.kill_daemon()
    assert ((await process.communicate())[0], process.returncode) == (b"Back.\n", 0)
    assert model.transcript.count('"go"') == 1


@pytest.mark.alone
@pytest.mark.slow
async def test_a_daemon_that_was_stopped_stays_stopped(project, model, world):
    process, _ = await begin(project, model)
    await project.do("stop")
    assert b"the daemon was stopped" in (await process.communicate())[1]
    assert (process.returncode, world.daemon_pid) == (2, None)


async def test_sessions_are_continued_forked_exported_and_deleted(project, model):
    id = str(uuid.uuid4())
    model.will(says("One \x1b[2J."), says("Two."), says("Three."))
    await project.do("-p", "first thing", "--session-id", id)
    await project.do("-p", "second thing", "-c")
    await project.do("-p", "third thing", "-r", "first thing", "--fork-session")
    assert all(word in model.transcript for word in ("first thing", "Two.", "third thing"))

    fork, original = await project.json("sessions")
    assert (original["id"], original["title"], original["state"]) == (id, "first thing", "idle")
    assert id[:8] in await project.do("sessions")
    exported = await project.do("sessions", "export", id[:8])
    assert exported == "# first thing\n\n> first thing\n\nOne \\x1b[2J.\n\n> second thing\n\nTwo.\n"
    await project.do("sessions", "delete", id)
    assert [session["id"] for session in await project.json("sessions")] == [fork["id"]]


async def test_attach_follows_the_log_from_a_cursor(project, model):
    _, reply = await begin(project, model)
    follower = await project.start("attach", "--json", "--after", 1)
    events = [json.loads(await follower.stdout.readline())]
    reply.release()
    while events[-1]["type"] != "turn_end":
        events.append(json.loads(await follower.stdout.readline()))
    assert [event["seq"] for event in events] == list(range(2, len(events) + 2))
    follower.send_signal(signal.SIGINT)
    assert await follower.wait() == 130


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["stauts"], "Did you mean `pillion status`"),
        (["reveiw", "list"], "Did you mean `pillion review`"),
        (["version"], "Did you mean `pillion --version`"),
        (["fix", "the", "bug"], "needs quotes"),
        (["--", "status"], "needs a terminal"),
        ([], "needs a terminal"),
        (["-p"], "needs a prompt"),
        (["-p", "go", "--max-budget-usd", "nan"], "not an amount"),
        (["-p", "go", "--session-id", "7"], "not a UUID"),
        (["-p", "go", "--fork-session"], "--continue or --resume"),
        (["-p", "go", "-c"], "no earlier session"),
        (["-p", "go", "-r", "nothing"], "no session matches"),
        (["go on", "--output-format", "json"], "goes with -p"),
    ],
)
async def test_bad_input_costs_nothing(project, model, arguments, cause):
    outcome = await project.run(*arguments)
    assert (outcome.status, cause in outcome.err, model.requests) == (2, True, []), outcome


@pytest.mark.parametrize(
    "arguments",
    [
        ["go on"],
        ["attach"],
        ["sessions", "delete", "1"],
        ["-p", "go", "--dangerously-skip-permissions"],
        ["-p", "go", "--permission-mode", "acceptEdits"],
        ["-p", "go", "--allowedTools", "Bash"],
        ["-p", "go", "--settings", "{}"],
        ["-p", "go", "--setting-sources", ""],
        ["-p", "go", "--add-dir", ".."],
        ["-p", "go", "-c"],
    ],
)
async def test_an_agent_cannot_give_itself_more(project, model, arguments):
    outcome = await project.run(*arguments, env={"PILLION_AGENT": "1"})
    assert (outcome.status, "belongs to an agent" in outcome.err) == (2, True), outcome


def test_headless_imports_nothing_slow():
    code = "import sys, pillion.cli.dispatch, pillion.cli.commands.agent; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], env={}, capture_output=True, text=True, check=True).stdout
    assert not {"asyncio", "pydantic", "rich", "prompt_toolkit", "anthropic", "rapidfuzz"} & set(modules.split())
