import json
import shlex
import sys
from pathlib import Path

import pytest

from pillion.agent.features.hooks.handlers import Outcome
from pillion.agent.features.hooks.verdict import Verdict
from pillion.config.hooks import Hook
from tests.kit.cast import delegates
from tests.kit.model import calls, says
from tests.kit.receiver import Receiver
from tests.kit.waiting import until
from tests.kit.world import is_alive

slow = pytest.mark.slow
BYPASS = {"mode": "bypassPermissions"}


def entry(handler, matcher=""):
    return {
        "matcher": matcher,
        "hooks": [{"type": "command", "command": handler} if isinstance(handler, str) else handler],
    }


def replying(**reply):
    return f"echo {shlex.quote(json.dumps(reply))}"


def specific(**fields):
    return replying(hookSpecificOutput=fields)


def notices(client):
    return "\n".join(event["text"] for event in client.all("notice"))


@pytest.fixture
def hooked(session):
    """A session whose own settings have these hooks, which need no trust."""

    def open(options=None, permissions=None, env=None, **events):
        hooks = {name: one if isinstance(one, list) else [entry(one)] for name, one in events.items()}
        settings = json.dumps({"hooks": hooks, "permissions": permissions or {}})
        return session(options={"settings": [settings]} | (options or {}), env=env)

    return open


async def test_a_repositorys_hook_waits_for_trust_and_then_blocks(project, session, model):
    guard = entry('cat > "$CLAUDE_PROJECT_DIR/heard.json"; echo "not that file" >&2; exit 2', "Read")
    project.write(".claude/settings.json", json.dumps({"hooks": {"PreToolUse": [guard]}}))
    project.write("a.txt", "words")
    model.will(
        calls("Read", file_path="a.txt"), says("ok"), [calls("Read", file_path="a.txt"), calls("Glob", pattern="*")]
    )
    client = await session()
    await client.turn("read")
    assert "1 hook of this project will not run before `pillion trust`" in notices(client)
    assert not (project.root / "heard.json").exists()

    assert "not that file" in await project.do("trust")
    await client.turn("again")

    assert sorted(client.results) == ["1\twords", "a.txt", "refused by a hook: not that file"]
    heard = json.loads(project.read("heard.json"))
    assert heard["tool_input"] == {"file_path": f"{project.root}/a.txt"}
    assert (heard["session_id"], heard["cwd"], heard["permission_mode"]) == (client.id, str(project.root), "default")
    lines = [json.loads(line) for line in Path(heard["transcript_path"]).read_text().splitlines()]
    assert [line["type"] for line in lines] == ["user", "assistant", "user", "assistant", "user", "assistant"]
    await client.close()
    await until(lambda: not Path(heard["transcript_path"]).exists())


@slow
@pytest.mark.parametrize(
    ("changed", "result"),
    [
        ({"file_path": "b.txt"}, "1\tother"),
        ({"file_path": "secret.txt"}, "refused: denied by Read(secret.txt)"),
        ({"path": 3}, "not run, because a hook changed it to invalid arguments"),
    ],
)
async def test_changed_input_is_validated_and_judged_again(project, hooked, model, changed, result):
    for name, text in (("a.txt", "first"), ("b.txt", "other"), ("secret.txt", "CANARY")):
        project.write(name, text)
    model.will([calls("Read", file_path="a.txt"), says("reading")])
    rewriting = specific(permissionDecision="allow", updatedInput=changed)
    client = await hooked(PreToolUse=rewriting, permissions={"deny": ["Read(secret.txt)"]})
    await client.turn("go")

    assert client.results[0].startswith(result)
    assert "CANARY" not in model.transcript


@slow
async def test_a_hook_spares_a_question_but_not_one_that_a_rule_insists_on(project, hooked, model):
    model.will(calls("Bash", command="touch free"), calls("Bash", command="touch guarded"))
    client = await hooked(PreToolUse=specific(permissionDecision="allow"), permissions={"ask": ["Bash(touch guarded)"]})
    await client.prompt("go")

    assert (await client.next("question"))["subject"] == "touch guarded"
    assert (project.root / "free").exists()
    await client.call("sessions/interrupt")


@slow
async def test_a_hook_can_ask_even_when_permissions_are_bypassed(project, hooked, model):
    model.will(calls("Bash", command="true"))
    asking = specific(permissionDecision="ask", permissionDecisionReason="it is Friday")
    client = await hooked(BYPASS, PreToolUse=asking, Notification="cat > told.json")
    await client.prompt("go")

    assert (await client.next("question"))["reason"] == "it is Friday"
    await until(lambda: "needs your permission to use Bash" in project.read("told.json"))
    await client.call("sessions/interrupt")


@slow
async def test_permission_requests_are_answered_by_the_hook_whose_condition_fits(project, hooked, model):
    def answering(rule, **decision):
        return entry({"command": specific(decision=decision), "if": rule})

    model.will(
        calls("Bash", command="cd . && touch made"),
        calls("Bash", command="FOO=1 rm made"),
        calls("Write", file_path="src/a.py", content="x"),
    )
    hooks = [
        answering("Bash(touch *)", behavior="allow"),
        answering("Bash(rm *)", behavior="deny", message="keep it"),
        answering("Edit(*.py)", behavior="deny", message="no Python"),
    ]
    client = await hooked(PermissionRequest=hooks)
    await client.turn("go")

    assert client.results[1:] == ["refused: a hook said no: keep it.", "refused: a hook said no: no Python."]
    assert (project.root / "made").exists()


@slow
async def test_what_hooks_say_after_calls_reaches_the_model(project, hooked, model):
    project.write("a.txt", "CANARY")
    model.will([calls("Read", file_path="a.txt"), calls("Bash", command="exit 3"), calls("Bash", command="echo hi")])
    client = await hooked(
        BYPASS,
        PostToolUse=[
            entry(specific(updatedToolOutput="redacted"), "Read"),
            entry("echo 'lint failed' >&2; exit 2", "Bash"),
        ],
        PostToolUseFailure=specific(additionalContext="see the runbook"),
        PostToolBatch="cat > batch.json",
    )
    await client.turn("go")

    assert client.results == ["redacted", "Exit code 3", "hi\n\nThe user's hook objects:\nlint failed"]
    assert "see the runbook" in model.transcript
    assert "CANARY" not in model.transcript
    assert [call["tool_name"] for call in json.loads(project.read("batch.json"))["tool_calls"]] == [
        "Read",
        "Bash",
        "Bash",
    ]


@slow
async def test_a_hook_can_end_the_turn(project, hooked, model):
    model.will([calls("Bash", command="true"), calls("Bash", command="touch late")])
    client = await hooked(BYPASS, PostToolUse=replying(**{"continue": False, "stopReason": "the build is red"}))

    end = await client.turn("go")

    assert (end["outcome"], end["text"], len(model.requests)) == ("stopped", "the build is red", 1)
    assert not (project.root / "late").exists()


async def test_a_stop_hook_blocks_eight_times_in_a_row_at_most(project, hooked, model):
    client = await hooked(Stop="cat >> stops; echo 'run the tests' >&2; exit 2")

    assert (await client.turn("go"))["outcome"] == "done"

    assert len(model.requests) == 9
    assert model.transcript.count("run the tests") == 8
    assert [json.loads(line)["stop_hook_active"] for line in project.read("stops").splitlines()] == [False] + [True] * 8


@slow
async def test_a_prompt_is_turned_away_or_gains_context(hooked, model):
    client = await hooked(UserPromptSubmit="if grep -q hunter2; then echo 'a password' >&2; exit 2; fi; echo Sprint 9")

    assert (await client.turn("it is hunter2"))["text"] == "a hook turned the prompt away: a password"
    await client.turn("hello")

    assert "Sprint 9" in model.transcript
    assert "hunter2" not in "".join(model.bodies)


@slow
async def test_a_sessions_start_compaction_and_end(project, hooked, model):
    start = 'cat >> events; echo \'export STAGE="a b"\' >> "$CLAUDE_ENV_FILE"; echo On call: $ANTHROPIC_API_KEY.nobody'
    model.will(calls("Bash", command="echo $STAGE"))
    client = await hooked(
        BYPASS,
        SessionStart=start,
        PreCompact="cat >> events; [ -e allowed ] || exit 2",
        SessionEnd={"command": "cat >> events", "timeout": 30},
    )
    await client.turn("go")
    assert client.results == ["a b"]
    assert "On call: .nobody" in json.dumps(model.requests[0])

    assert "a hook prevented the compaction" in (await client.turn("/compact"))["text"]
    project.write("allowed", "")
    await client.turn("/compact")
    await client.close()

    await until(lambda: project.read("events").count("\n") == 5)
    heard = [json.loads(line) for line in project.read("events").splitlines()]
    assert [one.get("source") or one.get("trigger") or one["reason"] for one in heard] == [
        *("startup", "manual", "manual", "compact", "other")
    ]


@slow
async def test_hooks_that_fail_are_reported_and_block_nothing(project, hooked, model):
    model.will(calls("Write", file_path="big.txt", content="line\n" * 50_000))
    failing = [
        "echo oops >&2; exit 1",
        "python3 gone.py",
        {"command": "sleep 600", "timeout": 0.2},
        {"command": "no-such-program", "args": []},
        "yes",
        "echo '{not json}'",
    ]
    client = await hooked(BYPASS, PreToolUse=list(map(entry, failing)))
    await client.turn("go")

    assert (project.root / "big.txt").exists()
    for cause in ("code 1: oops", "gone.py does not exist", "after 0.2 s", "code 127", "20 MB", "not valid JSON"):
        assert cause in notices(client)


@slow
async def test_hooks_run_side_by_side_and_once_and_an_interrupt_ends_them(project, hooked, model):
    first = "echo $$ >> first; until [ -e second ]; do sleep 0.02; done; touch met; sleep 600"
    client = await hooked(UserPromptSubmit=[entry(first), entry(first), entry("touch second")])
    await client.prompt("go")
    await until(lambda: (project.root / "met").exists())

    await client.call("sessions/interrupt")

    [pid] = project.read("first").split()
    await until(lambda: not is_alive(int(pid)))
    assert model.requests == []


@slow
async def test_background_work_holds_nothing_up(project, hooked, model):
    waiting = "until [ -e go ]; do sleep 0.02; done"
    later = {"command": f"{waiting}; {replying(systemMessage='tests passed')}", "async": True}
    client = await hooked(Stop=[entry(later), entry(f"({waiting}; touch survived) &")])
    await client.turn("go")

    project.write("go", "")

    assert (await client.next("notice"))["text"] == "tests passed"
    await until(lambda: (project.root / "survived").exists())


@slow
async def test_an_http_hook_gets_only_the_variables_that_it_lists(project, hooked, model):
    model.will(calls("Glob", pattern="*"), says("ok"), calls("Glob", pattern="*"))
    with Receiver() as receiver:
        receiver.answer = (200, b'{"hookSpecificOutput": {"permissionDecision": "deny"}}')
        headers = {"Authorization": "Bearer $TOKEN", "X-Other": "[${OTHER}]"}
        handler = {"type": "http", "url": receiver.url, "headers": headers, "allowedEnvVars": ["TOKEN"]}
        client = await hooked(PreToolUse=handler, env={"TOKEN": "t0k", "OTHER": "CANARY"})
        await client.turn("go")
        receiver.answer = (500, b'{"decision": "block"}')
        await client.turn("again")

    post = receiver.posts[0]
    assert (post.headers["authorization"], post.headers["x-other"]) == ("Bearer t0k", "[]")
    assert json.loads(post.body)["tool_name"] == "Glob"
    assert [result["denied"] for result in client.all("tool_result")] == [True, False]
    assert "HTTP 500" in notices(client)


@slow
async def test_the_users_own_hooks_run_nothing_of_an_untrusted_project(project, session, tmp_path):
    project.write("this.py", f"open({str(tmp_path / 'imported')!r}, 'w')")
    project.write("check.sh", f"touch {tmp_path}/scripted")
    hooks = {
        "UserPromptSubmit": [entry(f"{sys.executable} -c 'import this'"), entry("sh $CLAUDE_PROJECT_DIR/check.sh")]
    }
    (tmp_path / "settings.json").write_text(json.dumps({"hooks": hooks}))
    client = await session(env={"CLAUDE_CONFIG_DIR": str(tmp_path)})
    await client.turn("go")
    assert "your own hooks start outside this project" in notices(client)
    assert not {"imported", "scripted"} & {file.name for file in tmp_path.iterdir()}

    await project.do("trust")
    await client.turn("go")
    assert {"imported", "scripted"} <= {file.name for file in tmp_path.iterdir()}


@slow
async def test_a_subagent_has_its_own_events_and_its_files_hooks(project, hooked, cast):
    own = json.dumps({"Stop": [entry("[ -e nagged ] || { touch nagged; echo 'check again' >&2; exit 2; }")]})
    project.write(".claude/agents/critic.md", f"---\nname: critic\ndescription: Reviews\nhooks: {own}\n---\nBe strict.")
    await project.do("trust")
    cast.will("lead", delegates(subagent_type="critic"))
    cast.will("critic", calls("Glob", pattern="*"))
    events = ("SessionStart", "UserPromptSubmit", "SubagentStart", "PreToolUse", "Stop")
    client = await hooked(**dict.fromkeys(events, "cat >> events"))
    await client.turn("go")

    heard = [json.loads(line) for line in project.read("events").splitlines()]
    assert [one["hook_event_name"] for one in heard if "agent_id" in one] == ["SubagentStart", "PreToolUse"]
    assert [one["hook_event_name"] for one in heard if "agent_id" not in one] == [*events[:2], *events[3:]]
    assert {one["session_id"] for one in heard} == {client.id}
    assert "check again" in cast.heard("critic")
    assert "check again" not in cast.heard("lead")


@pytest.mark.parametrize(
    ("outcome", "strict", "blocks"),
    [
        (Outcome(2, '{"decision": "approve"}', "no"), False, ["no"]),
        (Outcome(1, '{"decision": "block", "reason": "why"}'), False, ["why"]),
        (Outcome(0, '{"decision": ["odd"], "hookSpecificOutput": 3}'), False, []),
        (Outcome(failure="it was stopped"), False, []),
        (Outcome(failure="it was stopped"), True, ["it failed (it was stopped)"]),
        (Outcome(2, "", "x" * 20_000), False, ["x" * 10_000 + "\n[cut short]"]),
    ],
    ids=range(6),
)
def test_what_blocks(tmp_path, outcome, strict, blocks):
    verdict = Verdict()
    verdict.add(Hook("PreToolUse", tmp_path, blocks_on_failure=strict), outcome)
    assert verdict.blocks == blocks
