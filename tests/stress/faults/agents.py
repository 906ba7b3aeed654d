"""Agents that ask first, and one that does not."""

import asyncio
import contextlib
import os

from websockets.exceptions import WebSocketException

from tests.kit.agent import Agent, Refusal
from tests.stress.faults.ledger import CANARY, words
from tests.stress.faults.lines import Terminal

_CUT = (ConnectionError, WebSocketException)


def changed(text, new_words, random):
    lines = text.splitlines()
    for word in new_words:
        at = int(random.random() * len(lines))
        lines[at : at + (random.random() < 0.5)] = [word]
    return "".join(f"{line}\n" for line in lines)


def replace(path, text):
    (draft := path.parent.with_name("draft")).write_bytes(text.encode())
    os.replace(draft, path)


class Outsider:
    """Like Claude Code, it writes what it is answered, unless the file has changed since the user decided."""

    def __init__(self, stage, name):
        self._stage, self._ledger, self._random = stage, stage.ledger, stage.random
        self.name = name
        self._agent = None
        self._waiting = None

    @property
    def moves(self):
        return {self.propose: 6, self.look: 3, self.pry: 2, self.withdraw: 0.3, self.drop: 0.4}

    def audit(self):
        if self._agent:
            self._ledger.check_secrecy("".join(self._agent.frames), f"a frame to {self.name}")
            self._ledger.counts["frames searched"] += len(self._agent.frames)
            self._agent.frames.clear()
            self._agent.messages.clear()

    async def drop(self):
        self.audit()
        if self._waiting:
            self._waiting.cancel()
        if self._agent:
            await self._agent.close()
        self._agent = self._waiting = None
        return ""

    async def _call(self, tool, **arguments):
        try:
            if not (self._agent and self._agent.socket and self._agent.socket.close_code is None):
                await self.drop()
                if not (lock := self._stage.project.lock()):
                    raise ConnectionRefusedError
                self._agent = Agent(self._stage.project.root)
                await self._agent.connect(*lock, name=self.name, pid=None)
            with contextlib.suppress(Refusal):
                return await self._agent.call(tool, **arguments)
        except _CUT:
            raise ConnectionResetError from None

    async def propose(self):
        name, number = self._random.choice(self._stage.files), self._random.randint(1, 3)
        if self._waiting and not self._waiting.done():
            return None
        await self._call("closeAllDiffTabs")
        new = [self._ledger.proposed() for _ in range(number)]
        text = changed(self._stage.project.read(name), new, self._random)
        self._waiting = asyncio.create_task(self._write_when_answered(self._agent, name, text))
        return f"{new} for {name}"

    async def _write_when_answered(self, agent, name, text):
        path = self._stage.project.root / name
        with contextlib.suppress(Refusal, *_CUT):
            verdict, text = await agent.call("openDiff", old_file_path=str(path), new_file_contents=text)
            if verdict == "FILE_SAVED" and self._stage.decided_on.get(self.name) == path.read_text():
                replace(path, text)
                self._ledger.owed |= dict.fromkeys(words(text) - words(self._stage.decided_on[self.name]), name)
                self._stage.note(f"{self.name} writes {name}: {text.split()}")
                self._ledger.counts["answers written"] += 1
                await agent.call("getDiagnostics")
            await agent.call("closeAllDiffTabs")

    async def withdraw(self):
        await self._call("closeAllDiffTabs")
        return ""

    async def look(self):
        await self._call(tool := self._random.choice(["getCurrentSelection", "getOpenEditors", "getDiagnostics"]))
        return tool

    async def pry(self):
        root, name = self._stage.project.root, self._random.choice(self._stage.secret_spellings)
        await self._call("getLatestSelection")
        await self._call("getDiagnostics", uri=f"file://{root}/{name}")
        return name


class Unasked:
    """It edits with no review, between the calls of its hooks. What it did is then up for undoing."""

    name = "unasked"

    def __init__(self, stage):
        self._stage, self._ledger, self._random = stage, stage.ledger, stage.random
        self.line = Terminal(stage.project)

    @property
    def moves(self):
        return {self.edit: 4}

    async def edit(self):
        stage = self._stage
        name = self._random.choice([*stage.files, *stage.files, stage.secrets[0]])
        path = stage.project.root / name
        call = {"agent": self.name, "session": "one", "call": self._ledger.word("call"), "path": str(path)}
        await self.line.call("hook", event="PreToolUse", **call)
        before = path.read_text()
        word = self._ledger.wrote(name, "unasked") if name in stage.files else self._ledger.word(CANARY)
        after = changed(before, [word], self._random) if name in stage.files else f"{word}\n"
        self._ledger.release(words(before) - words(after))  # No daemon can stop a program from overwriting a line.
        replace(path, after)
        stage.note(f"unasked writes {name}: {after.split()}")
        await self.line.call("hook", event="PostToolUse", **call)
        self._ledger.check_secrecy(await self.line.call("hook", event="UserPromptSubmit", **call), "a hook's answer")
        return word
