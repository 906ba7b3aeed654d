"""Things that happen to a daemon which runs for weeks."""

import contextlib
import os
import shutil
import sqlite3
import time

import pytest

from tests.kit.agent import Refusal
from tests.kit.model import calls, says
from tests.kit.waiting import until
from tests.stress.faults.simulation import sabotage

pytestmark = pytest.mark.slow
TEXT = "one\n" + "pass\n" * 8 + "two\n"
DAY = 86400


def garble(file):
    file.write_bytes(b"not a database\n" * 1000)


def garble_the_pages(file):
    data = file.read_bytes()
    file.write_bytes(data[:100] + b"\xff" * (len(data) - 100))


def garble_a_review(file):
    with contextlib.closing(sqlite3.connect(file)) as sql, sql:
        sql.execute("UPDATE workspaces SET is_open = 1")
        sql.execute("UPDATE reviews SET is_live = 1, body = substr(body, 1, 20)")


def renew(file):
    with contextlib.closing(sqlite3.connect(file)) as sql:
        sql.execute("PRAGMA user_version = 99")


@pytest.mark.alone
async def test_a_damaged_or_newer_database_is_named_and_left_alone_and_typing_goes_on(project, editor):
    doc, file = await editor.open("a.txt", TEXT), project.world.state / "pillion.db"
    proposal = project.propose("a.txt", stdin="x\n")
    await project.do("review", "reject", (await project.review())["id"])
    await proposal
    await project.do("stop")
    sound = file.read_bytes()
    await doc.type(0, "mine\n")

    for harm, advice in [(renew, "Upgrade"), (garble, "Move it aside"), (garble_the_pages, "Move it aside")]:
        harm(file)
        before, outcome = file.read_bytes(), await project.run("up")
        assert (outcome.status, str(file) in outcome.err, advice in outcome.err) == (2, True, True), (harm, outcome)
        assert (file.read_bytes() == before, project.lock()) == (True, None), harm
        file.write_bytes(sound)

    garble_a_review(file)
    assert await project.reviews() == []
    assert "review 1 is damaged" in await project.do("logs")
    await project.do("stop")

    file.unlink()
    project.write("a.txt", TEXT.replace("two", "2"))
    await project.do("up")
    await doc.shows("mine\n" + TEXT.replace("two", "2"))


async def test_a_deleted_workspace_loses_no_buffer_leaks_nothing_and_can_come_back(
    project, editor, agent, model, session
):
    project.deny("Read(pay.txt)")
    doc, secret = await editor.open("a.txt", TEXT), await editor.open("pay.txt", "CANARY\n")
    await doc.type(0, "mine\n")
    edit, client = await agent.propose("a.txt", TEXT.replace("two", "2")), await session()
    model.will(calls("Write", file_path="sub/new.txt", content="new\n"), says("Done."))
    await client.prompt("Write")
    await client.next("question")
    reviews = await project.reviews()

    shutil.rmtree(project.root)
    await editor.is_told("a.txt was deleted")
    await secret.select("CANARY")
    assert not (await agent.ask("getCurrentSelection"))["success"]
    for review in reviews:
        await project.do("review", "accept", review["id"], cwd="/")
    with pytest.raises(Refusal):
        await edit.answer()
    await client.next("turn_end")
    assert (project.root.exists(), doc.text) == (False, "mine\n" + TEXT)
    assert "CANARY" not in "".join(agent.frames + model.bodies)

    project.deny("Read(pay.txt)")
    project.write("a.txt", TEXT.replace("two", "cloned"))
    await doc.shows("mine\n" + TEXT.replace("two", "cloned"))
    await doc.select("mine")
    await agent.hears_selection("mine")


async def test_a_branch_switch_during_a_review(project, editor, agent):
    for name, text in {"a.txt": TEXT, "b.txt": TEXT, "only.txt": "here\n"}.items():
        project.write(name, text)
    project.commit()
    project.git("checkout", "-b", "other")
    project.git("rm", "only.txt")
    project.write("a.txt", other := TEXT.replace("two", "other"))
    project.write("b.txt", other)
    project.commit()
    project.git("checkout", "-")
    clean, dirty = await editor.open("a.txt"), await editor.open("b.txt")
    await dirty.replace("two", "mine")
    both = await agent.propose("a.txt", TEXT.replace("one", "1").replace("two", "2"))
    gone = await agent.propose("only.txt", "changed\n", tab="second")
    await project.review(count=2)
    reviews = await project.reviews()

    project.git("checkout", "other")
    await clean.shows(other)
    await editor.is_told("Conflict in b.txt")
    assert (dirty.text, project.git("status", "--porcelain")) == (TEXT.replace("two", "mine"), b"")
    for review in reviews:
        await project.do("review", "accept", review["id"])

    await both.written()
    await clean.shows(other.replace("one", "1"))
    await editor.is_told("Conflict in a.txt")
    with pytest.raises(Refusal, match="was deleted during review"):
        await gone.answer()
    assert project.git("status", "--porcelain") == b" M a.txt\n"


@pytest.mark.alone
async def test_a_jump_of_the_clock_answers_nothing_deletes_nothing_and_hides_nothing(project, model, session):
    def set_clock(offset):
        (project.world.home / "next").symlink_to(str(offset))
        os.replace(project.world.home / "next", project.world.home / "clock")

    sabotage(project.world, "clock")
    set_clock(0)
    editor, agent, client = await project.editor(), await project.agent(), await session()
    await client.turn("/context")
    await client.close()
    doc, secret = await editor.open("a.txt", TEXT), await editor.open(".env", "CANARY\n")
    proposal = await agent.propose("a.txt", TEXT.replace("two", "2"))
    review = await project.review()

    for count, offset in enumerate([400 * DAY, -400 * DAY], start=1):
        set_clock(offset)
        end = await (await session()).turn("/context")
        assert round((end["at"] - time.time()) / DAY) == offset / DAY
        assert client.id in [row["id"] for row in await project.json("sessions")]
        await secret.select("CANARY")
        await until(lambda count=count: sum("withheld" in notice for notice in editor.notices) >= count)
        assert await project.reviews() == [review]

    await project.do("review", "accept", review["id"])
    await proposal.written()
    await doc.shows(TEXT.replace("two", "2"))
    project.deny("Read(a.txt)")
    await doc.select("one")
    assert not (await agent.ask("getCurrentSelection"))["success"]


@pytest.mark.alone
async def test_after_a_kill_a_conflict_is_still_settled_in_the_editor_where_it_arose(project):
    editors = [await project.editor(), await project.editor()]
    clashing, other = await editors[0].open("a.txt", TEXT), await editors[1].open("a.txt")
    await clashing.replace("one", "mine")
    project.write("a.txt", TEXT.replace("one", "theirs"))
    await other.shows(TEXT.replace("one", "theirs"))
    review = await project.review("conflict")

    await project.world.kill_daemon()
    await editors[0].settled()
    await other.replace("two", "typed last")
    await project.do("review", "accept", review["id"])
    await clashing.shows(TEXT.replace("one", "theirs"))
