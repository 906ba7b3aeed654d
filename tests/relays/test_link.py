import json
import shutil
import signal
import subprocess
import sys

import pytest
from websockets.exceptions import InvalidStatus

from pillion_bridge.link import remote_stub as far_end
from tests.kit.agent import Refusal, dial
from tests.kit.far import Far
from tests.kit.waiting import until

pytestmark = pytest.mark.slow
ODD = "my dir/a #1 100% 日本.py"


@pytest.fixture
async def far(project):
    return await Far(project).link()


async def test_paths_are_mapped_both_ways_and_text_is_not(project, editor, far):
    agent = await far.agent(cwd=far.root, pid=1)
    text = json.dumps({"path": f"{project.root}/x", "uri": f"file://{far.root}/y"})
    doc = await editor.open(ODD, text)
    assert (await agent.ask("checkDocumentDirty", filePath=ODD))["filePath"] == ODD
    await doc.select(text)
    assert (await agent.hears_selection(text))["filePath"] == str(far.root / ODD)
    assert (await agent.ask("getCurrentSelection"))["text"] == text
    assert [tab["fileName"] for tab in (await agent.ask("getOpenEditors"))["tabs"]] == [str(far.root / ODD)]
    assert (await agent.ask("getWorkspaceFolders"))["rootPath"] == str(far.root)
    for uri in (f"file://{far.root / ODD}", (far.root / ODD).as_uri()):
        assert [one["uri"] for one in await agent.ask("getDiagnostics", uri=uri)] == [uri]
    assert (await project.status())["agents"] == [{"name": "claude-code@box", "pid": far.process.pid}]

    wished = text.replace("/y", "/z") + " " * 3_000_000
    proposal = await agent.propose(ODD, wished)
    review = await project.review()
    assert (review["path"], review["agent"]) == (str(project.root / ODD), "claude-code@box")
    await project.do("review", "accept", review["id"])
    await proposal.written()
    assert project.read(ODD) == wished


async def test_gemini_is_served_too(project, editor, far):
    gemini, doc = await far.gemini(), await editor.open(ODD, "rate = 1\n")
    await doc.select("rate")
    await gemini.hears_selection("rate")
    await gemini.propose(ODD, "rate = 2\n")
    assert (await project.review())["agent"] == "gemini-cli@box"
    await doc.choose("Accept all")

    [verdict] = await until(lambda: gemini.verdicts)
    assert verdict["params"] == {"filePath": str(far.root / ODD), "content": "rate = 2\n"}
    assert str(project.root) not in "".join(gemini.frames)


async def test_the_far_end_has_a_bridge_tokens_rights_and_the_gate_judges_the_local_path(project, editor, far):
    project.deny(f"Read(/{project.root}/pay.txt)")
    agent, doc = await far.agent(), await editor.open("pay.txt", "CANARY\n")
    (project.root / "alias").symlink_to("pay.txt")
    await doc.select("CANARY")
    await editor.is_told("pay.txt is withheld")
    for name in ("pay.txt", "sub/../pay.txt", "alias"):
        with pytest.raises(Refusal, match=f"{far.root}/{name} is withheld"):
            await (await agent.propose(name, "x\n")).answer()
    for name in (project.write("open.txt", "x\n"), "..", "../app/open.txt", f"{far.root}-2/open.txt"):
        with pytest.raises(Refusal, match="outside the linked folder"):
            await (await agent.propose(name, "y\n")).answer()
    assert "CANARY" not in "".join(agent.frames)
    assert (await agent.request("reviews/answer", {"id": "1", "choice": "accept"}))["error"]["code"] == -32601

    port, token = far.lock()
    for refused in (dial(port, None), dial(port, project.lock()[1]), dial(port, token, origin="http://page.invalid")):
        with pytest.raises(InvalidStatus):
            await refused
    assert {(file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) for file in far.discovery_files} == {
        (0o600, 0o700)
    }


async def test_it_says_when_the_two_ends_differ(project, editor, tmp_path):
    project.write("same.py", "a\n")
    project.write("stale.py", "old\n")
    shutil.copytree(project.root, tmp_path / "copy")
    project.write("stale.py", "new\n")
    project.write("missing.py", "new\n")
    far = await Far(project, tree=tmp_path / "copy").link()
    assert b"differ from those here: missing.py, stale.py." in await far.process.stderr.readline()

    agent = await far.agent()
    with pytest.raises(Refusal, match=r"stale\.py differs between the two ends"):
        await (await agent.propose("stale.py", "older\n")).answer()
    await editor.is_told("stale.py differs on box")
    gemini = await far.gemini()
    await gemini.propose("stale.py", "older\n")  # An error would make a yes in its terminal fail.
    assert await project.reviews() == []

    proposal = await agent.propose("same.py", "b\n")
    await project.review()
    (tmp_path / "copy/same.py").write_text("a\nfar work\n")
    await project.do("review", "accept", (await project.review())["id"])
    assert (await proposal.answer())[0] == "DIFF_REJECTED"
    await agent.call("closeAllDiffTabs")
    await gemini.propose("new.py", "b\n")
    (tmp_path / "copy/new.py").write_text("far work\n")
    await project.do("review", "accept", (await project.review())["id"])
    assert await gemini.verdict() is None
    await editor.is_told("new.py changed on box during its review")

    (tmp_path / "copy/same.py").write_text("a\n")
    await agent.propose("same.py", "b\n")
    assert (await project.review())["path"].endswith("same.py")

    far.process.send_signal(signal.SIGINT)
    assert (await far.process.wait(), far.discovery_files) == (0, [])
    await editor.is_told("same.py withdrawn")


def test_the_far_end_puts_a_deleted_lock_back_unless_a_newer_link_has_taken_over(tmp_path):
    def start():
        env, pipe = {"HOME": str(tmp_path), "TMPDIR": str(tmp_path)}, subprocess.PIPE
        return subprocess.Popen([sys.executable, "-I", far_end.__file__], stdin=pipe, stdout=pipe, env=env, bufsize=0)

    def tell(process, do):
        process.stdin.write(json.dumps({"do": do, "root": str(tmp_path), "token": "t"}).encode() + b"\n")
        process.stdout.readline()
        return [json.loads(file.read_text())["pid"] for file in tmp_path.glob(".claude/ide/*")]

    with start() as old, start() as new:
        assert tell(old, "start") == [old.pid]
        shutil.rmtree(tmp_path / ".claude")
        assert tell(old, "ping") == [old.pid]
        assert tell(new, "start") == tell(old, "ping") == [new.pid]


@pytest.mark.alone
async def test_it_outlives_a_crash_and_ends_with_its_workspace(project, far):
    agent, (port, token) = await far.agent(), far.lock()
    await project.world.kill_daemon()
    await agent.socket.wait_closed()
    await until(lambda: far.lock()[1] != token)
    assert far.lock()[0] == port
    assert (await (await far.agent()).ask("getWorkspaceFolders"))["rootPath"] == str(far.root)

    await project.do("down")
    assert (await far.process.wait(), far.discovery_files) == (2, [])
    assert b"was closed" in await far.process.stderr.read()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "name a command"),
        (["--", "no-such-program"], "no-such-program: No such file"),
        (["--", "sh", "-c", "echo Welcome; exit 7"], "status 7 before the link was up"),
        (["--", "sh", "-c", "echo pillion-link-1; while read line; do echo '[1]'; done"], "not part of a link"),
        (["--path", "/no/such/folder", "--", "env"], "/no/such/folder: there is no such folder"),
    ],
)
async def test_a_link_that_cannot_be_made_names_the_cause(project, arguments, cause):
    outcome = await project.run("link", *arguments)
    assert (outcome.status, cause in outcome.err) == (2, True), outcome
