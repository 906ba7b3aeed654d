"""What the permission rules are asked, and what they answer."""

import enum
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


class Mode(enum.StrEnum):
    DEFAULT = "default"
    ACCEPT_EDITS = "acceptEdits"
    PLAN = "plan"
    AUTO = "auto"
    DONT_ASK = "dontAsk"
    BYPASS = "bypassPermissions"


MODE_NAMES = {"manual": Mode.DEFAULT} | {mode.value: mode for mode in Mode}  # As files may spell them.


class Effect(enum.Enum):
    NONE = enum.auto()  # It touches no file and runs nothing.
    READS = enum.auto()
    EDITS = enum.auto()
    RUNS = enum.auto()
    REACHES = enum.auto()  # It acts on something that we cannot see into, such as a server.


@dataclass(frozen=True, slots=True)
class Call:
    tool: str
    effect: Effect = Effect.NONE
    path: Path | None = None  # Absolute, as the model spelled it: the file or folder that is read or edited.
    command: str | None = None
    cwd: Path | None = None  # Where `command` would start.
    specifier: str | None = None  # What a rule for just this call has in its parentheses, such as `domain:a.org`.
    matches: Callable[[str], bool] | None = None  # Whether the text in a rule's parentheses covers this call.


class Decision(enum.StrEnum):
    ALLOW = "allow"
    ASK = "ask"
    DENY = "deny"


@dataclass(frozen=True, slots=True)
class Ruling:
    decision: Decision
    reason: str = ""  # A clause, such as "denied by Bash(rm *) in /app/.claude/settings.json".
    always: tuple[str, ...] = ()  # Allow rules that would spare the user this question. Empty if none could.
    is_firm: bool = False  # Only the user may answer.
    is_containable: bool = False  # It asks only about what a sandbox would contain.
