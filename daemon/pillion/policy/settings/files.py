"""One settings file, in Claude Code's format, re-read whenever it changes."""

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
_SAVE_GAP = 0.5


class BrokenSettings(PillionError):
    def __init__(self, origin: str, cause: str) -> None:
        super().__init__(f"cannot read {origin}{', ' if cause.startswith('line ') else ': '}{cause}.")
        self.cause = cause


@dataclass(frozen=True, slots=True)
class Settings:
    origin: str
    deny: tuple[object, ...] = ()
    read_rules: tuple[ReadRule, ...] = ()
    default_mode: str | None = None
    withhold_sensitive_files: bool = True
    is_lenient: bool = False  # It is not strict JSON.
    checkers: object = None
    ask: tuple[str, ...] = ()
    allow: tuple[str, ...] = ()
    values: Mapping[str, object] = field(default_factory=dict, hash=False)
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
        text = jsonc.decode(data)
        try:
            top = jsonc.loads(text)
        except jsonc.JsoncError as error:
            raise BrokenSettings(origin, str(error)) from None

        def misshapen(key: str, wanted: str) -> BrokenSettings:
            line = jsonc.line_of(text, *(("permissions", key) if key in ("deny", "ask") else (key,)))
            return BrokenSettings(origin, f"line {line}: `{key}` must be {wanted}")

        if not isinstance(top, dict):
            raise BrokenSettings(origin, "line 1: settings must be an object in braces")
        if not isinstance(permissions := top.get("permissions", {}), dict):
            raise misshapen("permissions", "an object")
        if not isinstance(deny := permissions.get("deny", []), list):
            raise misshapen("deny", "a list of rules")
        if not isinstance(ask := permissions.get("ask", []), list):
            raise misshapen("ask", "a list of rules")
        if not isinstance(withhold := top.get("withholdSensitiveFiles", True), bool):
            raise misshapen("withholdSensitiveFiles", "true or false")
        for kind in Decision:
            for at, rule in enumerate(listed if isinstance(listed := permissions.get(kind), list) else ()):
                if isinstance(rule, str) and len(rule) > MAX_PATTERN_LENGTH and _is_for_paths(rule):
                    line = jsonc.line_of(text, "permissions", kind, at)
                    raise BrokenSettings(origin, f"line {line}: a rule for paths is longer than any path can be")
        mode = permissions.get("defaultMode")
        mode = mode if isinstance(mode, str) else None
        return cls(
            origin,
            tuple(deny),
            parse_read_rules(deny),
            mode,
            withhold,
            jsonc.blanked(text) != text,
            top.get("checkers"),
            _strings(ask),
            _strings(permissions.get("allow")),
            top,
            text,
        )


def _is_for_paths(rule: str) -> bool:
    tool = split_rule(rule)[0]
    return len(tool) > MAX_PATTERN_LENGTH or any(fnmatch.fnmatchcase(name, tool) for name in ("Read", "Edit"))


def _strings(value: object) -> tuple[str, ...]:
    return tuple(one for one in value if isinstance(one, str)) if isinstance(value, list | tuple) else ()


class SettingsFiles:
    """Looks at a file's timestamps on every use, so a new rule holds without waiting for a watcher."""

    def __init__(self) -> None:
        self._known: dict[Path, tuple[Stamp, Settings]] = {}
        self._gone_since: dict[Path, float] = {}

    def load(self, path: Path, parse: Callable[[str, bytes], Settings] | None = None) -> Settings | None:
        """`parse` is for a file that holds rules in another format, in which an empty file may mean something."""
        is_link = False
        try:
            status = os.lstat(path)
            if is_link := stat.S_ISLNK(status.st_mode):
                status = os.stat(path)
            known = self._known.get(path)
            stamp = Stamp.of(status)
            if known and known[0].vouches_for(stamp):
                return known[1]
            if not stat.S_ISREG(status.st_mode):
                raise BrokenSettings(str(path), "it is not a regular file")
            if status.st_size > limits.SETTINGS_BYTES:
                raise BrokenSettings(str(path), f"it is larger than {limits.SETTINGS_BYTES // limits.MB} MB")
            if not (data := path.read_bytes()):
                return self._while_rewritten(path) or (parse(str(path), data) if parse else None)
            settings = (parse or Settings.parse)(str(path), data)
        except (FileNotFoundError, NotADirectoryError):
            if is_link:
                raise BrokenSettings(str(path), "it is a link to a file that does not exist") from None
            return self._while_rewritten(path)
        except ValueError:
            raise BrokenSettings(ascii(str(path)), "no file can have that name") from None
        except OSError as error:
            raise BrokenSettings(str(path), str(error.strerror).lower()) from None
        self._known[path] = (stamp, settings)
        self._gone_since.pop(path, None)
        return settings

    def may_have(self, path: Path) -> bool:
        """A quick test for a file that rarely exists. Unlike `load`, it takes a broken link for a missing file."""
        return os.access(path, os.F_OK) or path in self._known

    def _while_rewritten(self, path: Path) -> Settings | None:
        """A file is missing or empty for a moment while it is saved, and its rules must not lapse then."""
        if path in self._known and time.monotonic() - self._gone_since.setdefault(path, time.monotonic()) > _SAVE_GAP:
            self._known.pop(path, None)
            self._gone_since.pop(path, None)
        return known[1] if (known := self._known.get(path)) else None
