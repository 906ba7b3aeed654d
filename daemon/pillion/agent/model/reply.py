"""A request to the model and its reply, in terms that need no SDK."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

# Content blocks and messages stay in the API's own JSON form. They are stored and sent back exactly as they came,
# including kinds of block and fields that Pillion does not know.
Block = dict[str, Any]
Message = Mapping[str, Any]

# Values of a block's `type`.
THINKING = ("thinking", "redacted_thinking")
MEDIA = ("image", "document")


@dataclass(frozen=True, slots=True)
class Request:
    """What to send to the model. Its blocks carry no cache breakpoints, and must not be changed in place."""

    model: str
    system: str
    tools: Sequence[Block]
    messages: Sequence[Message]
    fallback_model: str | None = None
    max_tokens: int | None = None  # Limits the reply to less than the model can write.


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that one reply used, under the API's own names."""

    input_tokens: int = 0
    output_tokens: int = 0
    cache_creation_input_tokens: int = 0
    cache_read_input_tokens: int = 0


@dataclass(frozen=True, slots=True)
class Reply:
    """The model's complete answer to a request."""

    id: str
    model: str
    content: list[Block]  # Exactly as it must go back, thinking blocks included.
    stop_reason: str
    usage: Usage
    cost_usd: float | None  # An estimate. None if the model's price is not known.
    context_window: int | None
    explanation: str | None = None  # Why the model refused, if it did.

    @property
    def text(self) -> str:
        return "".join(block["text"] for block in self.content if block["type"] == "text")


@dataclass(frozen=True, slots=True)
class TextDelta:
    """The next piece of the reply's text."""

    text: str


@dataclass(frozen=True, slots=True)
class CallReady:
    """A `tool_use` block that is certainly complete, since the next block has begun."""

    block: Block


@dataclass(frozen=True, slots=True)
class Retrying:
    """The attempt failed. Discard what it streamed: the request is sent again after `delay` seconds."""

    attempt: int
    max_retries: int
    delay: float
    status: int | None
    error: str
    model: str  # The model that the next attempt will use.


Progress = TextDelta | CallReady | Retrying
