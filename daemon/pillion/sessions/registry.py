"""All sessions. One is loaded while a client is attached to it, its turn runs, or one of its subagents is loaded."""

import contextlib
import json
import time
import uuid
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import own_settings_file
from pillion.policy.settings.scope import Scope
from pillion.protocol.events import Event
from pillion.protocol.replies import SessionState
from pillion.sessions.backend import BUILT_IN_AGENT, Backend
from pillion.sessions.client import SessionClient
from pillion.sessions.clock import Clock
from pillion.sessions.environments import EnvironmentCache, InheritedEnvironment
from pillion.sessions.factory import BackendFactory
from pillion.sessions.log import Log
from pillion.sessions.options import Options
from pillion.sessions.schedules.store import ScheduleStore
from pillion.sessions.session import MakeBackend, Session
from pillion.sessions.sources import clear_results
from pillion.store.sessions import SessionRow, SessionTable
from pillion.tasks import Signal
from pillion.text.content import well_formed
from pillion.workspace.caller import Caller
from pillion.workspace.registry import Registry
from pillion.workspace.workspace import Workspace

_KEEP_DAYS = 30


class Sessions:
    """The registry of sessions: it finds, creates, loads, unloads and deletes them, for every kind of agent."""

    def __init__(
        self,
        table: SessionTable,
        registry: Registry,
        timetable: ScheduleStore,
        clock: Clock,
        factory_loaders: Mapping[str, Callable[[], BackendFactory]],
    ) -> None:
        self._clock = clock
        self._timetable = timetable
        self.table = table
        self._registry = registry
        self._factory_loaders = factory_loaders
        self._factories: dict[str, BackendFactory] = {}
        self._loaded: dict[str, Session] = {}
        self._lender = EnvironmentCache(table, registry)
        self.stored: Signal[[Session, Event]] = Signal()
        registry.closed.connect(self._workspace_closed)

    async def close(self) -> None:
        for factory in self._factories.values():
            await factory.close()

    def loaded(self, id: str) -> Session | None:
        return self._loaded.get(id)

    def state(self, row: SessionRow) -> SessionState:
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

    def create(
        self,
        root: Path,
        cwd: Path,
        id: str | None = None,
        like: SessionRow | None = None,
        *,
        agent: str = BUILT_IN_AGENT,
    ) -> SessionRow:
        """Store a new session of `agent`, or a fork of the session `like`, which keeps the agent that it has."""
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
            self._factory(self.agent_of(like)).finish_fork(Log(self.table, id), like)
        elif agent != BUILT_IN_AGENT:
            Log(self.table, id).append({"type": "backend", "agent": agent})
        return row

    def agent_of(self, row: SessionRow) -> str:
        """The name of a session's kind of agent. Any but the built-in one is named by the log's first event."""
        for body in self.table.events(row.id, 0, 1):
            event: Event = json.loads(body)
            if event["type"] == "backend":
                return event["agent"]
        return BUILT_IN_AGENT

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
            lead.backend.load_subagent(row.id)
            child = self._loaded[row.id]
            return child, child.attach(client)
        finally:
            self.detach(lead, guest)

    def _factory(self, agent: str) -> BackendFactory:
        if agent not in self._factories:
            if agent not in self._factory_loaders:
                raise PillionError(f"this version of Pillion cannot run sessions of the agent {agent}.")
            self._factories[agent] = self._factory_loaders[agent]()
        return self._factories[agent]

    def _load(self, row: SessionRow, caller: Caller, client: SessionClient) -> Session:
        agent = self.agent_of(row)
        factory = self._factory(agent)
        workspace = self._registry.get(row.root) or self._registry.open_for(row.root, caller)
        workspace.add_search_path(caller.search_path)

        def load_subagent(child: SessionRow, name: str, make_backend: MakeBackend) -> Session:
            return self._admit(workspace, child, name, factory.log_type, make_backend)

        def make_backend(session: Session) -> Backend:
            return factory.create(session, client, load_subagent)

        return self._admit(workspace, row, agent, factory.log_type, make_backend)

    def _admit(
        self, workspace: Workspace, row: SessionRow, name: str, log_type: type[Log], make_backend: MakeBackend
    ) -> Session:
        """Load a session, whose agent the workspace will know by `name`."""
        view = workspace.admit(name)
        try:
            session = Session(row, log_type(self.table, row.id), view, make_backend)
        except PillionError:
            view.leave()
            raise
        self._loaded[session.id] = session
        session.idle.connect(lambda: self._put_away_if_unused(session))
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
            clear_results(one)
        self.table.delete(id)

    def _loaded_subagents(self, lead: Session) -> list[Session]:
        return [session for session in self._loaded.values() if session.parent == lead.id]

    def _put_away_if_unused(self, session: Session) -> None:
        is_used = session.clients or session.is_running or self._loaded_subagents(session)
        if self._loaded.get(session.id) is session and not is_used:
            self._put_away(session)
            if lead := self._loaded.get(session.parent or ""):
                self._put_away_if_unused(lead)

    def _put_away(self, session: Session) -> None:
        for child in self._loaded_subagents(session):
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
