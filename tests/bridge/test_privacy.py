"""The gate holds alike whichever way an agent comes in."""

import json

import pytest

from tests.kit.acp import AcpEditor
from tests.kit.agent import Refusal
from tests.kit.client import Client
from tests.kit.far import Far
from tests.kit.gemini import FakeGemini
from tests.kit.mcp_client import McpClient
from tests.kit.model import Model, calls, says

pytestmark = pytest.mark.slow
CANARY = "canary-7d20ab"
SECRET = f"KEY={CANARY}\n"


class ClaudeCode:
    async def connect(self, project):
        self.agent, self.root = await project.agent(), project.root

    async def has_selection(self, text):
        selected = await self.agent.ask("getCurrentSelection")
        assert selected.get("text", "") == text
        if text or self.agent.heard("selection_changed"):
            await self.agent.hears_selection(text)

    async def asks_for_context(self):
        for tool in ("getLatestSelection", "getOpenEditors", "getDiagnostics"):
            await self.agent.call(tool)

    async def is_refused(self, name):
        uri = f"{self.root.as_uri()}/{name}" if "%" in name else f"file://{self.root}/{name}"
        for tool, arguments in {
            "getDiagnostics": {"uri": uri},
            "openDiff": {"old_file_path": uri, "new_file_contents": "KEY=\n"},
        }.items():
            with pytest.raises(Refusal, match="withheld"):
                await self.agent.call(tool, **arguments)

    @property
    def heard(self):
        return "".join(self.agent.frames)


class GeminiCli(ClaudeCode):
    async def connect(self, project):
        self.agent = await FakeGemini.start(project)

    async def has_selection(self, text):
        await self.agent.hears_selection(text)

    async def asks_for_context(self):
        await self.agent.request("ping")  # It cannot ask, and is only ever told.

    async def is_refused(self, name):
        if "%" in name:  # It names paths and not URIs, so this is another file, and a new one.
            await self.agent.propose(name, "KEY=\n")
            await self.agent.call("closeDiff", filePath=f"{self.agent.root}/{name}")
            return
        with pytest.raises(Refusal, match="withheld"):
            await self.agent.propose(name, "KEY=\n")


class LinkedClaudeCode(ClaudeCode):
    async def connect(self, project):
        far = await Far(project).link()
        self.agent, self.root = await far.agent(), far.root


class LinkedGeminiCli(GeminiCli):
    async def connect(self, project):
        self.agent = await (await Far(project).link()).gemini()


class Stdio(ClaudeCode):
    async def connect(self, project):
        self.agent = await McpClient.start(project)

    async def has_selection(self, text):
        assert (f" ago:\n{text}\n" if text else "Nothing is selected.") in await self.agent.call("editor_context")

    async def asks_for_context(self):
        for tool in ("editor_context", "diagnostics"):
            await self.agent.call(tool)

    async def is_refused(self, name):
        edit = {"old_text": "KEY", "new_text": "LOCK"}
        for tool, more in {"read_buffer": {}, "show_in_editor": {"text": "KEY"}, "propose_edit": edit}.items():
            with pytest.raises(Refusal, match="withheld" if "%" not in name else "not exist|not a file"):
                await self.agent.call(tool, path=name, **more)


class BuiltIn:
    async def connect(self, project):
        self.model = Model()

        async def close():
            self.model.close()

        project.on_close(close)
        await self.open(project)

    async def open(self, project):
        self.client = await Client.open(project, self.model)

    async def prompt(self):
        await self.client.turn("Look")

    async def turn(self, *replies):
        """What is new in the model's last request."""
        known = len(self.model.requests[-1]["messages"]) if self.model.requests else 0
        self.model.will(*replies, says("Done."))
        await self.prompt()
        return json.dumps(self.model.requests[-1]["messages"][known:])

    async def has_selection(self, text):
        told = await self.turn()
        assert text in told if text else "selected" not in told

    async def asks_for_context(self):
        await self.turn(calls("Diagnostics"), calls("Grep", pattern="KEY", output_mode="content"))

    async def is_refused(self, name):
        assert '"is_error": true' in await self.turn(calls("Read", file_path=name))

    @property
    def heard(self):
        return "".join(self.model.bodies)


class Acp(BuiltIn):
    async def open(self, project):
        self.editor = await AcpEditor.start(project, self.model)
        await self.editor.new()

    async def prompt(self):
        await self.editor.prompt("Look")

    @property
    def heard(self):
        return super().heard + str(self.editor.frames)


@pytest.mark.parametrize("adapter", [ClaudeCode, GeminiCli, Stdio, BuiltIn, Acp, LinkedClaudeCode, LinkedGeminiCli])
async def test_private_text_reaches_no_agent(project, editor, adapter):
    def complaint(doc):
        return {"range": doc.range_of(CANARY), "message": f"odd value {CANARY}", "severity": 2, "source": "lint"}

    # Text that was selected in a buffer that has closed since is not for an agent that comes later.
    closed = await editor.open("closed.py", f"gone = '{CANARY}'\n")
    await closed.select(CANARY)
    await closed.close()
    project.deny("Read(./.env)", "Read(./vault.txt)")
    await (agent := adapter()).connect(project)
    await agent.has_selection("")

    # A denied selection clears the one before it, and only the user hears why. `.env` is secret by its name too.
    cart = await editor.open("cart.py", "subtotal = 0\n")
    for name in (".env", "vault.txt"):
        await cart.select("subtotal")
        await agent.has_selection("subtotal")
        denied = await editor.open(name, SECRET)
        await denied.select(CANARY, [complaint(denied)])
        await agent.has_selection("")
        await editor.is_told(name, "withheld")
        await agent.asks_for_context()
    assert "vault" not in agent.heard

    # No other spelling gets through.
    (project.root / "sub").mkdir()
    (project.root / "alias.txt").symlink_to("vault.txt")
    for spelling in ("vault.txt", "sub/../vault.txt", "%76ault.txt", "alias.txt"):
        await cart.select("subtotal")
        await agent.has_selection("subtotal")
        alias = await editor.open("vault.txt", uri=f"{project.root.as_uri()}/{spelling}")
        await alias.select(CANARY, [complaint(alias)])
        await agent.has_selection("")
        await alias.close()
        await agent.is_refused(spelling)

    # A new rule holds from the next message.
    plan = await editor.open("plan.txt", f"the roadmap\n{SECRET}")
    await plan.select("roadmap")
    await agent.has_selection("roadmap")
    project.deny("Read(plan.txt)", file=".claude/settings.local.json")
    await plan.select(CANARY, [complaint(plan)])
    await agent.has_selection("")
    await agent.asks_for_context()
    await agent.is_refused("plan.txt")

    assert CANARY not in agent.heard
    assert CANARY.encode() not in project.world.stored_bytes()
