"""`pillion review` and its subcommands."""

import sys
from argparse import Namespace

from pillion.cli.arguments.ssh_flags import connect
from pillion.cli.tui import hunks
from pillion.client.connection import DaemonConnection, refuse_under_agent
from pillion.errors import PillionError
from pillion.output import complain, say, say_json
from pillion.protocol.reviews import AnsweredReview, ReviewReport, ReviewWithText
from pillion.text.display import count


def browse(args: Namespace) -> None:
    refuse_under_agent("answering reviews")
    if not (sys.stdin.isatty() and sys.stdout.isatty()):
        raise PillionError("`pillion review` needs a terminal. Scripts can use `review list`, `accept` and `reject`.")
    from pillion.cli.tui.review_screen import ReviewScreen

    connection = connect(args)  # This comes first, since `--ssh` decides where the second connection leads too.
    ReviewScreen(connection, DaemonConnection()).run()


def listing(args: Namespace) -> None:
    reviews: list[ReviewReport] = connect(args).call("reviews/list", closed=args.all)
    if args.json:
        say_json(reviews)
        return
    if not reviews:
        say("Nothing to review.")
    for review in reviews:
        _print_summary(review)


def _print_summary(review: ReviewReport) -> None:
    kind = review["kind"] if review["status"] == "open" else f"{review['kind']}, {review['status']}"
    turns = dict.fromkeys(hunk["turn"] for hunk in review["hunks"] if hunk["turn"])
    details = hunks.tally(review) + "".join(f"  turn {turn}" for turn in turns)
    say(
        ("bold", f"{review['id']:>3}"),
        f"  {review['name']}  ",
        ("cyan", kind),
        f"  {review['agent']}  ",
        ("dim", details),
    )


def show(args: Namespace) -> None:
    refuse_under_agent("reading reviews")
    review: ReviewWithText = connect(args).call("reviews/show", id=args.id)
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
    review: ReviewReport = connect(args).call("reviews/redo", id=args.id, hunk=args.hunk)
    say(f"{review['name']}: {hunks.tally(review)}.")


def _answer_many(args: Namespace) -> int:
    """Answer the open hunks of applied reviews: all of them for `--all`, or those of one `--turn`.

    The newest review comes first, so that changes which build on each other are undone in order. If the daemon refuses
    one answer, the others are still sent.
    """
    connection = connect(args)
    reviews: list[ReviewReport] = connection.call("reviews/list", here=True)
    answered = 0
    has_failure = False
    for review in reversed(reviews):
        if review["kind"] != "applied":
            continue
        chosen = [
            hunk["index"] for hunk in review["hunks"] if hunk["state"] == "open" and args.turn in (None, hunk["turn"])
        ]
        targets = [None] if args.all else chosen  # An answer that names no hunk is for all that are open.
        for index in targets:
            try:
                connection.call("reviews/answer", id=review["id"], choice=args.choice, hunk=index, reason=args.why)
            except PillionError as error:
                complain(str(error))
                has_failure = True
            else:
                answered += len(chosen) if index is None else 1
    if args.turn and not answered and not has_failure:
        raise PillionError(f"no open hunk is from turn {args.turn}. `pillion review list` shows the turns.")
    outcome = "undone" if args.choice == "reject" else "kept"
    say(f"{count(answered, 'hunk')} {outcome}.")
    return 1 if has_failure else 0


def answer(args: Namespace) -> int:
    """Run `accept`, `reject` or `keep-both`."""
    refuse_under_agent("answering reviews")
    if args.id is None and args.hunk:
        raise PillionError("--hunk needs a review's id.")
    if args.all and "ssh" in args:
        raise PillionError("--all would reach every workspace of that machine. Name a review, or a --turn.")
    if args.id is None:
        return _answer_many(args)
    review: AnsweredReview = connect(args).call(
        "reviews/answer", id=args.id, choice=args.choice, hunk=args.hunk, reason=args.why
    )
    if args.json:
        say_json(review)
    else:
        say(f"{review['name']}: {hunks.tally(review)}.")
        if review["was"] not in (None, "open"):
            say(f"Hunk {args.hunk} was {review['was']} before.")
    return 0
