"""`pillion review` and its subcommands."""

import sys
from argparse import Namespace

from pillion.cli.arguments.ssh_flags import connect
from pillion.cli.tui import hunks
from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.errors import PillionError
from pillion.output import complain, say, say_json
from pillion.text.display import count


def browse(args: Namespace) -> None:
    refuse_under_agent("answering reviews")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise PillionError("`pillion review` needs a terminal. Scripts can use `review list`, `accept` and `reject`.")
    from pillion.cli.tui.review_screen import ReviewScreen

    ReviewScreen(connect(args), DaemonConnection()).run()


def listing(args: Namespace) -> None:
    reviews = connect(args).call("reviews/list", closed=args.all)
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
            (
                "dim",
                hunks.tally(review)
                + "".join(f"  turn {turn}" for turn in dict.fromkeys(one["turn"] for one in review["hunks"]) if turn),
            ),
        )


def show(args: Namespace) -> None:
    refuse_under_agent("reading reviews")
    review = connect(args).call("reviews/show", id=args.id)
    if args.json:
        say_json(review)
        return
    say(*hunks.title(review))
    for hunk in review["hunks"]:
        say()
        for line in hunks.hunk_lines(review, hunk):
            say(*line)


def redo(args: Namespace) -> None:
    refuse_under_agent("answering reviews")
    review = connect(args).call("reviews/redo", id=args.id, hunk=args.hunk)
    say(f"{review['name']}: {hunks.tally(review)}.")


def _answer_many(args: Namespace) -> int:
    """The newest first, so that changes which build on each other come off in order. One refusal stops no other."""
    link, status, answered = connect(args), 0, 0
    for review in reversed([one for one in link.call("reviews/list", here=True) if one["kind"] == "applied"]):
        chosen = [
            one["index"] for one in review["hunks"] if one["state"] == "open" and args.turn in (None, one["turn"])
        ]
        for index in [None] if args.all else chosen:
            try:
                link.call("reviews/answer", id=review["id"], choice=args.choice, hunk=index, reason=args.why)
                answered += 1 if index else len(chosen)
            except PillionError as error:
                complain(str(error))
                status = 1
    if args.turn and not answered and not status:
        raise PillionError(f"no open hunk is from turn {args.turn}. `pillion review list` shows the turns.")
    say(f"{count(answered, 'hunk')} {'undone' if args.choice == 'reject' else 'kept'}.")
    return status


def answer(args: Namespace) -> int:
    refuse_under_agent("answering reviews")
    if args.id is None and args.hunk:
        raise PillionError("--hunk needs a review's id.")
    if args.all and "ssh" in args:
        raise PillionError("--all would reach every workspace of that machine. Name a review, or a --turn.")
    if args.id is None:
        return _answer_many(args)
    review = connect(args).call("reviews/answer", id=args.id, choice=args.choice, hunk=args.hunk, reason=args.why)
    if args.json:
        say_json(review)
    else:
        say(f"{review['name']}: {hunks.tally(review)}.")
        if review["was"] not in (None, "open"):
            say(f"Hunk {args.hunk} was {review['was']} before.")
    return 0
