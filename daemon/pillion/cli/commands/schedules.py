"""`pillion schedule` and its subcommands."""

import os
from argparse import Namespace

from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.output import say, say_json


def listing(args: Namespace) -> None:
    schedules = DaemonConnection().call("schedules/list", all=args.all)
    if args.json:
        say_json(schedules)
        return
    if not schedules:
        say("No schedules" + " in this workspace" * (not args.all) + ". `pillion schedule add --help` shows how.")
    for one in schedules:
        when = one["when"] if one["is_recurring"] else "once"
        say(("bold", f"{one['id']}"), ("cyan", f"  {when}  "), " ".join(one["prompt"].split())[:200])
        say(("dim", f"   next: {one['next']}" + f", in {one['cwd']}" * args.all))
        if one["session"]:
            state = "running" if one["is_running"] else one["outcome"]
            style = "dim" if state in ("running", "done") else "yellow"
            say((style, f"   last: {state}"), ("dim", f"  pillion attach {one['session'][:8]}"))


def add(args: Namespace) -> None:
    refuse_under_agent("adding a schedule")
    names = ("when", "prompt", "zone", "once", "mode", "model", "max_turns", "max_tokens")
    made = DaemonConnection().call(
        "schedules/add", environment=dict(os.environ), **{name: getattr(args, name) for name in names}
    )
    if args.json:
        say_json(made)
    else:
        say(f"Schedule {made['id']} first runs {made['next']}.")
        say(
            ("dim", "It needs the daemon to be running. For after a restart: `pillion setup service`, `pillion login`.")
        )


def run(args: Namespace) -> None:
    refuse_under_agent("running a schedule")
    DaemonConnection().call("schedules/run", id=args.id)
    say(f"Schedule {args.id} runs now. `pillion schedule` names its session.")


def remove(args: Namespace) -> None:
    refuse_under_agent("removing a schedule")
    gone = DaemonConnection().call("schedules/remove", id=args.id)
    running = f" Its last run goes on: pillion attach {gone['session'][:8]}" if gone["is_running"] else ""
    say(f"Removed schedule {gone['id']}.{running}")
