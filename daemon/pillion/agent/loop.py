"""One turn: from a prompt until the model has nothing more to do."""

import itertools
import time
import uuid
from dataclasses import asdict

from pillion.agent.features.base import AgentContext
from pillion.agent.features.compaction.feature import Compaction
from pillion.agent.model.failures import TooLong
from pillion.agent.model.reply import Block, CallReady, Progress, Reply, Request, Retrying, TextDelta
from pillion.agent.pipeline import Pipeline
from pillion.agent.prompt_expansion import expand_prompts
from pillion.agent.prompts import MESSAGE_WITHHELD, RESULT_WITHHELD, prompt_block
from pillion.agent.reminder_builder import ReminderBuilder
from pillion.errors import PillionError
from pillion.protocol.events import Event
from pillion.sessions.history import is_news
from pillion.sessions.sources import is_any_denied

_GO_ON = {
    "max_tokens": "Your last reply was cut off, and no call in it was run. Go on from there, in smaller steps.",
    "pause_turn": "Go on.",
    "model_context_window_exceeded": "Your last reply ran out of room, and no call in it was run. Go on from there.",
}
_MAX_COMPACTIONS = 2  # For one request.


class Loop:
    def __init__(self, context: AgentContext, pipeline: Pipeline, reminders: ReminderBuilder) -> None:
        self._live_text = ""
        self._context = context
        self._log = context.log
        self._pipeline = pipeline
        self._reminders = reminders
        self._api_seconds = 0.0

    @property
    def live_text(self) -> str:
        """The text of the reply that is streaming in."""
        return self._live_text

    def set_live_text(self, text: str) -> None:
        self._live_text = text

    async def run(self) -> None:
        """It goes by the log alone, so it also takes up a turn that a crash cut short."""
        context = self._context
        self._pipeline.abandon("", started_only=True)
        for feature in context.features:
            await feature.begin_turn()
        while True:
            await self._pipeline.run_all()
            prompts = await expand_prompts(context)
            history, reply = self._log.history, self._log.history.last_reply
            stop_reason = reply["stop_reason"] if reply else None
            if reply and stop_reason == "refusal":
                raise PillionError(f"the model declined to go on. {reply.get('explanation') or ''}".strip())
            if stop_reason in _GO_ON:
                context.remind_model(_GO_ON[stop_reason])
            elif not (self._has_work or (reply and await self._is_kept_going())):
                if self._has_work:  # It came while the features were asked.
                    continue
                return self.end("error", history.refusal) if history.refusal and not reply else self.end("done")
            if context.turn.halt_reason:
                return self.end("stopped", context.turn.halt_reason)
            if context.turn.options.max_turns and history.replies >= context.turn.options.max_turns:
                return self.end("max_turns")
            if context.turn.options.max_budget_usd and reply and reply["cost_usd"] is None:
                raise PillionError(f"the price of {reply['model']} is not known, so the budget cannot be kept.")
            spent = (context.parent or context).log.history
            if context.turn.options.max_budget_usd and spent.cost >= context.turn.options.max_budget_usd:
                return self.end("max_budget")
            if context.turn.options.max_tokens and spent.usage.total() >= context.turn.options.max_tokens:
                return self.end("max_tokens")
            await self._append_user_message(prompts)
            context.reader.unsent.clear()
            await self._request_with_compaction(TooLong("") if stop_reason == "model_context_window_exceeded" else None)

    async def _request_with_compaction(self, refusal: TooLong | None) -> None:
        for attempt in itertools.count():
            if await self._context.feature(Compaction).make_room(refusal):
                await self._append_user_message([])
            try:
                await self._request_reply()
                return
            except TooLong as error:
                if attempt == _MAX_COMPACTIONS:
                    raise
                refusal = error

    @property
    def _has_work(self) -> bool:
        history = self._log.history
        return bool(self._context.turn.halt_reason or history.queued or history.calls or history.is_awaiting_reply)

    async def _is_kept_going(self) -> bool:
        for feature in self._context.features:
            if not self._has_work and (reason := await feature.before_stop(self._said())):
                self._context.remind_model(reason)
                return True
        return False

    def _said(self) -> str:
        reply = self._log.history.last_reply
        return "\n\n".join(block["text"] for block in (reply["content"] if reply else ()) if block["type"] == "text")

    def end(self, outcome: str, error: str = "") -> None:
        self._pipeline.discard_early()
        self._pipeline.abandon("Not run: the turn ended first.")
        history, reply = self._log.history, self._log.history.last_reply
        text, self._live_text = error or self._live_text or self._said() or history.output, ""
        waiting = [prompt for prompt in history.queued if not is_news(prompt)]
        unsent = "\n".join(prompt["text"] for prompt in waiting)
        if unsent and outcome != "interrupted" and history.replies:
            paths = [name for prompt in waiting for name in prompt.get("paths", ())]
            self._log.append(
                {"type": "notice", "text": f"The turn ended before this was sent: {unsent}", "paths": paths}
            )
        if outcome == "interrupted":
            self._context.remind_model("The user interrupted your last turn.")
        self._log.append(
            {
                "type": "turn_end",
                "outcome": outcome,
                "text": text,
                "paths": history.refusal_paths if error == history.refusal else [],
                "turns": history.replies,
                "cost_usd": history.cost,
                "usage": dict(history.usage),
                "denials": history.denials,
                "api_seconds": self._api_seconds,
                "stop_reason": reply["stop_reason"] if reply else None,
            }
        )
        self._api_seconds = 0.0

    async def _append_user_message(self, prompts: list[Event]) -> None:
        """Store the next message to the model: results first, as the API requires."""
        history = self._log.history
        own = [prompt["text"] for prompt in prompts if not prompt.get("sender")]
        is_new = history.conversation.tools is None
        reminders, paths, told = await self._reminders.reminders(own, is_new=is_new)
        offer = {"tools": self._context.toolbox.listed()} if is_new else {}
        prompts = [await self._checked_prompt(prompt) for prompt in prompts]
        content = [await self._checked_result(call["id"]) for call in history.calls] + reminders
        content += map(prompt_block, prompts)
        if content or is_new:
            seqs = [prompt["seq"] for prompt in prompts]
            names = [*map(str, paths), *(name for prompt in prompts for name in prompt.get("paths", ()))]
            self._log.append(
                {
                    "type": "message",
                    "role": "user",
                    "content": content,
                    "prompts": seqs,
                    "paths": names,
                    "told": told,
                    **offer,
                }
            )

    async def _checked_result(self, id: str) -> Block:
        """A result as the model may have it now. It can have waited for a later call's question to be answered."""
        history = self._log.history
        if await is_any_denied(self._context.place.view, history.result_paths[id], "result"):
            return history.results[id] | {"content": RESULT_WITHHELD, "is_error": True}
        return history.results[id]

    async def _checked_prompt(self, prompt: Event) -> Event:
        """A prompt as the model may have it now. An agent's message can wait in the queue for a long time."""
        if await is_any_denied(self._context.place.view, prompt.get("paths", ()), "message"):
            return prompt | {"text": MESSAGE_WITHHELD, "paths": []}
        return prompt

    async def _request_reply(self) -> None:
        context, history = self._context, self._log.history
        messages = tuple(history.conversation.messages)
        request = Request(
            context.model, context.system, context.toolbox.listed(), messages, context.turn.options.fallback_model
        )
        began = time.monotonic()
        try:
            reply = await context.client.reply(request, context.turn.environment, self._progress)
        finally:
            self._api_seconds += time.monotonic() - began
        self._live_text = ""
        content = _keepable(reply)
        if (unique := _with_new_ids(content, history.call_ids)) != content:
            self._pipeline.discard_early()
        self._log.append({"type": "message", "role": "assistant", **(asdict(reply) | {"content": unique})})

    def _progress(self, progress: Progress) -> None:
        match progress:
            case TextDelta(text):
                self._live_text += text
                self._log.notify()
            case CallReady(block):
                self._pipeline.start_early(block)
            case Retrying():
                self._live_text = ""
                self._pipeline.discard_early()
                self._log.append({"type": "retry", **asdict(progress)})


def _keepable(reply: Reply) -> list[Block]:
    """A reply that stopped for any other reason may hold a call that only looks whole. The API refuses blank text."""
    blocks = [
        block
        for block in reply.content
        if (block["type"] != "tool_use" or reply.stop_reason == "tool_use")
        and (block["type"] != "text" or block["text"].strip())
    ]
    return blocks if any(block["type"] in ("text", "tool_use") for block in blocks) else []


def _with_new_ids(blocks: list[Block], used: set[str]) -> list[Block]:
    """Some gateways number their calls afresh in each reply, and consent to one call must not pass to another."""
    ids = [block["id"] for block in blocks if block["type"] == "tool_use"]
    if len(set(ids)) == len(ids) and used.isdisjoint(ids):
        return blocks
    return [block | {"id": f"call_{uuid.uuid4().hex}"} if block["type"] == "tool_use" else block for block in blocks]
