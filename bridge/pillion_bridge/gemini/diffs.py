"""Gemini CLI's diffs. A call returns at once, and the verdict follows as a notification."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from pathlib import Path

from pillion.errors import PillionError
from pillion.rpc import Params
from pillion.tasks import Tasks
from pillion.text.content import Text
from pillion.workspace.view import AgentView
from pillion_bridge.mcp.toolset import Tool, Toolset, check_room_for_diff


class _Close(Params):
    filePath: str


class _Open(_Close):
    newContent: str


class Diffs(Toolset):
    def __init__(self, view: AgentView, notify: Callable[[str, object], Awaitable[None]], tasks: Tasks) -> None:
        super().__init__(
            {
                "openDiff": Tool(_Open, self._open, "Ask the user to review a file's new text."),
                "closeDiff": Tool(_Close, self._close, "Withdraw your diff of a file."),
            }
        )
        self._view = view
        self._notify = notify
        self._tasks = tasks
        self._reviews: dict[str, asyncio.Task[None]] = {}

    async def _open(self, params: _Open) -> list[str]:
        named = params.filePath
        if not self._view.holds(Path(named)):
            # After an error from us, a yes in its terminal fails too. After silence, that prompt works.
            self._view.warn(f"Answer {self._view.name} in its terminal:", f"{named} is outside the workspace.")
            return []
        try:
            check_room_for_diff(len(self._reviews.keys() - {named}))
            proposed = await self._view.check_proposal(Path(named), params.newContent)
        except PillionError as error:
            self._refused(error)
            raise
        self._withdraw(named)
        self._reviews[named] = self._tasks.start(self._review(named, proposed))
        return []

    async def _close(self, params: _Close) -> list[str]:
        self._withdraw(params.filePath)
        # The user has answered in the terminal. On a yes, any content here would be written in place of what they saw.
        return [json.dumps({"content": None})]

    def _refused(self, error: PillionError) -> None:
        self._view.warn(f"{self._view.name} was refused its change:", str(error))

    def _withdraw(self, named: str) -> None:
        if review := self._reviews.pop(named, None):
            review.cancel()

    async def _review(self, named: str, proposed: Text) -> None:
        try:
            text = await self._view.review(Path(named), proposed, carries_answers=False)
        except PillionError as error:
            text = None
            self._refused(error)
        del self._reviews[named]
        if text is None:
            await self._notify("ide/diffRejected", {"filePath": named})
        else:
            # Gemini CLI reads empty content as "write all that you proposed".
            await self._notify("ide/diffAccepted", {"filePath": named, "content": text or "\n" * bool(proposed.raw)})
