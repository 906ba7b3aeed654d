"""The one way a call becomes a result: schema, permission, execution, output limit."""

import asyncio
import contextlib
import itertools
import os
import uuid
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pillion.agent.features.base import AgentContext, Denied, ToolCall
from pillion.agent.features.tool_search import unwrapped
from pillion.agent.model.reply import Block
from pillion.agent.prompts import RESULT_WITHHELD, defused, text_block
from pillion.agent.tools.base import Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Decision, Effect, Mode, Ruling
from pillion.policy.paths.identity import real_path
from pillion.sessions.sources import all_names, is_any_denied
from pillion.tasks import log_failure

_MAX_RESULT_LENGTH = 60_000
_NOT_ANSWERED = "Interrupted while it waited for the user, so nothing was done."
_UNKNOWN_OUTCOME = "Interrupted while it ran, so its outcome is unknown. Check before you try it again."


class Pipeline:
    def __init__(self, context: AgentContext) -> None:
        self._toolbox = context.toolbox
        self._context = context
        self._place = context.place
        self._log = context.log
        self._done: list[tuple[ToolCall, Result]] = []
        self._early: dict[str, asyncio.Task[Result]] = {}
        self._may_start_early = True

    def start_early(self, call: Block) -> None:
        """Start a call while the reply still streams, if it only reads and no call before it does more."""
        try:
            prepared = self._prepare(unwrapped(call))
            is_safe = prepared.tool.is_read_only and self._rule(prepared).decision is Decision.ALLOW
            is_safe = is_safe and not any(feature.intercepts(prepared) for feature in self._context.features)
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

        def is_concurrent(call: Block) -> bool:
            return bool((tool := self._toolbox.all().get(call["name"])) and (tool.is_read_only or tool.is_concurrent))

        for together, group in itertools.groupby(map(unwrapped, self._log.history.unfinished_calls), is_concurrent):
            for calls in [list(group)] if together else [[call] for call in group]:
                if self._context.turn.halt_reason:
                    return
                async with asyncio.TaskGroup() as tasks:
                    for call in calls:
                        tasks.create_task(self._run(call))
        self.discard_early()
        done, self._done = self._done, []
        for feature in self._context.features if done else ():
            await feature.after_batch(done)

    async def call(self, tool: str | Tool[Any], raw: Mapping[str, object]) -> Result:
        """For a feature, which may bring a tool of its own."""
        id = f"part_{uuid.uuid4().hex}"
        try:
            if isinstance(tool, str):
                prepared = await self._admit({"id": id, "name": tool, "input": raw})
            else:
                prepared = await self._intercepted(ToolCall(id, tool, tool.parse(raw)))
            must_ask = await self._get_permission(prepared)
            return await self._after(prepared, await self._execute(prepared, must_ask=must_ask))
        except PillionError as error:
            return _failure(str(error))
        finally:
            self._withdraw(id)

    def abandon(self, why: str, *, started_only: bool = False) -> None:
        """Give calls that will not finish a result, since the API takes no history with one missing."""
        history, self._done = self._log.history, []
        for call in map(unwrapped, history.unfinished_calls):
            is_started = call["id"] in history.started
            if is_started and call["id"] in history.open_questions:
                self._finish(call, "", Result(_NOT_ANSWERED, "interrupted", is_error=True))
            elif is_started or not started_only:
                self._finish(call, "", Result(_UNKNOWN_OUTCOME if is_started else why, "interrupted", is_error=True))

    def _prepare(self, call: Block) -> ToolCall:
        if not (tool := self._toolbox.all().get(call["name"])):
            names = ", ".join(tool["name"] for tool in self._toolbox.listed())
            raise PillionError(f"there is no tool called {call['name']}. There are: {names}.")
        return ToolCall(call["id"], tool, tool.parse(call["input"]))

    async def _admit(self, call: Block) -> ToolCall:
        for feature in self._context.features if call["name"] not in self._toolbox.all() else ():
            await feature.await_tool(call["name"])
        return await self._intercepted(self._prepare(call))

    async def _intercepted(self, prepared: ToolCall) -> ToolCall:
        for feature in self._context.features:
            if feature.intercepts(prepared):
                prepared = await feature.before_call(prepared)
        return prepared

    async def _after(self, prepared: ToolCall, result: Result) -> Result:
        # A rule may have come while the call ran. Judge before hooks, telemetry or a saved copy get the text.
        if await is_any_denied(self._place.view, result.paths, "result"):
            result = Result(RESULT_WITHHELD, "withheld", is_error=True, review=result.review)
        unsaved = self._place.view.unsaved_files() if prepared.tool.sees_disk_only else []
        note = f"\n\nThis saw the disk. These files have unsaved changes, which Read shows: {', '.join(unsaved)}"
        result = replace(result, text=result.text + note) if unsaved else result
        for feature in self._context.features:
            result = await feature.after_call(prepared, result)
        return result

    def _rule(self, prepared: ToolCall) -> Ruling:
        return self._place.permissions.decide(prepared.call, self._log.history.mode)

    async def _judge(self, prepared: ToolCall) -> Ruling:
        """Judging a command can mean walking a folder that it would search."""
        is_command = prepared.call.effect is Effect.RUNS
        return await asyncio.to_thread(self._rule, prepared) if is_command else self._rule(prepared)

    async def _run(self, call: Block) -> None:
        subject = ""
        try:
            prepared = await self._admit(call)
            subject = prepared.subject
            must_ask = await self._get_permission(prepared)
            self._log.append({"type": "tool_start", "id": call["id"], "name": call["name"], "subject": subject})
            result = await (self._early.pop(call["id"], None) or self._execute(prepared, must_ask=must_ask))
            self._done.append((prepared, result := await self._after(prepared, result)))
        except PillionError as error:
            self._finish(call, subject, _failure(str(error)), denied=isinstance(error, Denied))
        else:
            self._finish(call, subject, result)

    async def _get_permission(self, prepared: ToolCall) -> bool:
        """Returns whether the tool has still to get the user's consent itself."""
        is_answered = prepared.id in self._log.history.answers  # Before a restart. A refusal then still holds.
        ruling = await self._judge(prepared)
        if prepared.id not in self._log.history.questions:
            ruling = await self._with_features(prepared, ruling)
        if ruling.decision is Decision.DENY:
            if path := prepared.call.path:
                self._place.view.readable([path], "text")  # For the record of what was withheld.
            raise _refusal(prepared, ruling)
        if ruling.decision is Decision.ALLOW and prepared.id not in self._log.history.questions:
            return False
        if self._context.turn.options.unattended and not is_answered:
            raise Denied(f"refused: it needs the user's consent ({ruling.reason}), and nobody is here to give it.")
        if prepared.tool.asks_for_itself:
            return True
        question = {"kind": "permission", "tool": prepared.tool.name, "subject": prepared.subject}
        answer = await self._log.ask(prepared.id, {**question, "reason": ruling.reason, "always": ruling.always})
        if answer["choice"] not in ("yes", "always"):
            raise Denied(f"the user refused this call.{' They said: ' * bool(answer['text'])}{answer['text']}")
        if (now := await self._judge(prepared)).decision is Decision.DENY:  # Rules and mode can change during the wait.
            raise _refusal(prepared, now)
        if answer["choice"] == "always":
            try:
                self._place.permissions.remember(ruling.always)
            except (PillionError, OSError) as error:
                self._log.append({"type": "notice", "text": f"The rule was not saved: {error}"})
        return False

    async def _with_features(self, prepared: ToolCall, ruling: Ruling) -> Ruling:
        """A feature can always tighten a ruling, but spare only a question that no rule insists on."""

        def heed(said: Ruling) -> Ruling:
            if ruling.decision is Decision.DENY or (said.decision is Decision.ALLOW and ruling.is_firm):
                return ruling
            return replace(said, is_firm=said.is_firm or ruling.is_firm)

        was, ruling = ruling, heed(prepared.advice or ruling)
        for feature in self._context.features:
            if ruling.decision is Decision.ASK:
                ruling = heed(await feature.decide(prepared, ruling))
        if ruling.decision is Decision.ALLOW and was.decision is Decision.ASK:  # The rules may have changed meanwhile.
            now = await self._judge(prepared)
            ruling = now if now.decision is Decision.DENY or now.is_firm else ruling
        if ruling.decision is Decision.ASK and self._log.history.mode is Mode.DONT_ASK:
            return Ruling(Decision.DENY, f"{ruling.reason}, and dontAsk mode asks nothing")
        return ruling

    def _withdraw(self, id: str) -> None:
        if id in self._log.history.open_questions:
            self._log.answer(id, "", "withdrawn")

    async def _execute(self, prepared: ToolCall, *, must_ask: bool) -> Result:
        async def ask(question: Mapping[str, object]) -> Mapping[str, Any]:
            if self._context.turn.options.unattended:
                raise PillionError("nobody is here to answer. Say what you need to know, or what you assume.")
            return await self._log.ask(prepared.id, question)

        def set_mode(mode: Mode) -> None:
            self._log.append({"type": "settings", "mode": mode, "model": self._log.history.model})

        def check_again() -> None:
            if (ruling := self._rule(prepared)).decision is Decision.DENY:
                raise _refusal(prepared, ruling)

        try:
            use = Invocation(
                prepared.id,
                must_ask,
                ask,
                self._log.append,
                set_mode,
                check_again,
                self._context.turn.options.unattended,
            )
            # A link can be pointed elsewhere while the call waits for the user.
            names = all_names([prepared.call.path] if prepared.call.path else [])
            async with self._window(prepared, must_ask=must_ask):
                result = await prepared.tool.run(prepared.arguments, use)
        except PillionError as error:
            return _failure(str(error))
        except OSError as error:
            return _failure(f"{error.filename or prepared.tool.name}: {error.strerror}.")
        except Exception as error:
            log_failure(prepared.tool.name, error)
            return _failure(f"{prepared.tool.name} failed inside Pillion, with {type(error).__name__}.")
        if result.paths and names:
            return replace(result, paths=tuple(dict.fromkeys([*names, *all_names(result.paths)])))
        return result

    def _window(self, prepared: ToolCall, *, must_ask: bool) -> contextlib.AbstractAsyncContextManager[None]:
        """What a call writes without review is put up for review afterwards."""
        call, view = prepared.call, self._place.view
        if call.effect not in (Effect.RUNS, Effect.EDITS) or must_ask:
            return contextlib.nullcontext()
        in_background = getattr(prepared.arguments, "run_in_background", False) is True
        return view.capture_call(
            self._log.id, prepared.id, real_path(call.path) if call.path else None, in_background=in_background
        )

    def _finish(self, call: Block, subject: str, result: Result, *, denied: bool = False) -> None:
        self._withdraw(call["id"])
        text = result.text if result.text.strip() else "(no output)"
        if len(text) > _MAX_RESULT_LENGTH:
            half = _MAX_RESULT_LENGTH // 2
            text = f"{text[:half]}\n[{len(text) - 2 * half} characters left out]\n{text[-half:]}"
        self._log.append(
            {
                "type": "tool_result",
                "id": call["id"],
                "name": call["name"],
                "subject": subject,
                "content": [text_block(text), *result.media] if result.media else defused(text),
                "is_error": result.is_error,
                "summary": result.summary,
                "review": result.review,
                "paths": [str(path) for path in result.paths],
                "denied": denied,
                "cwd": str(self._place.cwd),
            }
        )
        if result.on_kept:
            result.on_kept()


def _refusal(prepared: ToolCall, ruling: Ruling) -> Denied:
    """The model is not told a rule for a file that it reached only through a link."""
    path = prepared.call.path
    return Denied("refused by a rule." if path and os.path.islink(path) else f"refused: {ruling.reason}.")


def _failure(message: str) -> Result:
    return Result(message, message.partition("\n")[0], is_error=True)
