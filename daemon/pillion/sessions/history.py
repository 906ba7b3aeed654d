"""What a session's events add up to, whichever agent it has."""

from collections.abc import Iterable
from typing import Any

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
    """The state of a session that its clients need. It is rebuilt from the log whenever the session is loaded."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.is_busy = False  # A turn is open.
        self.queued: list[Event] = []  # Prompts that the model has not been sent.
        self.prompt_keys: dict[str, int] = {}
        self.questions: dict[str, Event] = {}
        self.answers: dict[str, Event] = {}
        self.held: set[str] = set()  # Files whose content the model has been given.
        self.agents: dict[str, Event] = {}  # The latest event about each subagent.
        self.tasks: dict[str, Event] = {}  # The latest event about each task.
        self.cwd: str | None = None  # Where the shell was left.
        self.worktree: str | None = None  # The name of the one that the agent works in.
        self.session_mode = Mode.DEFAULT
        self._turn_mode: Mode | None = None  # A script's mode lasts for its own turn.
        self.model = ""
        self.is_fresh_fork = False
        for event in effective(events):
            self.add(event)

    @property
    def mode(self) -> Mode:
        return self._turn_mode or self.session_mode

    @property
    def open_questions(self) -> list[str]:
        return [id for id in self.questions if id not in self.answers]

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
            case "message" if event["role"] == "user":
                self.queued = [prompt for prompt in self.queued if prompt["seq"] not in event["prompts"]]
            case "tool_result":
                self.cwd = event.get("cwd", self.cwd)
            case "question":
                self.questions[event["id"]] = event
            case "answer":
                self.answers[event["question"]] = event
            case "agent":
                self.agents[event["id"]] = event
            case "task":
                self.tasks[event["id"]] = event
            case "place" | "fork":
                self.worktree = event["worktree"]
                self.cwd = event["cwd"]
            case "settings":
                self.session_mode = Mode(event["mode"])
                self.model = event["model"]
                self._turn_mode = None
            case "turn_end" | "rewind":
                self.is_busy = False
                self._turn_mode = None
                self.queued = list(filter(is_news, self.queued))  # An agent's message goes with the next prompt.

    def _expand(self, event: Event) -> None:
        """Replace a queued prompt's text with what its command gave, or drop the prompt if that was nothing."""
        queued = []
        for prompt in self.queued:
            if prompt["seq"] not in event["prompts"]:
                queued.append(prompt)
            elif event["text"]:
                queued.append(prompt | {"text": event["text"], "is_expanded": True, "paths": event.get("paths", [])})
        self.queued = queued
