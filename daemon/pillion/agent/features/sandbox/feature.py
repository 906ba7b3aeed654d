"""Shell commands under a sandbox."""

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
    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        context.place.jobs.launch = self._launch
        self._cell: SandboxRunner | None = None
        self._spared: set[str] = set()  # Commands that nobody was asked about, because they would be confined.
        self._has_failed = False
        self._news: list[str] = []

    def commands(self) -> Mapping[str, Command]:
        return {"sandbox": Command("show what shell commands can reach", self._describe)}

    async def begin_turn(self) -> None:
        self._spared.clear()
        if news := self._take_news():
            self.context.remind_model(news)

    async def topics(self) -> Mapping[str, Reminder]:
        if not (book := self.context.place.permissions.readable_book()):
            return {}
        confinement = SandboxSettings(book)
        for entry in confinement.entries:
            if entry.fault and entry.is_supported:
                self.context.warn_user(f"{entry.where}: {entry.fault}.", once=True)
        if origin := confinement.overruled_by:
            self.context.warn_user(f"{origin} turns off the sandbox, which your own settings turn on.", once=True)
        is_bare = not confinement.is_on or (self._has_failed and not confinement.switch("failIfUnavailable", True))
        return {"sandbox": Reminder("" if is_bare else _BRIEFING.format(_domains(confinement)))}

    async def decide(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        arguments = prepared.arguments
        if not (isinstance(arguments, BashInput) and ruling.is_containable) or self._has_failed:
            return ruling
        confinement = self._settings()
        if not confinement.spares_questions or confinement.excludes(arguments.command, self.context.place.cwd):
            return ruling
        self._spared.add(arguments.command)
        return Ruling(Decision.ALLOW, "it runs in the sandbox")

    async def after_call(self, prepared: ToolCall, result: Result) -> Result:
        news = self._take_news() if isinstance(prepared.tool, Bash | TaskOutput) else ""
        return replace(result, text=f"{result.text}\n{news}") if news else result

    def close(self) -> None:
        if self._cell:
            self._cell.close()

    def _settings(self) -> SandboxSettings:
        return SandboxSettings(self.context.place.permissions.book())

    async def _launch(self, launch: Launch) -> ChildProcess:
        confinement, is_spared = self._settings(), launch.command in self._spared
        self._spared.discard(launch.command)
        if not (is_spared or confinement.is_on):
            return await launch.start()
        if not is_spared and confinement.excludes(launch.command, launch.cwd):
            self._tell("That command is in sandbox.excludedCommands, so it ran outside the sandbox.")
            return await launch.start()
        from pillion.agent.features.sandbox.runner import SandboxRunner, Unavailable

        self._cell = self._cell or SandboxRunner(
            self._settings, self._tell, lambda text: self.context.warn_user(text, once=True)
        )
        try:
            child = await self._cell.start(launch, confinement)
        except Unavailable as error:
            self._has_failed = True
            self.context.warn_user(f"The sandbox is on, but cannot start: {error}", once=True)
            if confinement.switch("failIfUnavailable", True):
                raise PillionError(f"the command was not run, since the sandbox cannot start: {error}") from None
            if is_spared:
                raise PillionError("the sandbox cannot start. Call again, to run the command without it.") from None
            self._tell("That command ran with no sandbox, since sandbox.failIfUnavailable is false.")
            return await launch.start()
        self._has_failed = False
        return child

    def _tell(self, text: str) -> None:
        if text not in self._news and len(self._news) < _MAX_REPORTED:
            self._news.append(text)

    def _take_news(self) -> str:
        news, self._news = self._news, []
        for text in news:
            self.context.warn_user(text)
        return "\n".join(news)

    async def _describe(self, _: str) -> None:
        confinement = self._settings()
        if not confinement.is_on:
            self.context.emit_output(
                'The sandbox is off. To turn it on, add "sandbox": {"enabled": true} to your settings.'
            )
            return
        writable = [*map(str, confinement.book.working_folders()), *confinement.listed("filesystem.allowWrite")]
        rows = {
            "Writable": ", ".join([*dict.fromkeys(writable), "$TMPDIR"]),
            "Hosts": _domains(confinement),
            "Excluded": ", ".join(confinement.listed("excludedCommands")) or "none",
            "Questions": "spared for what it contains" if confinement.spares_questions else "as without it",
        }
        state = "The sandbox is on" + ", but could not start last time" * self._has_failed
        self.context.emit_output("\n".join([f"{state}.", *(f"{name:10} {value}" for name, value in rows.items())]))


def _domains(confinement: SandboxSettings) -> str:
    return ", ".join(dict.fromkeys(confinement.domains(Decision.ALLOW))) or "none"
