"""The full-screen review: one file at a time, with every hunk of it."""

import asyncio
import functools
import threading
from collections.abc import Callable
from concurrent import futures

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.layout import ConditionalContainer, HSplit, Layout, Window
from prompt_toolkit.layout.controls import BufferControl, FormattedTextControl, UIContent, UIControl
from prompt_toolkit.layout.processors import BeforeInput
from prompt_toolkit.utils import get_cwidth

from pillion.cli.tui import hunks
from pillion.cli.tui.hunk_editor import edit_hunk
from pillion.cli.tui.hunks import Line, Report
from pillion.client.connection import DaemonConnection, Route
from pillion.errors import PillionError
from pillion.text.display import printable

_COLOURS = {"red": "ansired", "green": "ansigreen", "yellow": "ansiyellow", "cyan": "ansicyan"}
_GUTTER = 8
_ANSWER_TIMEOUT = 2.0


def _fragments(line: Line) -> StyleAndTextTuples:
    return [(" ".join(_COLOURS.get(name, name) for name in style.split()), printable(text)) for style, text in line]


def _wrapped(line: Line, width: int) -> list[Line]:
    """A long line is folded, never cut: what the user cannot see they cannot judge."""
    rows: list[Line] = [[]]
    room = width
    for style, text in line:
        piece = ""
        for character in printable(text).replace("\t", "    "):
            if (size := get_cwidth(character)) > room:
                rows[-1].append((style, piece))
                rows.append([("", " " * _GUTTER)])
                piece, room = "", width - _GUTTER
            piece, room = piece + character, room - size
        rows[-1].append((style, piece))
    return rows


class _Body(UIControl):
    def __init__(self, rows: Callable[[int, int], list[Line]]) -> None:
        self._rows = rows

    def is_focusable(self) -> bool:
        return True

    def create_content(self, width: int, height: int) -> UIContent:
        rows = self._rows(width, height)
        return UIContent(lambda number: _fragments(rows[number]), len(rows), show_cursor=False)


class ReviewScreen:
    def __init__(self, commands: DaemonConnection, news: DaemonConnection) -> None:
        self._commands = commands
        self._news = news
        self._reviews: list[Report] = []
        self._id = ""
        self._index = 0
        self._scroll = 0
        self._page = 10
        self._message = ""
        self._was_swapped = False
        self._sending: futures.Future[Report] | None = None
        self._reason = Buffer(multiline=False)
        self._body = Window(_Body(self._rows))
        asking = Window(
            BufferControl(self._reason, input_processors=[BeforeInput("Reject because: ", "bold")]), height=1
        )
        self._is_asking = Condition(lambda: self._app.layout.has_focus(self._reason))
        layout = HSplit(
            [
                Window(FormattedTextControl(self._header), height=2),
                self._body,
                ConditionalContainer(asking, self._is_asking),
                Window(FormattedTextControl(self._footer), dont_extend_height=True, wrap_lines=True),
            ]
        )
        self._app: Application[None] = Application(
            Layout(layout, self._body), key_bindings=self._keys(), full_screen=True
        )
        self._app.ttimeoutlen = 0.05
        Route.current.on_change = self._app.invalidate

    def run(self) -> None:
        self._take(self._news.call("reviews/next"))
        self._app.run(
            pre_run=lambda: threading.Thread(
                target=self._listen, args=(asyncio.get_running_loop(),), daemon=True
            ).start()
        )

    def _listen(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while True:
                loop.call_soon_threadsafe(self._take, self._news.call("reviews/next"))
        except PillionError as error:
            loop.call_soon_threadsafe(functools.partial(self._app.exit, exception=error))
        except RuntimeError:  # The screen has closed.
            return

    @property
    def _review(self) -> Report | None:
        return next((review for review in self._reviews if review["id"] == self._id), None)

    def _take(self, reviews: list[Report]) -> None:
        shown, self._reviews = self._review, reviews
        if shown and self._review is None and any(hunk["state"] == "open" for hunk in shown["hunks"]):
            # A key that was meant for it must not answer the review that takes its place.
            self._message = f"{shown['name']} was answered elsewhere, or withdrawn."
            self._was_swapped = bool(reviews)
            self._stop_asking()
        if self._review is None and reviews:
            self._turn_to(reviews[0])
        self._app.invalidate()

    def _turn_to(self, review: Report) -> None:
        self._id, self._index, self._scroll = review["id"], 0, 0
        self._seek_open(review)

    def _seek_open(self, review: Report) -> None:
        order = [*range(self._index, len(review["hunks"])), *range(self._index)]
        self._index = next((at for at in order if review["hunks"][at]["state"] == "open"), self._index)
        self._scroll = 0

    def _keys(self) -> KeyBindings:
        keys = KeyBindings()

        def bind(names: str, action: Callable[[], object], *, asking: bool = False, answers: bool = False) -> None:
            def press(_: object) -> None:
                was_swapped, self._was_swapped, self._message = self._was_swapped, False, ""
                if was_swapped and answers:
                    self._message = "This is another review now, so that key was ignored."
                elif self._sending and answers:
                    self._message = "That key was ignored."
                else:
                    action()

            for name in names.split():
                keys.add(name, filter=self._is_asking if asking else ~self._is_asking)(press)

        bind("y a", lambda: self._answer("accept"), answers=True)
        bind("n r", lambda: self._answer("reject"), answers=True)
        bind("b", lambda: self._answer("both"), answers=True)
        bind("Y A", lambda: self._answer("accept", everything=True), answers=True)
        bind("N R", lambda: self._answer("reject", everything=True), answers=True)
        bind("w", lambda: self._app.layout.focus(self._reason if self._review else self._body))
        bind("e", self._edit, answers=True)
        bind("j down", lambda: self._step(1))
        bind("k up", lambda: self._step(-1))
        bind("tab right l", lambda: self._turn(1))
        bind("s-tab left h", lambda: self._turn(-1))
        bind("space pagedown c-d", lambda: self._scroll_by(self._page))
        bind("pageup c-u", lambda: self._scroll_by(-self._page))
        bind("q c-c", lambda: self._app.exit())
        bind("enter", lambda: self._answer("reject", reason=self._stop_asking()), asking=True, answers=True)
        bind("escape c-c", self._stop_asking, asking=True)
        keys.add("<bracketed-paste>", filter=~self._is_asking)(lambda _: None)
        return keys

    def _stop_asking(self) -> str:
        reason = self._reason.text
        self._reason.reset()
        self._app.layout.focus(self._body)
        return reason

    def _step(self, by: int) -> None:
        if review := self._review:
            self._index, self._scroll = min(max(self._index + by, 0), len(review["hunks"]) - 1), 0

    def _turn(self, by: int) -> None:
        if review := self._review:
            self._turn_to(self._reviews[(self._reviews.index(review) + by) % len(self._reviews)])

    def _scroll_by(self, rows: int) -> None:
        self._scroll = max(self._scroll + rows, 0)

    def _answer(self, choice: str, *, everything: bool = False, reason: str = "") -> None:
        if not (review := self._review):
            return
        if everything and choice == "accept" and review["kind"] == "conflict":
            self._message = "Accepting replaces your own lines, so a conflict is answered hunk by hunk."
            return
        hunk = review["hunks"][self._index]
        which = {} if everything else {"hunk": hunk["index"], "seen": hunk["state"]}
        params = {"id": review["id"], "choice": choice, "reason": reason, **which}
        self._sending = sending = self._commands.start("reviews/answer", **params)
        if futures.wait([sending], _ANSWER_TIMEOUT if Route.current.host else None).done:
            self._answered(review, sending)
        else:  # The link is slow or down. The answer goes when it is back, and the screen stays alive meanwhile.
            loop = asyncio.get_running_loop()
            sending.add_done_callback(lambda _: loop.call_soon_threadsafe(self._answered, review, sending))

    def _answered(self, review: Report, sending: futures.Future[Report]) -> None:
        self._sending = None
        self._app.invalidate()
        try:
            after = sending.result()
        except PillionError as error:
            self._message = str(error)
            return
        for shown, answered in zip(review["hunks"], after["hunks"], strict=True):
            shown.update(answered)
        if review["id"] == self._id:
            self._seek_open(review)
        if after["status"] != "open":
            self._message = f"{review['name']}: {hunks.tally(review)}."

    def _edit(self) -> None:
        if not (review := self._review):
            return
        hunk = review["hunks"][self._index]

        def edit() -> None:
            try:
                review.update(edit_hunk(self._commands, review, hunk))
            except PillionError as error:
                self._message = str(error)

        run_in_terminal(edit)

    def _header(self) -> StyleAndTextTuples:
        if not (review := self._review):
            return [("bold", "Nothing to review.")]
        place = f"  ({self._reviews.index(review) + 1} of {len(self._reviews)})" if len(self._reviews) > 1 else ""
        return _fragments([*hunks.title(review), ("dim", place)])

    def _rows(self, width: int, height: int) -> list[Line]:
        """The current hunk at the top, and as many after it as fit."""
        if not (review := self._review):
            return [[("dim", "New reviews appear here as they come.")]]
        self._page = max(height - 2, 1)
        rows: list[Line] = []
        for at in range(self._index, len(review["hunks"])):
            bar = ("cyan", "▌") if at == self._index else ("", " ")
            for line in hunks.hunk_lines(review, review["hunks"][at]):
                rows += [[bar, *row] for row in _wrapped(line, max(width - 1, 2 * _GUTTER))]
                if len(rows) > self._scroll + height:
                    more = "more of this hunk: space scrolls" if at == self._index else "more hunks below"
                    return [*rows[self._scroll : self._scroll + height - 1], [("dim", f"  … {more}")]]
            if at == self._index:
                self._scroll = min(self._scroll, max(len(rows) - height + 1, 0))
            rows.append([])
        return rows[self._scroll :]

    def _footer(self) -> StyleAndTextTuples:
        review = self._review
        keys = [("y", "accept"), ("n", "reject"), ("w", "say why"), ("e", "edit")]
        keys += [("b", "keep both")] if review and review["kind"] == "conflict" else [("Y/N", "all")]
        keys += [("j/k", "hunk"), ("tab", "file")]
        if self._is_asking():
            keys = [("enter", "reject"), ("esc", "cancel")]
        elif not review:
            keys = []
        lines = [Route.current.trouble, self._sending and "Your answer is on its way.", *self._message.split("\n")]
        fragments: StyleAndTextTuples = [("ansiyellow", printable(line) + "\n") for line in lines if line]
        for key, meaning in keys + [("q", "quit")] * (not self._is_asking()):
            fragments += [("bold", key), ("", f" {meaning}  ")]
        return fragments
