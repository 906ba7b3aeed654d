"""What each key does, and whether it goes to the prompt or to a menu."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import Condition, FilterOrBool
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent

from pillion.cli.tui.menu import Menu


class Controls(Protocol):
    """What the keys need of the terminal."""

    draft: Buffer

    @property
    def armed_menu(self) -> Menu | None: ...
    def submit(self) -> None: ...
    def escape(self) -> None: ...
    def cancel(self) -> None: ...
    def change_mode(self) -> None: ...
    def leave(self) -> None: ...


def bindings(controls: Controls) -> KeyBindings:
    """The terminal's key bindings. Of two bindings for one key, the later wins whenever its condition holds."""
    keys = KeyBindings()
    draft = controls.draft

    @Condition
    def is_choosing() -> bool:
        menu = controls.armed_menu
        return menu is not None and bool(menu.options)

    @Condition
    def is_completing() -> bool:
        return draft.complete_state is not None and bool(draft.complete_state.completions)

    def bind(sequence: str, action: Callable[[], object], when: FilterOrBool = True) -> None:
        keys.add(*sequence.split(), filter=when)(lambda _: action())

    def choose(index: int | None = None) -> None:
        if menu := controls.armed_menu:
            if index is None:
                index = menu.cursor
            if index < len(menu.options):
                menu.options[index].choose()

    def move(by: int) -> None:
        if menu := controls.armed_menu:
            menu.move(by)

    def complete() -> None:
        if state := draft.complete_state:
            draft.apply_completion(state.current_completion or state.completions[0])
            draft.insert_text(" ")

    def enter() -> None:
        state = draft.complete_state
        is_command = draft.text.startswith("/") and len(draft.text.split()) == 1
        if state and state.completions and (state.current_completion or is_command):
            complete()
            if not is_command:  # A command runs at once, but a mention is only part of a prompt.
                return
        if draft.document.char_before_cursor == "\\" and draft.cursor_position:
            draft.delete_before_cursor()
            draft.insert_text("\n")
        else:
            controls.submit()

    bind("enter", enter)
    bind("escape enter", partial(draft.insert_text, "\n"))
    bind("c-j", partial(draft.insert_text, "\n"))
    bind("escape", controls.escape)
    bind("c-c", controls.cancel)
    bind("c-d", controls.leave, Condition(lambda: not draft.text))
    bind("s-tab", controls.change_mode)
    bind("tab", complete, is_completing)
    bind("escape", draft.cancel_completion, is_completing)
    bind("enter", choose, is_choosing)
    bind("up", partial(move, -1), is_choosing)
    bind("down", partial(move, 1), is_choosing)
    for number in range(1, 10):
        bind(str(number), partial(choose, number - 1), is_choosing)

    @keys.add("c-z")
    def suspend(event: KeyPressEvent) -> None:
        event.app.suspend_to_background()

    return keys
