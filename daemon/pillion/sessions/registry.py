"""All sessions. One is loaded while a client is attached to it, its turn runs, or one of its subagents is loaded."""

import contextlib
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from pillion.agent.features.compaction import large_results
from pillion.agent.features.teams.member import Member, part_from_original
from pillion.agent.features.teams.roles import known_types
from pillion.agent.features.teams.subsession import Subsession
from pillion.agent.features.teams.team import Team
from pillion.agent.model.client import ModelClient
from pillion.config.agents import AgentType
from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import own_settings_file
from pillion.policy.settings.scope import Scope
from pillion.sessions.client import SessionClient
from pillion.sessions.clock import Clock
from pillion.sessions.environments import EnvironmentCache, InheritedEnvironment
from pillion.sessions.history import Event
from pillion.sessions.log import Log
from pillion.sessions.options import Options
from pillion.sessions.schedules.store import ScheduleStore
from pillion.sessions.session import Session
from pillion.store.sessions import SessionRow, SessionTable
from pillion.tasks import Signal
from pillion.text.content import well_formed
from pillion.workspace.caller import Caller
from pillion.workspace.registry import Registry
from pillion.workspace.view import AgentView
from pillion.workspace.workspace import Workspace

_KEEP_DAYS = 30
S = TypeVar("S", bound=Session)


class Sessions:
    def __init__(self, table: SessionTable, registry: Registry, timetable: ScheduleStore, clock: Clock) -> None:
        self._clock = clock
        self._timetable = timetable
        self.table = table
        self._registry = registry
        self._client = ModelClient()
        self._loaded: dict[str, Session] = {}
        self._lender = EnvironmentCache(table, registry)
        self.stored: Signal[[Session, Event]] = Signal()
        registry.closed.connect(self._workspace_closed)

    async def close(self) -> None:
        await self._client.close()

    def loaded(self, id: str) -> Session | None:
        return self._loaded.get(id)

    def state(self, row: SessionRow) -> str:
        """A turn that a restart cut short waits for a client, whose environment it needs."""
        return self._loaded[row.id].state if row.id in self._loaded else "waiting" if row.is_busy else "idle"

    def find(self, root: Path | None, name: str) -> SessionRow:
        if row := self.table.get(name := well_formed(name)):
            return row
        by_id = self.table.starting_with(name) if name else []
        here = self.table.latest(root)
        exact = [row for row in here if row.title == name][:1]
        found = exact or by_id or [row for row in here if name.casefold() in row.title.casefold()]
        found = (
            found
            or [one for row in here for one in self.table.children(row.id) if one.title.startswith(f"{name}:")][:1]
        )
        if len(found) != 1:
            what = f"{len(found)} sessions match" if found else "no session matches"
            raise PillionError(f"{what} {name!r}. `pillion sessions` lists them.")
        return found[0]

    def create(self, root: Path, cwd: Path, id: str | None = None, like: SessionRow | None = None) -> SessionRow:
        try:
            id = str(uuid.UUID(id) if id else uuid.uuid4())
        except ValueError:
            raise PillionError(f"the session id {id!r} is not a UUID.") from None
        if self.table.get(id):
            raise PillionError(f"session {id} exists already. Use --resume to go on with it.")
        if like and like.parent:
            raise PillionError(f"session {like.id} is a subagent's, and cannot be forked.")
        if like and like.is_busy:
            raise PillionError(f"session {like.id} is in the middle of a turn. Fork it once that has ended.")
        row = replace(like, id=id) if like else SessionRow(id, root, cwd)
        self.table.create(row, copy_of=like.id if like else None)
        if like:
            part_from_original(Log(self.table, id), like)
        return row

    def attach(self, row: SessionRow, caller: Caller, client: SessionClient) -> tuple[Session, Mode]:
        """The session, and the mode of this client's turns. Whoever attaches must `detach`."""
        if row.parent:
            return self._attach_to_subagent(row, caller, client)
        try:
            if not row.cwd.is_dir():
                raise PillionError(f"the session's folder {row.cwd} no longer exists.")
            client.options.check(row.cwd)
            session = self._loaded.get(row.id) or self._load(row, caller, client)
        except PillionError:
            self._forget_if_empty(row.id)
            raise
        try:
            mode = session.attach(client)
        except PillionError:
            if client in session.clients:
                session.clients.remove(client)
            self._put_away_if_unused(session)
            raise
        if isinstance(client.brought, Mapping):
            # A script's environment may have been made for that one run.
            self.lend(row, client.brought, replacing=not client.options.unattended)
        return session, mode

    def attach_borrowing(self, row: SessionRow, options: Options, name: str | None) -> tuple[Session, SessionClient]:
        """As `attach`, for a client that brings no environment. Its turns wait while there is no key to be had."""
        client = SessionClient(options, InheritedEnvironment(self._lender, row), name)
        environment = client.environment
        folder = Scope.of(row.cwd, environment, ()).claude_folder
        assert folder
        return self.attach(row, Caller(row.cwd, folder, environment.get("PATH", ""), environment), client)[0], client

    def lend(self, to: SessionRow | Path, environment: Mapping[str, str], *, replacing: bool = True) -> None:
        """A local client's environment, for those that bring none to this session or workspace."""
        self._lender.lend(to, environment, replacing=replacing)
        for session in list(self._loaded.values()):
            session.retry()

    def detach(self, session: Session, client: SessionClient) -> None:
        if self._loaded.get(session.id) is session:
            session.detach(client)
            self._put_away_if_unused(session)

    def _attach_to_subagent(self, row: SessionRow, caller: Caller, client: SessionClient) -> tuple[Session, Mode]:
        client.options.check(row.cwd)
        leads = self.table.get(row.parent or "")
        assert leads
        lead, _ = self.attach(leads, caller, guest := replace(client, options=Options()))
        try:
            child = lead.context.team.wake(row.id)
            return child, child.attach(client)
        finally:
            self.detach(lead, guest)

    def _load(self, row: SessionRow, caller: Caller, client: SessionClient) -> Session:
        workspace = self._registry.get(row.root) or self._registry.open_for(row.root, caller)
        workspace.add_search_path(caller.search_path)

        def load_subagent(lead: Session, row: SessionRow, member: Member) -> Subsession:
            # One whose file has gone can still be read, and can change nothing.
            fallback = AgentType(member.kind, "", "", mode=Mode.PLAN)
            kind = known_types(lead.context.place.permissions.readable_book()).get(member.kind, fallback)
            return self._admit(workspace, member.name, lambda view: Subsession(row, view, self._client, lead, kind))

        team = Team(load_subagent)
        return self._admit(
            workspace, "pillion", lambda view: Session(row, self.table, view, self._client, client, team)
        )

    def _admit(self, workspace: Workspace, name: str, make: Callable[[AgentView], S]) -> S:
        view = workspace.admit(name)
        try:
            session = make(view)
        except PillionError:
            view.leave()
            raise
        self._loaded[session.id] = session
        session.context.timetable = self._timetable
        session.on_idle = lambda: self._put_away_if_unused(session)
        session.log.appended.connect(lambda event: self.stored(session, event))
        return session

    def delete(self, row: SessionRow) -> None:
        if row.id in self._loaded:
            raise PillionError(f"session {row.id} is in use. Leave it, and let its turn end, first.")
        self._erase(row.id)

    def prune(self) -> None:
        days: object = None
        with contextlib.suppress(PillionError):
            settings = SettingsFiles().load(own_settings_file())
            days = settings.values.get("cleanupPeriodDays", _KEEP_DAYS) if settings else _KEEP_DAYS
        if isinstance(days, int | float) and days > 0 and not self._clock.has_jumped:
            scheduled = {schedule.home for schedule in self._timetable.all()}
            for row in self.table.latest(None):
                if row.id not in self._loaded and row.id not in scheduled and time.time() - row.updated > days * 86400:
                    self._erase(row.id)

    def _erase(self, id: str) -> None:
        for one in (id, *(child.id for child in self.table.children(id))):
            large_results.clear(one)
        self.table.delete(id)

    def _put_away_if_unused(self, session: Session) -> None:
        is_used = session.clients or session.is_running or (not session.parent and session.context.team.loaded)
        if self._loaded.get(session.id) is session and not is_used:
            self._put_away(session)
            if lead := self._loaded.get(session.parent or ""):
                self._put_away_if_unused(lead)

    def _put_away(self, session: Session) -> None:
        if session.parent:
            session.context.team.forget(session.id)
        for child in () if session.parent else session.context.team.loaded:
            self._put_away(child)
        del self._loaded[session.id]
        session.close()
        self._forget_if_empty(session.id)

    def _forget_if_empty(self, id: str) -> None:
        if id not in self._loaded and (row := self.table.get(id)) and not row.title:
            self.table.delete(id)

    def _workspace_closed(self, workspace: Workspace) -> None:
        for session in [
            session for session in self._loaded.values() if session.root == workspace.root and not session.parent
        ]:
            self._put_away(session)
