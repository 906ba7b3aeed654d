"""`pillion schedule` and its subcommands."""

import os
from argparse import Namespace

from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.output import say, say_json
from pillion.protocol.reports import ScheduleReport


def listing(args: Namespace) -> None:
    schedules: list[ScheduleReport] = DaemonConnection().call("schedules/list", all=args.all)
    if args.json:
        say_json(schedules)
        return
    if not schedules:
        where = "" if args.all else " in this workspace"
        say(f"No schedules{where}. `pillion schedule add --help` shows how.")
    for schedule in schedules:
        _print_schedule(schedule, with_folder=args.all)


def _print_schedule(schedule: ScheduleReport, *, with_folder: bool) -> None:
    when = schedule["when"] if schedule["is_recurring"] else "once"
    prompt = " ".join(schedule["prompt"].split())
    folder = f", in {schedule['cwd']}" if with_folder else ""
    say(("bold", str(schedule["id"])), ("cyan", f"  {when}  "), prompt[:200])
    say(("dim", f"   next: {schedule['next']}{folder}"))
    if schedule["session"]:
        state = "running" if schedule["is_running"] else schedule["outcome"]
        style = "dim" if state in ("running", "done") else "yellow"
        say((style, f"   last: {state}"), ("dim", f"  pillion attach {schedule['session'][:8]}"))


def add(args: Namespace) -> None:
    refuse_under_agent("adding a schedule")
    schedule: ScheduleReport = DaemonConnection().call(
        "schedules/add",
        environment=dict(os.environ),
        when=args.when,
        prompt=args.prompt,
        zone=args.zone,
        once=args.once,
        mode=args.mode,
        model=args.model,
        max_turns=args.max_turns,
        max_tokens=args.max_tokens,
    )
    if args.json:
        say_json(schedule)
        return
    say(f"Schedule {schedule['id']} first runs {schedule['next']}.")
    say(("dim", "It needs the daemon to be running. For after a restart: `pillion setup service`, `pillion login`."))


def run(args: Namespace) -> None:
    refuse_under_agent("running a schedule")
    DaemonConnection().call("schedules/run", id=args.id)
    say(f"Schedule {args.id} runs now. `pillion schedule` names its session.")


def remove(args: Namespace) -> None:
    refuse_under_agent("removing a schedule")
    schedule: ScheduleReport = DaemonConnection().call("schedules/remove", id=args.id)
    message = f"Removed schedule {schedule['id']}."
    if schedule["is_running"] and schedule["session"]:
        message += f" Its last run goes on: pillion attach {schedule['session'][:8]}"
    say(message)
