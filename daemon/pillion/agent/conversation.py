"""What the model is sent: the messages since the last boundary, and how much of its window they fill."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from pillion.agent.model.reply import MEDIA, THINKING, Block, Message
from pillion.agent.prompts import is_reminder

CHARACTERS_PER_TOKEN = 4
_USUAL_WINDOW = 200_000
_MEDIA_TOKENS = 1500
_SHORT = 200  # Characters. Less than this is not worth masking.
_MASK = "[Cleared to save room. SearchHistory has it.]"


def tokens_in(value: object) -> int:
    """An estimate, for text, blocks or messages."""
    if isinstance(value, dict) and value.get("type") in MEDIA:
        return _MEDIA_TOKENS
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return tokens_in(value["content"]) + tokens_in(value | {"content": ""})
    if isinstance(value, list | tuple):
        return sum(map(tokens_in, value))
    return len(json.dumps(value, ensure_ascii=False)) // CHARACTERS_PER_TOKEN + 1


class Conversation:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.tools: list[Block] | None = None  # As the first request described them.
        self.told: dict[str, tuple[str, Block]] = {}  # Each topic's digest, and the reminder that last spoke of it.
        self.prompts: list[str] = []  # All that the model was ever sent, across boundaries.
        self.unanswered = 0  # How many of those came after its last reply.
        self.window = _USUAL_WINDOW
        self._estimate = 0
        self._measured = (0, 0)  # What the API counted at the last reply, and our estimate then.

    def tokens(self, system: str) -> int:
        counted, then = self._measured
        return max(self.overhead(system) + self._estimate, counted and counted + self._estimate - then)

    def overhead(self, system: str) -> int:
        return tokens_in(system) + tokens_in(self.tools or [])

    @property
    def last_exchange(self) -> int:
        """Where the last reply is. The results after it cannot do without it."""
        return max((at for at, one in enumerate(self.messages) if one["role"] == "assistant"), default=0)

    def add_said(self, event: dict[str, Any], prompts: Sequence[str]) -> None:
        self._add(event)
        self.tools = event.get("tools", self.tools)
        reminders = filter(is_reminder, event["content"])  # Those of topics come first.
        self.told |= {topic: (digest, next(reminders)) for topic, digest in event["told"].items()}
        self.prompts += prompts
        self.unanswered += len(prompts)

    def add_reply(self, event: dict[str, Any]) -> None:
        self._add(event)
        self.window = event["context_window"] or self.window
        self.unanswered = 0
        self._measured = (sum(event["usage"].values()), self._estimate)

    def begin_anew(self, boundary: dict[str, Any]) -> None:
        """Thinking is bound to all that came before it, so none crosses a boundary."""
        messages = self.masked(boundary["masked"])
        if boundary["content"]:
            messages = [{"role": "user", "content": boundary["content"]}, *messages[boundary["kept"] :]]
            self.tools, self.told = None, self._still_told(messages)
        self.messages, self.window = messages, boundary["window"]
        self._estimate, self._measured = tokens_in(messages), (0, 0)

    def masked(self, upto: int) -> list[Message]:
        """The messages with no thinking, and the first `upto` of them without their bulk."""
        current = {id(block) for _, block in self.told.values()}

        def thinned(at: int, blocks: Iterable[Block]) -> list[Block]:
            plain = [block for block in blocks if block["type"] not in THINKING]
            return plain if at >= upto else [block if id(block) in current else _masked(block) for block in plain]

        return [one | {"content": thinned(at, one["content"])} for at, one in enumerate(self.messages)]

    def _still_told(self, messages: Sequence[Message]) -> dict[str, tuple[str, Block]]:
        present = {id(block) for message in messages for block in message["content"]}
        return {topic: told for topic, told in self.told.items() if id(told[1]) in present}

    def _add(self, event: dict[str, Any]) -> None:
        if event["content"]:
            self.messages.append({"role": event["role"], "content": event["content"]})
            self._estimate += tokens_in(self.messages[-1])


def _masked(block: Block) -> Block:
    if block["type"] == "tool_use":
        return block | {"input": _shortened(block["input"])}
    if tokens_in(block) * CHARACTERS_PER_TOKEN <= _SHORT:
        return block
    if block["type"] == "tool_result":
        return block | {"content": _MASK}
    return block | {"text": _MASK} if is_reminder(block) else block


def _shortened(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _shortened(item) for key, item in value.items()}
    return f"{value[:_SHORT]} {_MASK}" if isinstance(value, str) and len(value) > 2 * _SHORT else value
