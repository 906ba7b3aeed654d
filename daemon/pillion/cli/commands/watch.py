"""`pillion watch -- COMMAND`."""

import os
import shlex
import signal
import subprocess
import sys
import uuid
from argparse import Namespace

from pillion.client.connection import AGENT_VARIABLE, DaemonConnection
from pillion.errors import PillionError
from pillion.output import say, warn
from pillion.text.display import count


def watch(args: Namespace) -> int:
    if not (command := args.command[1:] if args.command[:1] == ["--"] else args.command):
        raise PillionError("name a command, as in `pillion watch -- ruff format`.")
    link, name = DaemonConnection(), args.agent or os.path.basename(command[0])
    who = {"agent": name, "session": str(uuid.uuid4())}
    known = {review["id"] for review in link.call("reviews/list")}
    link.call("hook", event="Watch", prompt=shlex.join(command), **who)
    process = subprocess.Popen(command, env=dict(os.environ, **{AGENT_VARIABLE: name}))
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The command gets Ctrl-C too, and what it did by then still counts.
    signal.signal(signal.SIGTERM, lambda *_: process.terminate())
    status = process.wait()
    try:
        link.call("hook", event="PostToolUse", **who)
        if new := [review for review in link.call("reviews/list") if review["id"] not in known]:
            say(f"{count(len(new), 'file')} changed. `pillion review` keeps or undoes each hunk.", to=sys.stderr)
    except PillionError as error:
        warn(f"the command's changes are not up for review: {error}")
    return status if status >= 0 else 128 - status
