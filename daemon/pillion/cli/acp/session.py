"""An editor's place in one session. It sees every turn, whoever began it."""

import asyncio
import contextlib
from collections.abc import Callable
from concurrent.futures import CancelledError, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any

from acp import Client, RequestError, schema
from pydantic import ValidationError

from pillion.cli.acp.questions import QuestionDialog, Unanswered
from pillion.cli.acp.selectors import Selectors
from pillion.cli.acp.updates import Updates
from pillion.cli.tui.feed import Feed
from pillion.client.channel import PAGE, Channel, Event, Live, new_key
from pillion.client.events import still_counting
from pillion.errors import PillionError
from pillion.tasks import Tasks, log_failure
from pillion.text.display import fenced

_STOP_REASONS: dict[str, schema.StopReason] = {
    "interrupted": "cancelled",
    "max_turns": "max_turn_requests",
    "max_tokens": "max_tokens",
    "max_budget": "max_turn_requests",
}


@dataclass
class _Prompt:
    end: "asyncio.Future[Event]"
    seq: int | None = None  # Once the log has shown it.
    was_taken: bool = False
    is_cancelled: bool = False


class AcpSession:
    def __init__(self, channel: Channel, editor: Client) -> None:
        self.id = channel.id
        self.selectors = Selectors(channel.session["mode"], channel.session["model"])
        self._channel = channel
        self._editor = editor
        self._loop = asyncio.get_running_loop()
        self._errands = ThreadPoolExecutor(1)  # Calls go in order, so that a cancel cannot overtake its prompt.
        self._tasks = Tasks()
        self._flushing = asyncio.Lock()
        self._updates = Updates(channel.session["cwd"], self.selectors)
        self._after: int = channel.session["seq"]
        self._has_title = bool(channel.session["title"])
        self._feed: Feed | None = None
        self._prompts: dict[str, _Prompt] = {}
        self._questions: dict[str, Event] = {}
        self._asking: dict[str, asyncio.Task[None]] = {}
        self._after_flush: list[Callable[[], object]] = []

    async def catch_up(self, *, aloud: bool) -> None:
        """Go through the log so far. Even in silence, that finds the questions which are still open."""
        log = await self._loop.run_in_executor(self._errands, lambda: list(self._channel.log()))
        self._after = log[-1]["seq"] if log else 0
        for event in still_counting(log):
            if aloud and event["type"] == "tool_result" and event["review"]:
                with contextlib.suppress(PillionError):  # Old reviews are pruned.
                    event["report"] = await self.call("reviews/show", id=event["review"])
            if event["type"] not in ("settings", "retry") or event["seq"] > self._channel.session["seq"]:
                self._take(event)
            if aloud:
                await self._flush()
        self._updates.keep_only(self._questions)

    def follow(self) -> None:
        self._updates.offer(self._channel.session["commands"])
        self._feed = Feed(self._channel.twin(), self._after, self._post, self._show, self._lost)

    def close(self) -> None:
        if self._feed:
            self._feed.close()
        self._tasks.cancel()
        self._channel.close()
        self._errands.shutdown(wait=False)
        for prompt in self._prompts.values():
            _settle(prompt.end, {"outcome": "interrupted", "stop_reason": None})

    def call(self, method: str, *, wake: bool = True, **params: object) -> "asyncio.Future[Any]":
        return self._loop.run_in_executor(self._errands, partial(self._channel.call, method, wake=wake, **params))

    async def prompt(self, text: str) -> schema.StopReason:
        key = new_key()
        prompt = self._prompts[key] = _Prompt(self._loop.create_future())
        try:
            await self.call("sessions/prompt", id=self.id, text=text, key=key)
            end = await prompt.end
        finally:
            del self._prompts[key]
        if prompt.is_cancelled:
            return "cancelled"
        if end["stop_reason"] == "refusal":
            return "refusal"
        if end["outcome"] == "error":
            raise PillionError(end["text"])
        return _STOP_REASONS.get(end["outcome"], "end_turn")

    async def cancel(self) -> None:
        for prompt in self._prompts.values():
            prompt.is_cancelled = True
        with contextlib.suppress(PillionError):  # The daemon was stopped, and the turn with it.
            await self.call("sessions/interrupt", wake=False, id=self.id)

    async def choose(self, *, mode: str | None = None, model: str | None = None) -> None:
        before = self.selectors.mode, self.selectors.model
        await self.call("sessions/set", id=self.id, mode=mode, model=model)
        if (self.selectors.mode, self.selectors.model) == before:  # The log has not told of it yet.
            self.selectors.mode, self.selectors.model = mode or before[0], model or before[1]

    def _post(self, action: Callable[[], object]) -> None:
        """The feed's thread waits here, so an editor that reads slowly falls behind in the log and not in memory."""

        async def act() -> None:
            try:
                action()
                await self._flush()
            except ConnectionError:
                raise
            except Exception as error:  # It would end the feed, and leave the editor waiting for ever.
                log_failure("an update", error)
                self._lost(PillionError(f"this turn cannot be shown here. Try `pillion attach {self.id[:8]}`."))

        with contextlib.suppress(RuntimeError, CancelledError, ConnectionError):  # The editor has gone.
            asyncio.run_coroutine_threadsafe(act(), self._loop).result()

    async def _flush(self) -> None:
        then, self._after_flush = self._after_flush, []
        async with self._flushing:
            for update in self._updates.drain():
                await self._editor.session_update(session_id=self.id, update=update)
        for action in then:
            action()

    def _show(self, events: list[Event], live: Live) -> None:
        for event in events:
            self._take(event)
        if len(events) < PAGE:  # Otherwise `live` is ahead of them.
            self._updates.show_live(live)
            self._after_flush.append(partial(self._ask, live["questions"]))

    def _lost(self, error: PillionError) -> None:
        for prompt in self._prompts.values():
            _settle(prompt.end, {"outcome": "error", "text": str(error), "stop_reason": None})

    def _take(self, event: Event) -> None:
        is_awaited = False
        for key, prompt in self._prompts.items():
            if event["type"] == "prompt" and event["key"] == key:
                prompt.seq, is_awaited = event["seq"], True
            elif prompt.seq in event.get("prompts", ()):
                prompt.was_taken = is_awaited = True
            # A turn that was already running can finish before it takes our prompt.
            elif event["type"] == "turn_end" and prompt.seq and (prompt.was_taken or event["outcome"] != "done"):
                is_awaited = True
                self._after_flush.append(partial(_settle, prompt.end, event))
        self._updates.take(event, is_awaited=is_awaited)
        if event["type"] == "prompt" and not self._has_title:
            self._has_title = True
            self._tasks.start(self._entitle())
        elif event["type"] == "tool_result" and event.get("report") and self._feed:
            self._tasks.start(self._tell_of_conflicts(event["report"]["path"]))
        elif event["type"] == "question":
            self._questions[event["id"]] = event
        elif event["type"] == "answer":
            self._questions.pop(event["question"], None)

    async def _entitle(self) -> None:
        with contextlib.suppress(PillionError):
            read = await self.call("sessions/read", id=self.id, after=2**62)
            await self._editor.session_update(session_id=self.id, update=schema.SessionInfoUpdate(title=read["title"]))

    async def _tell_of_conflicts(self, path: str) -> None:
        with contextlib.suppress(PillionError):
            for review in await self.call("reviews/list", wake=False):
                if (review["kind"], review["path"]) == ("conflict", path):
                    what = f"{review['name']} has a conflict, and both sides are kept."
                    self._updates.remark(fenced(f"{what} Answer review {review['id']} with `pillion review`."))
            await self._flush()

    def _ask(self, open_ids: list[str]) -> None:
        for id in self._asking.keys() - open_ids:  # It was answered elsewhere. The SDK takes the request back.
            self._asking.pop(id).cancel()
        for id in open_ids:
            if id in self._questions and id not in self._asking:
                self._asking[id] = self._tasks.start(self._put(self._questions[id]))

    async def _put(self, event: Event) -> None:
        try:
            with contextlib.suppress(Unanswered, RequestError, ValidationError, ConnectionError):
                await QuestionDialog(event, self.id, self._editor, self.call).put()
        except PillionError as error:  # Such as a late answer. What is still open is put again at the next news.
            self._asking.pop(event["id"], None)
            self._updates.remark(str(error))
            await self._flush()


def _settle(end: "asyncio.Future[Event]", event: Event) -> None:
    if not end.done():
        end.set_result(event)
