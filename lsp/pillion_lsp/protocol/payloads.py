"""The types of the messages to a plugin that are not drawn. `pillion.protocol.plugins` has those that are."""

from typing import Never, TypedDict


class ClearedHunks(TypedDict):
    """The params of `pillion/hunks` for a file that has no hunks left. Unlike `FileHunks`, they have no version."""

    uri: str
    hunks: list[Never]


class MergedParams(TypedDict):
    """The params of `pillion/merged`: the buffer, at this version, holds everything that is on disk."""

    uri: str
    version: int
    clean: bool  # Whether the buffer holds nothing else, and so has no unsaved changes.


class SaveParams(TypedDict):
    """The params of `pillion/save`, which asks the editor to save a buffer."""

    uri: str


class SendResult(TypedDict):
    """The result of `pillion/send`: the agent that was sent the place."""

    agent: str


class AskResult(TypedDict):
    """The result of `pillion/ask`: the session that took the prompt."""

    session: str
