"""Runs the user's `notifyCommand` when something waits for them. It is told no file's name or text, and no prompt."""

import asyncio
import contextlib
import json
import logging
import os
import signal
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from pillion.errors import PillionError
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import own_settings_file
from pillion.service.services import Services
from pillion.tasks import Tasks
from pillion.text.display import printable
from pillion.workspace.review.model import Kind, Review, Status
from pillion.workspace.workspace import Workspace

if TYPE_CHECKING:
    from pillion.sessions.history import Event
    from pillion.sessions.session import Session

log = logging.getLogger("pillion")

_TITLES = {
    "question": "a question waits",
    "key": "a turn waits for an API key",
    "review": "a review waits",
    "turn_end": "the turn has ended",
}
_GATHER = 0.3  # What comes together is told once, and what is settled at once is not told at all.
_TIMEOUT = 30.0


@dataclass(frozen=True, slots=True)
class _Note:
    place: str  # On the page.
    still_holds: Callable[[], bool]


class Notifier:
    def __init__(self, services: Services, url: Callable[[], str | None]) -> None:
        self._url = url
        self._settings = SettingsFiles()
        self._tasks = Tasks()
        self._due: dict[tuple[str, Path, str], list[_Note]] = {}
        self._is_telling = False
        self._known: dict[Workspace, dict[Kind, set[str]]] = {}  # The open reviews.
        services.host.stored.connect(self._saw_event)
        services.registry.opened.connect(self._watch)
        services.registry.closed.connect(lambda workspace: self._known.pop(workspace, None))

    def close(self) -> None:
        self._tasks.cancel()

    def _watch(self, workspace: Workspace) -> None:
        if workspace not in self._known:
            known = {kind: {one.id for one in workspace.reviews if one.kind is kind} for kind in Kind}
            self._known[workspace] = known
            workspace.reviews.changed.connect(partial(self._saw_review, workspace.root, known))

    def _saw_review(self, root: Path, known: dict[Kind, set[str]], review: Review) -> None:
        alike = known[review.kind]
        if review.status is not Status.OPEN:
            alike.discard(review.id)
        elif review.id not in alike:
            if review.kind is not Kind.APPLIED:
                self._add(("review", root, ""), _Note(f"review={review.id}", lambda: review.status is Status.OPEN))
            elif not alike:  # Nobody is held up by these, so the first speaks for those that follow.
                self._add(("review", root, ""), _Note(f"review={review.id}", lambda: bool(alike)))
            alike.add(review.id)

    def _saw_event(self, session: "Session", event: "Event") -> None:
        from pillion.sessions.environments import WAITS_FOR_KEY  # Loaded by now, and an idle daemon does without it.

        about, place = (event["type"], session.root, session.id), f"session={session.id}"
        if session.parent:  # Its questions are put in its parent's log too.
            return
        if event["type"] == "question" and event["kind"] != "review":  # A review speaks for itself.
            self._add(about, _Note(place, lambda: event["id"] not in session.log.history.answers))
        elif event["type"] == "notice" and event["text"].startswith(WAITS_FOR_KEY):
            self._add(("key", session.root, session.id), _Note(place, lambda: not session.is_running))
        elif event["type"] == "turn_end" and event["outcome"] != "interrupted":
            self._add(about, _Note(place, lambda: True))

    def _add(self, about: tuple[str, Path, str], note: _Note) -> None:
        if self._command():
            self._due.setdefault(about, []).append(note)
            if not self._is_telling:
                self._is_telling = True
                self._tasks.start(self._tell())

    def _command(self) -> list[str]:
        try:
            settings = self._settings.load(own_settings_file())
        except PillionError:  # The gate reports that.
            return []
        value = settings.values.get("notifyCommand") if settings else None
        if isinstance(value, list) and all(isinstance(word, str) for word in value):
            return value
        if value and not isinstance(value, str):
            log.warning("notifyCommand must be a string, or a list of strings")
        return ["/bin/sh", "-c", value] if value and isinstance(value, str) else []

    async def _tell(self) -> None:
        try:
            while self._due:
                await asyncio.sleep(_GATHER)
                due, self._due = self._due, {}
                for (event, root, _), notes in due.items():
                    if (note := next((one for one in notes if one.still_holds()), None)) and (words := self._command()):
                        link = f"{url}#{note.place}" if (url := self._url()) else ""
                        title = f"{printable(root.name)}: {_TITLES[event]}"
                        await _run(words, {"event": event, "title": title, "link": link})
        finally:
            self._is_telling = False


async def _run(words: list[str], data: dict[str, str]) -> None:
    try:
        process = await asyncio.create_subprocess_exec(
            *words,
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.DEVNULL,
            cwd=Path.home(),
            env=os.environ | {f"PILLION_{name.upper()}": value for name, value in data.items()},
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        log.warning("notifyCommand did not start: %s", getattr(error, "strerror", "it holds a NUL"))
        return
    try:
        async with asyncio.timeout(_TIMEOUT):
            await process.communicate(json.dumps(data).encode() + b"\n")
        if process.returncode:
            log.warning("notifyCommand ended with status %d", process.returncode)
    except TimeoutError:
        log.warning("notifyCommand was ended after %.0f s", _TIMEOUT)
    finally:
        if process.returncode is None:
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
