"""Whose rules apply: where an agent started, its config folder and its flags."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_FLAGS_VARIABLE = "PILLION_AGENT_FLAGS"
_RULE_IN_LIST = re.compile(r"[^\s,(]+(?:\(.*?\)(?=[\s,]|$))?")


@dataclass(frozen=True, slots=True)
class Scope:
    start: Path | None = None
    claude_folder: Path | None = None
    denied: tuple[str, ...] = ()
    settings: tuple[str, ...] = ()  # Values of `--settings`: paths, or JSON.

    @classmethod
    def of(cls, start: Path, environment: Mapping[str, str], arguments: Sequence[str]) -> "Scope":
        """The scope of a Claude Code process."""
        arguments = [*shlex.split(environment.get(_FLAGS_VARIABLE, "")), *arguments]
        home = Path(environment.get("HOME") or Path.home())
        named = environment.get("CLAUDE_CONFIG_DIR") or "~/.claude"
        folder = home / named[2:] if named.startswith("~/") else start / named
        lists = flag_values(arguments, "--disallowedTools", "--disallowed-tools", many=True)
        denied = split_rules(lists)
        return cls(start, folder, denied, tuple(flag_values(arguments, "--settings")))

    def as_variable(self) -> dict[str, str]:
        """Claude Code overwrites its command line, so its hooks and the daemon read its flags from here."""
        flags = [f"--disallowedTools={rule}" for rule in self.denied] + [f"--settings={one}" for one in self.settings]
        return {_FLAGS_VARIABLE: shlex.join(flags)}


def split_rules(lists: Sequence[str]) -> tuple[str, ...]:
    """The rules in the values of a flag, which commas or spaces separate."""
    return tuple(rule for value in lists for rule in _RULE_IN_LIST.findall(value))


def flag_values(arguments: Sequence[str], *names: str, many: bool = False) -> list[str]:
    """Each value given to one of the flags `names`. With `many`, a flag takes values up to the next flag."""
    values = []
    taking = False
    for argument in arguments:
        if argument == "--":
            break
        name, equals, value = argument.partition("=")
        if name in names:
            values += [value] if equals else []
            taking = many or not equals
        elif taking and not argument.startswith("-"):
            values.append(argument)
            taking = many
        else:
            taking = False
    return values
