"""One turn: from a prompt until the model has nothing more to do."""

import time
import uuid
from collections.abc import Mapping
from dataclasses import asdict

from pillion.agent.context import Context
from pillion.agent.log import Log
from pillion.agent.model import ModelClient
from pillion.agent.options import Options
from pillion.agent.pipeline import Pipeline
from pillion.agent.prompts import SYSTEM, text_block
from pillion.agent.reply import Block, CallReady, Progress, Reply, Request, Retrying, TextDelta
from pillion.agent.tools.catalogue import schemas
from pillion.errors import PillionError

_CUT_SHORT = "Your last reply was cut off, and no call in it was run. Go on from there, in smaller steps."
_DEAD_ENDS = {
    "refusal": "the model declined to go on.",
    "model_context_window_exceeded": "the conversation no longer fits the model. Use /rewind or /clear.",
}


class Loop:
    def __init__(self, log: Log, pipeline: Pipeline, context: Context, client: ModelClient, options: Options) -> None:
        self.options = options
        self.live_text = ""
        self._log = log
        self._pipeline = pipeline
        self._context = context
        self._client = client
        self._system = "\n\n".join(filter(None, (SYSTEM, options.append_system_prompt)))
        self._tools = schemas(pipeline.tools.values())
        self._api_seconds = 0.0

    async def run(self, environment: Mapping[str, str]) -> None:
        """It goes by the log alone, so it also takes up a turn that a crash cut short."""
        self._pipeline.abandon("", started_only=True)
        while True:
            await self._pipeline.run_all()
            history, reply = self._log.history, self._log.history.last_reply
            stop_reason = reply["stop_reason"] if reply else None
            if stop_reason in _DEAD_ENDS:
                raise PillionError(_DEAD_ENDS[stop_reason])
            if reply and not history.queued and not history.calls and stop_reason not in ("max_tokens", "pause_turn"):
                return self.end("done")
            if self.options.max_turns and history.replies >= self.options.max_turns:
                return self.end("max_turns")
            if self.options.max_budget_usd and reply and reply["cost_usd"] is None:
                raise PillionError(f"the price of {reply['model']} is not known, so the budget cannot be kept.")
            if self.options.max_budget_usd and history.cost >= self.options.max_budget_usd:
                return self.end("max_budget")
            if stop_reason in ("max_tokens", "pause_turn"):
                self._context.notes.append(_CUT_SHORT if stop_reason == "max_tokens" else "Go on.")
            await self._speak()
            self._pipeline.results_sent()
            await self._listen(environment)

    def end(self, outcome: str, error: str = "") -> None:
        self._pipeline.discard_early()
        self._pipeline.abandon("Not run: the turn ended first.")
        history, reply = self._log.history, self._log.history.last_reply
        said = "\n\n".join(block["text"] for block in (reply["content"] if reply else ()) if block["type"] == "text")
        text, self.live_text = error or self.live_text or said, ""
        if history.queued and outcome != "interrupted" and history.replies:
            unsent = "\n".join(prompt["text"] for prompt in history.queued)
            self._log.append("notice", text=f"The turn ended before this was sent: {unsent}")
        if outcome == "interrupted":
            self._context.notes.append("The user interrupted your last turn.")
        self._log.append(
            "turn_end",
            outcome=outcome,
            text=text,
            turns=history.replies,
            cost_usd=history.cost,
            usage=dict(history.usage),
            denials=history.denials,
            api_seconds=self._api_seconds,
            stop_reason=reply["stop_reason"] if reply else None,
        )
        self._api_seconds = 0.0

    async def _speak(self) -> None:
        """Store the next message to the model: results first, as the API requires."""
        history = self._log.history
        prompts = list(history.queued)
        reminders, paths = await self._context.reminders(history.mode, [prompt["text"] for prompt in prompts])
        content = [history.results[call["id"]] for call in history.calls] + reminders
        content += [text_block(prompt["text"]) for prompt in prompts]
        if content:
            seqs = [prompt["seq"] for prompt in prompts]
            self._log.append("message", role="user", content=content, prompts=seqs, paths=list(map(str, paths)))

    async def _listen(self, environment: Mapping[str, str]) -> None:
        history = self._log.history
        request = Request(
            history.model, self._system, self._tools, tuple(history.messages), self.options.fallback_model
        )
        began = time.monotonic()
        try:
            reply = await self._client.reply(request, environment, self._progress)
        finally:
            self._api_seconds += time.monotonic() - began
        self.live_text = ""
        content = _keepable(reply)
        if (unique := _with_new_ids(content, history.call_ids)) != content:
            self._pipeline.discard_early()
        self._log.append("message", role="assistant", **asdict(reply) | {"content": unique})

    def _progress(self, progress: Progress) -> None:
        match progress:
            case TextDelta(text):
                self.live_text += text
                self._log.stir()
            case CallReady(block):
                self._pipeline.start_early(block)
            case Retrying():
                self.live_text = ""
                self._pipeline.discard_early()
                self._log.append("retry", **asdict(progress))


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
