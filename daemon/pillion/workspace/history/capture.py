"""Capture: finding what agents change without asking, and who changed it.

An agent opens a *window* around each call that can write. Capture looks at the files when a window opens and when it
closes, and credits what has changed to the agents whose windows were open. A change that is found while no window is
open is the user's, unless an agent has left a background job running.

Looks happen one at a time, under one lock. Windows open and close under that lock too.
"""

import asyncio
import contextlib
import functools
import shutil
import uuid
from collections.abc import AsyncIterator, Callable, Coroutine
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pillion import home, limits
from pillion.errors import PillionError
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings.scope import Scope
from pillion.tasks import Signal, Tasks
from pillion.text.content import Text
from pillion.text.display import count, printable
from pillion.workspace.disk import Disk
from pillion.workspace.history.applied_reviews import AppliedReviews, renames
from pillion.workspace.history.baseline import Baseline, Found
from pillion.workspace.history.git import NoGit, committed, committed_since, git
from pillion.workspace.notices import Notices
from pillion.workspace.review.model import UNKNOWN_ORIGIN, Origin, Review, Source
from pillion.workspace.review.reviews import Reviews

STORE_BYTES = 512 * limits.MB
_SAVED_TOGETHER = 100
_MAX_WATCHED = 200
_MAX_SESSIONS = 50

_Work = Callable[[], Coroutine[Any, Any, None]]


@dataclass(frozen=True, slots=True)
class _Window:
    """A call that is under way."""

    path: Path | None  # The one file that the call writes, or None if it may write any.
    origin: Origin


@dataclass(eq=False, slots=True)
class _Agent:
    """What capture knows of one session."""

    source: Source
    scopes: list[Scope]
    turn: str = ""  # For the origin of its reviews.
    windows: dict[str, _Window] = field(default_factory=dict)  # By call.
    asked: dict[str, Path] = field(default_factory=dict)  # By call: the file, if the user was asked about the change.
    has_jobs: bool = False  # A background job of its own may be writing between calls.

    def windows_on(self, path: Path | None) -> list[_Window]:
        """The windows that name this file, or with None, those that may write any file."""
        return [window for window in self.windows.values() if window.path == path]


class Capture:
    """Puts the changes that agents make during their calls up for review, as applied reviews."""

    def __init__(
        self, root: Path, disk: Disk, reviews: Reviews, notices: Notices, get_policy: Callable[[], PathPolicy]
    ) -> None:
        self._root = root
        self._disk = disk
        self._reviews = reviews
        self._notices = notices
        self._get_policy = get_policy
        self._applied = AppliedReviews(disk, reviews)
        self._baseline = Baseline(root, _scratch())
        self._agents: dict[str, _Agent] = {}  # By session, the one that was heard from last at the end.
        self._disowned: set[Path] = set()  # Just saved by the user, or written by Pillion.
        self._lock = asyncio.Lock()
        self._tasks = Tasks()
        self.paths_changed: Signal[[]] = Signal()

    def close(self) -> None:
        self._tasks.cancel()
        self._baseline.close()

    @property
    def is_active(self) -> bool:
        """Whether any window is open."""
        return any(agent.windows for agent in self._agents.values())

    @property
    def scopes(self) -> list[Scope]:
        return [scope for agent in self._agents.values() for scope in agent.scopes]

    @property
    def paths(self) -> set[Path]:
        """The files to watch, in order to notice a commit, or a hunk that the user undoes by hand."""
        captured = [review.path for review in self._reviews if review.is_captured]
        if not captured:
            return set()
        return {*captured[-_MAX_WATCHED:], self._commit_log}

    def join(self, session: str, name: str, scopes: list[Scope]) -> None:
        """Add a session, or update its name and scopes. This must come before its turns and calls."""
        name = printable(name)[:40]
        agent = self._agents.pop(session, None) or _Agent(Source(name, session), [])
        agent.source = replace(agent.source, agent=name)
        agent.scopes = list(dict.fromkeys([*agent.scopes, *scopes]))
        self._agents[session] = agent
        idle_sessions = [id for id, other in self._agents.items() if not other.windows]
        for id in idle_sessions[:-_MAX_SESSIONS]:
            del self._agents[id]

    def begin_turn(self, session: str, prompt: str, *, turn: str = "") -> None:
        """Credit the session's changes to a new prompt from now on.

        `turn` is the session's own id for the turn. Without one, origins carry the id that is made up for clients.
        """
        agent = self._agents[session]
        agent.has_jobs = False
        summary = " ".join(prompt[:400].split())[:80]
        agent.source = replace(agent.source, prompt=printable(summary), turn=uuid.uuid4().hex[:6])
        agent.turn = turn or agent.source.turn

    def origin_of(self, session: str, path: Path) -> Origin:
        """The session's present turn, and its call on the file if there is exactly one."""
        agent = self._agents.get(session)
        if agent is None:
            return Origin(session)
        origins = [window.origin for window in agent.windows_on(path)]
        return _common_origin(origins or [Origin(session, agent.turn)])

    async def prepare(self) -> None:
        """Take the first snapshot, or catch up with what has happened since the last."""
        await self._run_shielded(self._look)

    async def begin(
        self, session: str, call: str, path: Path | None, *, in_background: bool = False, call_id: str = ""
    ) -> None:
        """Open a window for a call that writes `path`, or any file if that is None.

        `call` only pairs this with `end`, and may be the text of a command, so it is never stored. `call_id` is the
        agent's id for the call, if it has one, and goes into the origin of the reviews.
        """
        agent = self._agents[session]
        window = _Window(path, Origin(session, agent.turn, call_id))

        async def open_window() -> None:
            await self._look()
            self._agents[session] = agent  # The session may have left and come back while this waited for the lock.
            agent.windows[call] = window
            if in_background:
                agent.has_jobs = True

        await self._run_shielded(open_window)

    async def end(self, session: str, call: str | None = None) -> None:
        """Close one window, or with no call all of them: a refused or interrupted call is never reported as over."""

        async def close_windows() -> None:
            agent = self._agents.get(session)
            if agent is None:
                return
            if call is None:  # Nobody said when the calls ended, so the user may have been at work since.
                agent.source = replace(agent.source, is_uncertain=True)
                may_have_written = bool(agent.windows) or agent.has_jobs
            else:
                may_have_written = call in agent.windows
            try:
                if may_have_written:
                    await self._look()
            finally:
                agent.source = replace(agent.source, is_uncertain=False)
                if call is None:
                    agent.windows.clear()
                else:
                    agent.windows.pop(call, None)
                agent.asked = {other: path for other, path in agent.asked.items() if other in agent.windows}

        await self._run_shielded(close_windows)

    async def leave(self, session: str) -> None:
        """Close the session's windows, and forget it."""
        if session in self._agents:
            await self.end(session)
            self._agents.pop(session, None)

    def end_soon(self, session: str) -> None:
        """Like `leave`, in the background."""
        self._tasks.start(self.leave(session))

    @contextlib.asynccontextmanager
    async def window(
        self, session: str, call_id: str, path: Path | None, *, in_background: bool
    ) -> AsyncIterator[None]:
        """A window around a call that runs inside the daemon."""
        try:
            await self.begin(session, call_id, path, in_background=in_background, call_id=call_id)
            yield
        finally:
            await self.end(session, call_id)

    def disown(self, path: Path, *, is_ours: bool = False) -> None:
        """Credit the file's latest change to no agent, since the user saved it or, with `is_ours`, Pillion wrote it."""
        if not self._agents:
            return
        if is_ours and any(agent.windows_on(path) for agent in self._agents.values()):
            return  # Pillion writes the built-in agent's edits, and they stay that agent's own.
        self._disowned.add(path)
        self._run_in_background(lambda: self._look([path]))

    def noticed(self, path: Path) -> None:
        """The file may have changed. Close the hunks that a commit, or an undo by hand, has settled."""
        if path == self._commit_log:
            self._run_in_background(self._settle_commits)
        elif self._applied.of(path):
            self._run_in_background(lambda: self._settle_undone_by_hand(path))

    def changed_under_buffer(self, path: Path) -> None:
        """Catch an agent's change to an open file now, before a save mixes the user's text into it."""
        if self.is_active:
            self._run_in_background(lambda: self._look([path]))

    def note_proposal(self, review: Review) -> None:
        """Match a proposal to the call that will write it, so that the user is not asked about the change twice."""
        calls = [
            (agent, call)
            for agent in self._agents.values()
            for call, window in agent.windows.items()
            if window.path == review.path
        ]
        # Several agents may be at this file. A second connection of one program is named like "claude-code-2", but
        # hooks that could not be matched to their connection have the name without the number.
        same_name = [(agent, call) for agent, call in calls if agent.source.agent == review.agent]
        same_program = [(agent, call) for agent, call in calls if review.agent.startswith(agent.source.agent)]
        not_yet_asked = [(agent, call) for agent, call in same_program if call not in agent.asked]
        best = [match for match in same_name if match in not_yet_asked]
        for agent, call in best or not_yet_asked or same_name:
            agent.asked[call] = review.path
            for hunk in review.hunks:
                hunk.source = replace(agent.source, agent=review.agent)

    @property
    def _commit_log(self) -> Path:
        return self._root / ".git/logs/HEAD"

    async def _run_shielded(self, work: _Work) -> None:
        """A look goes on to its end even if its caller has stopped waiting, or the changes it found would be lost."""
        await asyncio.shield(self._run_in_background(work))

    def _run_in_background(self, work: _Work) -> asyncio.Task[None]:
        return self._tasks.start(self._run_locked(work))

    async def _run_locked(self, work: _Work) -> None:
        async with self._lock:
            try:
                await work()
            except (PillionError, OSError) as error:
                self._notices.warn("Some changes could not be put up for review:", str(error), once=True)

    async def _look(self, only: list[Path] | None = None) -> None:
        """Find what has changed since the last look, in some files or in all, and put agents' changes up for review."""
        if only is not None and not self._agents:
            return
        policy = self._get_policy()
        self._baseline.is_private = functools.cache(lambda path: is_secret(path) or policy.denial(path) is not None)
        home.make_private(str(_scratch()))
        # A file that is disowned during this look may have been read before it was saved, so it stays disowned.
        disowned_before = set(self._disowned) if only is None else self._disowned.intersection(only)
        head = self._baseline.head
        look = await asyncio.to_thread(self._baseline.look, only)
        excluded = self._disowned | {path for agent in self._agents.values() for path in agent.asked.values()}
        state_folder = Path(home.state_folder())
        changes = [
            found
            for found in look.changes
            if found.path not in excluded and not found.path.is_relative_to(state_folder)
        ]
        self._disowned -= disowned_before
        await self._record([found for found in changes if self._source_of_change(found.path)], head)
        if look.has_moved:
            await self._settle_commits()

    def _source_of_change(self, path: Path) -> Source | None:
        """The agent to credit with a change to the file, or None if the change is the user's."""
        agents = list(self._agents.values())
        if at_this_file := [agent for agent in agents if agent.windows_on(path)]:
            return at_this_file[-1].source
        if at_any_file := [agent.source for agent in agents if agent.windows_on(None)]:
            if len(at_any_file) == 1:
                return at_any_file[0]
            names = dict.fromkeys(source.agent for source in at_any_file)
            return replace(at_any_file[-1], agent=" or ".join(names), is_uncertain=True)
        if with_jobs := [agent for agent in agents if agent.has_jobs]:
            return replace(with_jobs[-1].source, is_uncertain=True)
        return None

    def _origin_of_change(self, path: Path) -> Origin:
        """As much of a change's origin as is the same for all the calls or jobs that could have made it."""
        agents = self._agents.values()
        at_this_file = [window.origin for agent in agents for window in agent.windows_on(path)]
        at_any_file = [window.origin for agent in agents for window in agent.windows_on(None)]
        with_jobs = [Origin(agent.source.session, agent.turn) for agent in agents if agent.has_jobs]
        return _common_origin(at_this_file or at_any_file or with_jobs)

    async def _record(self, changes: list[Found], head: str) -> None:
        """Make and store the reviews for some changes. `head` was checked out before they were found."""
        unsaved: list[Review] = []
        room = STORE_BYTES - self._reviews.stored_bytes() if changes else 0
        for number, (found, renamed_from) in enumerate(renames(changes, self._applied.of), start=1):
            if source := self._source_of_change(found.path):
                origin = self._origin_of_change(found.path)
                added = await self._applied.add(found, source, origin, has_room=room > 0, renamed_from=renamed_from)
                if added:
                    room -= _text_size(added[-1])
                for review in added:
                    review.head = head or self._baseline.head
                unsaved += added
            if number % _SAVED_TOGETHER == 0:
                self._reviews.save_all(unsaved)
                unsaved = []
                await asyncio.sleep(0)
        self._reviews.save_all(unsaved)
        if changes and (source := self._source_of_change(changes[0].path)):
            what = self._disk.name(changes[0].path) if len(changes) == 1 else count(len(changes), "file")
            summary = f"{source.agent} changed {what}"
            self._notices.tell(f"{summary}: pillion review.", "Keep or undo each hunk.", beside_hunks=f"{summary}.")
            self.paths_changed()

    async def _settle_undone_by_hand(self, path: Path) -> None:
        if self.is_active or any(agent.has_jobs for agent in self._agents.values()):
            await self._look([path])  # If the agent took its own change back, that is not the user's answer.
        with contextlib.suppress(PillionError):
            for review in self._applied.of(path):
                current = self._disk.read(path, like=review.base_text)
                await self._applied.settle_covered(review, current, by_commit=False)

    async def _settle_commits(self) -> None:
        """Accept the hunks that have been committed since their review was made."""
        captured = [review for review in self._reviews if review.is_captured and review.head]
        if not captured:
            return
        with contextlib.suppress(NoGit):
            head = (await asyncio.to_thread(git, self._root, "rev-parse", "HEAD")).decode().strip()
            earlier_heads = {review.head for review in captured} - {head}
            names_since = {old: await asyncio.to_thread(committed_since, self._root, old) for old in earlier_heads}
            for review in captured:
                name = self._disk.name(review.path)
                committed_names = names_since.get(review.head, ())
                review.head = head
                if name in committed_names:
                    data = await asyncio.to_thread(committed, self._root, name)
                    text = None if data is None else Text.of(data)
                    await self._applied.settle_covered(review, text, by_commit=True)


def _common_origin(origins: list[Origin]) -> Origin:
    """The parts on which all of `origins` agree. A turn counts only if the session does, and so on."""
    if len({origin.session for origin in origins}) != 1:
        return UNKNOWN_ORIGIN
    first = origins[0]
    if any(origin.turn != first.turn for origin in origins):
        return Origin(first.session)
    if any(origin.call != first.call for origin in origins):
        return Origin(first.session, first.turn)
    return first


def _text_size(review: Review) -> int:
    return sum(len(text.raw) for text in (review.base_text, review.original_text) if text)


def _scratch() -> Path:
    return Path(home.state_folder(), "scratch")


def clear_scratch() -> None:
    """Remove the temporary files that a daemon that crashed left behind."""
    shutil.rmtree(_scratch(), ignore_errors=True)
