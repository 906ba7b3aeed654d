import json

import pytest

from tests.kit.client import Refused
from tests.kit.model import calls, cut, extends, fails, held, says, stops, thinks
from tests.kit.waiting import until

BYPASS = {"mode": "bypassPermissions"}


async def test_every_failure_goes_back_to_the_model_as_a_result(model, session):
    model.will([calls("Nope"), calls("Read", path=7), calls("Read", file_path="gone.py")], says("Oh well."))
    end = await (await session()).turn("try")
    unknown, invalid, missing = (error["content"] for error in model.tool_errors)
    assert ("no tool called Nope" in unknown, "file_path" in invalid, "does not exist" in missing) == (True,) * 3
    assert (end["outcome"], end["text"], end["turns"]) == ("done", "Oh well.", 2)


async def test_each_request_extends_the_last_even_across_a_change_of_mode(project, model, session):
    project.write("a.py", "x = 1\n")
    model.will([thinks("hm"), calls("Read", file_path="a.py")], [thinks("so"), says("One.")], says("Two."))
    client = await session()
    await client.turn("first")
    await client.call("sessions/set", mode="plan")
    await client.turn("second")
    assert all(map(extends, model.requests, model.requests[1:]))
    news = json.dumps(model.requests[-1]["messages"][-1])
    assert ("Plan mode is on" in news, "Today is" in news) == (True, False)


async def test_a_read_starts_while_the_reply_streams_and_nothing_else_does(project, model, session):
    project.write("a.py", "early\n")
    reply = held([calls("Read", file_path="a.py"), calls("Bash", command="touch ran"), says("…")], after=2)
    model.will(reply, says("Done."))
    client = await session(options=BYPASS)
    await client.prompt("go")

    async def was_read():
        return any(entry["what"] == "text" for entry in await project.json("sent"))

    await until(was_read)
    assert not (project.root / "ran").exists()
    reply.release()
    await client.next("turn_end")
    assert (client.results[0], (project.root / "ran").exists()) == ("1\tearly", True)


async def test_a_cut_reply_runs_nothing_and_retries_are_not_turns(project, model, session):
    project.write("a.py", "x\n")
    doomed = calls("Bash", command="touch ran")
    model.will(cut([calls("Read", file_path="a.py"), doomed]), fails(529, retry_after=0))
    model.will(stops("max_tokens", [says("Half"), doomed]), calls("Write", file_path="a.py", content="y\n"))
    client = await session(options=BYPASS | {"max_turns": 2})
    end = await client.turn("go")
    assert (end["outcome"], end["turns"], len(client.all("retry"))) == ("max_turns", 2, 2)
    assert "Read it before" in client.results[0]
    assert (not (project.root / "ran").exists(), project.read("a.py")) == (True, "x\n")


async def test_a_prompt_sent_mid_turn_is_queued_and_a_resent_one_counts_once(model, session):
    model.will(reply := held([says("First.")], after=0), says("Second."))
    client = await session()
    await client.prompt("one")
    await until(lambda: model.requests)
    assert await client.prompt("two", key="same") == await client.prompt("two", key="same")
    reply.release()
    assert (await client.next("turn_end"))["text"] == "Second."
    assert model.transcript.count('"two"') == 1


async def test_an_interrupt_stops_a_command_and_leaves_a_history_that_goes_on(project, model, session):
    model.will([calls("Bash", command="touch began; sleep 600"), calls("Bash", command="touch never")], says("Back."))
    client = await session(options=BYPASS)
    await client.prompt("go")
    await until((project.root / "began").exists)
    await client.call("sessions/interrupt")
    assert (await client.next("turn_end"))["outcome"] == "interrupted"
    assert (await client.turn("again"))["text"] == "Back."
    assert not (project.root / "never").exists()


async def test_two_questions_show_on_every_client_and_each_answer_counts_once(project, model, session):
    files = [project.write(f"../outside{number}.txt", f"text {number}\n") for number in (1, 2)]
    model.will([calls("Read", file_path=str(file)) for file in files], says("Done."))
    first = await session()
    await first.prompt("go")
    one, two = await first.next("question"), await first.next("question")
    second = await session(resume=first.id)
    await second.catch_up()
    assert second.live["questions"] == [one["id"], two["id"]]

    await second.answer(one, "yes", key="dropped")
    await second.close()
    third = await session(resume=first.id)
    await third.answer(one, "yes", key="dropped")
    with pytest.raises(Refused, match="already answered"):
        await first.answer(one, "no")
    await first.answer(two, "no", text="not that one")
    await first.next("turn_end")
    assert len(first.all("answer")) == 2
    assert ("text 1" in model.transcript, "text 2" in model.transcript, "not that one" in model.transcript) == (
        True,
        False,
        True,
    )


async def test_always_allow_spares_the_next_question_and_an_unattended_run_asks_none(project, model, session):
    model.will(calls("Bash", command="make lint"), says("No."))
    end = await (await session(options={"unattended": True})).turn("go")
    assert [denial["tool_name"] for denial in end["denials"]] == ["Bash"]

    model.will(calls("Bash", command="make lint"), calls("Bash", command="make lint"), says("Done."))
    client = await session()
    await client.prompt("go")
    await client.answer(await client.next("question"), "always")
    await client.next("turn_end")
    assert (len(client.all("question")), len(client.all("tool_start"))) == (1, 2)


async def test_plan_mode_changes_nothing_until_the_plan_is_approved(project, model, session):
    write = {"file_path": "new.py", "content": "x\n"}
    question = {"question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}
    model.will(calls("EnterPlanMode"), calls("Write", **write), calls("AskUserQuestion", questions=[question]))
    model.will(calls("ExitPlanMode", plan="Write it."), calls("Write", **write), says("Done."))
    client = await session()
    await client.prompt("go")
    await client.answer(await client.next("question"), "yes", answers={"Which?": "B"})
    plan = await client.next("question")
    assert (plan["plan"], (project.root / "new.py").exists()) == ("Write it.", False)
    await client.answer(plan, "always")
    await client.next("turn_end")
    assert (project.read("new.py"), client.results[2]) == ("x\n", "Which? B")


async def test_a_budget_stops_the_turn_and_a_missing_key_says_how_to_set_one(model, session):
    model.usage = {"input_tokens": 900_000, "output_tokens": 10}
    model.will(calls("Diagnostics"))
    assert (await (await session(options={"max_budget_usd": 0.5})).turn("go"))["outcome"] == "max_budget"
    end = await (await session(env={"ANTHROPIC_API_KEY": ""})).turn("go")
    assert (end["outcome"], "pillion login" in end["text"]) == ("error", True)


async def test_consent_does_not_pass_to_a_call_with_the_same_id(project, model, session):
    model.will(*(calls("Bash", command=f"touch {name}") | {"id": "call_0"} for name in "ab"))
    client = await session()
    await client.prompt("go")
    await client.answer(await client.next("question"), "yes")
    await client.answer(await client.next("question"), "no")
    await client.next("turn_end")
    assert ((project.root / "a").exists(), (project.root / "b").exists()) == (True, False)
