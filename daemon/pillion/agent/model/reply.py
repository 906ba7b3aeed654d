"""A request to the model and its reply, in terms that need no SDK."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Block = dict[str, Any]
Message = dict[str, Any]
THINKING = ("thinking", "redacted_thinking")  # Types of block.
MEDIA = ("image", "document")


@dataclass(frozen=True, slots=True)
class Request:
    """None of it has cache markers, and none of it may be changed in place."""

    model: str
    system: str
    tools: Sequence[Block]
    messages: Sequence[Message]
    fallback_model: str | None = None
    max_tokens: int | None = None  # If less than the model can write.


@dataclass(frozen=True, slots=True)
class Usage:
    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    id: str
    model: str
    content: list[Block]  # Exactly as it must go back, thinking blocks included.
    stop_reason: str
    usage: Usage
    cost_usd: float | None  # An estimate. None if the model's price is not known.
    context_window: int | None
    explanation: str | None = None  # Of a refusal.

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(frozen=True, slots=True)
class TextDelta:
    text: str


@dataclass(frozen=True, slots=True)
class CallReady:
    """A `tool_use` block that is certainly whole, since the next block has begun."""

    block: Block


@dataclass(frozen=True, slots=True)
class Retrying:
    """All that was streamed so far is void, and the request goes again after `delay` seconds."""

    attempt: int
    max_retries: int
    delay: float
    status: int | None
    error: str
    model: str  # The one to be tried next.


Progress = TextDelta | CallReady | Retrying
