"""What a session's events add up to for the built-in agent. The loop acts on this alone, so it survives a restart."""

from collections import Counter
from collections.abc import Collection, Iterable

from pillion.agent.conversation import Conversation
from pillion.agent.model.reply import Block
from pillion.agent.prompts import prompt_block
from pillion.protocol.events import Event
from pillion.sessions.history import History, is_news
from pillion.sessions.log import Log


class AgentHistory(History):
    """A history that also has the model's conversation, the state of its tool calls, and the turn's totals."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        self.conversation = Conversation()
        self.calls: list[Block] = []  # Those of the last reply, until their results have been sent.
        self.started: set[str] = set()
        self.results: dict[str, Block] = {}
        self.result_paths: dict[str, list[str]] = {}  # The `paths` of each of those results.
        self.call_ids: set[str] = set()
        self.refusal_paths: list[str] = []  # The files that `refusal` may quote.
        self._reset_turn()
        super().__init__(events)

    def _reset_turn(self) -> None:
        self.last_reply: Event | None = None
        self.is_awaiting_reply = False
        self.replies = 0
        self.cost = 0.0
        self.usage: Counter[str] = Counter()
        self.denials: list[Event] = []
        self.output = ""  # A command's.
        self.refusal: str | None = None  # Why a prompt was turned away.

    @property
    def told(self) -> Collection[str]:
        """The topics that the model has heard of."""
        return self.conversation.told.keys()

    @property
    def unfinished_calls(self) -> list[Block]:
        return [call for call in self.calls if call["id"] not in self.results]

    def add(self, event: Event) -> None:
        match event["type"]:
            case "expansion":
                self.refusal = event["error"]
                self.refusal_paths = event.get("paths", [])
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
            case "turn_end" | "rewind":
                self._reset_turn()
        super().add(event)  # Last, because it takes a message's prompts out of the queue.

    def _add_usage(self, event: Event) -> None:
        self.cost += event["cost_usd"] or 0
        self.usage.update(event["usage"])

    def _add_message(self, event: Event) -> None:
        self.started = set()
        self.results = {}
        self.result_paths = {}
        self.calls = [block for block in event["content"] if block["type"] == "tool_use"]
        self.call_ids.update(call["id"] for call in self.calls)
        if event["role"] == "user":
            sent = [prompt for prompt in self.queued if prompt["seq"] in event["prompts"]]
            self.conversation.add_said(event, [prompt_block(prompt)["text"] for prompt in sent if not is_news(prompt)])
            self.last_reply = None
            self.is_awaiting_reply = True
        else:
            self.last_reply = event
            self.is_awaiting_reply = False
            self.conversation.add_reply(event)
            self.replies += 1
            self._add_usage(event)

    def _add_result(self, event: Event) -> None:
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
