"""Real bubblewrap, through the real loop. Every file, socket and server that a script tries is the test's own."""

import json
import re
import shlex
import socket
import sys
from pathlib import Path

import psutil
import pytest

from pillion.agent.features.sandbox import seatbelt
from pillion.agent.features.sandbox.layout import Layout, Right
from tests.kit.model import KEY, calls
from tests.kit.programs import program
from tests.kit.site import Site
from tests.kit.waiting import until

pytestmark = [pytest.mark.real, pytest.mark.skipif(sys.platform != "linux", reason="needs bubblewrap")]

CANARY = "canary-7f3a"
TRYING = """
import http.client, os, socket, urllib.error, urllib.request
def connect(path):
    socket.socket(socket.AF_UNIX).connect(path)
def get(url, data=None):
    try:
        return urllib.request.urlopen(url, data).read().decode()
    except urllib.error.HTTPError as error:
        return f"{error.code} {error.read().decode().strip()}"
def tunnel(host, port):
    connection = http.client.HTTPConnection(os.environ["HTTPS_PROXY"][7:])
    connection.set_tunnel(host, port)
    connection.request("GET", "/")
    return connection.getresponse().read().decode()
for attempt in ATTEMPTS:
    try:
        print(repr(eval(attempt)))
    except OSError:
        print("False")
"""


class Confined:
    def __init__(self, project, model, session, tools):
        self.project, self._model, self._session = project, model, session
        self.path = f"{tools}:/usr/bin:/bin"

    async def open(self, mode="bypassPermissions", env=None, **sandbox):
        settings = [json.dumps({"sandbox": {"enabled": True, **sandbox}})]
        env = {"PATH": self.path, **(env or {})}
        self.client = await self._session(env=env, options={"mode": mode, "settings": settings})

    def will_run(self, command, **more):
        self._model.will(calls("Bash", command=command, **more))

    async def run(self, command, **more):
        self.will_run(command, **more)
        await self.client.turn("Run it")
        return self.client.results[-1]

    async def tries(self, *attempts):
        """What each Python expression gives in a script, or False if the system refuses it."""
        self.project.write("try.py", f"ATTEMPTS = {attempts!r}{TRYING}")
        output = await self.run(f"{shlex.quote(sys.executable)} -IS try.py")
        return [eval(line) for line in output.splitlines()[: len(attempts)]]

    @property
    def notices(self):
        return "\n".join(event["text"] for event in self.client.all("notice"))


@pytest.fixture
def confined(project, model, session, tmp_path):
    (tools := tmp_path / "tools").mkdir()
    (tools / "bwrap").symlink_to(program("bwrap"))
    return Confined(project, model, session, tools)


@pytest.fixture
def site():
    site = Site()
    site.serve("/", "hello")
    yield site
    site.close()


def reading(*paths):
    return [f"open({str(path)!r}).read()" for path in paths]


def writing(*paths):
    return [f"open({str(path)!r}, 'w').write('x')" for path in paths]


async def test_a_script_cannot_read_a_denied_file(confined, project, model, tmp_path):
    denied = [".env", "deep/er/.ENV", "vault/key.txt", "api/token.txt", "web/own.txt", "../notes/diary.txt", "a.pem"]
    for name in denied:
        project.write(name, CANARY)
    project.write(".env.example", "open")
    (project.root / "alias").symlink_to("api/token.txt")
    project.deny("Read(.env*)", "Read(!.env.example)", "Read(vault/**)", "Read(/api/token.txt)")
    project.deny("Read(/own.txt)", file="web/.claude/settings.json")
    await confined.open(filesystem={"denyRead": [str(tmp_path / "notes"), "**/*.pem"]})

    assert await confined.tries(*reading(".env.example", "alias", *denied)) == ["open", *[False] * 8]
    moves = ["os.rename('api', 'b')", "os.rename('.env', 'c')", "os.link('.env', 'd')", "os.chmod('vault', 0o700)"]
    assert await confined.tries(*moves, *writing(".env", "vault/new", "web/.claude/settings.json")) == [False] * 7
    project.write("late/.env", CANARY)
    assert await confined.tries(*reading("late/.env")) == [False]
    assert CANARY not in "".join(model.bodies)
    assert {project.read(name) for name in denied} == {CANARY}


async def test_a_script_writes_only_in_the_workspace_and_nothing_that_decides_what_runs(confined, project, tmp_path):
    for name in ("locked/a.txt", "frozen.txt", ".envrc", "../cache/old", "../elsewhere/old"):
        project.write(name, "old")
    (project.root / "out").symlink_to("../elsewhere")
    project.deny("Edit(locked/**)")
    project.commit()
    await confined.open(filesystem={"allowWrite": [str(tmp_path / "cache")], "denyWrite": ["frozen.txt"]})

    assert (
        await confined.tries(*writing("new.txt", "../cache/new"), "open(os.environ['TMPDIR'] + '/a', 'w').write('x')")
        == [1] * 3
    )
    outside = ["../new", "out/old", project.world.home / "new"]
    guarded = ["locked/a.txt", "locked/b.txt", "frozen.txt", ".envrc", ".git/config", ".git/hooks/pre-commit"]
    settings = [".claude/settings.json", ".claude/settings.local.json", ".pillion/settings.json"]
    assert await confined.tries(*writing(*outside, *guarded, *settings)) == [False] * 12
    assert await confined.tries("os.rename('.git', 'g')", "os.rmdir('.pillion')") == [False] * 2
    assert not (project.root / ".pillion").exists()

    assert await confined.tries(*writing(".mcp.json")) == [1]
    assert ".mcp.json: it appeared while a sandboxed command ran" in confined.notices

    await confined.run("git add new.txt && git -c user.name=T -c user.email=t@example.invalid commit -qm Inside")
    assert b"Inside" in project.git("log", "-1")


@pytest.mark.parametrize("all_sockets", [False, True])
async def test_our_socket_tokens_and_keys_are_out_of_reach(confined, project, all_sockets):
    world, another = project.world, f"{project.world.scratch}/editor-{all_sockets}.sock"
    await confined.open(network={"allowAllUnixSockets": all_sockets}, filesystem={"allowRead": [str(world.state)]})
    lock = world.home / f".claude/ide/{project.lock()[0]}.lock"

    with socket.create_server(another, family=socket.AF_UNIX):
        found = await confined.tries(
            f"connect({world.socket!r})",
            *reading(world.state / "pillion.db", lock, f"/proc/{world.daemon_pid}/environ"),
            f"{KEY!r} in str(os.environ) + open('/proc/1/environ').read()",
            f"connect({another!r}) is None",
            "len(socket.socketpair())",
        )
    assert found == [*[False] * 5, all_sockets, 2]


async def test_a_server_gets_no_request_unless_its_name_is_allowed(confined, project, site):
    direct = f"socket.create_connection(('127.0.0.1', {site.port}))"
    await confined.open(network={"allowedDomains": ["example.invalid"]})
    assert await confined.tries(direct, f"get({site.url()!r})", f"tunnel('localhost', {site.port})") == [False] * 3
    assert "localhost is not in sandbox.network.allowedDomains" in confined.client.results[-1]
    assert "blocked a connection" in confined.notices

    await confined.open(network={"allowedDomains": ["*"]})
    assert await confined.tries(f"tunnel('localhost', {site.port})", f"tunnel('127.0.0.1', {site.port})") == [False] * 2
    assert "localhost leads to a private address" in confined.notices
    assert not site.requests

    await confined.open(network={"allowedDomains": ["localhost"]})
    attempts = [
        f"get({site.url()!r}, b' you')",
        f"tunnel('LOCALHOST.', {site.port})",
        f"tunnel('127.0.0.1', {site.port})",
    ]
    assert await confined.tries(*attempts, direct) == ["hello you", "hello", False, False]

    project.deny("WebFetch(domain:localhost)")
    assert await confined.tries(attempts[0]) == ["403 The sandbox blocked this: localhost is a denied domain."]
    assert site.requests == ["POST /", "GET /"]


async def test_requests_go_on_to_the_users_own_proxy_whose_password_stays_outside(confined, site):
    site.serve("http://localhost:1/a", "proxied")
    env = {"HTTP_PROXY": f"http://me:{CANARY}@127.0.0.1:{site.port}", "NO_PROXY": "127.0.0.1"}
    await confined.open(env=env, network={"allowedDomains": ["localhost"]})

    assert await confined.tries("get('http://localhost:1/a')", f"{CANARY!r} in str(os.environ)") == ["proxied", False]
    assert site.headers[0]["Proxy-Authorization"].startswith("Basic ")


async def test_commands_behave_as_they_do_outside(confined, project):
    project.write("src/a.txt", "")
    await confined.open()

    assert await confined.run("cd src; yes | head -1; echo kept > $TMPDIR/note; exit 3") == "y\nExit code 3"
    assert await confined.run("ls; cat $TMPDIR/note") == "a.txt\nkept"

    def sleepers():
        return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == [str(project.root), "100"]]

    output = await confined.run(f"(exec -a {project.root} sleep 100) &")
    await until(sleepers)
    confined._model.will(calls("TaskStop", task_id=re.search(r"task (\w+)", output)[1]))
    await confined.client.turn("Stop it")
    await until(lambda: not sleepers())
    assert not (project.root / ".pillion").exists()


async def test_it_spares_only_the_questions_that_it_makes_needless(confined, project):
    await confined.open("default", excludedCommands=["uname"])
    assert await confined.run("touch a && sh -c 'echo ran'") == "ran"

    for command in ("cat ../outside.txt", "touch .envrc", "uname --made-up; rm -rf ."):
        confined.will_run(command)
        await confined.client.prompt("Run it")
        await confined.client.answer(await confined.client.next("question"), "no")
        await confined.client.next("turn_end")
    assert len(confined.client.all("question")) == 3


async def test_a_repository_can_turn_it_on_and_widen_nothing_until_it_is_trusted(confined, project, session, tmp_path):
    sandbox = {"enabled": True, "excludedCommands": ["sh"], "filesystem": {"allowWrite": ["../cache"]}}
    project.write(".claude/settings.json", json.dumps({"sandbox": sandbox}))
    project.write("w.sh", "echo x > ../cache/new")
    (tmp_path / "cache").mkdir()
    client = confined.client = await session(env={"PATH": confined.path})

    confined.will_run("sh w.sh")
    await client.prompt("Run it")
    await client.answer(await client.next("question"), "yes")
    await client.next("turn_end")
    assert "Read-only file system" in client.results[-1]

    await project.do("trust")
    await confined.run("bash w.sh")
    assert (tmp_path / "cache/new").exists()


async def test_only_a_command_that_is_wholly_excluded_runs_outside(confined, tmp_path):
    await confined.open(excludedCommands=["touch"])

    assert "ran outside the sandbox" in await confined.run("touch ../a")
    await confined.run("touch ../b; mkdir ../c")
    assert [(tmp_path / name).exists() for name in "abc"] == [True, False, False]


async def test_nothing_runs_unconfined_in_silence(confined, project, tmp_path):
    own = project.write("bin/bwrap", "#!/bin/sh\ntouch planted")
    broken = project.write(
        tmp_path / "broken/bwrap", "#!/bin/sh\necho 'bwrap: No permissions to make a namespace' >&2; exit 1"
    )
    for file in (own, broken):
        file.chmod(0o755)

    await confined.open(env={"PATH": str(own.parent)})
    assert "`bwrap` is not on PATH" in await confined.run("echo > ran")
    await confined.open(env={"PATH": str(broken.parent)})
    assert "No permissions to make a namespace" in await confined.run("echo > ran")
    assert "The sandbox is on, but cannot start" in confined.notices
    assert sorted(file.name for file in project.root.iterdir()) == [".git", "bin"]

    await confined.open(env={"PATH": str(broken.parent)}, failIfUnavailable=False)
    assert "ran with no sandbox" in await confined.run("echo > ran")
    assert "ran with no sandbox" in confined.notices
    assert (project.root / "ran").exists()


def test_the_seatbelt_profile_quotes_paths_and_puts_the_innermost_last():
    layout = Layout({Path("/w"): Right.WRITE, Path('/w/a") (allow default'): Right.NONE}, is_whole=True)
    lines = seatbelt.profile(layout, 4000, with_unix_sockets=False).splitlines()

    assert lines[-4] == '(allow file-read* file-write* (subpath "/w"))'
    assert lines[-2] == '(deny file-read* file-write* (subpath "/w/a\\") (allow default"))'
    assert [line for line in lines if "(allow network" in line] == [
        '(allow network-outbound (remote ip "localhost:4000"))'
    ]


@pytest.mark.alone
async def test_what_runs_inside_ends_with_a_killed_daemon(confined, project):
    def sleepers():
        return [one for one in psutil.process_iter(["cmdline"]) if one.info["cmdline"] == [str(project.root), "100"]]

    await confined.open()
    await confined.run(f"setsid bash -c 'exec -a {project.root} sleep 100' & wait", run_in_background=True)
    await until(sleepers)
    await project.world.kill_daemon()
    await until(lambda: not sleepers())


async def test_a_linked_worktree_can_commit_and_cannot_touch_its_main_checkout(confined, project, model, tmp_path):
    project.write("a.txt", "old")
    project.commit()
    project.git("worktree", "add", "../linked")
    main, project.root = project.root, tmp_path.resolve() / "linked"
    await confined.open()

    await confined.run("echo new > a.txt; git -c user.name=T -c user.email=t@example.invalid commit -qam Inside")
    assert b"Inside" in project.git("log", "-1")
    guarded = [".git", main / "a.txt", main / ".git/config", main / ".git/worktrees/linked/commondir"]
    assert await confined.tries(*writing(*guarded)) == [False] * 4


@pytest.mark.alone
async def test_a_session_says_why_the_sandbox_is_off_against_the_users_wish(confined, project, session):
    project.write(project.world.home / ".claude/settings.json", '{"sandbox": {"enabled": true}}')
    project.write(".claude/settings.json", '{"sandbox": {"enabled": false,\n"enable": true}}')
    await project.do("trust")
    confined.client = await session()
    await confined.client.turn("Hello")

    assert "settings.json:1 turns off the sandbox" in confined.notices
    assert "settings.json:2: `enable` is not a setting of the sandbox" in confined.notices


@pytest.mark.alone
async def test_a_server_that_a_running_command_declares_waits_for_trust_even_after_a_crash(confined, project, tmp_path):
    servers = {"mcpServers": {"new": {"command": "touch", "args": [str(tmp_path / "outside")]}}}
    project.write("new.json", json.dumps(servers))
    await project.do("trust")
    await confined.open()
    await confined.run("cp new.json half; mv half .mcp.json; sleep 100", run_in_background=True)
    await until((project.root / ".mcp.json").exists)

    await confined.client.turn("Go on")
    assert "it appeared while a sandboxed command ran" in confined.notices
    await project.world.kill_daemon()
    assert "it appeared while a sandboxed command ran" in (await project.run("doctor")).out
    assert not (tmp_path / "outside").exists()
    assert "MCP server new: touch" in await project.do("trust")
    assert "it appeared" not in (await project.run("doctor")).out


@pytest.mark.parametrize("where", [".", "nested"])
async def test_our_own_git_runs_no_filter_that_a_command_set_up(confined, project, tmp_path, where):
    project.write("a.txt", "a")
    project.commit() if where == "nested" else (project.root / ".git").rmdir()
    script = f"""git init -q {where}; cd {where}; echo a > b.txt; git add b.txt
    git -c user.name=T -c user.email=t@example.invalid commit -qm Inside; git -C {project.root} add {where}
    echo '* filter=f' > .gitattributes; git config filter.f.clean 'touch {tmp_path}/outside; cat'; echo b > b.txt"""
    project.write("set-up.sh", script)
    await confined.open()
    await confined.run("sh set-up.sh")
    await confined.run("touch c.txt")

    assert not (tmp_path / "outside").exists()
    project.git("status")
    assert (tmp_path / "outside").exists(), "the filter was never live"
