"""`pillion -p`: one turn, with nobody to ask. Scripts wait for it, so it imports little."""

import contextlib
import json
import select
import signal
import sys
from argparse import Namespace
from collections.abc import Iterator

from pillion.cli.arguments import agent_flags
from pillion.cli.headless.messages import MessageFormatter, Message, failure
from pillion.client.channel import Channel, Event, new_key
from pillion.client.connection import running
from pillion.client.events import retry_text
from pillion.errors import PillionError
from pillion.output import complain, say, warn

_MAX_STDIN_BYTES = 10 << 20
_STDIN_WARNING_SECONDS = 3.0
_STATUSES = {"done": 0, "max_turns": 3, "max_budget": 3}
_MAX_EARLY_EVENTS = 30
_OF_A_TURN = ("message", "turn_end")
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(args: Namespace) -> int:
    if args.resume == "":
        raise PillionError("with -p, --resume needs a session's id or title. `pillion sessions` lists them.")
    options, which = agent_flags.options(args) | {"unattended": True}, agent_flags.which_session(args)
    text = _prompt(args.prompt)
    turn = _Turn(Channel.open(options, **which))
    shapes, streams = MessageFormatter(turn.channel.session), args.output_format == "stream-json"
    if streams:
        _emit(shapes.init(turn.channel.ask("events", after=turn.channel.session["seq"], seen=None)["live"]))
    try:
        for event in turn.run(text):
            if (shape := shapes.of(event)) and streams:
                _emit(shape)
            _remark(event, streams=streams, verbose=args.verbose)
    except BrokenPipeError:
        turn.interrupt()
        raise
    if args.output_format in ("json", "stream-json"):
        _emit(shapes.result(event))
    else:
        _conclude(event)
    return 128 + turn.signal if turn.signal else _STATUSES.get(event["outcome"], 1)


class _Turn:
    def __init__(self, channel: Channel) -> None:
        self.channel = channel
        self.signal = 0

    def run(self, text: str) -> Iterator[Event]:
        """The events that follow from a prompt. The last is a `turn_end`."""
        for number in _SIGNALS:
            signal.signal(number, self._signalled)
        seq = self.channel.ask("prompt", text=text, key=new_key())["seq"]
        if self.signal:  # That interrupt may have overtaken the prompt.
            self.interrupt()
        yield from self._notices_before(seq)
        was_sent = False
        for events, _ in self.channel.follow(seq):
            for event in events:
                was_sent = was_sent or seq in event.get("prompts", ())
                yield event
                # A turn that was already running can finish before it takes our prompt.
                if event["type"] == "turn_end" and (was_sent or event["outcome"] != "done"):
                    return

    def _notices_before(self, prompt: int) -> list[Event]:
        """Those that came as the session opened, such as of a server that did not start."""
        events = self.channel.ask("events", after=max(prompt - _MAX_EARLY_EVENTS, 0), seen=None)["events"]
        since = max((one["seq"] for one in events if one["type"] in _OF_A_TURN and one["seq"] < prompt), default=0)
        return [one for one in events if one["type"] == "notice" and since < one["seq"] < prompt]

    def interrupt(self) -> None:
        with contextlib.suppress(PillionError):
            if link := running():
                link.call("sessions/interrupt", id=self.channel.id)

    def _signalled(self, number: int, _: object) -> None:
        self.signal = number
        for each in _SIGNALS:
            signal.signal(each, signal.SIG_DFL)
        self.interrupt()


def _prompt(argument: str | None) -> str:
    piped = b""
    if sys.stdin and not sys.stdin.isatty():
        if argument and not select.select([sys.stdin], [], [], _STDIN_WARNING_SECONDS)[0]:
            warn("waiting for stdin to end. If nothing is to come from it, add `< /dev/null`.")
        piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(piped) > _MAX_STDIN_BYTES:
        raise PillionError("stdin is over the limit of 10 MB. Put it in a file, and name the file in the prompt.")
    parts = [part.decode(errors="replace") for part in ((argument or "").encode(errors="surrogateescape"), piped)]
    if text := "\n\n".join(part for part in parts if part.strip()):
        return text
    raise PillionError("-p needs a prompt, on stdin or as an argument. Put it before flags that take a list.")


def _emit(shape: Message) -> None:
    print(json.dumps(shape, separators=(",", ":")), flush=True)


def _remark(event: Event, *, streams: bool, verbose: bool) -> None:
    if event["type"] == "notice":
        warn(event["text"])
    elif event["type"] == "retry" and not streams:
        warn(retry_text(event))
    elif event["type"] == "tool_result" and verbose and not streams:
        style = "red" if event["is_error"] else "dim"
        say(f"{event['name']}({event['subject']})  ", (style, event["summary"]), to=sys.stderr)


def _conclude(end: Event) -> None:
    if refused := sorted({denial["tool_name"] for denial in end["denials"]}):
        warn(f"not permitted: {', '.join(refused)}. With -p nobody is asked; see --allowedTools and --permission-mode.")
    if end["outcome"] != "done":
        complain(failure(end))
    elif sys.stdout.isatty():
        for line in end["text"].split("\n"):
            say(line)
    else:  # A file or a program gets the very text.
        sys.stdout.buffer.write(end["text"].encode(errors="replace") + b"\n")
        sys.stdout.flush()
