"""`pillion sessions` and its subcommands."""

import json
from argparse import Namespace

from pillion.cli.arguments.ssh_flags import connect
from pillion.client.channel import Event
from pillion.client.connection import refuse_under_agent
from pillion.client.events import is_reply, reply_text, still_counting
from pillion.output import clock, say, say_json

_STATES = {"running": "green", "waiting": "yellow"}


def listing(args: Namespace) -> None:
    sessions = connect(args).call("sessions/list", all=args.all)
    is_everywhere = args.all or "ssh" in args
    if args.json:
        say_json(sessions)
        return
    if not sessions:
        say("No sessions yet." if is_everywhere else "No sessions in this workspace. `--all` lists the others'.")
    times = [clock(session["updated"]) for session in sessions]
    for session, time in zip(sessions, times, strict=True):
        say(
            ("bold", session["id"][:8]),
            (_STATES.get(session["state"], "dim"), f"  {session['state']:7}"),
            ("dim", f"  {time:{len(times[-1])}}  "),
            session["title"] or ("dim", "no prompt yet"),
            ("dim", f"  {session['cwd']}" if is_everywhere else ""),
        )


def export(args: Namespace) -> None:
    refuse_under_agent("reading sessions")
    link, events = connect(args), list[Event]()
    while (page := link.call("sessions/read", id=args.id, after=len(events)))["events"]:
        events += page["events"]
    if args.json:
        for event in events:
            print(json.dumps(event))
        return
    say(f"# {page['title']}")
    for event in still_counting(events):
        if text := _markdown(event):
            for line in f"\n{text}".split("\n"):
                say(line)


def _markdown(event: Event) -> str:
    if is_reply(event):
        return reply_text(event)
    if event["type"] == "prompt":
        return "\n".join(f"> {line}" for line in event["text"].strip().split("\n"))
    if event["type"] == "tool_result":
        return f"- **{event['name']}** `{' '.join(event['subject'].split())}`: {event['summary']}"
    if event["type"] == "turn_end" and event["outcome"] != "done":
        return f"*Ended: {event['text'] if event['outcome'] == 'error' else event['outcome']}*"
    return ""


def delete(args: Namespace) -> None:
    refuse_under_agent("deleting sessions")
    connect(args).call("sessions/delete", id=args.id)
    say(f"Deleted session {args.id}.")
