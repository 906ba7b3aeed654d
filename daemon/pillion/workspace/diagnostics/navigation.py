"""Code navigation for an agent: what the checkers know of the code, as far as the gate allows."""

import enum
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.policy.paths.sensitive import is_secret
from pillion.text.buffer import Position
from pillion.text.display import count
from pillion.workspace.agent_access import AgentAccess

_MAX_JUDGED = 2000


class QueryKind(enum.StrEnum):
    """What a query asks for."""

    DEFINITION = "definition"
    TYPE = "typeDefinition"
    IMPLEMENTATION = "implementation"
    REFERENCES = "references"
    HOVER = "hover"
    FILE_SYMBOLS = "documentSymbol"
    ALL_SYMBOLS = "workspaceSymbol"


class NavigationError(PillionError):
    """No checker answers that kind of question about that kind of file."""


@dataclass(frozen=True, slots=True)
class NavigationQuery:
    """A question about the code at a position, or a search for symbols."""

    topic: QueryKind
    path: Path
    position: Position = (0, 0)  # Counted from 0, in UTF-16 units.
    query: str = ""


@dataclass(frozen=True, slots=True)
class Location:
    """One result of a query."""

    path: Path
    position: Position  # Counted from 0, in UTF-16 units.
    text: str = ""  # A symbol's kind and name, or a hover.


class NavigationProvider(Protocol):
    """Answers queries, with no regard to the gate."""

    async def answer(self, query: NavigationQuery, /) -> list[Location]: ...


class Navigation:
    """The part of an `AgentView` that answers queries about the code."""

    def __init__(self, access: AgentAccess, get_provider: Callable[[], NavigationProvider | None]) -> None:
        self._access = access
        self._get_provider = get_provider

    async def answer(self, query: NavigationQuery, may_read_unasked: Callable[[Path], bool]) -> list[Location]:
        """The results that are in files that pass the gate, and that the agent may read without asking the user."""
        provider = self._get_provider()
        if not provider:
            raise NavigationError("no checker is running.")
        named_path = query.path
        query = replace(query, path=self._access.permit(named_path, "symbols"))
        locations = await provider.answer(query)
        quoted: list[Location] = []
        if query.topic is QueryKind.HOVER and locations:
            # A hover quotes a definition's value and comments, so the files that hold those must pass too.
            for kind in (QueryKind.DEFINITION, QueryKind.TYPE):
                with suppress(NavigationError):
                    quoted += await provider.answer(replace(query, topic=kind))
        self._access.permit(named_path, "symbols")  # A rule may have been added during the wait.
        readable = self._readable_paths([*quoted, *locations], query.path)
        allowed = {path for path in readable if may_read_unasked(path)}
        if all(location.path in allowed for location in quoted):
            locations = [location for location in locations if location.path in allowed]
        else:
            locations = []
        self._access.record("symbols", str(query.path), f"{query.topic}, {count(len(locations), 'result')}")
        return locations

    def _readable_paths(self, locations: Sequence[Location], asked_about: Path) -> list[Path]:
        """The locations' files that pass the gate. A secret file passes only if the agent has named it."""
        paths = list(dict.fromkeys(location.path for location in locations))[:_MAX_JUDGED]
        return [path for path in self._access.readable(paths, "symbols") if path == asked_about or not _is_secret(path)]


def _is_secret(path: Path) -> bool:
    return is_secret(path) or is_secret(real_path(path))
