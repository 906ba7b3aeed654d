"""The built-in agent as a session's backend.

A session's turn is in one of three states:

- Idle: the log has no open turn.
- Stalled: the log has an open turn, but no task runs it. A restart cut it short, its client has no API key, or its end
  could not be stored. `proceed` starts it, if it can.
- Running: a task runs the loop. When the task is over, the turn's end is stored, and any prompt that came meanwhile
  starts the next turn. Closing the session cancels the task and leaves the turn open in the log.
"""

import asyncio
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

from pillion.agent.access import SessionAccess
from pillion.agent.agent_history import AgentLog
from pillion.agent.features.base import AgentContext
from pillion.agent.features.registry import create_features
from pillion.agent.features.teams.member import Member, part_from_original
from pillion.agent.features.teams.roles import known_types
from pillion.agent.features.teams.subagent_policy import UNSUPPORTED, SubagentPolicy
from pillion.agent.features.teams.team import Team
from pillion.agent.loop import Loop
from pillion.agent.model.client import DEFAULT_MODEL, ModelClient, resolve_model
from pillion.agent.model.endpoint import has_credential
from pillion.agent.pipeline import Pipeline
from pillion.agent.prompt_expansion import commands
from pillion.agent.reminder_builder import ReminderBuilder
from pillion.agent.tools.base import Result, Tool, ToolContext
from pillion.agent.turn import Turn
from pillion.config.agents import AgentType
from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.sessions.backend import Backend, Capability
from pillion.sessions.client import SessionClient
from pillion.sessions.environments import WAITS_FOR_KEY, InheritedEnvironment
from pillion.sessions.factory import BackendFactory, SubagentLoader
from pillion.sessions.history import is_news
from pillion.sessions.log import Log
from pillion.sessions.schedules.store import ScheduleStore
from pillion.sessions.session import Session
from pillion.sessions.sources import now_denied
from pillion.store.secrets import login_file
from pillion.store.sessions import SessionRow
from pillion.tasks import Tasks, log_failure
from pillion.workspace.editor_context import Mention

_RETRY_EVERY = 1.0


class BuiltInFactory(BackendFactory):
    """Makes the built-in agent's backends, which share one model client and the store of schedules."""

    log_type = AgentLog

    def __init__(self, schedules: ScheduleStore) -> None:
        self.schedules = schedules
        self.model_client = ModelClient()

    def create(self, session: Session, client: SessionClient, load_subagent: SubagentLoader) -> Backend:
        return BuiltInBackend(self, session, client, load_subagent)

    def finish_fork(self, log: Log, original: SessionRow) -> None:
        part_from_original(log, original)

    async def close(self) -> None:
        await self.model_client.close()


class BuiltInBackend(Backend):
    """Builds the loop, the pipeline and the features of one session, and starts and stops its turns.

    A subagent has a `SubagentPolicy`, which decides its rights in place of its own clients.
    """

    def __init__(
        self,
        factory: BuiltInFactory,
        session: Session,
        first_client: SessionClient,
        load_subagent: SubagentLoader,
        subagent: SubagentPolicy | None = None,
    ) -> None:
        assert isinstance(session.log, AgentLog)
        self.session = session
        self._factory = factory
        self._log = session.log
        self._load_subagent = load_subagent
        self._subagent = subagent
        self._task: asyncio.Task[None] | None = None
        self._opener: SessionClient | None = None  # Whose prompt began the open turn.
        self._is_interrupted = False
        self._retries = Tasks()

        source = _how_opened(self._log)
        self._access = SessionAccess(session, first_client)
        self._place = ToolContext(
            session.view, session.cwd, self._access.permissions_for(first_client), session=session.id
        )
        self._team: Team = subagent.team if subagent else Team(self, self._load_member)
        self.context = AgentContext(
            self._place,
            self._log,
            factory.model_client,
            self._use_client(first_client),
            self._access.persistent_options,
            call=self._call_tool,
            create_features=partial(create_features, team=self._team, schedules=factory.schedules),
            parent=subagent.lead if subagent else None,
            agent_type=subagent.agent_type if subagent else None,
        )
        if not subagent:  # An agent's file may name tools that we do not have.
            self.context.toolbox.check()
        self._place.change_directory(Path(self._log.history.cwd or session.cwd))
        self._pipeline = Pipeline(self.context)
        self._reminders = ReminderBuilder(self.context)
        self._loop = Loop(self.context, self._pipeline, self._reminders)

        session.view.mentioned.connect(self._on_mention)
        for feature in self.context.features:
            self._log.appended.connect(feature.on_event)
            feature.open(source)

    def close(self) -> None:
        if self._subagent:
            self._team.forget(self.session.id)
        if self._task:
            self._task.cancel()
        self._retries.cancel()
        self._pipeline.discard_early()
        self._place.jobs.close()
        for feature in self.context.features:
            feature.close()
        self.session.view.leave_capture(self.session.id)

    # What clients are shown.

    @property
    def capabilities(self) -> frozenset[Capability]:
        if self._subagent:
            return frozenset(Capability).difference(UNSUPPORTED)
        return frozenset(Capability)

    def unsupported(self, capability: Capability) -> PillionError:
        return PillionError(UNSUPPORTED[capability])

    @property
    def is_running(self) -> bool:
        return self._task is not None

    @property
    def has_running_subagents(self) -> bool:
        return bool(self._team.running)

    @property
    def live_text(self) -> str:
        return self._loop.live_text

    def live(self) -> dict[str, object]:
        fields: dict[str, object] = {}
        for feature in self.context.features:
            fields.update(feature.live())
        return fields

    async def prepare(self) -> None:
        for feature in self.context.features:
            await feature.prepare()

    def tools(self) -> list[str]:
        return [tool["name"] for tool in self.context.toolbox.listed()]

    def commands(self) -> list[dict[str, object]]:
        return [
            {"name": name, "description": command.description, "hint": command.hint, "is_skill": command.is_skill}
            for name, command in commands(self.context).items()
        ]

    # Clients and their rights.

    def attach(self, client: SessionClient) -> None:
        self._access.add_limits(client.options)
        self._access.save()
        if self._subagent:
            self.follow_lead()
            self._warn_of_denied_files()
            self.proceed(client)
        else:
            self._attach_to_lead(client)

    def detach(self, client: SessionClient) -> None:
        self._end_bypass_if_left(client)

    def mode_for(self, client: SessionClient) -> Mode | None:
        return None if self._subagent else client.options.mode

    def configure(self, mode: Mode | None, model: str | None) -> None:
        history = self._log.history
        current_mode = history.mode if mode else history.session_mode
        new_mode = mode or history.session_mode
        new_model = resolve_model(model) if model else history.model
        if new_mode != current_mode or new_model != history.model:
            self._log.append({"type": "settings", "mode": new_mode, "model": new_model})

    def _attach_to_lead(self, client: SessionClient) -> None:
        history = self._log.history
        options = client.options
        is_first = len(self.session.clients) == 1 and not self.is_running
        self._tighten_permissions()
        permissions = self._access.permissions_for(client)
        if self._access.driver not in self.session.clients and not self.session.is_working:
            self._access.hand_to(client)  # The grants of a client that has left end with its work.

        is_stale_bypass = is_first and not history.is_busy and history.session_mode is Mode.BYPASS
        mode = permissions.default_mode() if not history.model or is_stale_bypass else None
        if options.mode and not options.unattended:  # A script's mode lasts only for its own turn.
            mode = options.mode
        model = (
            options.model or history.model or client.environment.get("ANTHROPIC_MODEL") or permissions.setting("model")
        )
        self.configure(mode, model if isinstance(model, str) else DEFAULT_MODEL)

        if is_first:
            self._warn_of_denied_files()
        self.proceed(client)
        self._team.resume()

    def _tighten_permissions(self) -> None:
        """Make new denials hold for the turn that is under way."""
        self._place.permissions.tighten(self._access.permissions_for(self._access.driver))

    def _warn_of_denied_files(self) -> None:
        view = self.session.view
        if denied := now_denied(view, self._log.history.held, "earlier text"):
            names = ", ".join(sorted(map(view.files.name, denied)))
            text = f"This session already holds text from {names}, which a rule now denies. A new session would not."
            self._log.append({"type": "notice", "text": text})

    def _end_bypass_if_left(self, client: SessionClient) -> None:
        """Bypass ends with the client that asked for it, or with that client's last turn."""
        if self._subagent:  # Its mode follows its lead's.
            return
        history = self._log.history
        is_gone = client not in self.session.clients and not history.is_busy
        if is_gone and client.options.mode is Mode.BYPASS and history.session_mode is Mode.BYPASS:
            self.configure(Mode.DEFAULT, None)

    def _use_client(self, client: SessionClient) -> Turn:
        """Give the tools this client's rights and environment, and return a turn that runs for it."""
        if self._subagent:
            client = self._subagent.turn_client(client if client in self.session.clients else None)
        self._access.hand_to(client)
        self._place.use_client(self._access.permissions_for(client), client.environment)
        return Turn(client.options, client.environment)

    def _on_mention(self, mention: Mention) -> None:
        # An editor sends to the agent that was active last, which is seldom the one that the user talks to.
        if self._subagent and not self.session.clients:
            self._subagent.send_to_lead(mention)
        else:
            self._reminders.add_mention(mention)

    # Subagents.

    def load_subagent(self, id: str) -> None:
        self._team.wake(id)

    def follow_lead(self) -> None:
        """Take on the lead's mode and its denials, as they are now."""
        assert self._subagent
        self._access.add_limits(self._subagent.inherited_limits)
        self._tighten_permissions()
        self.configure(self._subagent.mode, None)

    def _load_member(self, row: SessionRow, member: Member) -> "BuiltInBackend":
        # A subagent whose file has gone can still be read, and can change nothing.
        fallback = AgentType(member.kind, "", "", mode=Mode.PLAN)
        agent_type = known_types(self._place.permissions.readable_book()).get(member.kind, fallback)
        policy = SubagentPolicy(agent_type, self._team, self.context, self._access, self._reminders.add_mention)

        def make_backend(session: Session) -> Backend:
            return BuiltInBackend(self._factory, session, policy.first_client(row), self._load_subagent, policy)

        backend = self._load_subagent(row, member.name, make_backend).backend
        assert isinstance(backend, BuiltInBackend)
        return backend

    # Turns.

    def accept_prompt(self, client: SessionClient | None) -> None:
        if client and client.options.unattended and self.is_running and self._access.driver is not client:
            raise PillionError(
                f"that session is in the middle of a turn. Join it with `pillion attach {self.session.id[:8]}`."
            )
        if not self._log.history.is_busy:
            self._opener = client

    def proceed(self, client: SessionClient | None) -> None:
        if not self._log.history.is_busy or self._task:
            return
        client = client or self._access.driver
        if self._subagent and client not in self.session.clients:
            client = self._subagent.lead_client
        if notice := _missing_key_notice(client):
            self._access.hand_to(client)
            self.context.warn_user(notice, once=True)
        else:
            self._start_turn(client)

    async def interrupt(self) -> None:
        """With no turn to stop, this stops the subagents that work in the background."""
        if not self._log.history.is_busy and not self._subagent:
            self._team.stop_all()
        self.stop()
        if self._task:
            await asyncio.wait([self._task])

    def stop(self) -> None:
        """Interrupt the turn, without waiting for it to end."""
        if self._task:
            self._is_interrupted = True
            self._task.cancel()
        elif self._log.history.is_busy:
            self._loop.end("interrupted")

    async def rewind(self, to: int, cut: int, *, files: bool, conversation: bool) -> dict[str, object]:
        restored, kept = await self.context.checkpoints.restore(cut) if files else ([], [])
        kept_paths = [file["path"] for file in kept]
        self._log.append(
            {"type": "rewind", "to": to, "cut": cut, "files": files, "conversation": conversation, "kept": kept_paths}
        )
        self.context.reader.forget()
        if restored and not conversation:
            self.context.remind_model(f"The user has undone your recent changes to {', '.join(restored)}.")
        return {"restored": restored, "kept": kept}

    async def _call_tool(self, tool: str | Tool[Any], arguments: Mapping[str, object]) -> Result:
        return await self._pipeline.call(tool, arguments)

    def _start_turn(self, client: SessionClient) -> None:
        id = self.session.id
        view = self.session.view
        self.context.begin_turn(self._use_client(client))
        self._retries.cancel()
        self._is_interrupted = False
        self._loop.set_live_text("")
        view.begin_turn()
        view.join_capture(id)
        if prompts := sorted(self._log.history.queued, key=is_news):
            view.begin_captured_turn(id, prompts[0]["text"])
        for author in [id, *self._team.departed(id)]:
            if feedback := view.take_feedback(author):
                self.context.remind_model(feedback)
        self._task = asyncio.create_task(self._loop.run())
        self._task.add_done_callback(self._on_task_done)

    def _on_task_done(self, task: asyncio.Task[None]) -> None:
        self._task = None
        if task.cancelled():
            if self._is_interrupted:  # Otherwise the session was closed, and the turn stays open.
                self._conclude("interrupted", "")
            return
        error = task.exception()
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if error is None:
            self._conclude(None, "")
        elif isinstance(error, PillionError):
            self._conclude("error", str(error))
        else:
            log_failure("a turn", error)
            self._conclude("error", "the turn failed inside Pillion. See `pillion logs`.")

    def _conclude(self, outcome: str | None, why: str) -> None:
        """Store the turn's end, unless the loop has (no `outcome`), and go on to any prompt that waits.

        If the store has failed, the turn stays open until its end can be stored, or for a later daemon.
        """
        try:
            if outcome and self._log.history.is_busy:
                self._loop.end(outcome, why)
            self.proceed(self._opener)  # A prompt may have come just as the turn ended.
            self._end_bypass_if_left(self._access.driver)
        except PillionError as error:
            self._loop.set_live_text(f"This turn has stopped: {error}")
            self._log.notify()
            self._retries.later(_RETRY_EVERY, lambda: self._conclude(outcome, why))
        self.session.idle()


def _how_opened(log: Log) -> str:
    """The `source` that features are opened with."""
    if not log.seq:
        return "startup"
    return "fork" if log.history.is_fresh_fork else "resume"


def _missing_key_notice(client: SessionClient) -> str | None:
    """Why a turn cannot run yet for a client that brought no environment of its own, if it cannot."""
    borrowed = client.brought
    if not isinstance(borrowed, InheritedEnvironment):
        return None
    if has_credential(borrowed.environment) or login_file().exists():
        return None
    return (
        f"{WAITS_FOR_KEY} On the machine that has the files, run "
        f"`pillion attach {borrowed.row.id[:8]}` in a shell that has one. `pillion login` stores one for next time."
    )
