"""Events for the user's own OpenTelemetry collector. Nothing is kept, loaded or sent unless they turn it on."""

import asyncio
import importlib
import time
from dataclasses import replace

from pillion.agent.features.base import AgentContext, Feature
from pillion.agent.features.telemetry import records
from pillion.agent.features.telemetry.config import read_config
from pillion.agent.features.telemetry.outbox import Outbox
from pillion.agent.features.telemetry.records import Record
from pillion.agent.features.tool_search import unwrapped
from pillion.errors import PillionError
from pillion.protocol.events import Event


class Telemetry(Feature):
    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._outbox: Outbox | None = None
        self._is_uncounted = False
        self._is_closed = False
        self._began: dict[str, float] = {}

    def open(self, source: str) -> None:
        self._is_uncounted = source != "resume" and not self.context.parent

    async def begin_turn(self) -> None:
        """Each turn goes by the environment of the client that asked for it."""
        earlier, self._outbox = self._outbox, None
        try:
            if not (config := read_config(self.context.place.environment)) or not config.targets:
                return
            await asyncio.to_thread(importlib.import_module, "pillion.agent.features.telemetry.otlp")
        except ImportError:
            self._complain("Telemetry is off: Pillion was installed without its `telemetry` extra.")
        except PillionError as error:
            self._complain(f"Telemetry is off: {error}")
        else:
            is_same = earlier and earlier.config == config
            # The proxy is the client's own, since a repository's `env` could name another.
            self._outbox = earlier if is_same else Outbox(config, self.context.turn.environment, self._complain)
            if self._is_uncounted:
                self._is_uncounted = False
                self._add(Record("session.count", time.time(), {}, 1))

    async def on_prompt(self, text: str) -> None:
        if self._outbox:
            self._add(records.of_prompt(text, time.time(), self._outbox.config))

    def on_event(self, event: Event) -> None:
        if not self._outbox:
            return
        for record in records.of_event(event):
            self._add(record)
        if event["type"] == "tool_start":
            self._began[event["id"]] = event["at"]
        elif event["type"] == "tool_result":
            for call in (unwrapped(one) for one in self.context.log.history.calls if one["id"] == event["id"]):
                is_ours = call["name"] in self.context.toolbox.all() and not call["name"].startswith("mcp__")
                began = self._began.pop(event["id"], None)
                self._add(records.of_result(event, call, began, self._outbox.config, is_ours=is_ours))
        elif event["type"] == "turn_end":
            self._outbox.flush()

    def close(self) -> None:
        self._is_closed = True
        if self._outbox:
            self._outbox.flush()

    def _add(self, record: Record) -> None:
        context = self.context
        whose = {"session.id": context.log.id, "session.parent_id": context.parent.log.id if context.parent else None}
        if self._outbox:
            self._outbox.add(replace(record, attributes={**whose, **record.attributes}))

    def _complain(self, text: str) -> None:
        if not (self._is_closed or self.context.parent):
            self.context.warn_user(text, once=True)
