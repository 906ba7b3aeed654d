"""What the `sandbox` settings ask for. A restriction holds from any file, and an exception needs trust."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pillion.policy import hosts
from pillion.policy.calls import Decision
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.files import Settings
from pillion.policy.settings.layers import Layer, Level
from pillion.policy.shell import patterns
from pillion.policy.shell.script import Script

_GROUPS = ("filesystem", "network", "credentials")
# Each switch with its strict value, which is also what a faulty one counts as.
_SWITCHES = {
    "enabled": True,
    "failIfUnavailable": True,
    "autoAllowBashIfSandboxed": False,
    "network.allowAllUnixSockets": False,
    "network.allowLocalBinding": False,
    "enableWeakerNetworkIsolation": False,
}
_PATHS = ("filesystem.allowWrite", "filesystem.allowRead", "filesystem.denyWrite", "filesystem.denyRead")
_RESTRICTING = ("filesystem.denyWrite", "filesystem.denyRead", "network.deniedDomains")
_CREDENTIALS = {"credentials.files": "path", "credentials.envVars": "name"}
_LISTS = (*_PATHS, *_CREDENTIALS, "excludedCommands", "network.allowedDomains", "network.deniedDomains")
_UNSUPPORTED = {
    "allowUnsandboxedCommands": "the agent cannot ask to leave the sandbox. Use excludedCommands",
    "enableWeakerNestedSandbox": "there is no weaker sandbox",
    "ignoreViolations": "violations are not tracked",
    "filesystem.disabled": "files are always confined",
    "network.allowUnixSockets": "sockets cannot be allowed one by one. See allowAllUnixSockets",
    "network.httpProxyPort": "the proxy is Pillion's own. It passes requests on to HTTPS_PROXY",
    "network.socksProxyPort": "there is no SOCKS proxy",
}


@dataclass(frozen=True, slots=True)
class Entry:
    """One switch, or one item of a list, as a settings file gives it."""

    key: str  # Its dotted name below `sandbox`, such as `network.allowedDomains`.
    value: str | bool
    settings: Settings
    path: tuple[str | int, ...]  # The keys and indexes that lead to it in the file.
    counts: bool = False  # The entry takes effect.
    fault: str = ""  # What is wrong with the entry, if anything.
    is_supported: bool = True

    @property
    def where(self) -> str:
        return self.settings.where(*self.path)


class SandboxSettings:
    """The `sandbox` settings of all layers together. For a switch the highest layer wins, and lists add up."""

    def __init__(self, book: EffectiveSettings) -> None:
        self.book = book
        believed = {layer.source for layer, _ in book.believed}
        self.entries: list[Entry] = []
        self._is_enabled_by_trusted_layer = False
        self._values: dict[str, list[str | bool]] = defaultdict(list)
        for layer, settings in book.loaded:
            is_believed = layer.source in believed
            for entry in self._entries_of(layer, settings, is_believed):
                self.entries.append(entry)
                if entry.counts:
                    self._values[entry.key].append(entry.value)
                if is_believed and entry.key == "enabled" and entry.value is True:
                    self._is_enabled_by_trusted_layer = True

    @property
    def is_on(self) -> bool:
        return self.switch("enabled", False)

    @property
    def overruled_by(self) -> str | None:
        """Where a repository's file turns the sandbox off, if a lower file of the user's own turns it on."""
        switches = [entry for entry in self.entries if entry.key == "enabled" and entry.counts]
        repository_files = {settings.origin for layer, settings in self.book.loaded if layer.is_repositorys}
        user_wants_it = any(entry.value and entry.settings.origin not in repository_files for entry in switches)
        if user_wants_it and not self.is_on and switches[0].settings.origin in repository_files:
            return switches[0].where
        return None

    @property
    def spares_questions(self) -> bool:
        """Whether sandboxed commands run without asking.

        An untrusted repository can turn the sandbox on, but that alone must not let its commands run unasked.
        """
        return self.is_on and self._is_enabled_by_trusted_layer and self.switch("autoAllowBashIfSandboxed", True)

    def switch(self, key: str, default: bool) -> bool:
        values = self._values[key]
        return bool(values[0] if values else default)

    def listed(self, *keys: str) -> list[str]:
        return [str(value) for key in keys for value in self._values[key]]

    def domains(self, decision: Decision) -> list[str]:
        key = "network.allowedDomains" if decision is Decision.ALLOW else "network.deniedDomains"
        return [*self.listed(key), *self.book.domains(decision)]

    def excludes(self, command: str, cwd: Path) -> bool:
        """Whether a command runs outside the sandbox. Every step must be excluded, so that no other escapes with it."""
        excluded = self.listed("excludedCommands")
        if not excluded:
            return False
        script = Script(command, cwd)
        if script.fault or script.doubt or any(step.assignments for step in script.steps):
            return False
        if any(word.text != "/dev/null" for step in script.steps for word in (*step.inputs, *step.outputs)):
            return False
        specifiers = [pattern if "*" in pattern else f"{pattern} *" for pattern in excluded]
        texts = [patterns.spelled(step.words) for step in script.steps if step.words and step.words[0].text != "cd"]
        if not texts:
            return False
        return all(any(patterns.matches(specifier, text) for specifier in specifiers) for text in texts)

    def _entries_of(self, layer: Layer, settings: Settings, is_believed: bool) -> Iterator[Entry]:
        for path, value in _flattened(settings.values.get("sandbox", {})):
            key = ".".join(path[1:])
            if not key:
                is_on = value not in (False, None)
                fault = "`sandbox` must be an object"
                if is_on:
                    fault += ', so it counts as {"enabled": true}'
                yield Entry("enabled", is_on, settings, path, counts=is_on, fault=fault)
            elif key in _SWITCHES:
                strict = _SWITCHES[key]
                if isinstance(value, bool):
                    yield Entry(key, value, settings, path, counts=is_believed or value == strict)
                else:
                    fault = f"`{key}` must be true or false, and counts as {str(strict).lower()}"
                    yield Entry(key, strict, settings, path, counts=True, fault=fault)
            elif key in _LISTS:
                counts = is_believed or key in _RESTRICTING or key in _CREDENTIALS
                items = value if isinstance(value, list) else [value]
                for index, item in enumerate(items):
                    try:
                        yield Entry(key, self._parse_item(layer, key, item), settings, (*path, index), counts)
                    except ValueError as error:
                        yield Entry(key, "", settings, (*path, index), fault=f"an item of `{key}` {error}")
            elif key in _UNSUPPORTED:
                if value:
                    yield Entry(key, "", settings, path, fault=f"`{key}`: {_UNSUPPORTED[key]}", is_supported=False)
            else:
                fault = "must be an object" if key in _GROUPS else "is not a setting of the sandbox"
                yield Entry(key, "", settings, path, fault=f"`{key}` {fault}")

    def _parse_item(self, layer: Layer, key: str, item: object) -> str:
        """One item of a list, with a path made absolute. Raises ValueError with the fault if it is not valid."""
        if key in _CREDENTIALS and isinstance(item, dict):
            item = item.get(_CREDENTIALS[key])
        if not isinstance(item, str) or not item.strip() or not item.isprintable():
            raise ValueError("must be a line of text")
        if key.endswith("Domains") and not hosts.is_pattern(item):
            raise ValueError("must be a host, such as example.org or *.example.org, with no scheme, port or path")
        if key not in (*_PATHS, "credentials.files"):
            return item
        item = re.sub(r"/\*\*$", "/", item)
        if ".allow" in key and "*" in item:
            raise ValueError("must be a path with no wildcard")
        start = layer.anchors[0] if layer.level in (Level.USER, Level.PROJECT) else self.book.root
        return os.path.normpath(start / os.path.expanduser(re.sub("^/+", "/", item)))


def _flattened(value: object, path: tuple[str, ...] = ("sandbox",)) -> Iterator[tuple[tuple[str, ...], object]]:
    """Each setting in a `sandbox` object and in its groups, with the keys that lead to it."""
    holds_settings = len(path) == 1 or (len(path) == 2 and path[1] in _GROUPS)
    if holds_settings and isinstance(value, dict):
        for key, inner in value.items():
            yield from _flattened(inner, (*path, key))
    else:
        yield path, value


def lasting_sandbox(settings: Settings | None) -> dict[str, object]:
    """The settings of a flag that a session keeps for later clients: the sandbox, and whatever restricts it."""
    if not settings:
        return {}
    kept: dict[str, Any] = {}
    for path, value in _flattened(settings.values.get("sandbox", {})):
        key = ".".join(path[1:])
        if key in ("", "enabled") and value not in (False, None):
            kept["enabled"] = True
        elif key in _RESTRICTING or key in _CREDENTIALS:
            group, _, name = key.partition(".")
            kept.setdefault(group, {})[name] = value
        elif key == "autoAllowBashIfSandboxed" and value is not True:
            kept[key] = False
    return {"sandbox": kept} if kept else {}
