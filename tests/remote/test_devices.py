import json
import re
import uuid

import pytest

from tests.kit.cast import last_result
from tests.kit.client import Refused
from tests.kit.device import Device
from tests.kit.model import calls, says
from tests.kit.waiting import until

pytestmark = pytest.mark.slow
SECRET = "hunter2-marker"


async def test_a_device_gets_the_changed_words_only_if_it_asks(project):
    project.write("a.py", "rate = 1 # tax\n")
    project.propose("a.py", stdin="rate = 25 # tax\n")
    id, phone = (await project.review())["id"], await Device.pair(project)
    assert "words" not in (await phone.call("reviews/show", id=id))["hunks"][0]
    [hunk] = (await phone.call("reviews/show", id=id, words=True))["hunks"]
    pieces = {side: [(piece["text"], piece["changed"]) for piece in line] for side, [line] in hunk["words"].items()}
    assert pieces == {
        "old": [("rate = ", False), ("1", True), (" # tax", False)],
        "new": [("rate = ", False), ("25", True), (" # tax", False)],
    }


async def test_the_first_answer_to_a_review_wins_and_records_its_device(project):
    project.write("a.txt", "".join(f"{n}\n" for n in range(20)))
    script = project.propose("a.txt", stdin=project.read("a.txt").replace("1\n", "one\n"))
    id, phone = (await project.review())["id"], await Device.pair(project)
    answer = {"id": id, "choice": "accept", "hunk": 1, "seen": "open", "key": "first"}
    await phone.call("reviews/answer", **answer)
    phone = await phone.again()
    assert (await phone.call("reviews/answer", **answer))["hunks"][0]["by"] == phone.name
    with pytest.raises(Refused, match="already accepted"):
        await phone.call("reviews/answer", **answer | {"choice": "reject", "key": "late"})

    assert id in [one["id"] for one in (await phone.call("overview"))["reviews"]]
    await project.do("review", "reject", id)
    while id in [one["id"] for one in (await phone.call("overview"))["reviews"]]:
        pass
    with pytest.raises(Refused, match="already answered"):
        await phone.call("reviews/answer", id=id, choice="accept")
    await script
    assert project.read("a.txt").count("one") == 1


async def test_two_questions_show_on_both_clients_and_an_answer_sent_again_counts_once(project, model, session):
    project.write(".claude/settings.json", json.dumps({"permissions": {"ask": ["Read"]}}))
    desk = await session()
    model.will([calls("Read", file_path=str(project.write(name, "x\n"))) for name in "ab"], says("Done."))
    await desk.prompt("go")
    first, second = await desk.next("question"), await desk.next("question")
    phone = await Device.pair(project)
    await phone.join(resume=desk.id)
    assert [one["id"] for one in phone.opened["questions"]] == [first["id"], second["id"]]

    await phone.send("sessions/answer", question=first["id"], choice="yes", key="once")
    phone = await phone.again()
    await phone.answer(first, "yes", key="once")
    with pytest.raises(Refused, match=f"already answered \\(yes, on {phone.name}\\)"):
        await desk.answer(first, "no")
    await desk.answer(second, "no")
    await phone.next("turn_end")
    assert [(one["choice"], one["by"]) for one in phone.all("answer")] == [("yes", phone.name), ("no", None)]


async def test_a_client_gets_exactly_what_it_missed_and_can_page_backwards(project, model, session):
    desk = await session()
    for _ in range(3):
        await desk.turn("before")
    phone = await Device.pair(project)
    await phone.join(resume=desk.id)
    await phone.catch_up()
    del phone.events[10:]
    await phone.close()
    while len(desk.events) < 50:
        await desk.turn("meanwhile")
    await desk.close()

    async def is_put_away():
        return not (await project.status())["agents"]

    await until(is_put_away)
    phone = await phone.again()
    await phone.join(resume=desk.id, lazily=True)
    await phone.catch_up()
    assert [(one["seq"], one["type"]) for one in phone.events] == [(one["seq"], one["type"]) for one in desk.events]
    assert await is_put_away()
    for before, expected in (
        (31, range(11, 31)),
        (5, range(1, 5)),
        (1, ()),
        (10**6, range(phone.opened["seq"] + 1)[-20:]),
    ):
        page = await phone.call("sessions/read", before=before, count=20)
        assert [one["seq"] for one in page["events"]] == list(expected)

    await phone.send("sessions/events", after=len(phone.events), seen=phone.live["revision"])
    await (await session(resume=desk.id)).prompt("again")
    assert (await phone.receive())["result"]["events"][0]["text"] == "again"


async def test_a_prompt_sent_before_its_new_session_is_ready_is_delivered_once(project, model, session):
    await session()
    phone, id = await Device.pair(project), str(uuid.uuid4())
    for _ in range(3):
        phone = await phone.again()
        await phone.send("sessions/open", id=id, cwd=str(project.root))
        await phone.send("sessions/prompt", id=id, text="hello", key="once")
    assert ["error" in await phone.receive() for _ in range(2)] == [False, False]
    phone.id = id
    await phone.next("turn_end")
    assert [(one["text"], one["by"]) for one in phone.all("prompt")] == [("hello", phone.name)]
    assert len(model.requests) == 1


async def test_denied_text_reaches_no_device_even_under_a_rule_that_came_later(project, model, session):
    path = str(project.write("notes.txt", f"{SECRET}\n"))
    project.write("plain.txt", "nothing to hide\n")
    desk = await session(options={"allowed_tools": ["Bash"]})
    model.will(
        calls("Read", file_path=path),
        [calls("Bash", command="cat ./notes.txt"), calls("Read", file_path=str(project.root / "plain.txt"))],
        calls("Edit", file_path=path, old_string=SECRET, new_string=f"{SECRET}!"),
    )
    await desk.prompt("look at @notes.txt")
    review = (await desk.next("question"))["review"]
    assert json.dumps(desk.results).count(SECRET) == 2
    project.propose(".env", stdin=f"KEY={SECRET}\n")
    secret = (await project.review(count=2))["id"]
    project.deny("Read(./notes.txt)")

    phone = await Device.pair(project)

    async def read_everything():
        phone.events, phone.id = [], desk.id
        await phone.catch_up()
        await phone.call("sessions/read")
        assert [one.get("withheld", False) for one in phone.all("tool_result")][:3] == [True, True, False]
        assert "nothing to hide" in json.dumps(phone.events)

    await phone.call("overview")
    await phone.join(resume=desk.id)
    await read_everything()
    for id in (review, secret):
        assert (await phone.call("reviews/show", id=id))["withheld"]
        assert (await phone.call("reviews/show", id=id, words=True))["hunks"] == []
        with pytest.raises(Refused, match="withheld"):
            await phone.call("reviews/answer", id=id, choice="accept")
    await desk.call("sessions/interrupt")
    await project.do("down")
    (project.root / "notes.txt").unlink()
    await read_everything()
    assert SECRET not in "".join(phone.heard)


@pytest.mark.parametrize("mode", ["default", "acceptEdits"])
async def test_a_sessions_own_denials_hold_for_devices_when_nobody_is_attached(project, model, session, mode):
    desk, path = await session(options={"mode": mode}), str(project.write("notes.txt", f"{SECRET}\nb\n"))
    model.will(calls("Read", file_path=path), calls("Edit", file_path=path, old_string="b", new_string="c"))
    await desk.prompt("look")
    if mode == "default":
        await desk.call("reviews/answer", id=(await desk.next("question"))["review"], choice="accept")
    await desk.next("turn_end")
    await session(resume=desk.id, options={"disallowed_tools": ["Read(./notes.txt)"]})
    await project.do("down")
    await project.do("up")
    viewer = await Device.pair(project, "--view-only")
    await viewer.join(resume=desk.id)
    assert (await viewer.next("tool_result"))["withheld"]
    reviews = await project.json("review", "list", "--all")
    assert {(await viewer.call("reviews/show", id=one["id"])).get("withheld") for one in reviews} == {True}
    assert SECRET not in "".join(viewer.heard)

    project.propose("notes.txt", stdin="another author's\n")
    assert (await viewer.call("reviews/show", id=(await project.review())["id"]))["hunks"]


async def test_withheld_output_does_not_come_round_by_a_task_or_a_saved_copy(project, model, session):
    project.write(".env", f"KEY={SECRET}\n" * 5000)
    desk = await session(options={"allowed_tools": ["Bash", "Read(./.env)"]})
    model.will(
        calls("Bash", command="head -1 .env", run_in_background=True),
        lambda request: calls("TaskOutput", task_id=re.search(r"task (\w+)", last_result(request))[1]),
        calls("Bash", command="cat .env"),
        lambda request: calls("Read", file_path=re.search(r"is in (\S+),", last_result(request))[1], limit=1),
    )
    await desk.turn("go")
    assert [SECRET in result for result in desk.results] == [False, True, True, True]
    viewer = await Device.pair(project, "--view-only")
    await viewer.join(resume=desk.id)
    await viewer.next("turn_end")
    assert SECRET not in "".join(viewer.heard)


async def test_a_viewer_sees_a_question_that_was_left_open_and_an_answer_to_edited_text_fails(project, model, session):
    desk = await session()
    model.will(calls("Bash", command="touch a"))
    await desk.prompt("go")
    question = await desk.next("question")
    await project.do("down")
    viewer = await Device.pair(project, "--view-only")
    await viewer.join(resume=desk.id)
    await viewer.catch_up()
    assert [one["id"] for one in viewer.opened["questions"]] == viewer.live["questions"] == [question["id"]]

    project.propose("b.txt", stdin="seen\n")
    id, phone = (await project.review())["id"], await Device.pair(project)
    digest = (await phone.call("reviews/show", id=id))["digest"]
    await desk.call("reviews/edit", id=id, hunk=1, text="unseen\n")
    with pytest.raises(Refused, match="edited after you saw it"):
        await phone.call("reviews/answer", id=id, choice="accept", digest=digest)
