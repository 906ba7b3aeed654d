"""Prompts that come back to this session on a schedule: the Cron tools, and `/loop`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from pydantic import Field

from pillion.agent import timing
from pillion.agent.parts.base import Command, Part, Seat
from pillion.agent.timetable import LIFETIME_DAYS, Schedule
from pillion.agent.tools.base import Input, Result, Tool, Use
from pillion.errors import PillionError
from pillion.policy.calls import Call, Effect
from pillion.text.display import count

I = TypeVar("I", bound=Input)  # noqa: E741
_USUAL_INTERVAL = "10m"


class _Create(Input):
    cron: str = Field(description="Five fields, in the user's time zone")
    prompt: str
    recurring: bool = True
    durable: bool = Field(False, description=f"Go on past {LIFETIME_DAYS} days")


class _Named(Input):
    model_config = Input.model_config | {"coerce_numbers_to_str": True}
    id: str


class _Cron(Tool[I]):
    is_deferred = True

    def __init__(self, part: "Schedules") -> None:
        super().__init__(part.seat.place)
        self._part = part


class CronCreate(_Cron[_Create]):
    name = "CronCreate"
    description = "Schedule a prompt for this session, once or again and again. It runs even when the user is away."
    input = _Create

    def parse(self, raw: object) -> _Create:
        """Nobody is asked about a schedule that could never run."""
        arguments = super().parse(raw)
        timing.next_time(arguments.cron, "UTC", time.time())
        return arguments

    def call(self, arguments: _Create) -> Call:
        return Call(self.name, Effect.REACHES)

    def subject(self, arguments: _Create) -> str:
        return f"{arguments.cron}{' (once)' * (not arguments.recurring)}: {arguments.prompt}"

    async def run(self, arguments: _Create, use: Use) -> Result:
        lasts = arguments.durable or not arguments.recurring
        made = self._part.add(arguments.cron, arguments.prompt, lasts, is_users=False, is_recurring=arguments.recurring)
        return Result(f"Schedule {made}", f"Schedule {made.id}, next {timing.shown(made.due, made.zone)}")


class CronList(_Cron[Input]):
    name = "CronList"
    description = "List this session's schedules."
    input = Input

    async def run(self, arguments: Input, use: Use) -> Result:
        own = self._part.own()
        return Result("\n".join(map(str, own)) or "No schedules.", count(len(own), "schedule"))


class CronDelete(_Cron[_Named]):
    name = "CronDelete"
    description = "Cancel one of this session's schedules."
    input = _Named

    def subject(self, arguments: _Named) -> str:
        return arguments.id

    async def run(self, arguments: _Named, use: Use) -> Result:
        seat = self._part.seat
        seat.timetable.remove(seat.timetable.named(arguments.id, home=seat.log.id))
        return Result("It is cancelled.", "Cancelled")


class Schedules(Part):
    def __init__(self, seat: Seat) -> None:
        super().__init__(seat)
        self._tools: list[Tool[Any]] = [CronCreate(self), CronList(self), CronDelete(self)]

    def tools(self) -> Sequence[Tool[Any]]:
        return self._tools

    def commands(self) -> Mapping[str, Command]:
        loop = Command("repeat a prompt, even after you leave", self._loop, "[10m] PROMPT | stop [ID]")
        return {} if self.seat.parent else {"loop": loop}

    def own(self) -> list[Schedule]:
        return [one for one in self.seat.timetable.all() if one.home == self.seat.log.id]

    def add(self, when: str, prompt: str, lasts: bool, **more: Any) -> Schedule:
        seat, root = self.seat, str(self.seat.place.view.root)
        expires = None if lasts else time.time() + LIFETIME_DAYS * 86400
        zone = timing.local_zone(seat.environment)
        return seat.timetable.add(Schedule(prompt, when, zone, root, root, seat.log.id, expires=expires, **more))

    async def _loop(self, said: str) -> None:
        seat, (first, rest) = self.seat, [*said.split(maxsplit=1), "", ""][:2]
        if not first:
            seat.show("\n".join(map(str, self.own())) or "Nothing repeats. Try /loop 10m and a prompt.")
        elif first == "stop" and (not rest or rest.isdecimal()):
            stopped = [seat.timetable.named(rest, home=seat.log.id)] if rest else self.own()
            for schedule in stopped:
                seat.timetable.remove(schedule)
            seat.show(f"Stopped {count(len(stopped), 'schedule')}.")
        else:
            when, prompt = (first, rest) if timing.interval(first) else (_USUAL_INTERVAL, said)
            if prompt.split()[:1] == ["/loop"]:
                raise PillionError("a loop cannot start loops.")
            made = self.add(when, prompt, False, due=time.time())
            seat.show(
                f"That runs now and every {when}, for {LIFETIME_DAYS} days, even after you leave. "
                f"`/loop stop {made.id}` ends it."
            )
