"""`pillion propose`."""

import codecs
import sys
from argparse import Namespace

from pillion import limits
from pillion.client.connection import DaemonConnection
from pillion.errors import PillionError
from pillion.output import complain, say, say_json
from pillion.text.content import check_size
from pillion.text.display import count


def propose(args: Namespace) -> int:
    text = None if args.delete else _read_stdin(args)
    link = DaemonConnection()
    if sys.stderr.isatty():
        say(
            ("dim", "Waiting for the review, in your editor or in `pillion review`. Ctrl-C withdraws it."),
            to=sys.stderr,
        )
    results = link.call("propose", author=args.agent, file=args.file or args.delete, text=text)
    if args.json:
        say_json(results)
    for result in results:
        if "error" in result:
            complain(result["error"])
        elif args.json:
            continue
        elif not result["hunks"]:
            say(f"{result['name']}: nothing to change. Line endings and a BOM are always kept as they are.")
        else:
            clashed = result["accepted"] == result["hunks"] and not result["whole"] and not result["edited"]
            outcome = "a conflict is open" if clashed else "written" if result["written"] else "unchanged"
            say(f"{result['name']}: {result['accepted']} of {count(result['hunks'], 'hunk')} accepted, {outcome}.")
            if result["edited"]:
                say(f"  {count(result['edited'], 'hunk')} edited first.")
            for reason in result["reasons"]:
                say(f"  Reason: {reason}")
    if any("error" in result for result in results):
        return 2
    return 0 if all(result["whole"] for result in results) else 1


def _read_stdin(args: Namespace) -> str:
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
