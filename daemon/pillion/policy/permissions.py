"""Whether the built-in agent may make a call. Deciding reads the disk, so callers keep it off the event loop."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from pillion.errors import PillionError
from pillion.policy.calls import MODE_NAMES, Call, Decision, Effect, Mode, Ruling
from pillion.policy.decisions import Concern, ask, combine_concerns, deny, matched
from pillion.policy.paths.access import Access, literal
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.settings import layers
from pillion.policy.settings.auto import disabled_by
from pillion.policy.settings.effective import EffectiveSettings, Grants
from pillion.policy.settings.files import SettingsFiles
from pillion.policy.settings.layers import Level
from pillion.policy.settings.saving import save_allow_rules
from pillion.policy.settings.scope import Scope
from pillion.policy.shell.commands import CommandChecker
from pillion.policy.shell.exposure import Exposure, exposure_of

__all__ = ["Grants", "Permissions"]

# A repository's value for these settings needs trust, since they run programs, redirect requests or delete user data.
_NEED_TRUST = frozenset(
    ("env", "hooks", "apiKeyHelper", "mcpServers", "checkers", "statusLine", "permissions", "cleanupPeriodDays")
)
_VARIABLE_NAME = re.compile(r"[A-Za-z_]\w*")
# A repository may not set these variables, even once it is trusted.
_RESERVED_VARIABLE = re.compile(r"HOME|TMPDIR|CLAUDE_CONFIG_DIR|CLAUDE_CODE_ENABLE_TELEMETRY|(XDG|OTEL|PILLION)_.*")


class Permissions:
    """The permission rules and settings of one session, for one turn.

    Every method works from the settings files as they are at that moment, so a change to them holds from the next call.
    """

    def __init__(self, root: Path, scope: Scope, grants: Grants) -> None:
        self._root = root
        self._scope = scope
        self._grants = grants
        self._files = SettingsFiles()
        # The root of each open workspace, with its Claude config folders. A workspace's rules hold for its files.
        self.open_workspaces: Mapping[Path, Sequence[Path]] = {}
        self._remembered: tuple[str, ...] = ()  # Saved rules that `--setting-sources` would otherwise leave out.

    def decide(self, call: Call, mode: Mode) -> Ruling:
        """Allow, deny or ask about a call. The call is denied if a settings file or a path cannot be read."""
        try:
            effective = self.book()
            if mode is Mode.BYPASS and effective.restriction("disableBypassPermissionsMode"):
                mode = Mode.DEFAULT
            ruling = combine_concerns(_concerns(effective, call, mode), mode)
        except PillionError as error:
            return Ruling(Decision.DENY, str(error).rstrip("."))
        except (OSError, ValueError) as error:
            return Ruling(Decision.DENY, f"a path cannot be checked: {error}")
        return ruling if effective.can_remember else replace(ruling, always=())

    def default_mode(self) -> Mode:
        """The mode that a session starts in: the `defaultMode` of the highest layer that may choose that mode."""
        effective = self.readable_book()
        if not effective:
            return Mode.DEFAULT
        for layer, settings in effective.chosen:
            mode = MODE_NAMES.get(settings.default_mode or "")
            if mode is Mode.BYPASS and (layer.is_repositorys or effective.restriction("disableBypassPermissionsMode")):
                continue
            if mode is Mode.AUTO and (layer.is_repositorys or disabled_by(effective)):
                continue
            if mode is Mode.ACCEPT_EDITS and not effective.believes(layer):
                continue
            if mode:
                return mode
        return Mode.DEFAULT

    def removed(self, tools: Sequence[str]) -> set[str]:
        """Those of `tools` that a rule denies outright."""
        effective = self.readable_book()
        if not effective:
            return set()
        return {tool for tool in tools if effective.whole(Decision.DENY, tool)}

    def unasked_below(self, target: Path) -> Callable[[Path], bool]:
        """A test of whether a search of `target` may quote a file.

        Files that an ask rule guards are left out, unless such a rule guards `target` too, so that the user was asked.
        """
        ask_rules = self.judge(Decision.ASK)
        if ask_rules.denial(target):
            return lambda _: True
        return lambda path: not ask_rules.denial(path)

    def exposure(self, command: str, cwd: Path) -> Exposure:
        """The files that a permitted command could print. Those that are denied already are marked as excused."""
        exposure = exposure_of(command, cwd)
        policy = self.judge()
        return replace(exposure, excused=frozenset(name for name in exposure.files if policy.denial(Path(name))))

    def judge(self, decision: Decision = Decision.DENY) -> PathPolicy:
        """A path policy for this session's Read rules, as they are now."""
        return PathPolicy(
            self._files, self._root, [self._scope], "Read", decision, other_workspaces=self.open_workspaces
        )

    def remember(self, rules: Sequence[str]) -> Path:
        """Save allow rules for this workspace, and return the file that holds them.

        The file is outside the repository, so its rules need no trust, and saving them does not trust the workspace.
        """
        file = layers.saved_settings_file(self._root)
        save_allow_rules(file, rules)
        if not any(layer.level is Level.SAVED for layer, _ in self.book().chosen):
            self._remembered += tuple(rules)
        return file

    def setting(self, name: str) -> object:
        """The value of a top-level setting in the highest layer that may set it, or None."""
        effective = self.readable_book()
        if not effective:
            return None
        candidates = effective.believed if name in _NEED_TRUST else effective.chosen
        for _, settings in candidates:
            if name in settings.values:
                return settings.values[name]
        return None

    def variables(self) -> dict[str, str]:
        """The `env` of the settings, for commands, hooks and servers. A higher layer overrides a lower one."""
        effective = self.readable_book()
        if not effective:
            return {}
        variables = {}
        for layer, settings in reversed(effective.believed):
            env = settings.values.get("env")
            if not isinstance(env, dict):
                continue
            for name, value in env.items():
                is_usable = isinstance(value, str | int) and _VARIABLE_NAME.fullmatch(name) and "\0" not in str(value)
                if is_usable and not (layer.is_repositorys and _RESERVED_VARIABLE.fullmatch(name)):
                    variables[name] = str(value)
        return variables

    def tighten(self, other: "Permissions") -> None:
        """Take on the denials of `other`, and keep this turn's grants."""
        self._scope = other._scope

    def grant(self, rules: Sequence[str]) -> None:
        """Add allow rules for as long as this object lasts, which is one turn."""
        self._grants = replace(self._grants, allowed=(*self._grants.allowed, *rules))

    def grant_reading(self, *folders: Path) -> None:
        self.grant([f"Read(/{literal(folder)}/**)" for folder in dict.fromkeys(folders)])

    def book(self) -> EffectiveSettings:
        """The effective settings as they are now. Raises `PillionError` if a settings file cannot be read."""
        return EffectiveSettings(
            self._files, self._root, self._scope, self._grants, self._remembered, open_workspaces=self.open_workspaces
        )

    def readable_book(self) -> EffectiveSettings | None:
        """The effective settings, or None if a settings file cannot be read.

        Callers need not report that: `decide` denies every call while settings are broken, and tells the user why.
        """
        try:
            return self.book()
        except PillionError:
            return None


def _concerns(effective: EffectiveSettings, call: Call, mode: Mode) -> Iterator[Concern]:
    """Every concern about a call: first from rules for the whole tool, and then from what the call would do."""
    for decision in (Decision.DENY, Decision.ASK):
        if rule := effective.whole(decision, call.tool):
            yield matched(rule, decision)
    access = Access(effective, mode)
    is_granted = bool(effective.whole(Decision.ALLOW, call.tool))
    match call.effect:
        case Effect.READS if call.path:
            yield from access.read(effective.start / call.path, is_granted=is_granted)
        case Effect.EDITS if call.path:
            yield from access.change(effective.start / call.path, is_granted=is_granted)
        case Effect.RUNS if call.command is not None:
            yield from CommandChecker(effective, access, mode, call.tool).concerns(
                call.command, call.cwd or effective.start
            )
        case Effect.EDITS | Effect.RUNS:
            yield deny("the call does not say what it would change or run")
        case Effect.NONE | Effect.REACHES:
            yield from _concerns_by_specifier(effective, call, is_granted=is_granted)


def _concerns_by_specifier(effective: EffectiveSettings, call: Call, *, is_granted: bool) -> Iterator[Concern]:
    """The concerns about a call that has no path or command, and so matches rules through `Call.matches`."""
    for decision in (Decision.DENY, Decision.ASK):
        for rule in effective.rules(decision, call.tool):
            if call.matches is None:  # There is nothing to match the rule against, so the user must decide.
                yield ask(f"{rule} may apply", is_firm=True)
            elif rule.specifier and call.matches(rule.specifier):
                yield matched(rule, decision)
    if call.effect is not Effect.REACHES or is_granted:
        return
    allowed = [rule.specifier for rule in effective.rules(Decision.ALLOW, call.tool) if rule.specifier]
    if call.matches and any(map(call.matches, allowed)):
        return
    rule_for_call = f"{call.tool}({call.specifier})" if call.specifier else call.tool
    yield ask("no rule allows it", rule_for_call)
