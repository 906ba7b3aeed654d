"""Who changed what. An agent opens a window around each call that can write, and what changes in it is its own."""

import asyncio
import contextlib
import functools
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pillion import home, limits
from pillion.errors import PillionError
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings.scope import Scope
from pillion.tasks import Tasks
from pillion.text.content import Text
from pillion.text.display import count, printable
from pillion.workspace.history.applied_reviews import AppliedReviews, renames
from pillion.workspace.history.baseline import Baseline, Found
from pillion.workspace.history.git import NoGit, committed, committed_since, git
from pillion.workspace.review.model import Review, Source

if TYPE_CHECKING:
    from pillion.workspace.workspace import Workspace

STORE_BYTES = 512 * limits.MB
_SAVED_TOGETHER = 100
_MAX_WATCHED = 200
_MAX_SESSIONS = 50


@dataclass(eq=False, slots=True)
class _Agent:
    source: Source
    scopes: list[Scope]
    windows: dict[str, Path | None] = field(default_factory=dict)  # By call: its one file, or None for any.
    asked: dict[str, Path] = field(default_factory=dict)  # Those of them that the user was asked about.
    has_jobs: bool = False  # Something of its own may be writing between calls.


class Capture:
    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self._root = workspace.root
        self._reviews = workspace.reviews
        self._ledger = AppliedReviews(workspace.disk, workspace.reviews)
        self._baseline = Baseline(workspace.root, _scratch())
        self._agents: dict[str, _Agent] = {}
        self._not_theirs: set[Path] = set()  # Just saved by the user, or written by us.
        self._lock = asyncio.Lock()
        self._tasks = Tasks()
        workspace.proposals.asking.connect(self._asking)

    def close(self) -> None:
        self._tasks.cancel()
        self._baseline.close()

    @property
    def is_active(self) -> bool:
        return any(agent.windows for agent in self._agents.values())

    @property
    def scopes(self) -> list[Scope]:
        return [scope for agent in self._agents.values() for scope in agent.scopes]

    @property
    def paths(self) -> set[Path]:
        """Files to watch, for undoing by hand and for commits."""
        captured = [review.path for review in self._reviews if review.is_captured]
        return {*captured[-_MAX_WATCHED:], self._commit_log} if captured else set()

    def join(self, session: str, name: str, scopes: list[Scope]) -> None:
        agent = self._agents.pop(session, None) or _Agent(Source(printable(name)[:40], session), [])
        agent.source = replace(agent.source, agent=printable(name)[:40])
        agent.scopes = list(dict.fromkeys([*agent.scopes, *scopes]))
        self._agents[session] = agent
        for idle in [known for known, one in self._agents.items() if not one.windows][:-_MAX_SESSIONS]:
            del self._agents[idle]

    def begin_turn(self, session: str, prompt: str) -> None:
        agent = self._agents[session]
        agent.has_jobs = False
        agent.source = replace(
            agent.source, prompt=printable(" ".join(prompt[:400].split())[:80]), turn=uuid.uuid4().hex[:6]
        )

    async def prepare(self) -> None:
        """Take the first snapshot, or catch up with what has happened since the last."""
        await self._in_turn(self._look)

    async def begin(self, session: str, call: str, path: Path | None, *, in_background: bool = False) -> None:
        agent = self._agents[session]

        async def open_window() -> None:
            await self._look()
            self._agents[session] = agent  # It may have left and come back while this waited its turn.
            agent.windows[call] = path
            agent.has_jobs |= in_background

        await self._in_turn(open_window)

    async def end(self, session: str, call: str | None = None) -> None:
        """Close one window, or all: a call that was refused or interrupted is never reported as over."""

        async def close_window() -> None:
            if not (agent := self._agents.get(session)):
                return
            if call is None:  # Nobody said when it ended, so the user may have been at work since.
                agent.source = replace(agent.source, is_uncertain=True)
            try:
                if call in agent.windows or (call is None and (agent.windows or agent.has_jobs)):
                    await self._look()
            finally:
                agent.source = replace(agent.source, is_uncertain=False)
                agent.windows = {known: path for known, path in agent.windows.items() if call not in (None, known)}
                agent.asked = {known: path for known, path in agent.asked.items() if known in agent.windows}

        await self._in_turn(close_window)

    async def leave(self, session: str) -> None:
        if session in self._agents:
            await self.end(session)
            self._agents.pop(session, None)

    def end_soon(self, session: str) -> None:
        self._tasks.start(self.leave(session))

    @contextlib.asynccontextmanager
    async def window(self, session: str, call: str, path: Path | None, *, in_background: bool) -> AsyncIterator[None]:
        try:
            await self.begin(session, call, path, in_background=in_background)
            yield
        finally:
            await self.end(session, call)

    def disown(self, path: Path, *, is_ours: bool = False) -> None:
        """The user has just saved the file, or we have written it. The built-in agent's edits stay its own."""
        if self._agents and not any(path in agent.windows.values() for agent in self._agents.values() if is_ours):
            self._not_theirs.add(path)
            self._tasks.start(self._locked(lambda: self._look([path])))

    def noticed(self, path: Path) -> None:
        """The file may have changed."""
        if path == self._commit_log:
            self._tasks.start(self._locked(self._settle_commits))
        elif self._ledger.of(path):
            self._tasks.start(self._locked(lambda: self._settle_by_hand(path)))

    def changed_under_buffer(self, path: Path) -> None:
        """Catch the agent's change now, before a save mixes the user's text into it."""
        if self.is_active:
            self._tasks.start(self._locked(lambda: self._look([path])))

    @property
    def _commit_log(self) -> Path:
        return self._root / ".git/logs/HEAD"

    async def _in_turn(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """A look goes on to its end even if whoever asked has stopped waiting, or its changes would be lost."""
        await asyncio.shield(self._tasks.start(self._locked(work)))

    async def _locked(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        async with self._lock:
            try:
                await work()
            except (PillionError, OSError) as error:
                self._workspace.notices.warn("Some changes could not be put up for review:", str(error), once=True)

    async def _look(self, only: list[Path] | None = None) -> None:
        if only is not None and not self._agents:
            return
        judge = self._workspace.judge()
        self._baseline.is_private = functools.cache(lambda path: is_secret(path) or judge.denial(path) is not None)
        home.make_private(str(_scratch()))
        disowned = self._not_theirs.intersection(self._not_theirs if only is None else only)
        head = self._baseline.head
        look = await asyncio.to_thread(self._baseline.look, only)
        others = self._not_theirs | {path for agent in self._agents.values() for path in agent.asked.values()}
        ours = Path(home.state_folder())
        changes = [one for one in look.changes if one.path not in others and not one.path.is_relative_to(ours)]
        self._not_theirs -= disowned
        await self._record([one for one in changes if self._author(one.path)], head)
        if look.has_moved:
            await self._settle_commits()

    def _author(self, path: Path) -> Source | None:
        agents = list(self._agents.values())
        if named := [agent for agent in agents if path in agent.windows.values()]:
            return named[-1].source
        if running := [agent.source for agent in agents if None in agent.windows.values()]:
            if len(running) == 1:
                return running[0]
            return replace(
                running[-1], agent=" or ".join(dict.fromkeys(one.agent for one in running)), is_uncertain=True
            )
        return next((replace(agent.source, is_uncertain=True) for agent in reversed(agents) if agent.has_jobs), None)

    async def _record(self, changes: list[Found], head: str) -> None:
        waiting: list[Review] = []
        room = STORE_BYTES - self._reviews.stored_bytes() if changes else 0
        for number, (found, origin) in enumerate(renames(changes, self._ledger.of), start=1):
            if source := self._author(found.path):
                added = await self._ledger.add(found, source, has_room=room > 0, renamed_from=origin)
                room -= sum(len(text.raw) for one in added[-1:] for text in (one.anchor, one.original_text) if text)
                for review in added:
                    review.head = head or self._baseline.head
                waiting += added
            if number % _SAVED_TOGETHER == 0:
                self._reviews.save_all(waiting)
                waiting = []
                await asyncio.sleep(0)
        self._reviews.save_all(waiting)
        if changes and (source := self._author(changes[0].path)):
            what = self._workspace.disk.name(changes[0].path) if len(changes) == 1 else count(len(changes), "file")
            told = f"{source.agent} changed {what}"
            self._workspace.notices.tell(f"{told}: pillion review.", "Keep or undo each hunk.", beside_hunks=f"{told}.")
            self._workspace.interests_changed()

    async def _settle_by_hand(self, path: Path) -> None:
        if self.is_active or any(agent.has_jobs for agent in self._agents.values()):
            await self._look([path])  # If it is the agent that took its change back, that is no verdict.
        with contextlib.suppress(PillionError):
            for review in self._ledger.of(path):
                now = self._workspace.disk.read(path, like=review.anchor)
                await self._ledger.settle_covered(review, now, by_commit=False)

    async def _settle_commits(self) -> None:
        """Close the hunks that commits made since their review hold."""
        if not (captured := [review for review in self._reviews if review.is_captured and review.head]):
            return
        with contextlib.suppress(NoGit):
            head = (await asyncio.to_thread(git, self._root, "rev-parse", "HEAD")).decode().strip()
            earlier = {review.head for review in captured} - {head}
            touched = {old: await asyncio.to_thread(committed_since, self._root, old) for old in earlier}
            for review in captured:
                name, since, review.head = self._workspace.disk.name(review.path), touched.get(review.head, ()), head
                if name in since:
                    data = await asyncio.to_thread(committed, self._root, name)
                    text = None if data is None else Text.of(data)
                    await self._ledger.settle_covered(review, text, by_commit=True)

    def _asking(self, review: Review) -> None:
        """A change that the user is asked about is not asked about again once it is written."""
        calls = [
            (agent, call)
            for agent in self._agents.values()
            for call, path in agent.windows.items()
            if path == review.path
        ]
        # Several agents may be at this file. One whose hooks were not matched to its connection has no number.
        own = [(agent, call) for agent, call in calls if agent.source.agent == review.agent]
        alike = [(agent, call) for agent, call in calls if review.agent.startswith(agent.source.agent)]
        fresh = [(agent, call) for agent, call in alike if call not in agent.asked]
        for agent, call in [one for one in own if one in fresh] or fresh or own:
            agent.asked[call] = review.path
            for hunk in review.hunks:
                hunk.source = replace(agent.source, agent=review.agent)


def _scratch() -> Path:
    return Path(home.state_folder(), "scratch")


def clear_scratch() -> None:
    """Remove what a daemon that crashed left behind."""
    shutil.rmtree(_scratch(), ignore_errors=True)
