"""Parsing one settings file, in Claude Code's format, and caching it until it changes."""

import fnmatch
import json
import os
import re
import stat
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pillion import limits
from pillion.errors import PillionError
from pillion.files import Stamp
from pillion.policy.calls import Decision
from pillion.policy.paths.rules import ReadRule, parse_path_rules, parse_read_rules, split_rule
from pillion.text import jsonc

MAX_PATTERN_LENGTH = 4096
_SAVE_GRACE_SECONDS = 0.5  # How long the rules of a file that is missing or empty still hold.


class BrokenSettings(PillionError):
    """A source of rules exists but cannot be read, so nobody can tell what it denies."""

    def __init__(self, origin: str, cause: str) -> None:
        separator = ", " if cause.startswith("line ") else ": "
        super().__init__(f"cannot read {origin}{separator}{cause}.")
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Settings:
    """The parsed content of one settings file or flag."""

    origin: str  # The file's path or the flag's name, for messages.
    deny: tuple[object, ...] = ()  # As written. Items that are not strings are kept, so that `lint` can report them.
    read_rules: tuple[ReadRule, ...] = ()  # The Read rules among `deny`, parsed in advance for the gate.
    default_mode: str | None = None
    withhold_sensitive_files: bool = True
    is_lenient: bool = False  # The text has comments or trailing commas, so it is not strict JSON.
    checkers: object = None
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict, hash=False)  # The whole top-level object.
    text: str = field(default="", repr=False)

    @property
    def permissions(self) -> Mapping[str, object]:
        found = self.values.get("permissions")
        return found if isinstance(found, dict) else {}

    def where(self, *path: str | int) -> str:
        """The file and line of the value at a path of keys and indexes. Settings with no text have no lines."""
        if not self.text:
            return self.origin
        return f"{self.origin}:{jsonc.line_of(self.text, *path)}"

    def strings(self, name: str) -> tuple[str, ...]:
        """The strings in the list `permissions.<name>`."""
        return _strings(self.permissions.get(name))

    def rules(self, decision: Decision) -> tuple[str, ...]:
        if decision is Decision.DENY:
            return _strings(self.deny)
        return self.ask if decision is Decision.ASK else self.allow

    def path_rules(self, tool: str, decision: Decision) -> tuple[ReadRule, ...]:
        if tool == "Read" and decision is Decision.DENY:
            return self.read_rules
        return parse_path_rules(self.rules(decision), tool, allowing=decision is Decision.ALLOW)

    @classmethod
    def denying(cls, origin: str, deny: list[str]) -> "Settings":
        """Settings that hold only these deny rules."""
        return cls(origin, tuple(deny), parse_read_rules(deny))

    @classmethod
    def parse_profile(cls, origin: str, data: bytes) -> "Settings":
        """Read a property list, XML or binary, that has the keys of a settings file."""
        import plistlib

        try:
            as_json = json.dumps(plistlib.loads(data), default=str)
        except Exception:  # plistlib lets through whatever its parsers raise, from ExpatError to IndexError.
            raise BrokenSettings(origin, "it is not a valid property list") from None
        try:
            return replace(cls.parse(origin, as_json.encode()), text="")
        except BrokenSettings as error:
            raise BrokenSettings(origin, re.sub(r"^line \d+: ", "", error.cause)) from None

    @classmethod
    def parse(cls, origin: str, data: bytes) -> "Settings":
        """Read JSONC. A mistake in a setting that protects files raises `BrokenSettings`, and others are let pass."""
        text = jsonc.decode(data)
        try:
            values = jsonc.loads(text)
        except jsonc.JsoncError as error:
            raise BrokenSettings(origin, str(error)) from None

        def wrong_type(*path: str, expected: str) -> BrokenSettings:
            return BrokenSettings(origin, f"line {jsonc.line_of(text, *path)}: `{path[-1]}` must be {expected}")

        if not isinstance(values, dict):
            raise BrokenSettings(origin, "line 1: settings must be an object in braces")
        permissions = values.get("permissions", {})
        if not isinstance(permissions, dict):
            raise wrong_type("permissions", expected="an object")
        deny = permissions.get("deny", [])
        if not isinstance(deny, list):
            raise wrong_type("permissions", "deny", expected="a list of rules")
        ask = permissions.get("ask", [])
        if not isinstance(ask, list):
            raise wrong_type("permissions", "ask", expected="a list of rules")
        withhold = values.get("withholdSensitiveFiles", True)
        if not isinstance(withhold, bool):
            raise wrong_type("withholdSensitiveFiles", expected="true or false")
        _check_rule_lengths(origin, text, permissions)

        mode = permissions.get("defaultMode")
        return cls(
            origin,
            deny=tuple(deny),
            read_rules=parse_read_rules(deny),
            default_mode=mode if isinstance(mode, str) else None,
            withhold_sensitive_files=withhold,
            is_lenient=jsonc.blanked(text) != text,
            checkers=values.get("checkers"),
            ask=_strings(ask),
            allow=_strings(permissions.get("allow")),
            values=values,
            text=text,
        )


def _check_rule_lengths(origin: str, text: str, permissions: Mapping[str, object]) -> None:
    for decision in Decision:
        rules = permissions.get(decision)
        if not isinstance(rules, list):
            continue
        for index, rule in enumerate(rules):
            if isinstance(rule, str) and len(rule) > MAX_PATTERN_LENGTH and _is_for_paths(rule):
                line = jsonc.line_of(text, "permissions", decision, index)
                raise BrokenSettings(origin, f"line {line}: a rule for paths is longer than any path can be")


def _is_for_paths(rule: str) -> bool:
    tool = split_rule(rule)[0]
    return len(tool) > MAX_PATTERN_LENGTH or any(fnmatch.fnmatchcase(name, tool) for name in ("Read", "Edit"))


def _strings(value: object) -> tuple[str, ...]:
    if not isinstance(value, list | tuple):
        return ()
    return tuple(item for item in value if isinstance(item, str))


class SettingsFiles:
    """A cache of parsed settings files.

    It checks a file's timestamps on every use, so a new rule holds without waiting for a watcher.
    """

    def __init__(self) -> None:
        self._cache: dict[Path, tuple[Stamp, Settings]] = {}
        self._missing_since: dict[Path, float] = {}

    def load(self, path: Path, parse: Callable[[str, bytes], Settings] | None = None) -> Settings | None:
        """The settings in a file, or None if it is missing or empty. Raises `BrokenSettings` if it cannot be read.

        `parse` is for a file that holds rules in another format. In those, an empty file may mean something.
        """
        is_link = False
        try:
            status = os.lstat(path)
            is_link = stat.S_ISLNK(status.st_mode)
            if is_link:
                status = os.stat(path)
            cached = self._cache.get(path)
            stamp = Stamp.of(status)
            if cached:
                cached_stamp, cached_settings = cached
                if cached_stamp.vouches_for(stamp):
                    return cached_settings
            if not stat.S_ISREG(status.st_mode):
                raise BrokenSettings(str(path), "it is not a regular file")
            if status.st_size > limits.SETTINGS_BYTES:
                raise BrokenSettings(str(path), f"it is larger than {limits.SETTINGS_BYTES // limits.MB} MB")
            data = path.read_bytes()
            if not data:
                if earlier := self._while_rewritten(path):
                    return earlier
                return parse(str(path), data) if parse else None
            parse = parse or Settings.parse
            settings = parse(str(path), data)
        except (FileNotFoundError, NotADirectoryError):
            if is_link:
                raise BrokenSettings(str(path), "it is a link to a file that does not exist") from None
            return self._while_rewritten(path)
        except ValueError:
            raise BrokenSettings(ascii(str(path)), "no file can have that name") from None
        except OSError as error:
            raise BrokenSettings(str(path), str(error.strerror).lower()) from None
        self._cache[path] = (stamp, settings)
        self._missing_since.pop(path, None)
        return settings

    def may_have(self, path: Path) -> bool:
        """A quick test for a file that rarely exists. Unlike `load`, it takes a broken link for a missing file."""
        return os.access(path, os.F_OK) or path in self._cache

    def _while_rewritten(self, path: Path) -> Settings | None:
        """The last settings of a file that has only just gone missing or empty.

        A file is in that state for a moment while it is saved, and its rules must not lapse then.
        """
        if path in self._cache:
            now = time.monotonic()
            missing_since = self._missing_since.setdefault(path, now)
            if now - missing_since > _SAVE_GRACE_SECONDS:
                self._cache.pop(path, None)
                self._missing_since.pop(path, None)
        cached = self._cache.get(path)
        return cached[1] if cached else None
