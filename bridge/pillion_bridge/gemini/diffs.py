"""Gemini CLI's diff tools. A call returns at once, and the user's answer follows as a notification."""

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
    """The tools of one Gemini CLI session. A file has one open diff at most, so a new one withdraws the last."""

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
        file_path = params.filePath
        if not self._view.holds(Path(file_path)):
            # After an error result, a yes in Gemini CLI's terminal fails too. With no answer, its own prompt works.
            self._view.warn(f"Answer {self._view.name} in its terminal:", f"{file_path} is outside the workspace.")
            return []
        try:
            check_room_for_diff(len(self._reviews.keys() - {file_path}))
            proposed = await self._view.check_proposal(Path(file_path), params.newContent)
        except PillionError as error:
            self._warn_of_refusal(error)
            raise
        self._withdraw(file_path)
        self._reviews[file_path] = self._tasks.start(self._review(file_path, proposed))
        return []

    async def _close(self, params: _Close) -> list[str]:
        self._withdraw(params.filePath)
        # The user has answered in the terminal. On a yes, any content here would be written in place of what they saw.
        return [json.dumps({"content": None})]

    def _warn_of_refusal(self, error: PillionError) -> None:
        self._view.warn(f"{self._view.name} was refused its change:", str(error))

    def _withdraw(self, file_path: str) -> None:
        if review := self._reviews.pop(file_path, None):
            review.cancel()

    async def _review(self, file_path: str, proposed: Text) -> None:
        try:
            text = await self._view.review(Path(file_path), proposed, carries_answers=False)
        except PillionError as error:
            text = None
            self._warn_of_refusal(error)
        del self._reviews[file_path]
        if text is None:
            await self._notify("ide/diffRejected", {"filePath": file_path})
            return
        if not text and proposed.raw:
            text = "\n"  # Gemini CLI reads empty content as "write all that you proposed".
        await self._notify("ide/diffAccepted", {"filePath": file_path, "content": text})
