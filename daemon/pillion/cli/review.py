"""`pillion review` and its subcommands."""

import sys
from argparse import Namespace

from pillion.cli import hunks
from pillion.cli.link import Link, refuse_under_agent
from pillion.cli.output import say, say_json
from pillion.errors import PillionError


def browse(_: Namespace) -> None:
    refuse_under_agent("answering reviews")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise PillionError("`pillion review` needs a terminal. Scripts can use `review list`, `accept` and `reject`.")
    from pillion.cli.screen import Screen

    Screen(Link(), Link()).run()


def listing(args: Namespace) -> None:
    reviews = Link().call("reviews/list", closed=args.all)
    if args.json:
        say_json(reviews)
        return
    if not reviews:
        say("Nothing to review.")
    for review in reviews:
        kind = review["kind"] if review["status"] == "open" else f"{review['kind']}, {review['status']}"
        say(
            ("bold", f"{review['id']:>3}"),
            f"  {review['name']}  ",
            ("cyan", kind),
            f"  {review['agent']}  ",
            ("dim", hunks.tally(review)),
        )


def show(args: Namespace) -> None:
    refuse_under_agent("reading reviews")
    review = Link().call("reviews/show", id=args.id)
    if args.json:
        say_json(review)
        return
    say(*hunks.title(review))
    for hunk in review["hunks"]:
        say()
        for line in hunks.hunk_lines(review, hunk):
            say(*line)


def answer(args: Namespace) -> None:
    refuse_under_agent("answering reviews")
    review = Link().call("reviews/answer", id=args.id, choice=args.choice, hunk=args.hunk, reason=args.why)
    if args.json:
        say_json(review)
    else:
        say(f"{review['name']}: {hunks.tally(review)}.")
        if review["was"] not in (None, "open"):
            say(f"Hunk {args.hunk} was {review['was']} before.")
