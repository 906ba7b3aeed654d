"""Prompts that come back to this session on a schedule: the Cron tools, and `/loop`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from pillion.agent.features.base import AgentContext, Command, Feature, FeatureTool
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.protocol.replies import FeatureLive, LiveSchedule
from pillion.sessions.schedules import timing
from pillion.sessions.schedules.store import LIFETIME_DAYS, Schedule, ScheduleStore
from pillion.text.display import count

_DEFAULT_INTERVAL = "10m"
# The options of the client that makes a schedule, which then hold for the schedule's runs too.
_INHERITED_OPTIONS = {"setting_sources", "strict_mcp_config", "max_turns", "max_tokens", "max_budget_usd"}


class _Create(Input):
    cron: str = Field(description="Five fields, in the user's time zone")
    prompt: str
    recurring: bool = True
    durable: bool = Field(False, description=f"Go on past {LIFETIME_DAYS} days")


class _Named(Input):
    model_config = Input.model_config | {"coerce_numbers_to_str": True}
    id: str


class CronCreate(FeatureTool[_Create]):
    """Schedules a prompt for this session."""

    name = "CronCreate"
    description = "Schedule a prompt for this session, once or again and again. It runs even when the user is away."
    input = _Create
    is_deferred = True

    def parse(self, raw: object) -> _Create:
        """Also check the cron expression, so that the user is not asked about a schedule that could never run."""
        arguments = super().parse(raw)
        timing.next_time(arguments.cron, "UTC", time.time())
        return arguments

    def call(self, arguments: _Create) -> Call:
        return Call(self.name, Effect.REACHES)

    def subject(self, arguments: _Create) -> str:
        when = arguments.cron if arguments.recurring else f"{arguments.cron} (once)"
        return f"{when}: {arguments.prompt}"

    async def run(self, arguments: _Create, use: Invocation) -> Result:
        lasts = arguments.durable or not arguments.recurring
        made = self._context.feature(Schedules).add(
            arguments.cron, arguments.prompt, lasts, is_users=False, is_recurring=arguments.recurring
        )
        return Result(f"Schedule {made}", f"Schedule {made.id}, next {timing.shown(made.due, made.zone)}")


class CronList(FeatureTool[Input]):
    """Lists the schedules of this session."""

    name = "CronList"
    description = "List this session's schedules."
    input = Input
    is_deferred = True

    async def run(self, arguments: Input, use: Invocation) -> Result:
        own = self._context.feature(Schedules).own()
        return Result("\n".join(map(str, own)) or "No schedules.", count(len(own), "schedule"))


class CronDelete(FeatureTool[_Named]):
    """Cancels a schedule of this session."""

    name = "CronDelete"
    description = "Cancel one of this session's schedules."
    input = _Named
    is_deferred = True

    def subject(self, arguments: _Named) -> str:
        return arguments.id

    async def run(self, arguments: _Named, use: Invocation) -> Result:
        self._context.feature(Schedules).remove(arguments.id)
        return Result("It is cancelled.", "Cancelled")


class Schedules(Feature):
    """Adds and removes this session's schedules. `pillion.sessions.schedules` runs them."""

    def __init__(self, context: AgentContext, store: ScheduleStore) -> None:
        super().__init__(context)
        self._store = store
        self._tools: list[Tool[Any]] = [CronCreate(context), CronList(context), CronDelete(context)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    def commands(self) -> Mapping[str, Command]:
        if self.context.parent:
            return {}
        return {"loop": Command("repeat a prompt, even after you leave", self._loop, "[10m] PROMPT | stop [ID]")}

    def live(self) -> FeatureLive:
        return {"schedules": [_live_schedule(schedule) for schedule in self.own()]}

    def own(self) -> list[Schedule]:
        """This session's schedules that will still run."""
        return [schedule for schedule in self._pending() if schedule.home == self.context.log.id]

    def add(self, when: str, prompt: str, lasts: bool, **fields: Any) -> Schedule:
        """Store a schedule. It expires unless it `lasts`. `fields` are further fields of the `Schedule`."""
        context = self.context
        root = str(context.tool_context.view.root)
        expires = None if lasts else time.time() + LIFETIME_DAYS * 86400
        zone = timing.local_zone(context.turn.environment)
        options = context.turn.options.model_dump(include=_INHERITED_OPTIONS, exclude_none=True)
        schedule = Schedule(prompt, when, zone, root, root, context.log.id, expires=expires, options=options, **fields)
        return self._store.add(schedule)

    def remove(self, id: str) -> None:
        self._store.remove(self._store.named(id, home=self.context.log.id))

    def _pending(self) -> list[Schedule]:
        return [schedule for schedule in self._store.all() if not schedule.is_over]

    async def _loop(self, arguments: str) -> None:
        words = arguments.split(maxsplit=1)
        if not words:
            listing = "\n".join(map(str, self.own())) or "Nothing repeats here. Try /loop 10m and a prompt."
            self.context.emit_output(listing + self._describe_others())
            return
        first = words[0]
        rest = words[1] if len(words) > 1 else ""
        if first == "stop" and len(rest.split()) < 2:
            self._stop_loop(rest)
        elif timing.interval(first):
            self._start_loop(first, rest)
        elif first[0].isdigit():
            raise PillionError(f"{first} is no interval. Give one number and one of s, m, h and d, as in 90m.")
        else:
            self._start_loop(_DEFAULT_INTERVAL, arguments)

    def _start_loop(self, interval: str, prompt: str) -> None:
        if prompt.split()[:1] == ["/loop"]:
            raise PillionError("a loop cannot start loops.")
        schedule = self.add(interval, prompt, lasts=False, due=time.time())
        self.context.emit_output(
            f"That runs now and every {interval}, for {LIFETIME_DAYS} days, even after you leave. "
            f"`/loop stop {schedule.id}` ends it."
        )

    def _stop_loop(self, id: str) -> None:
        stopped = self.own() if id in ("", "all") else [self._store.named(id, home=self.context.log.id)]
        for schedule in stopped:
            self._store.remove(schedule)
        self.context.emit_output(f"Stopped {count(len(stopped), 'schedule')}.{self._describe_others()}")

    def _describe_others(self) -> str:
        """List the workspace's schedules that belong to other sessions, if there are any."""
        root = str(self.context.tool_context.view.root)
        here = self.context.log.id
        others = [schedule for schedule in self._pending() if schedule.root == root and schedule.home != here]
        heading = "\nNot of this session, so for `pillion schedule remove`:"
        return "\n".join([heading, *map(str, others)]) if others else ""


def _live_schedule(schedule: Schedule) -> LiveSchedule:
    return {
        "id": schedule.id,
        "when": schedule.when,
        "is_recurring": schedule.is_recurring,
        "due": schedule.due,
        "prompt": schedule.prompt,
    }
