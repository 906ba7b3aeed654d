"""The commands that are typed at the prompt."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

from pillion.cli.tui.menu import Menu, Option
from pillion.cli.tui.view import SessionView
from pillion.client.channel import Channel, Event
from pillion.client.events import still_counting
from pillion.errors import PillionError
from pillion.output import clock

COMMANDS = {
    "/help": "keys and commands",
    "/model": "change the model",
    "/clear": "start a new session",
    "/resume": "go to another session",
    "/rewind": "undo files, conversation or both",
    "/exit": "leave; a running turn goes on",
}
_KEYS = {
    "enter": "send; during a turn, queue",
    "alt+enter, ctrl+j": "new line, as is \\ before enter",
    "esc": "interrupt the turn",
    "shift+tab": "ask first, accept edits, or plan",
    "@": "mention a file, or its lines: @cart.py#L1-9",
    "up, down": "earlier prompts",
    "ctrl+c": "clear the prompt, else interrupt; twice, leave",
    "ctrl+d": "leave",
}
_MODELS = {"sonnet": "for most work", "opus": "for the hardest", "haiku": "fast and cheap"}
_COMMAND = re.compile(r"(/[\w-]*)(?:\s+(.*))?", re.DOTALL)  # A path such as /etc/hosts is a prompt.
_LABEL_WIDTH = 56


class Host(Protocol):
    view: SessionView
    session: dict[str, Any]
    picker: Menu | None
    options: dict[str, object]

    def enter(self, channel: Channel) -> None: ...
    def offer(self, text: str) -> None: ...
    def leave(self) -> None: ...


def _label(text: str) -> str:
    line = " ".join(text[: 10 * _LABEL_WIDTH].split())
    return line if len(line) <= _LABEL_WIDTH else f"{line[: _LABEL_WIDTH - 1]}…"


class SlashCommands:
    def __init__(self, host: Host) -> None:
        self._host = host

    def commands(self) -> dict[str, str]:
        theirs = {
            f"/{one['name']}": _label(f"{one['hint']}{' · ' * bool(one['hint'])}{one['description']}")
            for one in self._host.session["commands"]
        }
        return COMMANDS | {name: meaning for name, meaning in theirs.items() if name not in COMMANDS}

    def run(self, text: str) -> bool:
        """Whether `text` was one of the terminal's own commands. The daemon has the rest."""
        if not (found := _COMMAND.fullmatch(text.strip())):
            return False
        view, argument = self._host.view, found[2] or ""
        match found[1]:
            case "/help" | "/":
                view.transcript.table(_KEYS)
                view.transcript.table(self.commands())
            case "/model" if argument:
                self._set_model(argument)
            case "/model":
                models = [Option(name, partial(self._set_model, name), about) for name, about in _MODELS.items()]
                self._pick("Which model?", models, f"now {view.status.model}; /model ID names any other")
            case "/clear":
                self._open(self._host.options | {"model": view.status.model, "mode": view.status.mode})
            case "/resume" if argument:
                self._resume(argument)
            case "/resume":
                view.errands.call("sessions/list", self._pick_session)
            case "/rewind" if view.status.is_busy:
                raise PillionError("a turn is running. Interrupt it with Esc first.")
            case "/rewind":
                view.errands.run(lambda channel: still_counting(channel.log()), self._pick_prompt)
            case "/exit" | "/quit":
                self._host.leave()
            case _:
                return False
        return True

    def _pick(self, title: str, options: list[Option], detail: str = "") -> None:
        def close(then: Callable[[], object] = lambda: None) -> None:
            self._host.picker = None
            then()

        closing = [Option(option.label, partial(close, option.choose), option.detail) for option in options]
        self._host.picker = Menu(title, closing, detail, back=close)

    def _set_model(self, name: str) -> None:
        view = self._host.view
        view.errands.ask("set", lambda _: view.transcript.say([("dim", f"The model is now {name}.")]), model=name)

    def _open(self, options: dict[str, object], **which: object) -> None:
        self._host.enter(Channel.open(options, **which))

    def _resume(self, name: str) -> None:
        try:
            self._open(self._host.options, resume=name)
        except PillionError as error:
            self._host.view.transcript.complain(str(error))

    def _pick_session(self, sessions: list[dict[str, Any]]) -> None:
        options = [
            Option(
                _label(session["title"]),
                partial(self._resume, session["id"]),
                clock(session["updated"]) + ("" if session["state"] == "idle" else f", {session['state']}"),
            )
            for session in sessions
            if session["title"] and session["id"] != self._host.view.id
        ]
        if options:
            self._pick("Resume which session?", options)
        else:
            self._host.view.transcript.complain("this workspace has no other session.")

    def _pick_prompt(self, log: list[Event]) -> None:
        prompts = [event for event in reversed(log) if event["type"] == "prompt"]
        if prompts:
            options = [
                Option(_label(one["text"]), partial(self._pick_extent, one), clock(one["at"])) for one in prompts
            ]
            self._pick("Rewind to before which prompt?", options)
        else:
            self._host.view.transcript.complain("there is nothing to rewind yet.")

    def _pick_extent(self, prompt: Event) -> None:
        extents = {
            "Files and conversation": (True, True),
            "Conversation only": (False, True),
            "Files only": (True, False),
        }
        options = [Option(label, partial(self._rewind, prompt, *extent)) for label, extent in extents.items()]
        self._pick("Rewind what?", options, "what shell commands changed stays")

    def _rewind(self, prompt: Event, files: bool, conversation: bool) -> None:
        view = self._host.view

        def report(outcome: dict[str, Any]) -> None:
            lines = [[("dim", f"Restored {name}")] for name in outcome["restored"]]
            lines += [[("yellow", f"Left {kept['name']} alone: {kept['reason']}")] for kept in outcome["kept"]]
            if lines:
                view.transcript.say(*lines)
            if conversation:
                self._host.offer(prompt["text"])

        view.errands.ask("rewind", report, to=prompt["seq"], files=files, conversation=conversation)
