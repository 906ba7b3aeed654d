"""One session while it is loaded: its turn, and what clients can do to it."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from pillion.agent.features.base import AgentContext
from pillion.agent.features.registry import FEATURES
from pillion.agent.features.teams.team import Team
from pillion.agent.loop import Loop
from pillion.agent.model.client import DEFAULT_MODEL, ModelClient, resolve_model
from pillion.agent.pipeline import Pipeline
from pillion.agent.prompt_expansion import commands
from pillion.agent.prompts import SYSTEM
from pillion.agent.reminder_builder import ReminderBuilder
from pillion.agent.toolbox import Toolbox
from pillion.agent.tools.base import Result, ToolContext
from pillion.errors import PillionError
from pillion.policy.calls import Call, Decision, Effect, Mode
from pillion.policy.permissions import Permissions
from pillion.sessions.client import SessionClient
from pillion.sessions.history import cut_for, effective, is_news
from pillion.sessions.log import Log
from pillion.sessions.options import Options
from pillion.sessions.sources import all_names, now_denied
from pillion.store.sessions import SessionRow, SessionTable
from pillion.tasks import Tasks, log_failure
from pillion.text.content import well_formed
from pillion.workspace.editor_context import Mention
from pillion.workspace.view import AgentView

_MAX_TITLE_LENGTH = 60
_RETRY_EVERY = 1.0
_CHOICES = {"permission": ("yes", "always", "no"), "choices": ("yes", "no"), "plan": ("yes", "always", "no")}


class Session:
    def __init__(
        self,
        row: SessionRow,
        table: SessionTable,
        view: AgentView,
        client: ModelClient,
        first: SessionClient,
        team: Team,
    ) -> None:
        self.id, self.root, self.cwd, self.title = row.id, row.root, row.cwd, row.title
        self.parent = row.parent
        self.log = Log(table, row.id)
        self.clients: list[SessionClient] = []
        self.on_idle: Callable[[], None] = lambda: None
        self._view = view
        self._source = "startup" if not self.log.seq else "fork" if self.log.history.is_fresh_fork else "resume"
        self._persistent_options = first.options.lasting(
            Options.model_validate_json(row.options) if self.log.seq else first.options, row.cwd
        )
        self._place = ToolContext(view, row.cwd, self._permissions(first), session=row.id)
        self.context = context = AgentContext(self._place, self.log, client)
        self._driver: SessionClient = first
        self._join_team(team)
        self._use_client(first)
        context.features = [kind(context) for kind in FEATURES]
        self._toolbox = context.toolbox = Toolbox(context, self._persistent_options.tools)
        if not row.parent:  # An agent's file may name tools that we do not have.
            self._toolbox.check()
        self._place.cwd = Path(self.log.history.cwd or row.cwd)
        self._pipeline = Pipeline(context)
        context.call = self._pipeline.call
        self._reminders = ReminderBuilder(context, self._attach_file)
        context.system = "\n\n".join(filter(None, (SYSTEM, self._persistent_options.append_system_prompt)))
        self._loop = Loop(context, self._pipeline, self._reminders)
        self._turn: asyncio.Task[None] | None = None
        self._opener: SessionClient | None = None  # Whose prompt began the open turn.
        self._is_interrupted = False
        self._rewinding = asyncio.Lock()
        self._retries = Tasks()
        view.context_changed.connect(self.log.notify)
        view.mentioned.connect(self._mentioned)
        for feature in context.features:
            self.log.appended.connect(feature.on_event)
            feature.open(self._source)

    @property
    def is_running(self) -> bool:
        return self._turn is not None

    @property
    def is_working(self) -> bool:
        """Whether it, or one of its subagents, is in a turn."""
        return self.log.history.is_busy or bool(self.context.team.running)

    @property
    def state(self) -> str:
        history = self.log.history
        is_stalled = history.is_busy and not self._turn
        return "waiting" if history.open_questions or is_stalled else "running" if history.is_busy else "idle"

    @property
    def tools(self) -> list[str]:
        return [tool["name"] for tool in self._toolbox.listed()]

    @property
    def commands(self) -> list[dict[str, object]]:
        found = commands(self.context).items()
        return [
            {"name": name, "description": one.description, "hint": one.hint, "is_skill": one.is_skill}
            for name, one in found
        ]

    async def prepare(self) -> None:
        for feature in self.context.features:
            await feature.prepare()

    def live(self) -> dict[str, object]:
        return {
            "revision": self.log.revision,
            "state": self.state,
            "text": self._loop.live_text,
            "selection": self._view.selection_chip(),
            "questions": self.log.history.open_questions,
        } | {name: value for feature in self.context.features for name, value in feature.live().items()}

    def attach(self, client: SessionClient) -> Mode:
        """Returns the mode of this client's turns. Its denials stay with the session, and its grants do not."""
        history, options, is_first = self.log.history, client.options, not self.clients and not self.is_running
        self._persistent_options = options.lasting(self._persistent_options, self.cwd)
        self.log.table.describe(self.id, options=self._persistent_options.model_dump_json())
        self._place.permissions.tighten(self._permissions(self._driver))
        permissions = self._permissions(client)
        if self._driver not in self.clients and not self.is_working:
            self._driver = client  # The grants of a client that has left end with its work.
        self.clients.append(client)
        is_stale_bypass = is_first and not history.is_busy and history.session_mode is Mode.BYPASS
        mode = permissions.default_mode() if not history.model or is_stale_bypass else None
        model = (
            options.model or history.model or client.environment.get("ANTHROPIC_MODEL") or permissions.setting("model")
        )
        self.set(
            mode if options.unattended else options.mode or mode, model if isinstance(model, str) else DEFAULT_MODEL
        )
        if is_first:
            self._warn_of_denied_files()
        self._start_turn(client)
        self.context.team.resume()
        return options.mode or history.mode

    def detach(self, client: SessionClient) -> None:
        self.clients.remove(client)
        self._end_bypass_if_left(client)

    def close(self) -> None:
        """Put the session away. A turn that is under way stays open in the log, and goes on at the next attach."""
        if self._turn:
            self._turn.cancel()
        self._retries.cancel()
        self._pipeline.discard_early()
        self._place.jobs.close()
        for feature in self.context.features:
            feature.close()
        self._view.capture.end_soon(self.id)
        self._view.leave()
        self.log.notify()

    def set(self, mode: Mode | None, model: str | None) -> None:
        history = self.log.history
        wanted = (mode or history.session_mode, resolve_model(model) if model else history.model)
        if wanted != (history.mode if mode else history.session_mode, history.model):
            self.log.append("settings", mode=wanted[0], model=wanted[1])

    def prompt(self, client: SessionClient, text: str, key: str) -> int:
        if not text.strip():
            raise PillionError("the prompt is empty.")
        if self._rewinding.locked():
            raise PillionError("the session is being rewound. Send that again.")
        if key not in self.log.history.prompt_keys:
            if client.options.unattended and self.is_running and self._driver is not client:
                raise PillionError(
                    f"that session is in the middle of a turn. Join it with `pillion attach {self.id[:8]}`."
                )
            mode = client.options.mode if client.options.unattended else None
            self._queue(client, text=well_formed(text), key=key, mode=mode, by=client.name)
            if not self.title:
                self.title = " ".join(well_formed(text[:1000]).split())[:_MAX_TITLE_LENGTH]
                self.log.table.describe(self.id, title=self.title)
            self._start_turn(client)
        return self.log.history.prompt_keys[key]

    def tell(
        self, sender: str | None, text: str, key: str, client: SessionClient | None = None, paths: Iterable[Path] = ()
    ) -> None:
        """A prompt that nobody typed. With no `client`, its turn runs as the last one did."""
        if key not in self.log.history.prompt_keys:
            by, held = client.name if client else None, list(map(str, paths))
            self._queue(client, text=well_formed(text), key=key, mode=None, by=by, sender=sender, paths=held)
        self._start_turn(client or self._driver)

    def answer(
        self, id: str, key: str, choice: str, text: str, answers: Mapping[str, Any], by: str | None = None
    ) -> None:
        if not (question := self.log.history.questions.get(id)):
            raise PillionError(f"there is no question {id}.")
        if question["kind"] == "review":
            raise PillionError(f"answer review {question['review']} itself.")
        if choice not in _CHOICES[question["kind"]] or (choice == "always" and not question.get("always", True)):
            raise PillionError(f"`{choice}` does not answer that question.")
        self.log.answer(id, key, choice, text, answers, by)
        self.retry()

    def retry(self) -> None:
        """A turn that waits for an environment may have one now."""
        self._start_turn(self._driver)

    async def interrupt(self) -> None:
        """With no turn to stop, it stops the subagents that work in the background."""
        if not self.log.history.is_busy and not self.parent:
            self.context.team.stop_all()
        self.stop()
        if self._turn:
            await asyncio.wait([self._turn])

    def stop(self) -> None:
        if self._turn:
            self._is_interrupted = True
            self._turn.cancel()
        elif self.log.history.is_busy:
            self._loop.end("interrupted")

    async def rewind(self, to: int, *, files: bool, conversation: bool) -> dict[str, object]:
        async with self._rewinding:
            if self.is_working:
                raise PillionError("a turn is under way. Interrupt it first.")
            events = effective(self.log.everything())
            if to not in [event["seq"] for event in events if event["type"] == "prompt"]:
                raise PillionError(f"event {to} is not a prompt of this conversation.")
            cut = cut_for(events, to)
            restored, kept = await self.context.checkpoints.restore(cut) if files else ([], [])
            left = [one["path"] for one in kept]
            self.log.append("rewind", to=to, cut=cut, files=files, conversation=conversation, kept=left)
        self.context.reader.forget()
        if restored and not conversation:
            self.context.remind_model(f"The user has undone your recent changes to {', '.join(restored)}.")
        return {"restored": restored, "kept": kept}

    def _queue(self, client: SessionClient | None, **prompt: object) -> None:
        if not self.log.history.is_busy:
            self._opener = client
        self.log.append("prompt", **prompt)

    def _join_team(self, team: Team) -> None:
        self.context.team = team
        team.led_by(self)

    def _permissions(self, client: SessionClient) -> Permissions:
        permissions, scope = client.permissions(self.root, self.cwd, self._persistent_options)
        permissions.open_workspaces = self._view.open_workspaces
        self._view.add_scopes([scope])
        return permissions

    async def _attach_file(self, path: Path, offset: int | None, limit: int | None) -> Result:
        """A prompt can hold pasted text, so a mention gets no more than Read would without asking."""
        if (
            self._place.permissions.decide(Call("Read", Effect.READS, path), self.log.history.mode).decision
            is not Decision.ALLOW
        ):
            self.log.append(
                "notice", text=f"{self._view.files.name(path)} was not attached: the agent may not read it."
            )
            raise PillionError("not allowed")
        result = await self.context.reader.text(path, offset, limit)
        if result.on_kept:
            result.on_kept()
        return replace(result, paths=all_names([path, *result.paths]))

    def _mentioned(self, mention: Mention) -> None:
        lines = f"#L{mention.lines[0] + 1}-{mention.lines[1] + 1}" if mention.lines else ""
        self._reminders.mentions.append(mention)
        self.log.append("notice", text=f"{self._view.files.name(mention.path)}{lines} goes with your next prompt.")

    def _warn_of_denied_files(self) -> None:
        if denied := now_denied(self._view, self.log.history.held, "earlier text"):
            names = ", ".join(sorted(map(self._view.files.name, denied)))
            text = f"This session already holds text from {names}, which a rule now denies. A new session would not."
            self.log.append("notice", text=text)

    def _end_bypass_if_left(self, client: SessionClient) -> None:
        """Bypass ends with the client that asked for it, or with that client's last turn."""
        is_gone = client not in self.clients and not self.log.history.is_busy
        if is_gone and client.options.mode is Mode.BYPASS and self.log.history.session_mode is Mode.BYPASS:
            self.set(Mode.DEFAULT, None)

    def _use_client(self, client: SessionClient) -> None:
        context, self._driver = self.context, client
        context.options, context.environment, context.turn_model, context.halted = (
            client.options,
            client.environment,
            None,
            None,
        )
        self._place.permissions = self._permissions(client)
        self._place.environment = {**client.environment, **self._place.permissions.variables()}

    def _start_turn(self, client: SessionClient) -> None:
        if self.log.history.is_busy and not self._turn:
            if obstacle := client.obstacle:
                self._driver = client
                self.context.warn_user(obstacle, once=True)
                return
            self._use_client(client)
            self._retries.cancel()
            self._is_interrupted, self._loop.live_text = False, ""
            self._view.begin_turn()
            self._view.capture.join(self.id, self._view.name, self._view.scopes)
            if prompts := sorted(self.log.history.queued, key=is_news):
                self._view.capture.begin_turn(self.id, prompts[0]["text"])
            for author in [self.id, *self.context.team.departed(self.id)]:
                if verdicts := self._view.take_feedback(author):
                    self.context.remind_model(verdicts)
            self._turn = asyncio.create_task(self._loop.run())
            self._turn.add_done_callback(self._turn_over)

    def _turn_over(self, turn: asyncio.Task[None]) -> None:
        self._turn = None
        if turn.cancelled() and not self._is_interrupted:
            return
        error = None if turn.cancelled() else turn.exception()
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if error and not isinstance(error, PillionError):
            log_failure("a turn", error)
            error = PillionError("the turn failed inside Pillion. See `pillion logs`.")
        self._conclude("error" if error else "interrupted" if turn.cancelled() else None, str(error or ""))

    def _conclude(self, outcome: str | None, why: str) -> None:
        """If the store has failed, the turn stays open until its end can be stored, or for a later daemon."""
        try:
            if outcome and self.log.history.is_busy:
                self._loop.end(outcome, why)
            self._start_turn(self._opener or self._driver)  # A prompt may have come just as the turn ended.
            self._end_bypass_if_left(self._driver)
        except PillionError as error:
            self._loop.live_text = f"This turn has stopped: {error}"
            self.log.notify()
            self._retries.later(_RETRY_EVERY, lambda: self._conclude(outcome, why))
        self.on_idle()
