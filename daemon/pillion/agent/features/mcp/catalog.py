"""What a server offers, in terms that need no SDK."""

from dataclasses import dataclass
from typing import Any

from pillion.errors import PillionError


class Forgotten(PillionError):
    """The server has restarted, and did nothing with the request."""


@dataclass(frozen=True, slots=True)
class OfferedTool:
    name: str
    description: str
    schema: dict[str, Any]
    only_reads: bool  # Its own claim, which spares no question.
    suits_the_api: bool  # It refuses a whole request for one schema. A deferred one reaches the model as text.


@dataclass(frozen=True, slots=True)
class OfferedPrompt:
    name: str
    description: str
    arguments: tuple[str, ...]
    required: frozenset[str]


@dataclass(frozen=True, slots=True)
class OfferedResource:
    uri: str
    description: str
    is_template: bool = False


@dataclass(frozen=True, slots=True)
class Catalog:
    instructions: str = ""
    tools: tuple[OfferedTool, ...] = ()
    prompts: tuple[OfferedPrompt, ...] = ()
    has_resources: bool = False


@dataclass(frozen=True, slots=True)
class Piece:
    """Part of an answer."""

    text: str = ""
    base64: str = ""
    kind: str = ""  # The media type that it claims.
    uri: str = ""
