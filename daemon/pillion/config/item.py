"""One piece of a set-up and what became of it, for `pillion doctor` and `pillion trust`."""

import enum
import re
from dataclasses import dataclass
from pathlib import Path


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
    seal: str = ""  # It counts only once `pillion trust` has recorded this.

    def __str__(self) -> str:
        return f"{self.origin}: {self.remark}" if self.remark else f"{self.kind} {self.name} from {self.origin}"

    def sentence(self, root: Path) -> str:
        what = self.name if self.kind == "instructions" else f"{self.kind} {self.name}"
        outcome = {
            Standing.SKIPPED: f"skipped {what}: ",
            Standing.HIDDEN: f"{what} is not used: ",
            Standing.UNTRUSTED: f"{what} waits for `pillion trust`: ",
        }.get(self.standing, "")
        return shortened(f"{self.origin}: {outcome}{self.remark}.", root)


def shortened(text: str, root: Path) -> str:
    """With its paths as seen from the root, or from home."""
    for folder, name in ((root, ""), (Path.home(), "~/")):
        text = re.sub(rf"(?<!\S){re.escape(str(folder))}/", name, text)
    return text
