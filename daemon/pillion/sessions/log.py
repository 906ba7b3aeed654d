"""One session's log. An event is committed, and only then does anyone hear of it."""

import asyncio
import json
import time
from collections.abc import Mapping
from typing import Any

from pillion.errors import PillionError
from pillion.sessions.history import Event, History
from pillion.store.sessions import SessionTable
from pillion.tasks import Signal

_PAGE = 500


class Log:
    """The stored events of one session, and the `history` that they add up to."""

    history_type: type[History] = History

    def __init__(self, table: SessionTable, id: str) -> None:
        self.table = table
        self.id = id
        events = self.everything()
        self.seq = len(events)
        self.history = self.history_type(events)
        self.revision = time.time_ns() // 1000  # It differs from any that an earlier daemon gave out.
        self.appended: Signal[[Event]] = Signal()
        self._changed = asyncio.Event()

    def everything(self) -> list[Event]:
        return [json.loads(body) for body in self.table.events(self.id)]

    def after(self, seq: int) -> list[Event]:
        return [json.loads(body) for body in self.table.events(self.id, seq, _PAGE)] if seq < self.seq else []

    def append(self, type: str, /, **fields: object) -> Event:
        event: Event = {"seq": self.seq + 1, "at": time.time(), "type": type, **fields}
        is_busy = type == "prompt" or (self.history.is_busy and type != "turn_end")
        self.table.append(self.id, event["seq"], json.dumps(event), is_busy=is_busy)
        self.seq += 1
        if type == "rewind":
            self.history = self.history_type(self.everything())
        else:
            self.history.add(event)
        self.notify()
        self.appended(event)
        return event

    def notify(self) -> None:
        self.revision += 1
        self._changed.set()
        self._changed = asyncio.Event()

    async def wait_for_change(self) -> None:
        await self._changed.wait()

    async def ask(self, id: str, question: Mapping[str, object]) -> Event:
        """The answer. A question that was stored before a restart is not put twice."""
        if id not in self.history.questions:
            self.append("question", id=id, **question)
        while id not in self.history.answers:
            await self.wait_for_change()
        return self.history.answers[id]

    def answer(
        self,
        id: str,
        key: str,
        choice: str,
        text: str = "",
        answers: Mapping[str, Any] | None = None,
        by: str | None = None,
    ) -> None:
        if earlier := self.history.answers.get(id):
            if earlier["key"] != key:
                where = f", on {earlier['by']}" if earlier.get("by") else ""
                raise PillionError(f"that question was already answered ({earlier['choice']}{where}).")
            return
        self.append("answer", question=id, key=key, choice=choice, text=text, answers=dict(answers or {}), by=by)
