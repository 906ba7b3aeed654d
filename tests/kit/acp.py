"""An ACP editor, on the official SDK's client, in front of the real `pillion acp`."""

import asyncio
import json
from dataclasses import dataclass

from tests.kit.waiting import PATIENCE, until


@dataclass
class Asked:
    call: dict
    options: dict
    answer: asyncio.Future

    def choose(self, name):
        self.answer.set_result({"outcome": "selected", "optionId": self.options[name]["optionId"]})

    @property
    def diffs(self):
        return [(one.get("oldText"), one["newText"]) for one in self.call["content"] if one["type"] == "diff"]


def _plain(model):
    return model.model_dump(mode="json", by_alias=True, exclude_none=True)


class AcpEditor:
    """`agent` is the SDK's connection. The other methods are about the session that was opened last."""

    @classmethod
    async def start(cls, project, model, *arguments, env=None):
        import acp

        editor = cls()
        editor.project, editor.id, editor.messages, editor._asked = project, None, [], asyncio.Queue()
        # Editors start an agent wherever they happen to be.
        editor.process = await project.start("acp", *arguments, cwd="/", env=model.env | (env or {}))
        observers = [lambda event: event.direction == "incoming" and editor.messages.append(event.message)]
        editor.agent = acp.connect_to_agent(editor, editor.process.stdin, editor.process.stdout, observers=observers)
        project.on_close(editor.agent.close)
        editor.greeting = await editor.agent.initialize(protocol_version=1)
        return editor

    async def new(self, cwd=None, **params):
        opened = await self.agent.new_session(cwd=str(cwd or self.project.root), **{"mcp_servers": []} | params)
        self.id = opened.session_id
        await self.gets("available_commands_update")
        return opened

    async def load(self, id):
        self.id = id
        return await self.agent.load_session(cwd=str(self.project.root), session_id=id, mcp_servers=[])

    def prompt(self, *parts):
        """A task that gives the stop reason. A part is text, a path to link to, or a content block."""
        from acp import schema

        def block(part):
            if hasattr(part, "as_uri"):
                return schema.ResourceContentBlock(name=part.name, uri=part.as_uri())
            return schema.TextContentBlock(text=part) if isinstance(part, str) else part

        async def turn(id):
            async with asyncio.timeout(2 * PATIENCE):
                return (await self.agent.prompt(session_id=id, prompt=list(map(block, parts)))).stop_reason

        return asyncio.create_task(turn(self.id))

    async def asked(self):
        async with asyncio.timeout(PATIENCE):
            return await self._asked.get()

    def updates(self, *kinds):
        told = [one["params"] for one in self.messages if one.get("method") == "session/update"]
        return [
            one["update"] for one in told if one["sessionId"] == self.id and one["update"]["sessionUpdate"] in kinds
        ]

    async def gets(self, kind):
        return (await until(lambda: self.updates(kind), explain=lambda: self.frames))[-1]

    @property
    def frames(self):
        return [json.dumps(message, ensure_ascii=False) for message in self.messages]

    @property
    def said(self):
        return "".join(update["content"]["text"] for update in self.updates("agent_message_chunk"))

    @property
    def calls(self):
        """Each tool call as its updates have left it."""
        calls = {}
        for update in self.updates("tool_call", "tool_call_update"):
            assert (update["sessionUpdate"] == "tool_call") != (update["toolCallId"] in calls)
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    async def session_update(self, **_):
        pass

    async def request_permission(self, tool_call, options, **_):
        answer = asyncio.get_running_loop().create_future()
        self._asked.put_nowait(Asked(_plain(tool_call), {one.name: _plain(one) for one in options}, answer))
        return {"outcome": await answer}
