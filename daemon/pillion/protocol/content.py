"""The content of messages and tool results, in the format of the Messages API.

A model's reply is stored as it came, so it may hold blocks and fields that are not named here.
"""

from typing import Literal, NotRequired, TypedDict


class TextBlock(TypedDict):
    """Words from the user, the model or Pillion."""

    type: Literal["text"]
    text: str


class ThinkingBlock(TypedDict):
    """The model's reasoning before a reply."""

    type: Literal["thinking"]
    thinking: str
    signature: NotRequired[str]


class RedactedThinkingBlock(TypedDict):
    """Reasoning that the API sends only in encrypted form."""

    type: Literal["redacted_thinking"]
    data: str


class ToolUseBlock(TypedDict):
    """The model's request to call a tool."""

    type: Literal["tool_use"]
    id: str
    name: str
    input: dict[str, object]


class MediaSource(TypedDict):
    """The bytes of an image or a document."""

    type: Literal["base64"]
    media_type: str
    data: str


class MediaBlock(TypedDict):
    """An image or a PDF."""

    type: Literal["image", "document"]
    source: MediaSource


ResultContent = str | list[TextBlock | MediaBlock]


class ToolResultBlock(TypedDict):
    """A call's result, as the model is sent it."""

    type: Literal["tool_result"]
    tool_use_id: str
    content: ResultContent
    is_error: NotRequired[bool]


UserBlock = TextBlock | MediaBlock | ToolResultBlock
AssistantBlock = TextBlock | ThinkingBlock | RedactedThinkingBlock | ToolUseBlock

# Counts of tokens, under the names `input_tokens`, `output_tokens`, `cache_creation_input_tokens` and
# `cache_read_input_tokens`. It is empty for a turn that made no request.
TokenUsage = dict[str, int]
