"""The session protocol's reviews, for one client's connection."""

import asyncio
import hashlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from pillion.errors import PillionError
from pillion.rpc import Method, Params
from pillion.service.handlers.long_poll import LastSeen
from pillion.service.handlers.reports import Json, review_report
from pillion.store.tables import ReviewTable
from pillion.workspace.registry import Registry
from pillion.workspace.review.answers import Answer, Choice
from pillion.workspace.review.model import Review, State
from pillion.workspace.review.reviews import no_such_review, root_of_review
from pillion.workspace.workspace import Workspace

_MAX_KEYS = 500


class _Listing(Params):
    closed: bool = False
    here: bool = False  # Never fall back to other workspaces.


class Named(Params):
    id: str


class Answering(Named):
    choice: Literal["accept", "reject", "both"]
    hunk: int | None = None
    seen: Literal["open", "accepted", "rejected"] | None = None
    reason: str = ""
    digest: str | None = None
    key: str | None = Field(None, max_length=100)


class _Redo(Named):
    hunk: int | None = None


class _Edit(Named):
    hunk: int
    text: str


def digest_of(review: Review) -> str:
    """Of what accepting would write."""
    return hashlib.sha256(json.dumps([hunk.new for hunk in review.hunks]).encode()).hexdigest()[:16]


class ReviewService:
    """Takes every connection's answers. One with a key outlives its connection, and counts once."""

    def __init__(self, table: ReviewTable) -> None:
        self.table = table
        self._given: dict[tuple[str, str], asyncio.Task[State | None]] = {}

    def root_of(self, id: str) -> Path:
        if not (root := root_of_review(self.table, id)):
            raise no_such_review(id)
        return root

    async def answer(self, workspace: Workspace, params: Answering, by: str | None) -> State | None:
        """Returns the hunk's earlier state, if the answer names one."""

        async def give() -> State | None:
            if params.digest and params.digest != digest_of(workspace.reviews.find(params.id)):
                raise PillionError(f"review {params.id} was edited after you saw it, so this answer was not taken.")
            was = None if params.hunk is None else workspace.reviews.find(params.id).hunk(params.hunk).state
            seen = State(params.seen) if params.seen else None
            choice = Choice(params.choice)
            await workspace.answers.give(Answer(params.id, choice, params.hunk, seen, params.reason, by or ""))
            return was

        if params.key is None:
            return await give()
        if (key := (params.id, params.key)) not in self._given:
            if len(self._given) >= _MAX_KEYS:
                del self._given[next(iter(self._given))]
            self._given[key] = asyncio.create_task(give())
            self._given[key].add_done_callback(lambda task: task.cancelled() or task.exception())  # Nobody may wait.
        return await asyncio.shield(self._given[key])


class ReviewHandlers:
    def __init__(
        self,
        desk: ReviewService,
        registry: Registry,
        workspace: Callable[[Path], Workspace],
        here: Callable[[], Path | None],
        by: str | None,
    ) -> None:
        self._desk = desk
        self._registry = registry
        self._workspace = workspace
        self._here = here
        self._by = by
        self._last_seen = LastSeen()
        self.methods: dict[str, Method[Any]] = {
            "reviews/list": Method(_Listing, self._list),
            "reviews/next": Method(Params, self._next),
            "reviews/show": Method(Named, self._show),
            "reviews/edit": Method(_Edit, self._edit),
            "reviews/answer": Method(Answering, self._answer),
            "reviews/redo": Method(_Redo, self._redo),
        }

    def _in_sight(self, *, only_here: bool = False) -> list[Workspace]:
        """The workspace that the command runs in. From anywhere else, all that are open."""
        root = self._here()
        if root and (only_here or self._registry.get(root) or self._desk.table.latest(root, 1)):
            return [self._workspace(root)]
        return list(self._registry)

    def _holder(self, id: str) -> Workspace:
        return self._workspace(self._desk.root_of(id))

    async def _list(self, params: _Listing) -> list[Json]:
        return [
            review_report(workspace, review)
            for workspace in self._in_sight(only_here=params.here)
            for review in (workspace.reviews.history(50) if params.closed else workspace.reviews)
        ]

    async def _next(self, _: Params) -> list[Json]:
        """The open reviews with their text, as soon as they differ from what this connection saw last."""
        return await self._last_seen.next(
            lambda: [review_report(place, one, with_text=True) for place in self._in_sight() for one in place.reviews],
            lambda: [self._registry.opened, *(one.reviews.changed for one in self._in_sight())],
        )

    async def _show(self, params: Named) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, workspace.reviews.find(params.id), with_text=True)

    async def _redo(self, params: _Redo) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, await workspace.answers.redo(params.id, params.hunk))

    async def _edit(self, params: _Edit) -> Json:
        workspace = self._holder(params.id)
        return review_report(workspace, workspace.answers.edit(params.id, params.hunk, params.text), with_text=True)

    async def _answer(self, params: Answering) -> Json:
        workspace = self._holder(params.id)
        was = await self._desk.answer(workspace, params, self._by)
        return review_report(workspace, workspace.reviews.find(params.id)) | {"was": was}
