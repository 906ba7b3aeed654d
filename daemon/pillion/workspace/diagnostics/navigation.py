"""What the checkers know of the code, as far as the gate lets an agent hear it."""

import enum
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from pillion.errors import PillionError
from pillion.policy.paths.identity import real_path
from pillion.policy.paths.sensitive import is_secret
from pillion.text.buffer import Position
from pillion.text.display import count

if TYPE_CHECKING:
    from pillion.workspace.view import AgentView

_MAX_JUDGED = 2000


class QueryKind(enum.StrEnum):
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
    topic: QueryKind
    path: Path
    position: Position = (0, 0)  # From 0, in UTF-16 units, as is a spot's.
    query: str = ""


@dataclass(frozen=True, slots=True)
class Location:
    path: Path
    position: Position
    text: str = ""  # A symbol's kind and name, or a hover.


class NavigationProvider(Protocol):
    async def answer(self, inquiry: NavigationQuery) -> list[Location]: ...


class Navigation:
    """`permit` is the gate: it gives a path's real name, or raises."""

    def __init__(
        self, view: "AgentView", guide: Callable[[], NavigationProvider | None], permit: Callable[[Path, str], Path]
    ) -> None:
        self._view, self._guide, self._permit = view, guide, permit

    async def answer(self, inquiry: NavigationQuery, is_unasked: Callable[[Path], bool]) -> list[Location]:
        if not (guide := self._guide()):
            raise NavigationError("no checker is running.")
        named, inquiry = inquiry.path, replace(inquiry, path=self._permit(inquiry.path, "symbols"))
        spots, origins = await guide.answer(inquiry), list[Location]()
        # A hover quotes a definition's value and comments.
        for topic in (QueryKind.DEFINITION, QueryKind.TYPE) if inquiry.topic is QueryKind.HOVER and spots else ():
            with suppress(NavigationError):
                origins += await guide.answer(replace(inquiry, topic=topic))
        self._permit(named, "symbols")  # A rule may have come during the wait.
        passed = set(filter(is_unasked, self._passing([*origins, *spots], inquiry.path)))
        spots = [one for one in spots if one.path in passed] if all(one.path in passed for one in origins) else []
        self._view.record("symbols", str(inquiry.path), f"{inquiry.topic}, {count(len(spots), 'result')}")
        return spots

    def _passing(self, spots: Sequence[Location], asked: Path) -> list[Path]:
        paths = list(dict.fromkeys(spot.path for spot in spots))[:_MAX_JUDGED]
        return [one for one in self._view.readable(paths, "symbols") if one == asked or not _is_secret(one)]


def _is_secret(path: Path) -> bool:
    return is_secret(path) or is_secret(real_path(path))
