"""What each event of a session's log becomes on an editor's screen. This module does no I/O."""

import json
import os
from collections.abc import Container

from acp import schema

from pillion.cli.acp.content import Content, diffs, text, verbatim
from pillion.cli.acp.selectors import Selectors
from pillion.client.events import reply_text, result_text, retry_text, rewind_text
from pillion.protocol.events import (
    AnswerEvent,
    AssistantMessageEvent,
    Event,
    QuestionEvent,
    SettingsEvent,
    TaskStatus,
    ToolResultEvent,
    TurnEndEvent,
)
from pillion.protocol.replies import Live, SlashCommand
from pillion.protocol.reviews import ReviewWithText
from pillion.protocol.tools import ToolKind, tool_kind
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

_ACP_KINDS: dict[ToolKind, schema.ToolKind] = {
    ToolKind.READ: "read",
    ToolKind.EDIT: "edit",
    ToolKind.SEARCH: "search",
    ToolKind.EXECUTE: "execute",
    ToolKind.FETCH: "fetch",
    ToolKind.SWITCH_MODE: "switch_mode",
}
_PLAN_STATUSES: dict[TaskStatus, schema.PlanEntryStatus] = {"in_progress": "in_progress", "completed": "completed"}


class Updates:
    """Turns events and live state into ACP updates, and holds those until `drain` takes them."""

    def __init__(self, cwd: str, selectors: Selectors) -> None:
        self._cwd = cwd
        self._selectors = selectors
        self._outbox: list[Update] = []
        self._call_inputs: dict[str, dict[str, object]] = {}  # For this turn's calls, by id.
        self._announced_calls: set[str] = set()
        self._subagent_questions: set[str] = set()  # The ids of those that are open.
        self._streamed = ""  # As much of the present reply as the editor has been sent.
        self._message_number = 0  # An editor joins the chunks that have the same number.
        self._cost = 0.0
        self._plan: list[schema.PlanEntry] = []

    def drain(self) -> list[Update]:
        updates = self._outbox
        self._outbox = []
        return updates

    def keep_only(self, call_ids: Container[str]) -> None:
        """Drop every waiting update but those about these calls."""
        self._outbox = [
            update
            for update in self._outbox
            if isinstance(update, schema.ToolCallStart | schema.ToolCallProgress) and update.tool_call_id in call_ids
        ]

    def offer_commands(self, commands: list[SlashCommand]) -> None:
        available = [_available_command(command) for command in commands]
        self._outbox.append(schema.AvailableCommandsUpdate(available_commands=available))

    def add_event(self, event: Event, review: ReviewWithText | None = None, *, is_own: bool = False) -> None:
        """Add the updates for an event. `review` is the review that the event names, if there is one.

        `is_own` marks the editor's own prompt and the events that answer it. The editor shows that prompt by itself,
        and gets any error in the reply to its request.
        """
        match event["type"]:
            case "prompt" if not is_own and not event.get("sender"):
                self._outbox.append(schema.UserMessageChunk(content=text(event["text"]), message_id=f"p{event['seq']}"))
            case "message" if event["role"] == "assistant":
                self._add_reply(event)
            case "question":
                self._add_question(event)
            case "answer":
                self._add_answer(event)
            case "tool_start":
                self._update_call(event["id"], event["name"], event["subject"], "in_progress")
            case "tool_result":
                self._add_result(event, review)
            case "settings":
                self._add_settings(event)
            case "retry":
                self.remark(retry_text(event))
                self._streamed = ""
            case "expansion" if event["error"] and not is_own:
                self.remark(event["error"])
            case "compaction":
                self.remark("Made room in the model's window. The log keeps everything.")
            case "notice":
                self.remark(event["text"])
            case "output":
                self.remark(fenced(event["text"].rstrip()))
            case "rewind":
                self.remark(rewind_text(event))
            case "turn_end":
                self._end_turn(event, is_own=is_own)

    def show_live(self, live: Live) -> None:
        if not live["text"].startswith(self._streamed):  # A restart has voided the reply so far.
            self._end_message()
            self._add_text("\n\n")
        self._add_text(live["text"][len(self._streamed) :])
        self._streamed = live["text"]
        plan = [
            schema.PlanEntry(
                content=task["subject"], priority="medium", status=_PLAN_STATUSES.get(task["status"], "pending")
            )
            for task in live.get("tasks", [])
        ]
        if plan != self._plan:
            self._plan = plan
            self._outbox.append(schema.AgentPlanUpdate(entries=plan))

    def remark(self, words: str) -> None:
        """Add a message in Pillion's own words. Some editors run all messages together, so it has blank lines."""
        self._message_number += 1
        self._add_text(f"\n\n{words}\n\n")
        self._message_number += 1

    def _add_text(self, words: str) -> None:
        if words:
            self._outbox.append(schema.AgentMessageChunk(content=text(words), message_id=f"m{self._message_number}"))

    def _end_message(self) -> None:
        self._message_number += 1
        self._streamed = ""

    def _add_reply(self, event: AssistantMessageEvent) -> None:
        for block in event["content"]:
            if block["type"] == "thinking" and block["thinking"] and not self._streamed:
                self._outbox.append(schema.AgentThoughtChunk(content=text(block["thinking"])))
            elif block["type"] == "tool_use":
                # The round trip replaces lone surrogates at any depth.
                encoded = well_formed(json.dumps(block["input"], ensure_ascii=False))
                self._call_inputs[block["id"]] = json.loads(encoded)
        self._add_text(_not_yet_streamed(reply_text(event), self._streamed))
        self._end_message()
        self._cost += event["cost_usd"] or 0
        if event["context_window"]:
            tokens = sum(event["usage"].values())
            cost = schema.Cost(amount=self._cost, currency="USD")
            self._outbox.append(schema.UsageUpdate(used=tokens, size=event["context_window"], cost=cost))

    def _add_question(self, event: QuestionEvent) -> None:
        """Announce the call that a question is about, since a permission request must belong to a call."""
        name, subject = _call_behind(event)
        if agent := event.get("agent"):
            self._subagent_questions.add(event["id"])
            name = f"{agent}: {name}"
        self._update_call(event["id"], name, subject, "pending")

    def _add_answer(self, event: AnswerEvent) -> None:
        """End a subagent's call when it is answered, since its result goes only to the subagent's own log."""
        if event["question"] in self._subagent_questions:
            self._subagent_questions.remove(event["question"])
            status: schema.ToolCallStatus = "completed" if event["choice"] in ("yes", "always") else "failed"
            self._outbox.append(schema.ToolCallProgress(tool_call_id=event["question"], status=status))

    def _add_result(self, event: ToolResultEvent, review: ReviewWithText | None) -> None:
        content: list[Content] = []
        if review:
            content += diffs(review, [hunk for hunk in review["hunks"] if hunk["state"] == "accepted"])
        if tool_kind(event["name"]) is ToolKind.READ and not event["is_error"]:
            content.append(verbatim(event["summary"]))
        else:
            content.append(verbatim(result_text(event)))
        status: schema.ToolCallStatus = "failed" if event["is_error"] else "completed"
        self._update_call(event["id"], event["name"], event["subject"], status, content)

    def _update_call(
        self, id: str, name: str, subject: str, status: schema.ToolCallStatus, content: list[Content] | None = None
    ) -> None:
        """Announce a call, or update it if the editor already knows of it."""
        if id in self._announced_calls:
            self._outbox.append(schema.ToolCallProgress(tool_call_id=id, status=status, content=content))
            return
        self._announced_calls.add(id)
        kind = tool_kind(name)
        title = subject if kind is ToolKind.EXECUTE and subject else f"{name} {subject}".strip()
        arguments = self._call_inputs.pop(id, None)
        path = arguments.get("file_path") if arguments else None
        locations = [schema.ToolCallLocation(path=os.path.join(self._cwd, path))] if isinstance(path, str) else None
        self._outbox.append(
            schema.ToolCallStart(
                tool_call_id=id,
                title=well_formed(title),
                kind=_ACP_KINDS.get(kind, "other"),
                status=status,
                content=content,
                locations=locations,
                raw_input=arguments,
            )
        )

    def _add_settings(self, event: SettingsEvent) -> None:
        if event["mode"] != self._selectors.mode:
            self._outbox.append(schema.CurrentModeUpdate(current_mode_id=event["mode"]))
        self._selectors.mode = event["mode"]
        self._selectors.model = event["model"]
        self._outbox.append(schema.ConfigOptionUpdate(config_options=self._selectors.options()))

    def _end_turn(self, event: TurnEndEvent, *, is_own: bool) -> None:
        if event["outcome"] == "max_budget":
            self.remark("Stopped at the budget.")
        elif event["outcome"] == "stopped" or (event["outcome"] == "error" and not is_own):
            self.remark(event["text"])
        self._end_message()
        self._call_inputs.clear()
        self._announced_calls.clear()


def _available_command(command: SlashCommand) -> schema.AvailableCommand:
    hint = None
    if command["hint"]:
        hint = schema.AvailableCommandInput(schema.UnstructuredCommandInput(hint=command["hint"]))
    return schema.AvailableCommand(name=command["name"], description=command["description"], input=hint)


def _call_behind(question: QuestionEvent) -> tuple[str, str]:
    """The tool's name and the subject to show for the call that asks a question."""
    match question["kind"]:
        case "permission":
            return question["tool"], question["subject"]
        case "review":
            return "Edit", question["name"]
        case "plan":
            return "ExitPlanMode", ""
        case _:
            return "Question", ""


def _not_yet_streamed(reply: str, streamed: str) -> str:
    """The rest of a finished reply, after the text that was streamed."""
    if reply.startswith(streamed):
        return reply[len(streamed) :]
    # The stored reply lacks any blocks that were blank, so match the words and ignore the space between them.
    position = 0
    for word in streamed.split():
        position = reply.find(word, position)
        if position < 0:
            return f"\n\n{reply}"
        position += len(word)
    return reply[position:]
