"""The interactive terminal: a prompt, and a view of one session at a time."""

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document
from prompt_toolkit.filters import Condition

from pillion import __version__
from pillion.cli.tui import keys, paint, progress
from pillion.cli.tui.completion import PromptCompleter
from pillion.cli.tui.frame import Frame
from pillion.cli.tui.history import PromptHistory
from pillion.cli.tui.menu import Menu
from pillion.cli.tui.slash import SlashCommands
from pillion.cli.tui.transcript import Transcript
from pillion.cli.tui.view import SessionView
from pillion.client.channel import Channel, new_key, rejoining
from pillion.errors import PillionError
from pillion.text.content import well_formed

_ARMING_SECONDS = 0.6  # How long hands must be still before a new question takes keys.
_SECOND_PRESS_SECONDS = 2.0
_TICK_SECONDS = 0.1
_QUEUED_SHOWN = 3


class Terminal:
    def __init__(self, options: dict[str, object], *, verbose: bool = False) -> None:
        self.options = options
        self.picker: Menu | None = None
        self.view: SessionView
        self.session: dict[str, Any]
        self._slash = SlashCommands(self)
        self.draft = Buffer(
            history=PromptHistory(),
            completer=PromptCompleter(self._slash.commands),
            complete_while_typing=Condition(lambda: not self._line),
        )
        self._verbose = verbose
        self._frame = Frame(
            self.draft, keys.bindings(self), scrollback=self._scrollback, above=self._above, below=self._below
        )
        self._frame.app.key_processor.after_key_press += self._pressed
        self._left_over: list[str] = []
        self._question: object = None
        self._is_armed = False
        self._stirred_at = 0.0
        self._cancelled_at = -_SECOND_PRESS_SECONDS

    async def run(self, channel: Channel, first: str | None = None, after: int | None = None) -> None:
        self._loop = asyncio.get_running_loop()
        self._join(channel, after)
        if first:
            self._say(first)
        ticker = asyncio.create_task(self._tick())
        try:
            with contextlib.suppress(EOFError):  # The terminal has closed.
                await self._frame.app.run_async()
        finally:
            ticker.cancel()
            self._part()
        for row in self._left_over:
            print(row)

    def enter(self, channel: Channel) -> None:
        self._part()
        self._join(channel)

    def offer(self, text: str) -> None:
        if not self.draft.text:
            self.draft.document = Document(text)

    def leave(self) -> None:
        if not self._frame.app.is_done:
            self._frame.app.exit()

    @property
    def armed_menu(self) -> Menu | None:
        """The menu that has the keyboard. A question gets it only from an empty prompt that has been left alone."""
        if self.draft.text and not self._line:
            return None
        return self.picker or (self.view.questions.menu if self._is_armed else None)

    def submit(self) -> None:
        text, line = well_formed(self.draft.text), self._line
        if line and line.typed:
            self.draft.reset()
            line.typed(text.strip())
        elif self.view.questions.menu and text.strip().lower() in ("y", "yes", "n", "no", *"123456789"):
            self.draft.reset()
            self.view.transcript.say([("dim", "That was not sent. To answer, press the option's number.")])
        elif text.strip():
            self.draft.reset(append_to_history=True)
            self._say(text)

    def escape(self) -> None:
        menu = self._menu
        if menu and menu.back:
            if menu.typed:
                self.draft.reset()
            menu.back()
        elif self.view.status.is_busy or self.view.status.live.get("agents"):
            self.view.errands.ask("interrupt")

    def cancel(self) -> None:
        if self.draft.text:
            self.draft.reset()
        elif self._menu or self.view.status.is_busy:
            self.escape()
        elif self._is_leaving:
            self.leave()
        else:
            self._cancelled_at = time.monotonic()
            self._loop.call_later(_SECOND_PRESS_SECONDS, self._frame.app.invalidate)

    def change_mode(self) -> None:
        status = self.view.status
        before, status.mode = status.mode, status.next_mode()
        self.view.errands.ask("set", failed=partial(setattr, status, "mode", before), mode=status.mode)

    @property
    def _menu(self) -> Menu | None:
        return self.picker or self.view.questions.menu

    @property
    def _line(self) -> Menu | None:
        """The menu that the prompt is being lent to."""
        return menu if (menu := self._menu) and menu.typed else None

    @property
    def _is_leaving(self) -> bool:
        return time.monotonic() - self._cancelled_at < _SECOND_PRESS_SECONDS

    def _say(self, text: str) -> None:
        try:
            if not self._slash.run(text):
                self.view.is_used = True
                self.view.errands.ask("prompt", failed=partial(self.offer, text), text=text, key=new_key())
        except PillionError as error:
            self.view.transcript.complain(str(error))

    def _join(self, channel: Channel, after: int | None = None) -> None:
        transcript = Transcript(lambda: self._frame.width, verbose=self._verbose)
        folder, home = channel.session["cwd"], os.path.expanduser("~")
        folder = f"~{folder.removeprefix(home)}" if f"{folder}/".startswith(f"{home}/") else folder
        transcript.say(
            [("bold cyan", "Pillion"), ("dim", f" {__version__}  "), ("", folder)],
            [("dim", f"{channel.session['title'] or 'A new session'} · /help lists keys and commands")],
        )
        self.picker, self.session = None, channel.session
        self.view = SessionView(channel, transcript, self._post, after)

    def _part(self) -> None:
        view = self.view
        view.close()
        if view.status.is_busy or view.status.live.get("agents"):
            view.transcript.say(
                [("", "The turn goes on. To join it: "), ("bold", rejoining(view.id, "pillion attach"))]
            )
        elif view.is_used:
            view.transcript.say([("dim", f"To go on with this session: {rejoining(view.id)}")])
        for one in view.status.live.get("schedules", ()):
            view.transcript.say(
                [("yellow", f"Schedule {one['id']} goes on. To end it: pillion schedule remove {one['id']}")]
            )
        self._left_over += view.transcript.drain()

    def _post(self, action: Callable[[], object]) -> None:
        def act() -> None:
            action()
            if (question := self.view.questions.current.get("id")) != self._question:
                self._question, self._is_armed, self._stirred_at = question, False, time.monotonic()
            self._frame.app.invalidate()

        with contextlib.suppress(RuntimeError):  # The terminal has been left.
            self._loop.call_soon_threadsafe(act)

    def _pressed(self, _: object) -> None:
        self._stirred_at = time.monotonic()
        if self.draft.text and not self._line:
            self._is_armed = False

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            if self.view.questions.menu and not self._is_armed:
                self._is_armed = (
                    not (self.draft.text or self.picker) and time.monotonic() - self._stirred_at > _ARMING_SECONDS
                )
                self._frame.app.invalidate()
            elif self.view.status.live["state"] == "running":
                self._frame.app.invalidate()

    def _scrollback(self) -> list[str]:
        rows, self._left_over = self._left_over + self.view.transcript.drain(), []
        return rows

    def _above(self) -> list[str]:
        view, width = self.view, self._frame.width
        rows = [*view.transcript.tail(), ""]
        if menu := self._menu:
            rows += [*menu.rows(width, self._frame.height - 7, is_armed=menu is self.armed_menu), ""]
            rows = rows[:-1] if menu.typed else rows
        else:
            rows += progress.rows(view.status.live, width)
            rows += [view.status.spinner(width), ""] * view.status.is_busy
        queued = list(view.transcript.queued.values())[-_QUEUED_SHOWN:]
        return rows + [paint.clipped([("dim", f"  queued: {text[:width]}")], width) for text in queued]

    def _below(self) -> list[str]:
        status, width, menu = self.view.status, self._frame.width, self._menu
        hint = "ctrl+c again leaves" if self._is_leaving else ""
        if menu and menu.typed:
            hint = "enter sends · esc goes back"
        elif menu and menu is self.armed_menu:
            hint = f"press a number, or ↑ ↓ and enter · esc {'closes' if menu.back else 'interrupts'}"
        elif menu and self.draft.text:
            hint = "to answer, first send this text or clear it (ctrl+c)"
        return [paint.clipped([("dim", f"  {hint}")], width) if hint else status.footer(width), *status.chip(width)]
