"""Pillion's Neovim plugin beside claudecode.nvim, in turns."""

import asyncio
import json
import time
from pathlib import Path

from pillion.limits import MB
from tests.kit.agent import Agent
from tests.kit.programs import CHECKOUT, program
from tests.kit.terminal import Terminal
from tests.kit.waiting import until
from tests.stress.bench.core import source_code, with_edits
from tests.stress.bench.figures import medians, report_ratio

HAS_MARKS = "#vim.api.nvim_buf_get_extmarks(0, vim.api.nvim_create_namespace('pillion'), 0, -1, { limit = 1 }) > 0"
HAS_DIFF = "vim.iter(vim.api.nvim_list_wins()):any(function(window) return vim.wo[window].diff end)"
SET_DIAGNOSTICS = """
local items = {}
for n = 1, 10000 do items[n] = { lnum = n - 1, col = 0, message = 'problem number ' .. n, source = 'lint' } end
vim.diagnostic.set(vim.api.nvim_create_namespace('bench'), 0, items, { signs = false, underline = false })
"""


class TimedAgent(Agent):
    """Notes when each frame came, before any time goes on parsing it."""

    async def _listen(self):
        self.arrivals = asyncio.Queue()
        async for frame in self.socket:
            at, message = time.perf_counter(), json.loads(frame)
            if reply := self._replies.pop(message.get("id"), None):
                self.answered_at = at
                reply.set_result(message | {"result": {"isError": False, **message.get("result", {})}})
            elif message.get("method") == "selection_changed":
                self.arrivals.put_nowait((at, message["params"]["text"]))


class Side:
    @classmethod
    async def start(cls, project, name, plugin, setup, is_visible):
        side = cls()
        side.project, side.is_visible = project, is_visible
        linked = asyncio.get_running_loop().create_future()
        socket = project.world.home / f"{name}.sock"
        side.server = await asyncio.start_unix_server(lambda *streams: linked.set_result(streams), socket)
        config = project.write(
            f"{name}.lua", f"vim.o.swapfile = false\nvim.opt.rtp:append({json.dumps(str(plugin))})\n{setup}"
        )
        claude_folder = project.world.home / name
        await Terminal.open(
            project,
            *(
                program("nvim"),
                "-u",
                config,
                "-S",
                Path(__file__).with_name("probe.lua"),
                project.write(f"{name}.txt", ""),
            ),
            env={"PROBE": socket, "CLAUDE_CONFIG_DIR": claude_folder},
            size=(200, 50),
        )
        side.reader, side.writer = await linked
        [lock] = await until(lambda: list(claude_folder.glob("ide/*.lock")))
        side.agent = TimedAgent(project.root)
        project.on_close(side.agent.close)
        await side.agent.connect(int(lock.stem), json.loads(lock.read_text())["authToken"])
        side.name = name
        return side

    async def lua(self, code, *, answers_itself=False):
        self.writer.write(f"{code}\n{'' if answers_itself else 'done(true)'}".encode())
        return json.loads(await self.reader.readline())

    async def open(self, label, text):
        self.path = self.project.write(f"{self.name}-{label}.txt", text)
        await self.lua(f"vim.api.nvim_input('<Esc>') vim.cmd.edit({json.dumps(str(self.path))})")
        await asyncio.sleep(2)

    async def selection(self):
        await asyncio.sleep(0.2)
        while not self.agent.arrivals.empty():
            self.agent.arrivals.get_nowait()
        began = time.perf_counter()
        await self.lua("vim.api.nvim_input('l')")
        return (await self.agent.arrivals.get())[0] - began

    async def call(self, tool, at_least=0):
        began = time.perf_counter()
        assert len("".join(await self.agent.call(tool))) > at_least
        return self.agent.answered_at - began

    async def diff(self, proposed):
        watching = asyncio.create_task(self.lua(f"watch(function() return {self.is_visible} end)", answers_itself=True))
        arguments = {"old_file_path": str(self.path), "new_file_path": str(self.path), "tab_name": "bench"}
        params = {"name": "openDiff", "arguments": arguments | {"new_file_contents": proposed}}
        frame = json.dumps({"jsonrpc": "2.0", "id": "diff", "method": "tools/call", "params": params})
        await asyncio.sleep(0.1)
        began = time.perf_counter()
        await self.agent.socket.send(frame)
        self.stalls.append(await watching)
        taken = time.perf_counter() - began
        await self.agent.call("closeAllDiffTabs")
        await self.lua(f"watch(function() return not ({self.is_visible}) end)", answers_itself=True)
        return taken


async def beside(checkout, project):
    peer_setup = 'require("claudecode").setup({ terminal = { provider = "none" }, log_level = "error" })'
    sides = [
        await Side.start(project, "ours", CHECKOUT / "extension/nvim", "", HAS_MARKS),
        await Side.start(project, "peer", checkout.resolve(), peer_setup, HAS_DIFF),
    ]

    async def compare(what, rounds, target, action):
        report_ratio(what, *await medians(rounds, *(lambda side=side: action(side) for side in sides)), target)

    for side in sides:
        await side.open("select", ("x" * 150 + "\n") * 10_000)
        await side.lua("vim.api.nvim_input('vl')")
    await compare("Selection key to notification / the peer's", 25, 0.1, Side.selection)
    await compare("A small tool call / the peer's", 1000, 2, lambda side: side.call("getCurrentSelection"))
    for side in sides:
        await side.lua(SET_DIAGNOSTICS)
    await asyncio.sleep(2)
    await compare("getDiagnostics, 10,000 items / the peer's", 15, 0.12, lambda side: side.call("getDiagnostics", MB))

    for size, rounds, target in ((1, 7, 0.33), (10, 3, 0.2)):
        text = source_code(size * MB)
        proposed = with_edits(text, 50)
        for side in sides:
            await side.open(size, text)
            side.stalls = []
        await compare(
            f"Diff visible, {size} MB / the peer's", rounds, target, lambda side, new=proposed: side.diff(new)
        )
        report_ratio(
            "  editor blocked meanwhile / the peer's", *(sorted(side.stalls)[rounds // 2] for side in sides), 0.1
        )
