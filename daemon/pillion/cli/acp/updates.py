"""What each event of a session's log becomes on an editor's screen. It does no I/O."""

import json
import os
from collections.abc import Container
from typing import Any

from acp import schema

from pillion.cli.acp.content import Content, diffs, text, verbatim
from pillion.cli.acp.selectors import Selectors
from pillion.client.channel import Event, Live
from pillion.client.events import is_reply, reply_text, result_text, retry_text
from pillion.text.content import well_formed
from pillion.text.display import fenced

Update = (
    schema.UserMessageChunk
    | schema.AgentMessageChunk
    | schema.AgentThoughtChunk
    | schema.ToolCallStart
    | schema.ToolCallProgress
    | schema.AgentPlanUpdate
    | schema.AvailableCommandsUpdate
    | schema.CurrentModeUpdate
    | schema.ConfigOptionUpdate
    | schema.UsageUpdate
)

_KINDS: dict[str, schema.ToolKind] = {
    "Read": "read",
    "Edit": "edit",
    "Write": "edit",
    "NotebookEdit": "edit",
    "Grep": "search",
    "Glob": "search",
    "Bash": "execute",
    "WebFetch": "fetch",
    "WebSearch": "fetch",
    "EnterPlanMode": "switch_mode",
    "ExitPlanMode": "switch_mode",
}
_TASK_STATES: dict[str, schema.PlanEntryStatus] = {"in_progress": "in_progress", "completed": "completed"}


class Updates:
    def __init__(self, cwd: str, selectors: Selectors) -> None:
        self._cwd = cwd
        self._selectors = selectors
        self._outbox: list[Update] = []
        self._inputs: dict[str, dict[str, Any]] = {}  # Of this turn's calls.
        self._announced: set[str] = set()
        self._forwarded: set[str] = set()  # Subagents' open questions.
        self._streamed = ""
        self._messages = 0
        self._cost = 0.0
        self._plan: list[schema.PlanEntry] = []

    def drain(self) -> list[Update]:
        updates, self._outbox = self._outbox, []
        return updates

    def keep_only(self, calls: Container[str]) -> None:
        self._outbox = [one for one in self._outbox if getattr(one, "tool_call_id", "") in calls]

    def offer(self, commands: list[dict[str, str]]) -> None:
        def described(one: dict[str, str]) -> schema.AvailableCommand:
            hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=one["hint"] or ""))
            return schema.AvailableCommand(
                name=one["name"], description=one["description"], input=hint if one["hint"] else None
            )

        self._outbox.append(schema.AvailableCommandsUpdate(available_commands=list(map(described, commands))))

    def take(self, event: Event, *, is_awaited: bool = False) -> None:
        """`is_awaited` marks the editor's own prompt, and the end that answers it. The editor shows those itself."""
        match event["type"]:
            case "prompt" if not is_awaited and not event.get("sender"):
                self._outbox.append(schema.UserMessageChunk(content=text(event["text"]), message_id=f"p{event['seq']}"))
            case "message" if is_reply(event):
                self._reply(event)
            case "question":
                self._question(event)
            case "answer" if (id := event["question"]) in self._forwarded:  # Its result is in the subagent's log.
                self._forwarded.remove(id)
                status: schema.ToolCallStatus = "completed" if event["choice"] in ("yes", "always") else "failed"
                self._outbox.append(schema.ToolCallProgress(tool_call_id=id, status=status))
            case "tool_start":
                self._call(event["id"], event["name"], event["subject"], "in_progress")
            case "tool_result":
                self._result(event)
            case "settings":
                self._settings(event["mode"], event["model"])
            case "retry":
                self.remark(retry_text(event))
                self._streamed = ""
            case "expansion" if event["error"] and not is_awaited:
                self.remark(event["error"])
            case "compaction":
                self.remark("Made room in the model's window. The log keeps everything.")
            case "notice":
                self.remark(event["text"])
            case "output":
                self.remark(fenced(event["text"].rstrip()))
            case "rewind":
                self.remark(f"Rewound {' and '.join(f'the {one}' for one in ('conversation', 'files') if event[one])}.")
            case "turn_end":
                self._end(event, is_awaited=is_awaited)

    def show_live(self, live: Live) -> None:
        if not live["text"].startswith(self._streamed):  # A restart has voided the reply so far.
            self._messages, self._streamed = self._messages + 1, ""
            self._say("\n\n")
        self._say(live["text"][len(self._streamed) :])
        self._streamed = live["text"]
        plan = [
            schema.PlanEntry(
                content=task["subject"], priority="medium", status=_TASK_STATES.get(task["status"], "pending")
            )
            for task in live.get("tasks", ())
        ]
        if plan != self._plan:
            self._plan = plan
            self._outbox.append(schema.AgentPlanUpdate(entries=plan))

    def remark(self, words: str) -> None:
        """Pillion's own words. Some editors run all chunks together, so these keep their distance."""
        self._messages += 1
        self._say(f"\n\n{words}\n\n")
        self._messages += 1

    def _say(self, words: str) -> None:
        if words:
            self._outbox.append(schema.AgentMessageChunk(content=text(words), message_id=f"m{self._messages}"))

    def _reply(self, event: Event) -> None:
        for block in event["content"]:
            if block["type"] == "thinking" and block["thinking"] and not self._streamed:
                self._outbox.append(schema.AgentThoughtChunk(content=text(block["thinking"])))
            elif block["type"] == "tool_use":
                self._inputs[block["id"]] = json.loads(well_formed(json.dumps(block["input"], ensure_ascii=False)))
        self._say(_beyond(reply_text(event), self._streamed))
        self._messages, self._streamed = self._messages + 1, ""
        self._cost += event["cost_usd"] or 0
        if event["context_window"]:
            used, cost = sum(event["usage"].values()), schema.Cost(amount=self._cost, currency="USD")
            self._outbox.append(schema.UsageUpdate(used=used, size=event["context_window"], cost=cost))

    def _question(self, event: Event) -> None:
        name = event.get("tool") or {"plan": "ExitPlanMode", "review": "Edit"}.get(event["kind"], "Question")
        if agent := event.get("agent"):
            self._forwarded.add(event["id"])
            name = f"{agent}: {name}"
        self._call(event["id"], name, event.get("subject") or event.get("name") or "", "pending")

    def _result(self, event: Event) -> None:
        content: list[Content] = []
        if review := event.get("report"):
            content = diffs(review, (hunk for hunk in review["hunks"] if hunk["state"] == "accepted"))
        is_brief = event["name"] == "Read" and not event["is_error"]
        content.append(verbatim(event["summary"] if is_brief else result_text(event)))
        self._call(
            event["id"], event["name"], event["subject"], "failed" if event["is_error"] else "completed", content
        )

    def _call(
        self, id: str, name: str, subject: str, status: schema.ToolCallStatus, content: list[Content] | None = None
    ) -> None:
        if id in self._announced:
            self._outbox.append(schema.ToolCallProgress(tool_call_id=id, status=status, content=content))
            return
        self._announced.add(id)
        arguments = self._inputs.pop(id, None)
        path = (arguments or {}).get("file_path")
        self._outbox.append(
            schema.ToolCallStart(
                tool_call_id=id,
                title=well_formed(subject if name == "Bash" and subject else f"{name} {subject}".strip()),
                kind=_KINDS.get(name, "other"),
                status=status,
                content=content,
                locations=[schema.ToolCallLocation(path=os.path.join(self._cwd, path))] if type(path) is str else None,
                raw_input=arguments,
            )
        )

    def _settings(self, mode: str, model: str) -> None:
        selectors = self._selectors
        if mode != selectors.mode:
            self._outbox.append(schema.CurrentModeUpdate(current_mode_id=mode))
        selectors.mode, selectors.model = mode, model
        self._outbox.append(schema.ConfigOptionUpdate(config_options=selectors.options()))

    def _end(self, event: Event, *, is_awaited: bool) -> None:
        if event["outcome"] == "max_budget":
            self.remark("Stopped at the budget.")
        elif event["outcome"] == "stopped" or (event["outcome"] == "error" and not is_awaited):
            self.remark(event["text"])
        self._messages, self._streamed = self._messages + 1, ""
        self._inputs.clear()
        self._announced.clear()


def _beyond(whole: str, streamed: str) -> str:
    """What has not been streamed. The stored reply lacks the blocks that were blank."""
    if whole.startswith(streamed):
        return whole[len(streamed) :]
    at = 0
    for word in streamed.split():
        if (at := whole.find(word, at)) < 0:
            return f"\n\n{whole}"
        at += len(word)
    return whole[at:]
