"""Pillion's own folder, and `small/` in the project, are on file systems that really fill up."""

import contextlib
import os
import subprocess
from pathlib import Path

import pytest

from tests.kit.agent import Refusal
from tests.kit.client import Refused
from tests.kit.model import held, says
from tests.kit.programs import lacking, program
from tests.kit.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.alone]
# The socket's folder stays where the test can reach it.
_MOUNT = """mount --bind "$1/run" "$3" && mount -t tmpfs -o size=16m none "$1" && mkdir "$1/run" &&
mount --bind "$3" "$1/run" && mount -t tmpfs -o size=64k none "$2" && echo && read line"""


class Disks:
    def __init__(self, pid):
        self._root = Path(f"/proc/{pid}/root")

    def seen(self, path):
        return self._root / path.relative_to("/")

    def fill(self, folder):
        with open(self.seen(folder) / "filler", "ab", buffering=0) as file, contextlib.suppress(OSError):
            while True:
                file.write(b"x" * 4096)

    def free(self, folder):
        (self.seen(folder) / "filler").unlink()


@pytest.fixture
def disks(project, tmp_path):
    world, is_root = project.world, os.geteuid() == 0
    places = [world.state, project.root / "small", tmp_path / "run"]
    for folder in (*places, world.state / "run"):
        folder.mkdir(0o700)
    command = [program("unshare"), "-m" if is_root else "-rm", "sh", "-c", _MOUNT, "-", *places]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=world.env) as holder:
        if not holder.stdout.readline():
            lacking("mount namespaces")
        user = [] if is_root else ["-U", "--preserve-credentials"]
        world.prefix = [program("nsenter"), "-t", str(holder.pid), "-m", *user, "env", "-C", str(project.root)]
        yield Disks(holder.pid)


async def test_a_file_that_cannot_be_written_stays_whole(project, disks):
    file = disks.seen(project.root / "small/a.txt")
    file.write_text("old\n")
    disks.fill(project.root / "small")
    proposal = project.propose("small/a.txt", stdin="new\n")
    await project.do("review", "accept", (review := await project.review())["id"])

    assert "cannot write small/a.txt: No space left" in (await proposal).err
    assert (file.read_text(), sorted(os.listdir(file.parent))) == ("old\n", ["a.txt", "filler"])
    assert "new" in await project.do("review", "show", review["id"])


async def test_nothing_is_acknowledged_that_is_not_stored_and_nothing_is_lost(project, disks):
    editor, agent, state = await project.editor(), await project.agent(), project.world.state
    doc, other = await editor.open("a.txt", "one\ntwo\n"), await editor.open("b.txt", "one\n")
    proposal = await agent.propose("b.txt", "ONE\n")
    review = await project.review()
    disks.fill(state)

    assert "disk is full" in (await project.run("review", "accept", review["id"])).err
    assert (proposal.reply.done(), (await project.review())["hunks"][0]["state"]) == (False, "open")
    with pytest.raises(Refusal, match="disk is full"):
        await (await agent.propose("a.txt", "1\n", tab="other")).answer()
    await doc.select("two")
    await agent.hears_selection("two")

    editor.refuse_edits()
    project.write("a.txt", "one\nfrom the disk\n")
    await doc.type(0, "mine\n")
    await doc.save()
    await editor.is_told("a.txt", "disk is full")

    disks.free(state)
    conflict = await project.review("conflict")
    assert "from the disk" in await project.do("review", "show", conflict["id"])
    await project.do("review", "accept", review["id"])
    await proposal.written()
    assert other.on_disk == "ONE\n"

    await project.world.kill_daemon()
    assert "from the disk" in await project.do("review", "show", (await project.review("conflict"))["id"])
    await doc.select("mine")
    disks.fill(state)
    await project.do("stop")
    assert (project.lock(), project.world.daemon_pid) == (None, None)


async def test_a_turn_that_cannot_be_stored_says_so_and_goes_on_later(project, disks, model, session):
    client, state = await session(), project.world.state
    model.will(reply := held([says("Lost")]), says("Kept."))
    await client.prompt("Hello")
    await until(lambda: reply.holding)
    disks.fill(state)
    reply.release()
    while "disk is full" not in client.live.get("text", ""):
        await client.catch_up()
    with pytest.raises(Refused, match="disk is full"):
        await client.prompt("More")

    disks.free(state)
    assert "disk is full" in (await client.next("turn_end"))["text"]
    assert (await client.turn("Again"))["text"] == "Kept."
    assert [event["seq"] for event in client.events] == list(range(1, len(client.events) + 1))


async def test_a_daemon_that_cannot_start_names_the_cause(project, disks):
    disks.fill(project.world.state)
    outcome = await project.run("up")
    assert (outcome.status, "disk is full" in outcome.err or "No space" in outcome.err) == (2, True), outcome
    disks.free(project.world.state)
    await project.do("up")
