import contextlib
import datetime
import sqlite3
import time
from zoneinfo import ZoneInfo

import pytest

from pillion.errors import PillionError
from pillion.sessions.schedules.timing import next_time
from tests.kit.cast import use
from tests.kit.model import calls, held, says
from tests.kit.waiting import until

YEARLY = "0 9 1 1 *"


def at(zone, *moment):
    return datetime.datetime(*moment, tzinfo=ZoneInfo(zone)).timestamp()


def test_times_are_those_of_the_zone_across_a_change_of_clocks():
    zone = "Europe/Paris"
    assert next_time("0 9 * * *", zone, at(zone, 2027, 3, 27, 9, 0)) == at("UTC", 2027, 3, 28, 7, 0)
    assert next_time("30 2 * * *", zone, at(zone, 2027, 3, 28, 0, 0)) == at(
        zone, 2027, 3, 28, 3, 0
    )  # There is no 2:30.
    first = next_time("30 2 * * *", zone, at(zone, 2027, 10, 31, 0, 0))  # There are two.
    assert next_time("30 2 * * *", zone, first) == at(zone, 2027, 11, 1, 2, 30)


@pytest.mark.parametrize(
    ("when", "zone", "cause"),
    [
        ("61 * * * *", "UTC", "bad minute"),
        ("* * * *", "UTC", "five fields"),
        ("0 0 31 2 *", "UTC", "day"),
        ("0m", "UTC", "interval"),
        ("5m", "Mars/Base", "no time zone"),
        ("5m", "../../etc/passwd", "no time zone"),
    ],
)
def test_a_bad_time_is_refused_by_cause(when, zone, cause):
    with pytest.raises(PillionError, match=cause):
        next_time(when, zone, 0)


async def test_the_model_needs_consent_to_schedule_and_sees_only_its_own(model, session):
    model.will(
        [use("CronCreate", cron="61 * * * *", prompt="x"), use("CronCreate", cron=YEARLY, prompt="tidy up")],
        use("CronList"),
    )
    client = await session(env={"TZ": "Asia/Tokyo"})
    await client.prompt("yearly")
    await client.answer(await client.next("question"), "yes")
    await client.next("turn_end")
    assert "bad minute" in client.results[0]
    assert "-01-01 09:00 Asia/Tokyo: tidy up" in client.results[2]
    id = client.results[2].partition(":")[0]

    model.will(use("CronDelete", id=id))
    await (other := await session()).turn("cancel it")
    assert other.results == [f"this session has no schedule {id}."]

    await client.call("schedules/run", id=id)
    await client.next("turn_end")
    assert "From schedule, not from the user:\\n> tidy up" in model.transcript
    model.will(use("CronDelete", id=id))
    await client.turn("cancel it")
    assert await client.call("schedules/list") == []


@pytest.mark.slow
async def test_a_loop_repeats_and_never_overlaps_itself(model, session):
    model.will(slow := held(says("Checking")))
    client = await session()
    await client.turn("/loop 1s check the build")
    await until(lambda: slow.holding)
    [schedule] = await client.call("schedules/list")
    await until(lambda: time.time() > schedule["due"] + 1.2)
    await client.catch_up()
    assert len(client.all("prompt")) == 2

    slow.release()
    await until(lambda: len(model.requests) >= 2)
    await client.prompt("/loop stop")
    while not (await client.next("output"))["text"].startswith("Stopped 1"):
        pass
    assert await client.call("schedules/list") == []


async def finished(project):
    async def outcome():
        return next((one for one in await project.json("schedule") if one["outcome"]), None)

    return await until(outcome)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "limit", "outcome"), [("--max-turns", "3", "max_turns"), ("--max-tokens", "60", "max_tokens")]
)
async def test_a_budget_stops_a_runaway(project, model, flag, limit, outcome):
    model.always(lambda _: calls("TaskList"))
    made = await project.json("schedule", "add", YEARLY, "go", flag, limit, env=model.env)
    await project.do("schedule", "run", str(made["id"]))
    assert (await finished(project))["outcome"] == outcome
    assert len(model.requests) == 3
    await project.do("schedule", "remove", str(made["id"]))


@pytest.mark.slow
@pytest.mark.alone
async def test_after_downtime_it_runs_once_and_its_question_outlasts_a_crash(world, project, model, session):
    await project.do("schedule", "add", "1d", "build", env=model.env)
    await world.kill_daemon()
    with contextlib.closing(sqlite3.connect(next(world.state.glob("*.db")))) as database, database:
        database.execute("UPDATE schedules SET body = json_set(body, '$.due', ?)", (time.time() - 9 * 86400,))

    async def its_session():
        return (await project.json("schedule"))[0]["session"]

    model.will(calls("Bash", command="touch built"), says("Built."))
    client = await session(resume=await until(its_session))
    client.mark = 0
    assert "waits for an API key" in (await client.next("notice"))["text"]
    question = await client.next("question")
    await world.kill_daemon()

    client = await session(resume=client.id)
    await client.answer(question, "yes")
    schedule = await finished(project)
    assert schedule["outcome"] == "done"
    assert schedule["due"] > time.time() + 80_000
    assert len(await project.json("sessions")) == 1
    assert (project.root / "built").exists()


async def test_a_loop_has_its_makers_limits_and_nobodys_grants(project, model, session):
    model.always(lambda _: calls("Bash", command="touch grown"))
    client = await session(options={"allowed_tools": ["Bash"], "mode": "dontAsk", "max_turns": 2})
    for bad, cause in (("1h30m go", "no interval"), ("stop 0", "no schedule 0")):
        assert cause in (await client.turn(f"/loop {bad}"))["text"]
    await client.turn("/loop 1h go")
    assert (await client.next("turn_end"))["outcome"] == "max_turns"
    assert not (project.root / "grown").exists()
    assert "Stopped 1" in (await client.turn("/loop stop all"))["text"]
