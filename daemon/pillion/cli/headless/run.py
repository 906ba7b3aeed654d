"""Running one turn with nobody to ask, and printing its outcome."""

from __future__ import annotations

import contextlib
import json
import select
import signal
import sys
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING

from pillion.cli.arguments import agent_flags
from pillion.cli.headless.messages import Message, MessageFormatter, failure
from pillion.client.channel import Channel, new_key, request
from pillion.client.connection import running
from pillion.client.events import retry_text
from pillion.errors import PillionError
from pillion.output import complain, say, warn
from pillion.protocol import methods
from pillion.protocol.rewind import prompts_taken

if TYPE_CHECKING:
    from pillion.protocol.events import Event, NoticeEvent, TurnEndEvent

_MAX_STDIN_BYTES = 10 << 20
_STDIN_WARNING_SECONDS = 3.0
_EXIT_STATUSES = {"done": 0, "max_turns": 3, "max_budget": 3}  # By the turn's outcome. Any other gives 1.
_MAX_EARLY_EVENTS = 30  # How far to look back from the prompt for notices.
_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def run(args: Namespace) -> int:
    """Run `pillion -p`, and return its exit status."""
    if args.resume == "":
        raise PillionError("with -p, --resume needs a session's id or title. `pillion sessions` lists them.")
    options = agent_flags.options(args) | {"unattended": True}
    which_session = agent_flags.which_session(args)
    prompt = _read_prompt(args.prompt)
    channel = Channel.open(options, **which_session)
    formatter = MessageFormatter(channel.session)
    is_streaming = args.output_format == "stream-json"
    if is_streaming:
        reply = request(channel, methods.WAIT_FOR_EVENTS, id=channel.id, after=channel.session["seq"], seen=None)
        _print_json(formatter.init_message(reply["live"]))

    def show(event: Event) -> None:
        message = formatter.message_for(event)
        if message and is_streaming:
            _print_json(message)
        _print_progress(event, is_streaming=is_streaming, verbose=args.verbose)

    turn = _Turn(channel)
    try:
        end = turn.run(prompt, show)
    except BrokenPipeError:
        turn.interrupt()
        raise
    if args.output_format in ("json", "stream-json"):
        _print_json(formatter.result_message(end))
    else:
        _print_outcome(end)
    if turn.signal_number:
        return 128 + turn.signal_number
    return _EXIT_STATUSES.get(end["outcome"], 1)


class _Turn:
    """The turn that our prompt begins or joins. A first signal interrupts the turn, and a second ends this process."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self.signal_number = 0

    def run(self, prompt: str, show: Callable[[Event], None]) -> TurnEndEvent:
        """Send the prompt, and pass each event that follows to `show` until the turn has ended."""
        for number in _SIGNALS:
            signal.signal(number, self._on_signal)
        sent = request(self._channel, methods.SEND_PROMPT, id=self._channel.id, text=prompt, key=new_key())
        if self.signal_number:  # That signal's interrupt may have overtaken the prompt.
            self.interrupt()
        for notice in self._notices_before(sent["seq"]):
            show(notice)
        was_taken = False
        batches = self._channel.follow(sent["seq"])
        while True:
            events, _ = next(batches)
            for event in events:
                if sent["seq"] in prompts_taken(event):
                    was_taken = True
                show(event)
                # A turn that was already running can finish before it takes our prompt.
                if event["type"] == "turn_end" and (was_taken or event["outcome"] != "done"):
                    return event

    def interrupt(self) -> None:
        # The channel may be in the middle of a call, so this uses a connection of its own.
        with contextlib.suppress(PillionError):
            if connection := running():
                request(connection, methods.INTERRUPT, id=self._channel.id)

    def _notices_before(self, prompt_seq: int) -> list[NoticeEvent]:
        """The notices that came as the session opened, such as of a server that did not start."""
        after = max(prompt_seq - _MAX_EARLY_EVENTS, 0)
        reply = request(self._channel, methods.WAIT_FOR_EVENTS, id=self._channel.id, after=after, seen=None)
        notices: list[NoticeEvent] = []
        for event in reply["events"]:
            if event["seq"] >= prompt_seq:
                break
            if event["type"] == "notice":
                notices.append(event)
            elif event["type"] in ("message", "turn_end"):  # The notices so far belong to an earlier turn.
                notices.clear()
        return notices

    def _on_signal(self, number: int, _frame: object) -> None:
        self.signal_number = number
        for handled in _SIGNALS:
            signal.signal(handled, signal.SIG_DFL)
        self.interrupt()


def _read_prompt(argument: str | None) -> str:
    """The prompt: the command's argument, followed by whatever is piped in."""
    piped = b""
    if sys.stdin and not sys.stdin.isatty():
        if argument and not select.select([sys.stdin], [], [], _STDIN_WARNING_SECONDS)[0]:
            warn("waiting for stdin to end. If nothing is to come from it, add `< /dev/null`.")
        piped = sys.stdin.buffer.read(_MAX_STDIN_BYTES + 1)
    if len(piped) > _MAX_STDIN_BYTES:
        raise PillionError("stdin is over the limit of 10 MB. Put it in a file, and name the file in the prompt.")
    typed = (argument or "").encode(errors="surrogateescape")
    texts = [typed.decode(errors="replace"), piped.decode(errors="replace")]
    prompt = "\n\n".join(text for text in texts if text.strip())
    if not prompt:
        raise PillionError("-p needs a prompt, on stdin or as an argument. Put it before flags that take a list.")
    return prompt


def _print_json(message: Message) -> None:
    print(json.dumps(message, separators=(",", ":")), flush=True)


def _print_progress(event: Event, *, is_streaming: bool, verbose: bool) -> None:
    """Print to stderr what the user should know of an event, unless the JSON on stdout already says it."""
    if event["type"] == "notice":
        warn(event["text"])
    elif event["type"] == "retry" and not is_streaming:
        warn(retry_text(event))
    elif event["type"] == "tool_result" and verbose and not is_streaming:
        style = "red" if event["is_error"] else "dim"
        say(f"{event['name']}({event['subject']})  ", (style, event["summary"]), to=sys.stderr)


def _print_outcome(end: TurnEndEvent) -> None:
    if refused := sorted({denial["tool_name"] for denial in end["denials"]}):
        warn(f"not permitted: {', '.join(refused)}. With -p nobody is asked; see --allowedTools and --permission-mode.")
    if end["outcome"] != "done":
        complain(failure(end))
    elif sys.stdout.isatty():
        for line in end["text"].split("\n"):
            say(line)
    else:  # A file or a program gets the exact text, with no control characters escaped.
        sys.stdout.buffer.write(end["text"].encode(errors="replace") + b"\n")
        sys.stdout.flush()
