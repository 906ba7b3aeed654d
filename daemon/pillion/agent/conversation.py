"""What the model is sent: the messages that compaction has left, and how much of the model's window they fill."""

import json
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

from pillion.agent.model.reply import MEDIA, THINKING, Block
from pillion.agent.prompts import ContentBlock, is_reminder
from pillion.protocol.events import AssistantMessageEvent, CompactionEvent, UserMessageEvent

CHARACTERS_PER_TOKEN = 4
_DEFAULT_WINDOW = 200_000
_MEDIA_TOKENS = 1500
_SHORT_LENGTH = 200  # In characters. Anything shorter is not worth masking.
_MASK = "[Cleared to save room. SearchHistory has it.]"


class ConversationMessage(TypedDict):
    """One message, in the format of the Messages API."""

    role: Literal["user", "assistant"]
    content: Sequence[ContentBlock]


class ToldTopic(NamedTuple):
    """What the model was last told about a topic."""

    digest: str
    reminder: ContentBlock  # The very object that is in `Conversation.messages`, where it is found by identity.


def tokens_in(value: object) -> int:
    """Estimate the tokens in text, blocks or messages."""
    if isinstance(value, dict) and value.get("type") in MEDIA:
        return _MEDIA_TOKENS
    if isinstance(value, dict) and isinstance(value.get("content"), list):
        return tokens_in(value["content"]) + tokens_in(value | {"content": ""})
    if isinstance(value, list | tuple):
        return sum(map(tokens_in, value))
    return len(json.dumps(value, ensure_ascii=False)) // CHARACTERS_PER_TOKEN + 1


class Conversation:
    """The messages and tools of the next request. Between compactions they only grow, so the API can cache them."""

    def __init__(self) -> None:
        self.messages: list[ConversationMessage] = []
        self.tools: list[Block] | None = None  # As the first request described them.
        self.told: dict[str, ToldTopic] = {}
        self.prompts: list[str] = []  # Every prompt that the model was sent, even before a compaction.
        self.unanswered = 0  # How many of those came after its last reply.
        self.window = _DEFAULT_WINDOW
        self._estimate = 0  # Of the tokens in `messages`.
        self._counted_at_reply = 0  # The API's own count at the last reply, or 0 if there is none.
        self._estimate_at_reply = 0

    def tokens(self, system: str) -> int:
        """The size of the next request: our estimate, or the API's last count and what came since if that is more."""
        estimate = self.overhead(system) + self._estimate
        if not self._counted_at_reply:
            return estimate
        return max(estimate, self._counted_at_reply + self._estimate - self._estimate_at_reply)

    def overhead(self, system: str) -> int:
        """The tokens of a request that are not in its messages."""
        return tokens_in(system) + tokens_in(self.tools or [])

    @property
    def last_exchange(self) -> int:
        """The index of the last reply, or 0. The results that follow a reply cannot be sent without it."""
        replies = [index for index, message in enumerate(self.messages) if message["role"] == "assistant"]
        return max(replies, default=0)

    def add_user_message(self, event: UserMessageEvent, prompts: Sequence[str]) -> None:
        self._add(event)
        self.tools = event.get("tools", self.tools)
        # A message's first reminders are those of its topics, in the order of `told`.
        reminders = filter(is_reminder, event["content"])
        for topic, digest in event["told"].items():
            self.told[topic] = ToldTopic(digest, next(reminders))
        self.prompts += prompts
        self.unanswered += len(prompts)

    def add_reply(self, event: AssistantMessageEvent) -> None:
        self._add(event)
        self.window = event["context_window"] or self.window
        self.unanswered = 0
        self._counted_at_reply = sum(event["usage"].values())
        self._estimate_at_reply = self._estimate

    def compact(self, event: CompactionEvent) -> None:
        """Apply a compaction. A thinking block is valid only after exactly what preceded it, so all are dropped."""
        messages = self.masked(event["masked"])
        if event["content"]:
            messages = [{"role": "user", "content": event["content"]}, *messages[event["kept"] :]]
            self.tools = None
            self.told = self._still_told(messages)
        self.messages = messages
        self.window = event["window"]
        self._estimate = tokens_in(messages)
        self._counted_at_reply = 0
        self._estimate_at_reply = 0

    def masked(self, count: int) -> list[ConversationMessage]:
        """The messages without thinking, and the first `count` of them without their bulky content.

        The latest reminder about each topic is never masked.
        """
        latest_reminders = {id(told.reminder) for told in self.told.values()}
        messages: list[ConversationMessage] = []
        for index, message in enumerate(self.messages):
            blocks = [block for block in message["content"] if block["type"] not in THINKING]
            if index < count:
                blocks = [block if id(block) in latest_reminders else _masked(block) for block in blocks]
            messages.append({"role": message["role"], "content": blocks})
        return messages

    def _still_told(self, messages: Sequence[ConversationMessage]) -> dict[str, ToldTopic]:
        present = {id(block) for message in messages for block in message["content"]}
        return {topic: told for topic, told in self.told.items() if id(told.reminder) in present}

    def _add(self, event: UserMessageEvent | AssistantMessageEvent) -> None:
        if event["content"]:
            self.messages.append({"role": event["role"], "content": event["content"]})
            self._estimate += tokens_in(self.messages[-1])


def _masked(block: ContentBlock) -> ContentBlock:
    """A block without its bulk. Prompts and the model's own words stay whole."""
    if block["type"] == "tool_use":
        return block | {"input": _shortened(block["input"])}
    if tokens_in(block) * CHARACTERS_PER_TOKEN <= _SHORT_LENGTH:
        return block
    if block["type"] == "tool_result":
        return block | {"content": _MASK}
    if block["type"] == "text" and is_reminder(block):
        return block | {"text": _MASK}
    return block


def _shortened(arguments: Mapping[str, object]) -> dict[str, object]:
    """A call's arguments, with long strings cut short."""
    shortened = dict(arguments)
    for name, value in arguments.items():
        if isinstance(value, dict):
            shortened[name] = _shortened(value)
        elif isinstance(value, str) and len(value) > 2 * _SHORT_LENGTH:
            shortened[name] = f"{value[:_SHORT_LENGTH]} {_MASK}"
    return shortened
