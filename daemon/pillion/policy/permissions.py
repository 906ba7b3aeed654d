"""Whether the built-in agent may make a call. It reads the disk, so callers keep it off the event loop."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.calls import MODE_NAMES, Call, Decision, Effect, Mode, Ruling
from pillion.policy.decisions import Concern, ask, deny, matched, settle
from pillion.policy.paths.access import Access, literal
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.settings import layers
from pillion.policy.settings.auto import disabled_by
from pillion.policy.settings.effective import EffectiveSettings, Grants
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import Level
from pillion.policy.settings.saving import save_allow_rules
from pillion.policy.settings.scope import Scope
from pillion.policy.shell.commands import Commands
from pillion.policy.shell.exposure import Exposure, exposure_of

__all__ = ["Grants", "Permissions"]

# These run programs, redirect requests or delete the user's data.
_NEED_TRUST = frozenset(
    ("env", "hooks", "apiKeyHelper", "mcpServers", "checkers", "statusLine", "permissions", "cleanupPeriodDays")
)
_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_NOT_THE_REPOSITORYS = re.compile(r"HOME|TMPDIR|CLAUDE_CONFIG_DIR|CLAUDE_CODE_ENABLE_TELEMETRY|(XDG|OTEL|PILLION)_.*")


class Permissions:
    def __init__(self, root: Path, scope: Scope, grants: Grants) -> None:
        self._root, self._scope, self._grants = root, scope, grants
        self._files = SettingsFiles()
        self.open_workspaces: Mapping[Path, Sequence[Path]] = {}  # As for a gate. Their rules hold for their files.
        self._remembered: tuple[str, ...] = ()  # Saved rules that `--setting-sources` would otherwise leave out.

    def decide(self, call: Call, mode: Mode) -> Ruling:
        try:
            book = self.book()
            if mode is Mode.BYPASS and book.restriction("disableBypassPermissionsMode"):
                mode = Mode.DEFAULT
            ruling = settle(_concerns(book, call, mode), mode)
        except PillionError as error:
            return Ruling(Decision.DENY, str(error).rstrip("."))
        except (OSError, ValueError) as error:
            return Ruling(Decision.DENY, f"a path cannot be checked: {error}")
        return ruling if book.can_remember else replace(ruling, always=())

    def default_mode(self) -> Mode:
        if not (book := self.readable_book()):
            return Mode.DEFAULT
        for layer, settings in book.chosen:
            mode = MODE_NAMES.get(settings.default_mode or "")
            if mode is Mode.BYPASS and (layer.is_repositorys or book.restriction("disableBypassPermissionsMode")):
                continue
            if mode is Mode.AUTO and (layer.is_repositorys or disabled_by(book)):
                continue
            if mode and (mode is not Mode.ACCEPT_EDITS or book.believes(layer)):
                return mode
        return Mode.DEFAULT

    def removed(self, tools: Sequence[str]) -> set[str]:
        book = self.readable_book()
        return {tool for tool in tools if book and book.whole(Decision.DENY, tool)}

    def unasked_below(self, target: Path) -> Callable[[Path], bool]:
        """Which files a search of `target` may quote: not those that an ask rule guards, unless it was asked."""
        judge = self.judge(Decision.ASK)
        return (lambda _: True) if judge.denial(target) else lambda path: not judge.denial(path)

    def exposure(self, command: str, cwd: Path) -> Exposure:
        """What a command that has been permitted could print. Files that are denied already count as excused."""
        found, judge = exposure_of(command, cwd), self.judge()
        return replace(found, excused=frozenset(name for name in found.files if judge.denial(Path(name))))

    def judge(self, decision: Decision = Decision.DENY) -> PathPolicy:
        """A judge of paths by this session's Read rules, as they are now."""
        return PathPolicy(
            self._files, self._root, [self._scope], "Read", decision, other_workspaces=self.open_workspaces
        )

    def remember(self, rules: Sequence[str]) -> Path:
        """The file is outside the repository, so it needs no trust and lends none."""
        file = layers.saved_settings_file(self._root)
        save_allow_rules(file, rules)
        if not any(layer.level is Level.SAVED for layer, _ in self.book().chosen):
            self._remembered += tuple(rules)
        return file

    def setting(self, name: str) -> object:
        if not (book := self.readable_book()):
            return None
        found = book.believed if name in _NEED_TRUST else book.chosen
        return next((settings.values[name] for _, settings in found if name in settings.values), None)

    def variables(self) -> dict[str, str]:
        """The `env` of the settings, for commands, hooks and servers."""
        book, found = self.readable_book(), {}
        for layer, settings in reversed(book.believed if book else ()):
            named = settings.values.get("env")
            for name, value in named.items() if isinstance(named, dict) else ():
                is_usable = isinstance(value, str | int) and _VARIABLE.fullmatch(name) and "\0" not in str(value)
                if is_usable and not (layer.is_repositorys and _NOT_THE_REPOSITORYS.fullmatch(name)):
                    found[name] = str(value)
        return found

    def tighten(self, other: "Permissions") -> None:
        """Take on the denials of `other`, and keep this turn's grants."""
        self._scope = other._scope

    def grant(self, rules: Sequence[str]) -> None:
        """Allow these for as long as this object lasts, which is one turn."""
        self._grants = replace(self._grants, allowed=(*self._grants.allowed, *rules))

    def grant_reading(self, *folders: Path) -> None:
        self.grant([f"Read(/{literal(folder)}/**)" for folder in dict.fromkeys(folders)])

    def book(self) -> EffectiveSettings:
        """The settings as they are now. Raises if one cannot be read."""
        return EffectiveSettings(
            self._files, self._root, self._scope, self._grants, self._remembered, open_workspaces=self.open_workspaces
        )

    def readable_book(self) -> EffectiveSettings | None:
        """`decide` refuses every call while settings are broken, and it is what tells the user."""
        try:
            return self.book()
        except PillionError:
            return None


def _concerns(book: EffectiveSettings, call: Call, mode: Mode) -> Iterator[Concern]:
    for decision in (Decision.DENY, Decision.ASK):
        if rule := book.whole(decision, call.tool):
            yield matched(rule, decision)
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
        case Effect.NONE | Effect.REACHES:
            yield from _by_name(book, call, is_granted=is_granted)


def _by_name(book: EffectiveSettings, call: Call, *, is_granted: bool) -> Iterator[Concern]:
    for decision in (Decision.DENY, Decision.ASK):
        for rule in book.rules(decision, call.tool):
            if call.matches is None:  # There is nothing to match such a rule against, so the user is the judge.
                yield ask(f"{rule} may apply", is_firm=True)
            elif rule.specifier and call.matches(rule.specifier):
                yield matched(rule, decision)
    allowed = [rule.specifier for rule in book.rules(Decision.ALLOW, call.tool) if rule.specifier]
    if call.effect is Effect.REACHES and not is_granted and not (call.matches and any(map(call.matches, allowed))):
        yield ask("no rule allows it", f"{call.tool}({call.specifier})" if call.specifier else call.tool)
