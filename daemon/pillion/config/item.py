"""One piece of a set-up and what became of it, for `pillion doctor` and `pillion trust`."""

import difflib
import enum
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


class LoadStatus(enum.StrEnum):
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
    standing: LoadStatus = LoadStatus.LOADED
    remark: str = ""  # A clause: why it was left out, or a warning about one that was loaded.
    runs: str = ""  # The command or address that trusting it lets loose.
    seal: str = ""  # It counts only once `pillion trust` has recorded this.

    def __str__(self) -> str:
        return f"{self.origin}: {self.remark}" if self.remark else f"{self.kind} {self.name} from {self.origin}"

    def sentence(self, root: Path) -> str:
        what = self.name if self.kind == "instructions" else f"{self.kind} {self.name}"
        outcome = {
            LoadStatus.SKIPPED: f"skipped {what}: ",
            LoadStatus.HIDDEN: f"{what} is not used: ",
            LoadStatus.UNTRUSTED: f"{what} waits for `pillion trust`: ",
        }.get(self.standing, "")
        return shortened(f"{self.origin}: {outcome}{self.remark}.", root)


def unknown_key(key: str, known: Collection[str], unsupported: Collection[str] = ()) -> str:
    """The opposite of what was written is close in letters, and the worst of guesses."""
    if key in unsupported:
        return f"`{key}` is not supported"
    close = difflib.get_close_matches(key[:100], [one for one in known if one.lower() != f"dis{key.lower()}"], 1, 0.8)
    close += [one for one in known if sorted(one.lower()) == sorted(key.lower())]
    return f"`{key}` is not a known key{f' (did you mean `{close[0]}`?)' if close else ''}"


def shortened(text: str, root: Path) -> str:
    """With its paths as seen from the root, or from home."""
    for folder, name in ((root, ""), (Path.home(), "~/")):
        text = re.sub(rf"(?<!\S){re.escape(str(folder))}/", name, text)
    return text
