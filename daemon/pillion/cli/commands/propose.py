"""`pillion propose`, which puts a script's change up for review and waits for the answer."""

import codecs
import sys
from argparse import Namespace

from pillion import limits
from pillion.client.connection import DaemonConnection
from pillion.errors import PillionError
from pillion.output import complain, say, say_json
from pillion.protocol.reports import ProposalOutcome, ProposalReport
from pillion.text.content import check_size
from pillion.text.display import count


def propose(args: Namespace) -> int:
    """Returns 0 if the whole change was accepted as it was proposed, 2 if any file failed, and otherwise 1."""
    text = None if args.delete else _read_stdin(args)
    connection = DaemonConnection()
    if sys.stderr.isatty():
        hint = "Waiting for the review, in your editor or in `pillion review`. Ctrl-C withdraws it."
        say(("dim", hint), to=sys.stderr)
    results: list[ProposalReport] = connection.call(
        "propose", author=args.agent, file=args.file or args.delete, text=text
    )
    if args.json:
        say_json(results)
    for result in results:
        if "error" in result:
            complain(result["error"])
        elif not args.json:
            _print_outcome(result)
    if any("error" in result for result in results):
        return 2
    return 0 if all(result["whole"] for result in results) else 1


def _print_outcome(result: ProposalOutcome) -> None:
    if not result["hunks"]:
        say(f"{result['name']}: nothing to change. Line endings and a BOM are always kept as they are.")
        return
    is_accepted_as_proposed = result["accepted"] == result["hunks"] and not result["edited"]
    if is_accepted_as_proposed and not result["whole"]:  # Only a conflict can have kept some of it out of the file.
        effect = "a conflict is open"
    elif result["written"]:
        effect = "written"
    else:
        effect = "unchanged"
    say(f"{result['name']}: {result['accepted']} of {count(result['hunks'], 'hunk')} accepted, {effect}.")
    if result["edited"]:
        say(f"  {count(result['edited'], 'hunk')} edited first.")
    for reason in result["reasons"]:
        say(f"  Reason: {reason}")


def _read_stdin(args: Namespace) -> str:
    """Read the file's new text or the patch. Bytes that are not UTF-8 reach the daemon as surrogates."""
    if sys.stdin.isatty():
        raise PillionError("the change comes on stdin, as in `sed s/a/b/ FILE | pillion propose FILE`.")
    data = sys.stdin.buffer.read(limits.MESSAGE_BYTES + 1)
    if args.file:
        check_size(len(data), f"the new text for {args.file}")
    elif len(data) > limits.MESSAGE_BYTES:
        raise PillionError(f"the patch is larger than {limits.MESSAGE_BYTES // limits.MB} MB, the limit.")
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):  # As PowerShell's `>` writes it.
        try:
            return data.decode("utf-16")
        except UnicodeError:
            raise PillionError("the patch begins as UTF-16, but is not valid as that.") from None
    return data.decode("utf-8", "surrogateescape")
