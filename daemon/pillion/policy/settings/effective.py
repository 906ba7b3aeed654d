"""The settings that count for one session at one moment, and how far each layer is trusted."""

import fnmatch
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from pillion.policy import hosts
from pillion.policy.calls import Decision
from pillion.policy.paths.identity import real_path_or_same
from pillion.policy.paths.path_policy import PathPolicy
from pillion.policy.paths.rules import split_rule
from pillion.policy.settings import layers
from pillion.policy.settings.files import Settings, SettingsFiles
from pillion.policy.settings.layers import Layer, Level
from pillion.policy.settings.scope import Scope, split_rules
from pillion.policy.settings.trust import is_trusted

# What `--setting-sources` calls each level. The flag cannot leave out the other levels.
_SOURCE_NAMES = {Level.SAVED: "local", Level.LOCAL: "local", Level.PROJECT: "project", Level.USER: "user"}


@dataclass(frozen=True, slots=True)
class Grants:
    """What a session's flags allow, beyond its settings files."""

    allowed: tuple[str, ...] = ()  # Values of `--allowedTools`.
    add_dirs: tuple[Path, ...] = ()
    sources: tuple[str, ...] | None = None  # `--setting-sources`. Deny and ask rules hold from every source.


@dataclass(frozen=True, slots=True)
class Rule:
    """One permission rule, such as `Bash(rm *)`, and the file or flag that it came from."""

    text: str
    origin: str
    specifier: str | None  # The text in parentheses, or None if the rule is for the whole tool.

    def __str__(self) -> str:
        return f"{self.text} in {self.origin}"


class EffectiveSettings:
    """A snapshot of all the settings of one session. Making one raises `BrokenSettings` if a file cannot be read.

    Four lists pair each layer with its settings, highest layer first. Which one to read depends on the setting:

    - `loaded` has every layer that exists. Use it for whatever restricts, such as deny and ask rules.
    - `chosen` leaves out the layers that `--setting-sources` excludes. Use it for harmless preferences.
    - `believed` also leaves out an untrusted repository's layers. Use it for whatever grants rights or runs programs.
    - `allowing` has the layers whose allow rules count: `believed`, or only the managed ones if those demand it.
    """

    def __init__(
        self,
        files: SettingsFiles,
        root: Path,
        scope: Scope,
        grants: Grants,
        remembered: tuple[str, ...],
        *,
        open_workspaces: Mapping[Path, Sequence[Path]] | None = None,
    ) -> None:
        self._open_workspaces = open_workspaces
        self.files = files
        self.root = root
        self.scope = scope
        self.grants = grants
        self.start = scope.start or root

        allowed_by_flag = Settings("the --allowedTools flag", allow=split_rules(grants.allowed))
        self.layers = [
            *layers.general_layers(root, [scope]),
            Layer(allowed_by_flag, (self.start,), (self.start,), Level.FLAG),
            Layer(Settings("this session", allow=remembered), (root,), (root,), Level.FLAG),
        ]
        # Within a level, Pillion's own files outrank those that Claude Code reads too.
        self.layers.sort(key=lambda layer: (layer.level, layer.is_claudes))
        self.loaded = [(layer, settings) for layer in self.layers if (settings := layer.load(files))]

        excluded_levels = _excluded_levels(grants.sources)
        self.chosen = [(layer, settings) for layer, settings in self.loaded if layer.level not in excluded_levels]
        self.is_trusted = is_trusted(root)
        self.believed = [(layer, settings) for layer, settings in self.chosen if self.believes(layer)]

        managed = [(layer, settings) for layer, settings in self.loaded if layer.level is Level.MANAGED]
        is_locked = any(settings.values.get("allowManagedPermissionRulesOnly") is True for _, settings in managed)
        self.allowing = managed if is_locked else self.believed
        self.can_remember = not is_locked

        # Each configuration file that was read under this snapshot, with the names that it had at the time.
        self.names_read: dict[Path, list[Path]] = {}

    def judge(self, tool: str = "Read", decision: Decision = Decision.DENY) -> PathPolicy:
        """A path policy for this session's deny or ask rules for one tool."""
        return PathPolicy(self.files, self.root, [self.scope], tool, decision, other_workspaces=self._open_workspaces)

    def believes(self, layer: Layer) -> bool:
        """Whether a layer may grant rights. A repository's layer may only once the workspace is trusted."""
        return self.is_trusted or not layer.is_repositorys

    def rules(self, decision: Decision, tool: str) -> Iterator[Rule]:
        """The allow, ask or deny rules that name `tool`, highest layer first."""
        is_allow = decision is Decision.ALLOW
        candidates = self.allowing if is_allow else self.loaded
        for _, settings in candidates:
            for text in settings.rules(decision):
                name, specifier = split_rule(text)
                if not _names_tool(name, tool, decision):
                    continue
                specifier = (specifier or "").strip()
                # Empty parentheses, as in `Bash()`, deny the whole tool but allow nothing.
                allows_nothing = is_allow and "(" in text
                is_whole = specifier == "*" or (not specifier and not allows_nothing)
                if tool == "WebFetch" and not is_allow:
                    specifier = hosts.widened(specifier)
                yield Rule(text, settings.origin, None if is_whole else specifier)

    def whole(self, decision: Decision, tool: str) -> Rule | None:
        """The first rule that covers every use of `tool`, if there is one."""
        return next((rule for rule in self.rules(decision, tool) if rule.specifier is None), None)

    def domains(self, decision: Decision) -> list[str]:
        """The patterns in `WebFetch(domain:…)` rules."""
        return [domain for rule in self.rules(decision, "WebFetch") if (domain := hosts.domain_in(rule.specifier))]

    def restriction(self, name: str) -> str | None:
        """The file that turns on `permissions.<name>`, if any. Such a setting only restricts, so needs no trust."""
        for _, settings in self.loaded:
            if settings.permissions.get(name) in (True, "disable"):
                return settings.origin
        return None

    def working_folders(self) -> Sequence[Path]:
        """The working directories, as real paths: the root, the start folder, and any that flags or settings add."""
        added = [
            layer.working[0] / os.path.expanduser(name)
            for layer, settings in self.believed
            for name in settings.strings("additionalDirectories")
            if name and "\0" not in name
        ]
        folders = (self.root, self.start, *(self.start / folder for folder in self.grants.add_dirs), *added)
        return [real_path_or_same(folder) for folder in folders]


def _excluded_levels(sources: Sequence[str] | None) -> set[Level]:
    """The levels that the values of `--setting-sources` leave out."""
    if sources is None:
        return set()
    names = " ".join(sources).replace(",", " ").split()
    return {level for level, name in _SOURCE_NAMES.items() if name not in names}


def _names_tool(name: str, tool: str, decision: Decision) -> bool:
    """Whether the name in a rule covers `tool`. An allow rule may use wildcards only among one MCP server's tools."""
    if name.startswith("mcp__") and name.count("__") == 1:  # `mcp__server` means all of that server's tools.
        name += "__*"
    if decision is Decision.ALLOW:
        names_one_server = name.startswith("mcp__") and "*" not in name.rpartition("__")[0]
        if not names_one_server:
            return name == tool
    return fnmatch.fnmatchcase(tool, name)
