"""Whether the built-in agent may make a call. It reads the disk, so callers keep it off the event loop."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy import layers
from pillion.policy.access import Access
from pillion.policy.calls import Call, Decision, Effect, Mode, Ruling
from pillion.policy.commands import Commands
from pillion.policy.concerns import Concern, ask, deny, settle
from pillion.policy.layers import Level
from pillion.policy.rulebook import Grants, Rulebook
from pillion.policy.saving import save_allow_rules
from pillion.policy.scope import Scope
from pillion.policy.settings import SettingsFiles

__all__ = ["Grants", "Permissions"]

_MODES = {"manual": Mode.DEFAULT} | {mode.value: mode for mode in Mode}
# These run programs, redirect requests or delete the user's data.
_NEED_TRUST = frozenset(
    ("env", "hooks", "apiKeyHelper", "mcpServers", "checkers", "statusLine", "permissions", "cleanupPeriodDays")
)


class Permissions:
    def __init__(self, root: Path, scope: Scope, grants: Grants) -> None:
        self._root, self._scope, self._grants = root, scope, grants
        self._files = SettingsFiles()
        self._remembered: tuple[str, ...] = ()  # Saved rules that `--setting-sources` would otherwise leave out.

    def decide(self, call: Call, mode: Mode) -> Ruling:
        try:
            book = self._book()
            if mode is Mode.BYPASS and book.restriction("disableBypassPermissionsMode"):
                mode = Mode.DEFAULT
            ruling = settle(_concerns(book, call, mode), mode)
        except PillionError as error:
            return Ruling(Decision.DENY, str(error).rstrip("."))
        except (OSError, ValueError) as error:
            return Ruling(Decision.DENY, f"a path cannot be checked: {error}")
        return ruling if book.can_remember else replace(ruling, always=())

    def default_mode(self) -> Mode:
        if not (book := self._readable_book()):
            return Mode.DEFAULT
        for layer, settings in book.chosen:
            mode = _MODES.get(settings.default_mode or "")
            if mode is Mode.BYPASS and (layer.is_repositorys or book.restriction("disableBypassPermissionsMode")):
                continue
            if mode and (mode is not Mode.ACCEPT_EDITS or book.believes(layer)):
                return mode
        return Mode.DEFAULT

    def removes(self, tool: str) -> bool:
        book = self._readable_book()
        return bool(book and book.whole(Decision.DENY, tool))

    def remember(self, rules: Sequence[str]) -> Path:
        """The file is outside the repository, so it needs no trust and lends none."""
        file = layers.saved_settings_file(self._root)
        save_allow_rules(file, rules)
        if not any(layer.level is Level.SAVED for layer, _ in self._book().chosen):
            self._remembered += tuple(rules)
        return file

    def setting(self, name: str) -> object:
        if not (book := self._readable_book()):
            return None
        found = book.believed if name in _NEED_TRUST else book.chosen
        return next((settings.values[name] for _, settings in found if name in settings.values), None)

    def _book(self) -> Rulebook:
        return Rulebook(self._files, self._root, self._scope, self._grants, self._remembered)

    def _readable_book(self) -> Rulebook | None:
        """`decide` refuses every call while settings are broken, and it is what tells the user."""
        try:
            return self._book()
        except PillionError:
            return None


def _concerns(book: Rulebook, call: Call, mode: Mode) -> Iterator[Concern]:
    if rule := book.whole(Decision.DENY, call.tool):
        yield deny(f"denied by {rule}")
    if rule := book.whole(Decision.ASK, call.tool):
        yield ask(f"{rule} asks first", is_firm=True)
    access, is_granted = Access(book, mode), bool(book.whole(Decision.ALLOW, call.tool))
    match call.effect:
        case Effect.READS if call.path:
            yield from access.read(book.start / call.path, is_granted=is_granted)
        case Effect.EDITS if call.path:
            yield from access.change(book.start / call.path, is_granted=is_granted)
        case Effect.RUNS if call.command is not None:
            yield from Commands(book, access, mode, call.tool).concerns(call.command, call.cwd or book.start)
        case Effect.EDITS | Effect.RUNS:
            yield deny("the call does not say what it would change or run")
        case Effect.NONE:
            # A call carries no arguments to match such a rule against, so the user is the judge.
            for rule in (*book.rules(Decision.DENY, call.tool), *book.rules(Decision.ASK, call.tool)):
                yield ask(f"{rule} may apply", is_firm=True)
