"""Far past a limit, the answer is a refusal, from a daemon that has no room to hold what it was sent."""

import asyncio
import json
import resource
import struct

import psutil
import pytest
from websockets.exceptions import ConnectionClosed

from pillion import dial
from pillion.limits import LINE_BYTES, MB
from tests.kit.agent import Refusal
from tests.kit.agent import dial as dial_bridge
from tests.kit.gemini import FakeGemini
from tests.kit.waiting import until

pytestmark = [pytest.mark.slow, pytest.mark.alone, pytest.mark.skipif(not psutil.LINUX, reason="needs prlimit")]
HUGE = 64 * 1024 * MB  # It takes no disk, and reading it would outlast the test.


def cap(pid, room):
    process = psutil.Process(pid)
    process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + room, resource.RLIM_INFINITY))


def huge_file(project, name):
    with project.write(name, "text\n" * 2000).open("ab") as file:
        file.truncate(HUGE)


async def pour(writer, megabytes):
    for _ in range(megabytes):
        writer.write(b" " * MB)
        await writer.drain()


async def test_each_way_in_refuses_under_a_memory_cap(project, editor, agent):
    world, gemini = project.world, await FakeGemini.start(project)
    daemon = world.daemon_pid
    cap(daemon, 250 * MB)

    huge_file(project, "dump.sql")
    with pytest.raises(Refusal, match="20 MB"):
        await (await agent.propose("dump.sql", "x\n")).answer()
    with pytest.raises(Refusal, match="20 MB"):
        await gemini.propose("small.txt", "x" * (21 * MB))
    assert "20 MB" in (await project.run("context", "dump.sql")).err
    await project.do("watch", "--", "sh", "-c", "echo more >> dump.sql")
    assert "20 MB" in (await project.review("applied"))["hunks"][0]["remark"]
    (project.root / "dump.sql").unlink()

    for number in range(64):
        await agent.propose(f"file{number}.txt", "x\n")
    with pytest.raises(Refusal, match="64 diffs"):
        await (await agent.propose("one-more.txt", "x\n")).answer()
    await agent.call("closeAllDiffTabs")

    link = await dial_bridge(*project.lock())
    link.transport.write(struct.pack("!BBQ4x", 0x81, 0xFF, HUGE))  # A frame's head is enough.
    with pytest.raises(ConnectionClosed, match="1009"):
        await link.recv()

    async def endless():
        for _ in range(400):
            yield b" " * MB

    assert "64 MB" in (await gemini.http.post(gemini.url, content=endless())).text
    assert "not JSON" in (await gemini.http.post(gemini.url, content=b"[" * MB)).text

    cap(editor.process.pid, 100 * MB)
    editor.process.stdin.write(b"Content-Length: %d\r\n\r\n" % (300 * MB))
    await pour(editor.process.stdin, 300)
    await until(lambda: "64 MB" in json.dumps(editor.messages))
    await editor.settled()

    huge_file(project, ".claude/settings.json")
    assert "4 MB" in (await project.status())["fault"]
    project.write(".claude/settings.json", '{"a":' * 100_000)
    assert "nested" in (await project.status())["fault"]
    (project.root / ".claude/settings.json").unlink()

    cap(daemon, LINE_BYTES + 250 * MB)
    reader, writer = await asyncio.open_unix_connection(world.socket)
    writer.write(json.dumps({"role": "control", "protocol": dial.PROTOCOL}).encode() + b"\n")
    await reader.readline()
    await pour(writer, LINE_BYTES // MB)
    writer.write(b" ")
    assert b"256 MB" in await reader.readline()
    writer.close()

    assert (world.daemon_pid, await gemini.request("ping"), await agent.call("getDiagnostics")) == (daemon, {}, ["[]"])
    assert "ERROR" not in (world.state / "daemon.log").read_text()


async def test_a_command_stops_reading_an_endless_input(project):
    endless = f'ulimit -d {400 * 1024}; yes | pillion "$@"'
    for arguments, limit in [("propose a.txt", "20 MB"), ("propose --patch", "64 MB"), ("-p hi", "10 MB")]:
        command = await asyncio.create_subprocess_exec(
            *("sh", "-c", endless, "-", *arguments.split()),
            cwd=project.root,
            env=project.world.env,
            stderr=asyncio.subprocess.PIPE,
        )
        assert limit in (await command.communicate())[1].decode()
