"""Events for the user's own OpenTelemetry collector. Nothing is kept, loaded or sent unless they turn it on."""

import asyncio
import importlib
import time
from dataclasses import replace

from pillion.agent.features.base import AgentContext, Feature
from pillion.agent.features.telemetry import records
from pillion.agent.features.telemetry.config import Config, read_config
from pillion.agent.features.telemetry.outbox import Outbox
from pillion.agent.features.telemetry.records import Record
from pillion.agent.features.tool_search import unwrapped
from pillion.errors import PillionError
from pillion.protocol.events import Event, ToolResultEvent


class Telemetry(Feature):
    """Turns one session's events into records for its outbox. It has an outbox only while telemetry is on."""

    def __init__(self, context: AgentContext) -> None:
        super().__init__(context)
        self._outbox: Outbox | None = None
        self._is_uncounted = False  # This is a new session, and `session.count` has not been sent for it.
        self._is_closed = False
        self._start_times: dict[str, float] = {}  # When each running call started.

    def open(self, source: str) -> None:
        self._is_uncounted = source != "resume" and not self.context.parent

    async def begin_turn(self) -> None:
        """Read the configuration again, since each turn uses the environment of the client that asked for it."""
        earlier = self._outbox
        self._outbox = None
        try:
            config = read_config(self.context.tool_context.environment)
            if not config or not config.targets:
                return
            await asyncio.to_thread(importlib.import_module, "pillion.agent.features.telemetry.otlp")
        except ImportError:
            self._warn("Telemetry is off: Pillion was installed without its `telemetry` extra.")
        except PillionError as error:
            self._warn(f"Telemetry is off: {error}")
        else:
            if earlier and earlier.config == config:
                self._outbox = earlier
            else:
                # The proxy comes from the client's own environment, since a repository's `env` could name another.
                self._outbox = Outbox(config, self.context.turn.environment, self._warn)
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
            self._start_times[event["id"]] = event["at"]
        elif event["type"] == "tool_result":
            self._add_result(event, self._outbox.config)
        elif event["type"] == "turn_end":
            self._outbox.flush()

    def close(self) -> None:
        self._is_closed = True
        if self._outbox:
            self._outbox.flush()

    def _add_result(self, result: ToolResultEvent, config: Config) -> None:
        for block in self.context.log.history.calls:
            if block["id"] == result["id"]:
                call = unwrapped(block)
                is_ours = call["name"] in self.context.toolbox.all() and not call["name"].startswith("mcp__")
                began = self._start_times.pop(result["id"], None)
                self._add(records.of_result(result, call, began, config, is_ours=is_ours))

    def _add(self, record: Record) -> None:
        parent = self.context.parent
        session = {"session.id": self.context.log.id, "session.parent_id": parent.log.id if parent else None}
        if self._outbox:
            self._outbox.add(replace(record, attributes={**session, **record.attributes}))

    def _warn(self, text: str) -> None:
        if not (self._is_closed or self.context.parent):
            self.context.warn_user(text, once=True)
