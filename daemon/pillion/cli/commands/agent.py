"""`pillion [PROMPT]` and `pillion attach`: which view of a session to run."""

import json
import sys
from argparse import Namespace

from pillion.cli.arguments import agent_flags, ssh_flags
from pillion.cli.headless import run
from pillion.client.channel import Channel
from pillion.client.connection import refuse_under_agent
from pillion.errors import PillionError


def start(args: Namespace) -> int:
    if args.headless:
        return run.run(args)
    refuse_under_agent("the agent's terminal")
    if args.output_format:
        raise PillionError("--output-format goes with -p.")
    options, which = agent_flags.options(args), agent_flags.which_session(args)
    _need_terminal("`pillion` needs a terminal. Scripts can use `pillion -p`, and `pillion --help` lists the rest.")
    if args.resume == "" and (args.prompt or args.fork_session):
        raise PillionError("with a prompt or --fork-session, --resume needs an id. `pillion sessions` lists them.")
    first = "/resume" if args.resume == "" else args.prompt
    return _run_terminal(Channel.open(options, **which), options, first, verbose=args.verbose)


def attach(args: Namespace) -> int:
    refuse_under_agent("joining a session")
    if args.stdio:
        from pillion.client.ssh.stdio_server import serve

        return serve()
    if not args.json:
        _need_terminal("`pillion attach` needs a terminal. Scripts can add --json.")
    ssh_flags.use_if_asked(args)
    which: dict[str, object] = {"resume": args.id} if args.id else {"latest": True}
    if args.json:
        for events, _ in Channel.open({}, lazily=True, **which).follow(args.after or 0):
            for event in events:
                print(json.dumps(event), flush=True)
    return _run_terminal(Channel.open({}, **which), {}, after=args.after)


def _run_terminal(
    channel: Channel,
    options: dict[str, object],
    first: str | None = None,
    *,
    after: int | None = None,
    verbose: bool = False,
) -> int:
    import asyncio

    from pillion.cli.tui.terminal import Terminal

    asyncio.run(Terminal(options, verbose=verbose).run(channel, first, after))
    return 0


def _need_terminal(complaint: str) -> None:
    if not (sys.stdin and sys.stdin.isatty() and sys.stdout.isatty()):
        raise PillionError(complaint)
