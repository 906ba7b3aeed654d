"""What one simple command would do."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field

from pillion.policy.shell.words import Word


class Kind(enum.Enum):
    """How much a command can do, which decides whether it needs an allow rule."""

    READ_ONLY = enum.auto()
    EDITS = enum.auto()  # The command changes only the files that it names.
    OTHER = enum.auto()  # The command may do anything.


class FileAccess(enum.Enum):
    """What a command does with one path."""

    LIST = enum.auto()  # Shows names and sizes, but no text.
    READ = enum.auto()
    SEARCH = enum.auto()  # Reads everything below the path.
    # For the next two, an empty word or one that ends in a slash means the whole repository around that folder.
    TRACKED = enum.auto()  # May print the files that git tracks below the path.
    COMMITTED = enum.auto()  # Like TRACKED, and may also print files that exist only in commits.
    MENTION = enum.auto()  # The word may be a file that is read, or may be something else.
    WRITE = enum.auto()
    REMOVE = enum.auto()  # Removes the path and everything below it.


@dataclass(slots=True)
class CommandEffects:
    """What one simple command would do: its kind, and the paths that it would use."""

    kind: Kind = Kind.OTHER
    touches: list[tuple[FileAccess, Word]] = field(default_factory=list)
    copies: list[tuple[Word, Word]] = field(default_factory=list)  # Each source, with its target file or folder.

    def touching(self, touch: FileAccess, words: Iterable[Word]) -> "CommandEffects":
        """Record that the command uses each of `words` in this way. Returns `self`, so that calls can be chained."""
        self.touches += [(touch, word) for word in words]
        return self


def read_only_if(condition: object) -> CommandEffects:
    return CommandEffects(Kind.READ_ONLY if condition else Kind.OTHER)
