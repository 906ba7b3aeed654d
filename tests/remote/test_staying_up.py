import asyncio
import json
import plistlib
import shlex

import pytest

from pillion import __version__, dial
from pillion.cli.setup.service import launchd_agent, systemd_unit
from tests.kit.client import Client
from tests.kit.device import Device, invite
from tests.kit.model import calls, says
from tests.kit.waiting import until

slow, alone = pytest.mark.slow, pytest.mark.alone


@slow
@alone
async def test_the_users_own_command_is_told_what_waits_and_no_text(new_project, model):
    project = new_project("$(touch oops) app")
    told, home = project.world.home / "told", project.world.home
    project.write(
        project.world.state / "settings.json",
        json.dumps({"notifyCommand": 'cat >> told; echo "$PILLION_TITLE" > title'}),
    )
    for file in (".claude/settings.json", ".pillion/settings.json"):
        project.write(file, json.dumps({"notifyCommand": f"touch {shlex.quote(str(home))}/oops"}))
    await project.do("trust")
    url = (await invite(project))["url"]

    async def note(number):
        await until(lambda: told.read_text().count("\n") >= number)
        return json.loads(told.read_text().splitlines()[number - 1])

    desk = await Client.open(project, model)
    model.will(
        calls("Bash", command="touch marker"), calls("Write", file_path="marker.txt", content="marker"), says("marker")
    )
    await desk.prompt("marker")
    title = "$(touch oops) app: a question waits"
    assert await note(1) == {"event": "question", "title": title, "link": f"{url}#session={desk.id}"}
    await until(lambda: (home / "title").read_text() == f"{title}\n")
    await desk.answer(await desk.next("question"), "no")
    review = (await desk.next("question"))["review"]
    assert (await note(2))["link"] == f"{url}#review={review}"
    await project.do("review", "accept", review)
    assert (await note(3))["event"] == "turn_end"
    await project.do("stop")
    await (await Client.open(project, model, borrows=True)).prompt("marker")
    assert (await note(4))["title"].endswith("a turn waits for an API key")
    assert "marker" not in told.read_text()
    assert not (home / "oops").exists()


def test_a_services_paths_stay_text():
    unit = systemd_unit('/my "100%" bin/pillion', {"PATH": "/a\nExecStartPre=/b\\"})
    assert 'ExecStart="/my \\"100%%\\" bin/pillion" daemon\nEnvironment="PATH=/a\\nExecStartPre=/b\\\\"\n' in unit
    agent = plistlib.loads(launchd_agent("/a <&> b/pillion", {"PATH": "/bin"}).encode())
    assert (agent["ProgramArguments"], agent["RunAtLoad"]) == (["/a <&> b/pillion", "daemon"], True)


@slow
@alone
async def test_the_service_asks_to_be_run_again_after_a_crash_and_not_after_a_stop(project):
    world = project.world
    await project.do("setup", "service", env={"ANTHROPIC_API_KEY": "made-up"})
    [file] = [*world.home.rglob("pillion.service"), *world.home.rglob("pillion.daemon.plist")]
    assert str(world.state) in file.read_text()
    assert "made-up" not in file.read_text()
    assert "already" in await project.do("setup", "service")

    async def serving():
        service = await project.start("daemon")
        assert b"running" in await service.stdout.readline()
        return service

    service = await serving()
    device = await Device.pair(project)
    await world.kill_daemon()
    assert await service.wait() == 1
    service = await serving()
    await device.again()
    await project.do("stop")
    assert await service.wait() == 0

    await project.do("setup", "service", "--remove")
    assert not file.exists()
    project.write(file, "mine\n")
    assert "not one that Pillion wrote" in (await project.run("setup", "service")).err


def test_versions_are_ordered_by_age():
    versions = ["0.9.0", "0.10.0rc1", "0.10.0", "0.10.0.post1", "1.0.0"]
    assert sorted(set(versions), key=dial._release) == versions


@slow
@alone
async def test_an_older_daemon_makes_way_once_it_is_idle_and_its_work_carries_over(project, model, session):
    world = project.world
    project.write(world.home / "old/sitecustomize.py", "import pillion; pillion.__version__ = '0.0.1'")
    world.env["PYTHONPATH"] = str(world.home / "old")
    project.write("a.txt", "one\n")
    editor, desk = await project.editor(), await session()
    await project.do("watch", "--", "sh", "-c", "echo two > a.txt")
    applied, device = await project.review("applied"), await Device.pair(project)
    model.will(calls("Bash", command="touch b"), says("Done."))
    await desk.prompt("go")
    question = await desk.next("question")
    old, older = world.daemon_pid, {"PYTHONPATH": world.env.pop("PYTHONPATH")}

    assert "takes over once this daemon is idle" in (await project.run("status")).err
    await desk.answer(question, "no")
    await desk.next("turn_end")
    script = project.propose("c.txt", stdin="c\n")
    proposed = await project.review()
    await desk.close()
    assert (await project.json("status"))["pid"] == old
    await project.do("review", "accept", proposed["id"])
    await script

    async def is_upgraded():
        reports = await asyncio.gather(project.json("status"), project.json("status"))
        return all(report["version"] == __version__ for report in reports) and reports[0]

    report = await until(is_upgraded)
    assert [one["root"] for one in report["workspaces"]] == [str(project.root)]
    assert (await project.json("status", env=older))["pid"] == report["pid"] != old
    await project.do("review", "reject", applied["id"])
    assert project.read("a.txt") == "one\n"
    await device.again()
    await (await session(resume=desk.id)).turn("more")
    assert "touch b" in model.transcript

    async def has_editor():
        return (await project.status())["editors"]

    await until(has_editor)
    await editor.open("a.txt")
