"""The events of a streamed Messages API reply, with only the fields that Pillion reads.

Nothing validates an event against these types. A gateway may send anything, so `Assembly` checks the values that it
keeps, ignores kinds of event that it does not know, and reports any other mismatch as a `Failure`.
"""

from typing import Literal, NotRequired, TypedDict

from pillion.agent.model.reply import Block


class ServerToolUse(TypedDict, total=False):
    """How often the API ran its own tools for this reply."""

    web_search_requests: int | None


class ReportedUsage(TypedDict, total=False):
    """Running totals for the reply. A count that is absent or null keeps its earlier value."""

    input_tokens: int | None
    output_tokens: int | None
    cache_creation_input_tokens: int | None
    cache_read_input_tokens: int | None
    server_tool_use: ServerToolUse | None


class MessageHeader(TypedDict, total=False):
    """What is known of a reply before its content."""

    id: str | None
    model: str | None
    usage: ReportedUsage | None


class StopDetails(TypedDict, total=False):
    """Why the model refused."""

    explanation: str | None
    category: str | None


class MessageEnding(TypedDict, total=False):
    """Why the reply ended."""

    stop_reason: str | None
    stop_details: StopDetails | None


class BlockDelta(TypedDict):
    """An addition to a content block. `type` says which one of the other fields is present."""

    type: str
    text: NotRequired[str]
    thinking: NotRequired[str]
    signature: NotRequired[str]
    partial_json: NotRequired[str]
    citation: NotRequired[object]


class MessageStart(TypedDict):
    """The first event of a reply."""

    type: Literal["message_start"]
    message: MessageHeader


class ContentBlockStart(TypedDict):
    """Opens the block at `index`, usually with its text or input still empty."""

    type: Literal["content_block_start"]
    index: int
    content_block: Block


class ContentBlockDelta(TypedDict):
    """Adds to the block at `index`."""

    type: Literal["content_block_delta"]
    index: int
    delta: BlockDelta


class ContentBlockStop(TypedDict):
    """Closes the block at `index`."""

    type: Literal["content_block_stop"]
    index: int


class MessageDelta(TypedDict):
    """Follows the content, with the stop reason and the final usage."""

    type: Literal["message_delta"]
    delta: MessageEnding
    usage: NotRequired[ReportedUsage | None]


StreamEvent = MessageStart | ContentBlockStart | ContentBlockDelta | ContentBlockStop | MessageDelta
