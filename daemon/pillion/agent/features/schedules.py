"""Prompts that come back to this session on a schedule: the Cron tools, and `/loop`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic import Field

from pillion.agent.features.base import AgentContext, Command, Feature, FeatureTool
from pillion.agent.tools.base import Input, Invocation, Result, Tool
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.sessions.schedules import timing
from pillion.sessions.schedules.store import LIFETIME_DAYS, Schedule, ScheduleStore
from pillion.text.display import count

_USUAL_INTERVAL = "10m"
_LIMITS = {"setting_sources", "strict_mcp_config", "max_turns", "max_tokens", "max_budget_usd"}  # Of the client.


class _Create(Input):
    cron: str = Field(description="Five fields, in the user's time zone")
    prompt: str
    recurring: bool = True
    durable: bool = Field(False, description=f"Go on past {LIFETIME_DAYS} days")


class _Named(Input):
    model_config = Input.model_config | {"coerce_numbers_to_str": True}
    id: str


class CronCreate(FeatureTool[_Create]):
    name = "CronCreate"
    description = "Schedule a prompt for this session, once or again and again. It runs even when the user is away."
    input = _Create
    is_deferred = True

    def parse(self, raw: object) -> _Create:
        """Nobody is asked about a schedule that could never run."""
        arguments = super().parse(raw)
        timing.next_time(arguments.cron, "UTC", time.time())
        return arguments

    def call(self, arguments: _Create) -> Call:
        return Call(self.name, Effect.REACHES)

    def subject(self, arguments: _Create) -> str:
        return f"{arguments.cron}{' (once)' * (not arguments.recurring)}: {arguments.prompt}"

    async def run(self, arguments: _Create, use: Invocation) -> Result:
        lasts = arguments.durable or not arguments.recurring
        made = self._context.feature(Schedules).add(
            arguments.cron, arguments.prompt, lasts, is_users=False, is_recurring=arguments.recurring
        )
        return Result(f"Schedule {made}", f"Schedule {made.id}, next {timing.shown(made.due, made.zone)}")


class CronList(FeatureTool[Input]):
    name = "CronList"
    description = "List this session's schedules."
    input = Input
    is_deferred = True

    async def run(self, arguments: Input, use: Invocation) -> Result:
        own = self._context.feature(Schedules).own()
        return Result("\n".join(map(str, own)) or "No schedules.", count(len(own), "schedule"))


class CronDelete(FeatureTool[_Named]):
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
    def __init__(self, context: AgentContext, store: ScheduleStore) -> None:
        super().__init__(context)
        self._store = store
        self._tools: list[Tool[Any]] = [CronCreate(context), CronList(context), CronDelete(context)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    def commands(self) -> Mapping[str, Command]:
        loop = Command("repeat a prompt, even after you leave", self._loop, "[10m] PROMPT | stop [ID]")
        return {} if self.context.parent else {"loop": loop}

    def live(self) -> Mapping[str, object]:
        shown = ("id", "when", "is_recurring", "due", "prompt")
        return {"schedules": [{name: getattr(one, name) for name in shown} for one in self.own()]}

    def own(self) -> list[Schedule]:
        return [one for one in self._store.all() if one.home == self.context.log.id and not one.is_over]

    def add(self, when: str, prompt: str, lasts: bool, **more: Any) -> Schedule:
        context, root = self.context, str(self.context.place.view.root)
        expires = None if lasts else time.time() + LIFETIME_DAYS * 86400
        zone = timing.local_zone(context.turn.environment)
        more["options"] = context.turn.options.model_dump(include=_LIMITS, exclude_none=True)
        return self._store.add(Schedule(prompt, when, zone, root, root, context.log.id, expires=expires, **more))

    def remove(self, id: str) -> None:
        self._store.remove(self._store.named(id, home=self.context.log.id))

    async def _loop(self, said: str) -> None:
        context, (first, rest) = self.context, [*said.split(maxsplit=1), "", ""][:2]
        if not first:
            own = "\n".join(map(str, self.own())) or "Nothing repeats here. Try /loop 10m and a prompt."
            context.emit_output(own + self._others())
        elif first == "stop" and len(rest.split()) < 2:
            stopped = self.own() if rest in ("", "all") else [self._store.named(rest, home=context.log.id)]
            for schedule in stopped:
                self._store.remove(schedule)
            context.emit_output(f"Stopped {count(len(stopped), 'schedule')}.{self._others()}")
        elif first[0].isdigit() and not timing.interval(first):
            raise PillionError(f"{first} is no interval. Give one number and one of s, m, h and d, as in 90m.")
        else:
            when, prompt = (first, rest) if timing.interval(first) else (_USUAL_INTERVAL, said)
            if prompt.split()[:1] == ["/loop"]:
                raise PillionError("a loop cannot start loops.")
            made = self.add(when, prompt, False, due=time.time())
            context.emit_output(
                f"That runs now and every {when}, for {LIFETIME_DAYS} days, even after you leave. "
                f"`/loop stop {made.id}` ends it."
            )

    def _others(self) -> str:
        root, here = str(self.context.place.view.root), self.context.log.id
        others = [one for one in self._store.all() if one.root == root and one.home != here and not one.is_over]
        heading = "\nNot of this session, so for `pillion schedule remove`:"
        return "\n".join([heading, *map(str, others)]) if others else ""
