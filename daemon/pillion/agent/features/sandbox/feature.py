"""Runs a session's shell commands in the sandbox, and spares the user the questions that it makes needless."""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from pillion.agent.features.base import AgentContext, Command, Feature, Reminder, ToolCall
from pillion.agent.tools.base import Result
from pillion.agent.tools.jobs import Launch
from pillion.agent.tools.shell import Bash, BashInput, TaskOutput
from pillion.errors import PillionError
from pillion.policy.calls import Decision, Ruling
from pillion.policy.sandbox.settings import SandboxSettings
from pillion.process import ChildProcess

if TYPE_CHECKING:
    from pillion.agent.features.sandbox.runner import SandboxRunner

_MAX_REPORTED = 10
_BRIEFING = (
    "Shell commands run in a sandbox. They can write only in the working directories and $TMPDIR, cannot open denied "
    "files or Unix sockets, and can reach only these hosts, by HTTP proxy: {}. A server is reachable only from the "
    "command that started it. If the sandbox stops something that the task needs, tell the user; do not work round it."
)


class Sandbox(Feature):
    """Starts every shell command of one session, inside the sandbox if the settings say so, and offers `/sandbox`.

    A command that was allowed only because it would be confined never runs outside the sandbox.
    """

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        context.tool_context.jobs.launch = self._launch
        self._runner: SandboxRunner | None = None
        self._spared: set[str] = set()  # Commands that nobody was asked about, because they would be confined.
        self._has_failed = False  # The last attempt to start the sandbox failed.
        self._notices: list[str] = []  # What the user and the model have yet to be told, such as a blocked host.

    def commands(self) -> Mapping[str, Command]:
        return {"sandbox": Command("show what shell commands can reach", self._describe)}

    async def begin_turn(self) -> None:
        self._spared.clear()
        if notices := self._flush_notices():
            self.context.remind_model(notices)

    async def topics(self) -> Mapping[str, Reminder]:
        book = self.context.tool_context.permissions.readable_book()
        if not book:
            return {}
        settings = SandboxSettings(book)
        for entry in settings.entries:
            if entry.fault and entry.is_supported:
                self.context.warn_user(f"{entry.where}: {entry.fault}.", once=True)
        if origin := settings.overruled_by:
            self.context.warn_user(f"{origin} turns off the sandbox, which your own settings turn on.", once=True)
        is_unconfined = not settings.is_on or (self._has_failed and not settings.switch("failIfUnavailable", True))
        return {"sandbox": Reminder("" if is_unconfined else _BRIEFING.format(_domains(settings)))}

    async def decide(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        arguments = prepared.arguments
        if not (isinstance(arguments, BashInput) and ruling.is_containable) or self._has_failed:
            return ruling
        settings = self._settings()
        if not settings.spares_questions or settings.excludes(arguments.command, self.context.tool_context.cwd):
            return ruling
        self._spared.add(arguments.command)
        return Ruling(Decision.ALLOW, "it runs in the sandbox")

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        notices = self._flush_notices() if isinstance(prepared.tool, Bash | TaskOutput) else ""
        return replace(result, text=f"{result.text}\n{notices}") if notices else result

    def close(self) -> None:
        if self._runner:
            self._runner.close()

    def _settings(self) -> SandboxSettings:
        return SandboxSettings(self.context.tool_context.permissions.book())

    async def _launch(self, launch: Launch) -> ChildProcess:
        settings = self._settings()
        is_spared = launch.command in self._spared
        self._spared.discard(launch.command)
        if not (is_spared or settings.is_on):
            return await launch.start()
        if not is_spared and settings.excludes(launch.command, launch.cwd):
            self._add_notice("That command is in sandbox.excludedCommands, so it ran outside the sandbox.")
            return await launch.start()
        from pillion.agent.features.sandbox.runner import SandboxRunner, Unavailable

        self._runner = self._runner or SandboxRunner(
            self._settings, self._add_notice, lambda text: self.context.warn_user(text, once=True)
        )
        try:
            child = await self._runner.start(launch, settings)
        except Unavailable as error:
            self._has_failed = True
            self.context.warn_user(f"The sandbox is on, but cannot start: {error}", once=True)
            if settings.switch("failIfUnavailable", True):
                raise PillionError(f"the command was not run, since the sandbox cannot start: {error}") from None
            if is_spared:
                raise PillionError("the sandbox cannot start. Call again, to run the command without it.") from None
            self._add_notice("That command ran with no sandbox, since sandbox.failIfUnavailable is false.")
            return await launch.start()
        self._has_failed = False
        return child

    def _add_notice(self, text: str) -> None:
        if text not in self._notices and len(self._notices) < _MAX_REPORTED:
            self._notices.append(text)

    def _flush_notices(self) -> str:
        """Show the waiting notices to the user, and return them as text for the model."""
        notices = self._notices
        self._notices = []
        for text in notices:
            self.context.warn_user(text)
        return "\n".join(notices)

    async def _describe(self, _: str) -> None:
        settings = self._settings()
        if not settings.is_on:
            self.context.emit_output(
                'The sandbox is off. To turn it on, add "sandbox": {"enabled": true} to your settings.'
            )
            return
        writable = [*map(str, settings.book.working_folders()), *settings.listed("filesystem.allowWrite")]
        rows = {
            "Writable": ", ".join([*dict.fromkeys(writable), "$TMPDIR"]),
            "Hosts": _domains(settings),
            "Excluded": ", ".join(settings.listed("excludedCommands")) or "none",
            "Questions": "spared for what it contains" if settings.spares_questions else "as without it",
        }
        state = "The sandbox is on, but could not start last time" if self._has_failed else "The sandbox is on"
        self.context.emit_output("\n".join([f"{state}.", *(f"{name:10} {value}" for name, value in rows.items())]))


def _domains(settings: SandboxSettings) -> str:
    return ", ".join(dict.fromkeys(settings.domains(Decision.ALLOW))) or "none"
