"""The report on one piece of a set-up, as `pillion doctor` and `pillion trust` show it."""

import difflib
import enum
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path


class LoadStatus(enum.StrEnum):
    """Whether an item is in use and, if not, why not."""

    LOADED = "loaded"
    UNTRUSTED = "untrusted"  # It waits for `pillion trust`.
    SKIPPED = "skipped"  # It is faulty, or withheld.
    HIDDEN = "hidden"  # Another item takes its place, or a setting leaves it out.
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True, slots=True)
class Item:
    """One piece of a set-up, such as a skill or a hook, and what became of it."""

    kind: str  # Such as "skill" or "hook".
    name: str
    origin: str  # Its file, and after a colon the line of a fault.
    standing: LoadStatus = LoadStatus.LOADED
    remark: str = ""  # A clause: why it was left out, or a warning about one that was loaded.
    runs: str = ""  # What trusting the item would allow, such as a command or an address.
    seal: str = ""  # A hash or path that `pillion trust` must record before the item counts. See `Loader.vouched`.

    def __str__(self) -> str:
        return f"{self.origin}: {self.remark}" if self.remark else f"{self.kind} {self.name} from {self.origin}"

    def sentence(self, root: Path) -> str:
        """Return the item's remark as a warning for the user, with short paths."""
        what = self.name if self.kind == "instructions" else f"{self.kind} {self.name}"
        outcome = {
            LoadStatus.SKIPPED: f"skipped {what}: ",
            LoadStatus.HIDDEN: f"{what} is not used: ",
            LoadStatus.UNTRUSTED: f"{what} waits for `pillion trust`: ",
        }.get(self.standing, "")
        return shortened(f"{self.origin}: {outcome}{self.remark}.", root)


def unknown_key(key: str, known: Collection[str], unsupported: Collection[str] = ()) -> str:
    """Return a remark about a key that has no effect, suggesting a known key if it looks like a typo."""
    if key in unsupported:
        return f"`{key}` is not supported"
    # Never suggest `disallowedTools` for `allowedTools`. It is close in letters, but means the opposite.
    candidates = [name for name in known if name.lower() != f"dis{key.lower()}"]
    suggestions = difflib.get_close_matches(key[:100], candidates, n=1, cutoff=0.8)
    suggestions += [name for name in known if sorted(name.lower()) == sorted(key.lower())]
    if suggestions:
        return f"`{key}` is not a known key (did you mean `{suggestions[0]}`?)"
    return f"`{key}` is not a known key"


def shortened(text: str, root: Path) -> str:
    """Return `text` with its paths made relative to the workspace's root, or to `~`."""
    for folder, name in ((root, ""), (Path.home(), "~/")):
        text = re.sub(rf"(?<!\S){re.escape(str(folder))}/", name, text)
    return text
