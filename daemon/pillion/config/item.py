"""One piece of a set-up and what became of it, for `pillion doctor` and `pillion trust`."""

import enum
from dataclasses import dataclass


class Standing(enum.StrEnum):
    LOADED = "loaded"
    UNTRUSTED = "untrusted"  # It waits for `pillion trust`.
    SKIPPED = "skipped"  # It is faulty, or withheld.
    HIDDEN = "hidden"  # Another takes its place, or a setting leaves it out.
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, slots=True)
class Item:
    kind: str  # Such as "skill" or "hook".
    name: str
    origin: str  # Its file, and after a colon the line of a fault.
    standing: Standing = Standing.LOADED
    remark: str = ""  # A clause: why it was left out, or a warning about one that was loaded.
    runs: str = ""  # The command or address that trusting it lets loose.

    def __str__(self) -> str:
        return f"{self.origin}: {self.remark}" if self.remark else f"{self.kind} {self.name} from {self.origin}"
