"""What a session's events add up to. The loop acts on this alone, so a restart finds it where it left off."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from pillion.agent.conversation import Conversation
from pillion.agent.model.reply import Block
from pillion.agent.prompts import prompt_block
from pillion.policy.calls import Mode

Event = dict[str, Any]

# Senders of prompts that set a session's work, as the user's own do. Any other sender is an agent with news.
LEAD, SCHEDULE = "lead", "schedule"


# The model is not given these as they are. What it gets of them later comes in a message or a result.
_NOT_FOR_THE_MODEL = ("task", "notice", "turn_end")


def is_news(prompt: Event) -> bool:
    return prompt.get("sender") not in (None, LEAD, SCHEDULE)


def effective(events: Iterable[Event]) -> list[Event]:
    """The events that no rewind has taken back. Settings, files, subagents and worktrees outlast the conversation."""
    kept: list[Event] = []
    for event in events:
        if event["type"] == "rewind" and event["conversation"]:
            kept = [one for one in kept if _outlasts(one, event)]
        kept.append(event)
    return kept


def _outlasts(event: Event, rewind: Event) -> bool:
    if event["type"] in ("settings", "checkpoint", "rewind", "agent", "place"):
        return True
    return bool(event["seq"] < rewind["to" if event["type"] == "prompt" else "cut"])


def cut_for(events: list[Event], prompt: int) -> int:
    """Where the model first heard of a prompt. Every call before that has its result, even in the middle of a turn."""
    later = (event for event in events if event["seq"] > prompt)
    return next((one["seq"] for one in later if one["type"] == "turn_end" or prompt in one.get("prompts", ())), prompt)


class History:
    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.conversation = Conversation()
        self.queued: list[Event] = []  # Prompts that the model has not been sent.
        self.calls: list[Block] = []  # Those of the last reply, until their results have been sent.
        self.started: set[str] = set()
        self.results: dict[str, Block] = {}
        self.result_paths: dict[str, list[str]] = {}  # The `paths` of each of those results.
        self.questions: dict[str, Event] = {}
        self.answers: dict[str, Event] = {}
        self.prompt_keys: dict[str, int] = {}
        self.held: set[str] = set()  # Files whose content the model has been given.
        self.call_ids: set[str] = set()
        self.cwd: str | None = None  # Where the shell was left.
        self.agents: dict[str, Event] = {}  # The latest event about each, as for tasks.
        self.tasks: dict[str, Event] = {}
        self.worktree: str | None = None  # The name of the one that it works in.
        self.session_mode = Mode.DEFAULT
        self._turn_mode: Mode | None = None  # A script's mode lasts for its own turn.
        self.model = ""
        self.is_fresh_fork = False
        self.is_busy = False
        self.last_reply: Event | None = None  # Of this turn, as are the rest.
        self.is_awaiting_reply = False
        self.replies = 0
        self.cost = 0.0
        self.usage: Counter[str] = Counter()
        self.denials: list[Event] = []
        self.output = ""  # A command's.
        self.refusal: str | None = None  # Why a prompt was turned away.
        self.refusal_paths: list[str] = []  # The files that the refusal may quote.
        for event in effective(events):
            self.add(event)

    @property
    def mode(self) -> Mode:
        return self._turn_mode or self.session_mode

    @property
    def told(self) -> Collection[str]:
        """The topics that the model has heard of."""
        return self.conversation.told.keys()

    @property
    def open_questions(self) -> list[str]:
        return [id for id in self.questions if id not in self.answers]

    @property
    def unfinished_calls(self) -> list[Block]:
        return [call for call in self.calls if call["id"] not in self.results]

    def add(self, event: Event) -> None:
        if event["type"] not in _NOT_FOR_THE_MODEL:
            self.held.update(event.get("paths", ()))
        self.is_fresh_fork = event["type"] == "fork"
        match event["type"]:
            case "prompt":
                self.queued.append(event)
                self.prompt_keys[event["key"]] = event["seq"]
                if not self.is_busy and event.get("mode"):
                    self._turn_mode = Mode(event["mode"])
                self.is_busy = True
            case "expansion":
                self._expand(event)
            case "compaction":
                self.conversation.begin_anew(event)
            case "output":
                self.output = event["text"]
            case "usage":
                self._add_usage(event)
            case "message":
                self._add_message(event)
            case "tool_start":
                self.started.add(event["id"])
            case "tool_result":
                self._add_result(event)
            case "question":
                self.questions[event["id"]] = event
            case "answer":
                self.answers[event["question"]] = event
            case "agent":
                self.agents[event["id"]] = event
            case "task":
                self.tasks[event["id"]] = event
            case "place" | "fork":
                self.worktree, self.cwd = event["worktree"], event["cwd"]
            case "settings":
                self.session_mode, self.model, self._turn_mode = Mode(event["mode"]), event["model"], None
            case "turn_end" | "rewind":
                self._turn_mode = None
                self.queued = list(filter(is_news, self.queued))  # That goes with the next prompt.
                self.is_busy, self.last_reply = False, None
                self.replies, self.cost, self.usage, self.denials = 0, 0.0, Counter(), []
                self.output, self.refusal, self.is_awaiting_reply = "", None, False

    def _expand(self, event: Event) -> None:
        paths = event.get("paths", [])
        self.refusal, self.refusal_paths = event["error"], paths
        expanded = {"text": event["text"], "is_expanded": True, "paths": paths}
        self.queued = [
            prompt | expanded if prompt["seq"] in event["prompts"] else prompt
            for prompt in self.queued
            if event["text"] or prompt["seq"] not in event["prompts"]
        ]

    def _add_usage(self, event: Event) -> None:
        self.cost += event["cost_usd"] or 0
        self.usage.update(event["usage"])

    def _add_message(self, event: Event) -> None:
        self.started, self.results, self.result_paths = set(), {}, {}
        self.calls = [block for block in event["content"] if block["type"] == "tool_use"]
        self.call_ids.update(call["id"] for call in self.calls)
        if event["role"] == "user":
            sent = [prompt for prompt in self.queued if prompt["seq"] in event["prompts"]]
            self.conversation.add_said(event, [prompt_block(prompt)["text"] for prompt in sent if not is_news(prompt)])
            self.queued = [prompt for prompt in self.queued if prompt["seq"] not in event["prompts"]]
            self.last_reply, self.is_awaiting_reply = None, True
        else:
            self.last_reply, self.is_awaiting_reply = event, False
            self.conversation.add_reply(event)
            self.replies += 1
            self._add_usage(event)

    def _add_result(self, event: Event) -> None:
        self.cwd = event.get("cwd", self.cwd)
        self.result_paths[event["id"]] = event.get("paths", [])
        failed = {"is_error": True} if event["is_error"] else {}
        self.results[event["id"]] = {
            "type": "tool_result",
            "tool_use_id": event["id"],
            "content": event["content"],
        } | failed
        if event.get("denied"):
            call = next(call for call in self.calls if call["id"] == event["id"])
            self.denials.append({"tool_name": call["name"], "tool_use_id": call["id"], "tool_input": call["input"]})
