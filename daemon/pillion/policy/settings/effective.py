"""The settings that count for one session at one moment, and how far each is believed."""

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

_SOURCES = {Level.SAVED: "local", Level.LOCAL: "local", Level.PROJECT: "project", Level.USER: "user"}


@dataclass(frozen=True, slots=True)
class Grants:
    allowed: tuple[str, ...] = ()  # Values of `--allowedTools`.
    add_dirs: tuple[Path, ...] = ()
    sources: tuple[str, ...] | None = None  # `--setting-sources`. Deny and ask rules hold whatever it says.


@dataclass(frozen=True, slots=True)
class Rule:
    text: str
    origin: str
    specifier: str | None  # None if the rule is for the whole tool.

    def __str__(self) -> str:
        return f"{self.text} in {self.origin}"


class EffectiveSettings:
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
        self.files, self.root, self.scope, self.grants = files, root, scope, grants
        self.start = scope.start or root
        allowed = Settings("the --allowedTools flag", allow=split_rules(grants.allowed))
        self.layers = [*layers.general_layers(root, [scope]), Layer(allowed, (self.start,), (self.start,), Level.FLAG)]
        self.layers.append(Layer(Settings("this session", allow=remembered), (root,), (root,), Level.FLAG))
        self.layers.sort(key=lambda layer: (layer.level, layer.is_claudes))
        self.loaded = [(layer, settings) for layer in self.layers if (settings := layer.load(files))]
        sources = None if grants.sources is None else " ".join(grants.sources).replace(",", " ").split()
        self.chosen = [
            (layer, settings)
            for layer, settings in self.loaded
            if sources is None or layer.level not in _SOURCES or _SOURCES[layer.level] in sources
        ]
        self.is_trusted = is_trusted(root)
        self.believed = [(layer, settings) for layer, settings in self.chosen if self.believes(layer)]
        managed = [(layer, settings) for layer, settings in self.loaded if layer.level is Level.MANAGED]
        is_locked = any(settings.values.get("allowManagedPermissionRulesOnly") is True for _, settings in managed)
        self.allowing = managed if is_locked else self.believed
        self.can_remember = not is_locked
        self.names_read: dict[Path, list[Path]] = {}  # The set-up's files read under this book, and their names then.

    def judge(self, tool: str = "Read", decision: Decision = Decision.DENY) -> PathPolicy:
        """A judge of paths by this session's rules."""
        return PathPolicy(self.files, self.root, [self.scope], tool, decision, other_workspaces=self._open_workspaces)

    def believes(self, layer: Layer) -> bool:
        return self.is_trusted or not layer.is_repositorys

    def rules(self, decision: Decision, tool: str) -> Iterator[Rule]:
        for _, settings in self.allowing if decision is Decision.ALLOW else self.loaded:
            for text in settings.rules(decision):
                name, specifier = split_rule(text)
                if _names(name, tool, decision):
                    specifier = (specifier or "").strip()
                    is_whole = specifier == "*" or (
                        not specifier and (decision is not Decision.ALLOW or "(" not in text)
                    )
                    if tool == "WebFetch" and decision is not Decision.ALLOW:
                        specifier = hosts.widened(specifier)
                    yield Rule(text, settings.origin, None if is_whole else specifier)

    def whole(self, decision: Decision, tool: str) -> Rule | None:
        return next((rule for rule in self.rules(decision, tool) if rule.specifier is None), None)

    def domains(self, decision: Decision) -> list[str]:
        """The patterns in `WebFetch(domain:…)` rules."""
        return [domain for rule in self.rules(decision, "WebFetch") if (domain := hosts.domain_in(rule.specifier))]

    def restriction(self, name: str) -> str | None:
        """The file that turns on `permissions.<name>`. Such a setting only takes away, so it needs no trust."""
        return next((one.origin for _, one in self.loaded if one.permissions.get(name) in (True, "disable")), None)

    def working_folders(self) -> Sequence[Path]:
        added = [
            layer.working[0] / os.path.expanduser(name)
            for layer, settings in self.believed
            for name in settings.strings("additionalDirectories")
            if name and "\0" not in name
        ]
        folders = (self.root, self.start, *(self.start / one for one in self.grants.add_dirs), *added)
        return [real_path_or_same(folder) for folder in folders]


def _names(name: str, tool: str, decision: Decision) -> bool:
    if name.startswith("mcp__") and name.count("__") == 1:
        name += "__*"
    if decision is Decision.ALLOW and not (name.startswith("mcp__") and "*" not in name.rpartition("__")[0]):
        return name == tool
    return fnmatch.fnmatchcase(tool, name)
