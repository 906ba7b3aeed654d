"""What a session's events add up to for the built-in agent. The loop acts on this alone, so it survives a restart."""

from collections import Counter
from collections.abc import Collection, Iterable

from pillion.agent.conversation import Conversation
from pillion.agent.prompts import prompt_block
from pillion.protocol.content import ToolResultBlock, ToolUseBlock
from pillion.protocol.events import (
    AssistantMessageEvent,
    Denial,
    Event,
    PromptEvent,
    ToolResultEvent,
    UsageEvent,
    UserMessageEvent,
)
from pillion.sessions.history import History, is_agent_message
from pillion.sessions.log import Log


class AgentHistory(History):
    """A history that also has the model's conversation, the state of its tool calls, and the turn's totals."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.conversation = Conversation()
        self.opening_prompt: PromptEvent | None = None  # The prompt that began the latest turn.
        self.calls: list[ToolUseBlock] = []  # The calls of the last reply, until their results have been sent.
        self.started: set[str] = set()  # The ids of those calls that have begun to run.
        self.results: dict[str, ToolResultBlock] = {}  # The results of those calls so far, by id.
        self.result_paths: dict[str, list[str]] = {}  # The `paths` of each of those results.
        self.call_ids: set[str] = set()  # The id of every call in the session.
        self.refusal_paths: list[str] = []  # The files that `refusal` may quote.
        self._reset_turn()
        super().__init__(events)

    def _reset_turn(self) -> None:
        self.last_reply: AssistantMessageEvent | None = None  # None once a newer message has gone to the model.
        self.is_awaiting_reply = False
        self.replies = 0
        self.cost = 0.0
        self.usage: Counter[str] = Counter()
        self.denials: list[Denial] = []
        self.output = ""  # What a slash command last showed to the user.
        self.refusal: str | None = None  # Why the last expanded prompt was refused, if it was.

    @property
    def turn_id(self) -> str:
        """The id of the latest turn. It is the seq of the turn's first prompt, so a restart does not change it."""
        return str(self.opening_prompt["seq"]) if self.opening_prompt else ""

    @property
    def told(self) -> Collection[str]:
        """The topics of the reminders that are in the model's conversation."""
        return self.conversation.told.keys()

    @property
    def unfinished_calls(self) -> list[ToolUseBlock]:
        return [call for call in self.calls if call["id"] not in self.results]

    def add(self, event: Event) -> None:
        if event["type"] == "prompt":
            if not self.is_busy:
                self.opening_prompt = event
        elif event["type"] == "expansion":
            self.refusal = event["error"]
            self.refusal_paths = event.get("paths", [])
        elif event["type"] == "compaction":
            self.conversation.compact(event)
        elif event["type"] == "output":
            self.output = event["text"]
        elif event["type"] == "usage":
            self._add_usage(event)
        elif event["type"] == "message":
            if event["role"] == "user":
                self._add_user_message(event)
            else:
                self._add_reply(event)
        elif event["type"] == "tool_start":
            self.started.add(event["id"])
        elif event["type"] == "tool_result":
            self._add_result(event)
        elif event["type"] in ("turn_end", "rewind"):
            self._reset_turn()
        super().add(event)  # This comes last, because it opens the turn and takes a message's prompts out of the queue.

    def _add_usage(self, event: UsageEvent | AssistantMessageEvent) -> None:
        self.cost += event["cost_usd"] or 0
        self.usage.update(event["usage"])

    def _add_user_message(self, event: UserMessageEvent) -> None:
        self._replace_calls([])
        sent = [prompt for prompt in self.queued if prompt["seq"] in event["prompts"]]
        texts = [prompt_block(prompt)["text"] for prompt in sent if not is_agent_message(prompt)]
        self.conversation.add_user_message(event, texts)
        self.last_reply = None
        self.is_awaiting_reply = True

    def _add_reply(self, event: AssistantMessageEvent) -> None:
        self._replace_calls([block for block in event["content"] if block["type"] == "tool_use"])
        self.conversation.add_reply(event)
        self.last_reply = event
        self.is_awaiting_reply = False
        self.replies += 1
        self._add_usage(event)

    def _replace_calls(self, calls: list[ToolUseBlock]) -> None:
        self.calls = calls
        self.call_ids.update(call["id"] for call in calls)
        self.started = set()
        self.results = {}
        self.result_paths = {}

    def _add_result(self, event: ToolResultEvent) -> None:
        id = event["id"]
        self.result_paths[id] = event.get("paths", [])
        self.results[id] = {"type": "tool_result", "tool_use_id": id, "content": event["content"]}
        if event["is_error"]:
            self.results[id]["is_error"] = True
        if event.get("denied"):
            call = next(call for call in self.calls if call["id"] == id)
            self.denials.append({"tool_name": call["name"], "tool_use_id": id, "tool_input": call["input"]})


class AgentLog(Log):
    """The log of one of the built-in agent's sessions."""

    history_type = AgentHistory
    history: AgentHistory
