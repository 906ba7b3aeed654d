"""What one simple command would do."""

import enum
from collections.abc import Iterable
from dataclasses import dataclass, field

from pillion.policy.shell.words import Word


class Kind(enum.Enum):
    READ_ONLY = enum.auto()
    EDITS = enum.auto()  # It changes only the files that it names.
    OTHER = enum.auto()


class FileAccess(enum.Enum):
    LIST = enum.auto()  # Names and sizes, and no text.
    READ = enum.auto()
    SEARCH = enum.auto()  # The text of everything below it.
    # For the next two, an empty word or one that ends in a slash means the whole repository around that folder.
    TRACKED = enum.auto()  # Perhaps the text of what git tracks below it.
    COMMITTED = enum.auto()  # The same, and the text of files there that only commits still have.
    MENTION = enum.auto()  # The word may be a file, or something else.
    WRITE = enum.auto()
    REMOVE = enum.auto()  # With everything below it.


@dataclass(slots=True)
class CommandEffects:
    kind: Kind = Kind.OTHER
    touches: list[tuple[FileAccess, Word]] = field(default_factory=list)
    copies: list[tuple[Word, Word]] = field(default_factory=list)  # From, and to or into.

    def touching(self, touch: FileAccess, words: Iterable[Word]) -> "CommandEffects":
        self.touches += [(touch, word) for word in words]
        return self


def read_only_if(condition: object) -> CommandEffects:
    return CommandEffects(Kind.READ_ONLY if condition else Kind.OTHER)
