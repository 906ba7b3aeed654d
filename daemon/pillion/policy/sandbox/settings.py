"""What the `sandbox` settings ask for. What narrows holds from any file, and what widens needs trust."""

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
_NARROWING = ("filesystem.denyWrite", "filesystem.denyRead", "network.deniedDomains")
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
    """One switch, or one item of a list."""

    key: str
    value: str | bool
    settings: Settings
    path: tuple[str | int, ...]
    counts: bool = False
    fault: str = ""
    is_supported: bool = True

    @property
    def where(self) -> str:
        return self.settings.where(*self.path)


class SandboxSettings:
    def __init__(self, book: EffectiveSettings) -> None:
        self.book = book
        believed = {layer.source for layer, _ in book.believed}
        self.entries: list[Entry] = []
        self._is_vouched_for = False
        self._values: dict[str, list[str | bool]] = defaultdict(list)
        for layer, settings in book.loaded:
            for entry in self._read(layer, settings, layer.source in believed):
                self.entries.append(entry)
                self._values[entry.key] += [entry.value] * entry.counts
                self._is_vouched_for |= entry.key == "enabled" and entry.value is True and layer.source in believed

    @property
    def is_on(self) -> bool:
        return self.switch("enabled", False)

    @property
    def overruled_by(self) -> str | None:
        """The repository's file that turns it off, when a lower one of the user's own turns it on."""
        said = [entry for entry in self.entries if entry.key == "enabled" and entry.counts]
        theirs = {settings.origin for layer, settings in self.book.loaded if layer.is_repositorys}
        is_wanted = any(entry.value and entry.settings.origin not in theirs for entry in said)
        return said[0].where if is_wanted and not self.is_on and said[0].settings.origin in theirs else None

    @property
    def spares_questions(self) -> bool:
        """A repository that is not trusted can turn the sandbox on, but cannot have commands run unasked by that."""
        return self.is_on and self._is_vouched_for and self.switch("autoAllowBashIfSandboxed", True)

    def switch(self, key: str, default: bool) -> bool:
        return bool(next(iter(self._values[key]), default))

    def listed(self, *keys: str) -> list[str]:
        return [str(value) for key in keys for value in self._values[key]]

    def domains(self, decision: Decision) -> list[str]:
        key = "network.allowedDomains" if decision is Decision.ALLOW else "network.deniedDomains"
        return [*self.listed(key), *self.book.domains(decision)]

    def excludes(self, command: str, cwd: Path) -> bool:
        """Only if all of it is excluded, so that nothing rides along."""
        if not (excluded := self.listed("excludedCommands")):
            return False
        script = Script(command, cwd)
        specifiers = [one if "*" in one else f"{one} *" for one in excluded]
        texts = [patterns.spelled(step.words) for step in script.steps if step.words and step.words[0].text != "cd"]
        redirects = {word.text for step in script.steps for word in (*step.inputs, *step.outputs)}
        if script.fault or script.doubt or redirects - {"/dev/null"} or any(step.assignments for step in script.steps):
            return False
        return bool(texts) and all(any(patterns.matches(one, text) for one in specifiers) for text in texts)

    def _read(self, layer: Layer, settings: Settings, is_believed: bool) -> Iterator[Entry]:
        for path, value in _flattened(settings.values.get("sandbox", {})):
            key = ".".join(path[1:])
            if not key:
                is_on = value not in (False, None)
                fault = "`sandbox` must be an object" + ', so it counts as {"enabled": true}' * is_on
                yield Entry("enabled", is_on, settings, path, is_on, fault)
            elif key in _SWITCHES:
                strict, is_bad = _SWITCHES[key], not isinstance(value, bool)
                fault = f"`{key}` must be true or false, and counts as {str(strict).lower()}" * is_bad
                wanted = strict if is_bad else bool(value)
                yield Entry(key, wanted, settings, path, is_believed or wanted == strict, fault)
            elif key in _LISTS:
                counts = is_believed or key in _NARROWING or key in _CREDENTIALS
                for index, item in enumerate(value if isinstance(value, list) else [value]):
                    try:
                        yield Entry(key, self._item(layer, key, item), settings, (*path, index), counts)
                    except ValueError as error:
                        yield Entry(key, "", settings, (*path, index), fault=f"an item of `{key}` {error}")
            elif key in _UNSUPPORTED:
                if value:
                    yield Entry(key, "", settings, path, fault=f"`{key}`: {_UNSUPPORTED[key]}", is_supported=False)
            else:
                fault = "must be an object" if key in _GROUPS else "is not a setting of the sandbox"
                yield Entry(key, "", settings, path, fault=f"`{key}` {fault}")

    def _item(self, layer: Layer, key: str, item: object) -> str:
        item = item.get(_CREDENTIALS[key]) if key in _CREDENTIALS and isinstance(item, dict) else item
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
    if isinstance(value, dict) and (len(path) == 1 or (len(path) == 2 and path[1] in _GROUPS)):
        for key, inner in value.items():
            yield from _flattened(inner, (*path, key))
    else:
        yield path, value


def lasting_sandbox(settings: Settings | None) -> dict[str, object]:
    """Of a flag's settings, what a session keeps for its later clients: the sandbox, and whatever narrows it."""
    kept: dict[str, Any] = {}
    for path, value in _flattened(settings.values.get("sandbox", {}) if settings else {}):
        key = ".".join(path[1:])
        if key in ("", "enabled") and value not in (False, None):
            kept["enabled"] = True
        elif key in _NARROWING or key in _CREDENTIALS:
            group, _, name = key.partition(".")
            kept.setdefault(group, {})[name] = value
        elif key == "autoAllowBashIfSandboxed" and value is not True:
            kept[key] = False
    return {"sandbox": kept} if kept else {}
