"""The one way a call becomes a result: schema, permission, execution, output limit."""

import asyncio
import contextlib
import itertools
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pydantic import ValidationError

from pillion.agent.log import Log
from pillion.agent.prompts import defused, text_block
from pillion.agent.reply import Block
from pillion.agent.tools.base import Input, Place, Result, Tool, Use
from pillion.errors import PillionError, describe_invalid
from pillion.policy.calls import Decision, Effect, Mode, Ruling
from pillion.policy.permissions import Permissions
from pillion.policy.spellings import real_path
from pillion.tasks import log_failure

_LONGEST_RESULT = 60_000
_NOT_ANSWERED = "Interrupted while it waited for the user, so nothing was done."
_UNKNOWN_OUTCOME = "Interrupted while it ran, so its outcome is unknown. Check before you try it again."


class _Denied(PillionError):
    pass


@dataclass(frozen=True, slots=True)
class Prepared:
    id: str
    tool: Tool[Any]
    arguments: Input


# Hooks. One that runs before a call may raise PillionError to stop it; permission is judged on what it returns.
Before = Callable[[Prepared], Awaitable[Prepared]]
After = Callable[[Prepared, Result], Awaitable[Result]]


class Pipeline:
    def __init__(self, tools: Sequence[Tool[Any]], place: Place, log: Log, permissions: Permissions) -> None:
        self.tools = {tool.name: tool for tool in tools}
        self.permissions = permissions
        self.is_unattended = False
        self.before: list[Before] = []
        self.after: list[After] = [self._name_unsaved_files]
        self._place = place
        self._log = log
        self._early: dict[str, asyncio.Task[Result]] = {}
        self._may_start_early = True

    def start_early(self, call: Block) -> None:
        """Start a call while the reply still streams, if it only reads and no call before it does more."""
        try:
            prepared = self._prepare(call)
            is_safe = prepared.tool.is_read_only and not self.before and self._rule(prepared).decision is Decision.ALLOW
        except PillionError:
            is_safe = False
        self._may_start_early &= is_safe
        if self._may_start_early:
            self._early[call["id"]] = asyncio.create_task(self._execute(prepared, must_ask=False))

    def discard_early(self) -> None:
        for task in self._early.values():
            task.cancel()
        self._early, self._may_start_early = {}, True

    async def run_all(self) -> None:
        """Finish the last reply's calls: those that only read side by side, and the rest in order."""

        def only_reads(call: Block) -> bool:
            return call["name"] in self.tools and self.tools[call["name"]].is_read_only

        for together, group in itertools.groupby(self._log.history.unfinished_calls, only_reads):
            for calls in [list(group)] if together else [[call] for call in group]:
                async with asyncio.TaskGroup() as tasks:
                    for call in calls:
                        tasks.create_task(self._run(call))
        self.discard_early()

    def results_sent(self) -> None:
        for tool in self.tools.values():
            tool.results_sent()

    def abandon(self, why: str, *, started_only: bool = False) -> None:
        """Give calls that will not finish a result, since the API takes no history with one missing."""
        history = self._log.history
        for call in history.unfinished_calls:
            is_started = call["id"] in history.started
            if is_started and call["id"] in history.open_questions:
                self._finish(call, "", Result(_NOT_ANSWERED, "interrupted", is_error=True))
            elif is_started or not started_only:
                self._finish(call, "", Result(_UNKNOWN_OUTCOME if is_started else why, "interrupted", is_error=True))

    def _prepare(self, call: Block) -> Prepared:
        if not (tool := self.tools.get(call["name"])):
            raise PillionError(f"there is no tool called {call['name']}. There are: {', '.join(self.tools)}.")
        try:
            return Prepared(call["id"], tool, tool.input.model_validate(call["input"]))
        except ValidationError as error:
            raise PillionError(f"invalid arguments: {describe_invalid(error)}") from None

    def _rule(self, prepared: Prepared) -> Ruling:
        return self.permissions.decide(prepared.tool.call(prepared.arguments), self._log.history.mode)

    async def _judge(self, prepared: Prepared) -> Ruling:
        """Judging a command can mean walking a folder that it would search."""
        is_command = prepared.tool.call(prepared.arguments).effect is Effect.RUNS
        return await asyncio.to_thread(self._rule, prepared) if is_command else self._rule(prepared)

    async def _run(self, call: Block) -> None:
        subject = ""
        try:
            prepared = self._prepare(call)
            for hook in self.before:
                prepared = await hook(prepared)
            subject = prepared.tool.subject(prepared.arguments)
            must_ask = await self._get_permission(prepared, subject)
            self._log.append("tool_start", id=call["id"], name=call["name"], subject=subject)
            result = await (self._early.pop(call["id"], None) or self._execute(prepared, must_ask=must_ask))
        except PillionError as error:
            self._finish(call, subject, _failure(str(error)), denied=isinstance(error, _Denied))
        else:
            self._finish(call, subject, result)

    async def _get_permission(self, prepared: Prepared, subject: str) -> bool:
        """Returns whether the tool has still to get the user's consent itself."""
        ruling = await self._judge(prepared)
        if ruling.decision is Decision.DENY:
            if path := prepared.tool.call(prepared.arguments).path:
                self._place.view.readable([path], "text")  # For the record of what was withheld.
            raise _refusal(prepared, ruling)
        is_answered = prepared.id in self._log.history.answers  # Before a restart. A refusal then still holds.
        if ruling.decision is Decision.ALLOW and not is_answered:
            return False
        if self.is_unattended and not is_answered:
            raise _Denied(f"refused: it needs the user's consent ({ruling.reason}), and nobody is here to give it.")
        if prepared.tool.asks_for_itself:
            return True
        question = {"tool": prepared.tool.name, "subject": subject, "reason": ruling.reason, "always": ruling.always}
        answer = await self._log.ask(prepared.id, {"kind": "permission", **question})
        if answer["choice"] not in ("yes", "always"):
            raise _Denied(f"the user refused this call.{' They said: ' * bool(answer['text'])}{answer['text']}")
        if (now := await self._judge(prepared)).decision is Decision.DENY:  # Rules and mode can change during the wait.
            raise _refusal(prepared, now)
        if answer["choice"] == "always":
            try:
                self.permissions.remember(ruling.always)
            except (PillionError, OSError) as error:
                self._log.append("notice", text=f"The rule was not saved: {error}")
        return False

    async def _execute(self, prepared: Prepared, *, must_ask: bool) -> Result:
        async def ask(question: Mapping[str, object]) -> Mapping[str, Any]:
            if self.is_unattended:
                raise PillionError("nobody is here to answer. Say what you need to know, or what you assume.")
            return await self._log.ask(prepared.id, question)

        def set_mode(mode: Mode) -> None:
            self._log.append("settings", mode=mode, model=self._log.history.model)

        def check_again() -> None:
            if (ruling := self._rule(prepared)).decision is Decision.DENY:
                raise _refusal(prepared, ruling)

        try:
            use = Use(prepared.id, must_ask, ask, self._log.append, set_mode, check_again, self.is_unattended)
            async with self._window(prepared, must_ask=must_ask):
                result = await prepared.tool.run(prepared.arguments, use)
            for hook in self.after:
                result = await hook(prepared, result)
        except PillionError as error:
            return _failure(str(error))
        except OSError as error:
            return _failure(f"{error.filename or prepared.tool.name}: {error.strerror}.")
        except Exception as error:
            log_failure(prepared.tool.name, error)
            return _failure(f"{prepared.tool.name} failed inside Pillion, with {type(error).__name__}.")
        return result

    def _window(self, prepared: Prepared, *, must_ask: bool) -> contextlib.AbstractAsyncContextManager[None]:
        """What a call writes without review is put up for review afterwards."""
        call, view = prepared.tool.call(prepared.arguments), self._place.view
        if call.effect not in (Effect.RUNS, Effect.EDITS) or must_ask:
            return contextlib.nullcontext()
        view.capture.join(self._log.id, view.name, view.scopes)
        in_background = getattr(prepared.arguments, "run_in_background", False) is True
        return view.capture.window(
            self._log.id, prepared.id, real_path(call.path) if call.path else None, in_background=in_background
        )

    async def _name_unsaved_files(self, prepared: Prepared, result: Result) -> Result:
        unsaved = self._place.view.unsaved_files() if prepared.tool.sees_disk_only else []
        note = f"\n\nThis saw the disk. These files have unsaved changes, which Read shows: {', '.join(unsaved)}"
        return replace(result, text=result.text + note) if unsaved else result

    def _finish(self, call: Block, subject: str, result: Result, *, denied: bool = False) -> None:
        if call["id"] in self._log.history.open_questions:
            self._log.answer(call["id"], "", "withdrawn")
        text = result.text if result.text.strip() else "(no output)"
        if len(text) > _LONGEST_RESULT:
            half = _LONGEST_RESULT // 2
            text = f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
        self._log.append(
            "tool_result",
            id=call["id"],
            name=call["name"],
            subject=subject,
            content=[text_block(text), *result.media] if result.media else defused(text),
            is_error=result.is_error,
            summary=result.summary,
            review=result.review,
            paths=[str(path) for path in result.paths],
            denied=denied,
            cwd=str(self._place.cwd),
        )
        if result.on_kept:
            result.on_kept()


def _refusal(prepared: Prepared, ruling: Ruling) -> _Denied:
    """The model is not told a rule for a file that it reached only through a link."""
    path = prepared.tool.call(prepared.arguments).path
    return _Denied("refused by a rule." if path and os.path.islink(path) else f"refused: {ruling.reason}.")


def _failure(message: str) -> Result:
    return Result(message, message.partition("\n")[0], is_error=True)
