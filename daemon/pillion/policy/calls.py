"""The question that the permission rules are asked (`Call`), and their answer (`Ruling`)."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class Mode(enum.StrEnum):
    """A session's permission mode, which decides what happens to a call that no rule covers."""

    DEFAULT = "default"
    ACCEPT_EDITS = "acceptEdits"
    PLAN = "plan"
    AUTO = "auto"
    DONT_ASK = "dontAsk"
    BYPASS = "bypassPermissions"


# Every name that a settings file may use for a mode.
MODE_NAMES = {"manual": Mode.DEFAULT} | {mode.value: mode for mode in Mode}


class Effect(enum.Enum):
    """The kind of thing that a call does, which decides the rules that apply to it."""

    NONE = enum.auto()  # The call touches no file and runs nothing.
    READS = enum.auto()
    EDITS = enum.auto()
    RUNS = enum.auto()
    REACHES = enum.auto()  # The call acts on something that Pillion cannot inspect, such as a server.


@dataclass(frozen=True, slots=True)
class Call:
    """One use of a tool, described in the terms that permission rules match."""

    tool: str
    effect: Effect = Effect.NONE
    path: Path | None = None  # Absolute, as the model spelled it: the file or folder that is read or edited.
    command: str | None = None
    cwd: Path | None = None  # Where `command` would start.
    specifier: str | None = None  # What a rule for just this call has in its parentheses, such as `domain:a.org`.
    matches: Callable[[str], bool] | None = None  # Whether the text in a rule's parentheses covers this call.


class Decision(enum.StrEnum):
    """What to do with a call. The values are also the names of the three lists of rules in a settings file."""

    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


@dataclass(frozen=True, slots=True)
class Ruling:
    """The decision on one call, with what is needed to explain it or to ask the user."""

    decision: Decision
    reason: str = ""  # A clause, such as "denied by Bash(rm *) in /app/.claude/settings.json".
    always: tuple[str, ...] = ()  # Allow rules that would spare the user this question. Empty if none could.
    is_firm: bool = False  # Only the user may answer.
    is_containable: bool = False  # The question is only about effects that a sandbox would contain.
