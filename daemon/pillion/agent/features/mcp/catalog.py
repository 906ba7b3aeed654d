"""What an MCP server offers and answers, as types that need no SDK."""

from dataclasses import dataclass
from typing import Any

from pillion.errors import PillionError


class Forgotten(PillionError):
    """The server has restarted and forgotten our session. It ignored the request, which can be sent again."""


@dataclass(frozen=True, slots=True)
class OfferedTool:
    """A tool as its server describes it."""

    name: str
    description: str
    schema: dict[str, Any]
    # The server's own claim. It lets calls run concurrently, but never spares a permission question.
    only_reads: bool
    # Whether the Messages API accepts the schema. One bad schema makes it refuse a whole request, so such a tool is
    # deferred, and its schema reaches the model as text.
    suits_the_api: bool


@dataclass(frozen=True, slots=True)
class OfferedPrompt:
    """A prompt that a server offers, which the user runs as a slash command."""

    name: str
    description: str
    arguments: tuple[str, ...]
    required: frozenset[str]


@dataclass(frozen=True, slots=True)
class OfferedResource:
    """A resource that a server lists, or a template for the URIs of such resources."""

    uri: str
    description: str
    is_template: bool = False


@dataclass(frozen=True, slots=True)
class Catalog:
    """Everything that a server offers. Its resources are listed only on request."""

    instructions: str = ""
    tools: tuple[OfferedTool, ...] = ()
    prompts: tuple[OfferedPrompt, ...] = ()
    has_resources: bool = False


@dataclass(frozen=True, slots=True)
class Piece:
    """One item of content in a server's answer: text, or binary data in base64."""

    text: str = ""
    base64: str = ""
    kind: str = ""  # The media type that the server claims for the data.
    uri: str = ""  # The resource that the content comes from, if the server named one.
