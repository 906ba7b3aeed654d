"""Where a set-up's Markdown files are, which of them may be read, and what became of each."""

import contextlib
import hashlib
import itertools
import json
import os
import stat
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pillion import home, limits
from pillion.config.frontmatter import BadPage, Page, parse
from pillion.config.item import Item, LoadStatus, unknown_key
from pillion.errors import PillionError
from pillion.policy.calls import Mode
from pillion.policy.paths.access import Access
from pillion.policy.paths.identity import real_path_or_same, spellings
from pillion.policy.paths.path_policy import DenialKind
from pillion.policy.paths.sensitive import is_secret
from pillion.policy.settings import layers
from pillion.policy.settings.effective import EffectiveSettings
from pillion.policy.settings.layers import Level
from pillion.policy.settings.trust import is_trusted, seals

_MAX_ENTRIES = 5000
_SENT_UNASKED = ("instructions", "reminder", "memory")  # Other kinds can be asked for by name.
_POWERS = ("allowed-tools", "hooks", "permissionMode")
_NOT_THE_TEAMS = (*layers.SETTINGS_FOLDERS, ".git", "node_modules", "site-packages")
# Notes for people and catalogues, which no agent acts on.
_LABELS = (
    "name", "description", "title", "version", "author", "license", "compatibility", "metadata", "tags", "color",
    "category", "keywords",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Source:
    """A folder such as `.claude`."""

    folder: Path
    level: Level
    bound: Path | None = None  # For a repository's: the folder that its links and imports must stay in.
    is_trusted: bool = True


class Refused(PillionError):
    def __init__(self, cause: str, standing: LoadStatus = LoadStatus.SKIPPED, seal: str = "") -> None:
        super().__init__(cause)
        self.standing, self.seal = standing, seal


class Loader:
    """It remembers the rules that it reads, so make a new one for each look."""

    def __init__(self, book: EffectiveSettings) -> None:
        self.book = book
        self.items: list[Item] = []
        self._judge = book.judge()
        self._users = [folder for folder in (Path(home.config_folder()), book.scope.claude_folder) if folder]

    def chooses(self, name: str) -> bool:
        return self.book.grants.sources is None or name in ",".join(self.book.grants.sources)

    def is_users(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._users))

    def managed(self) -> list[Source]:
        return [Source(layers.MANAGED_FOLDER / ".claude", Level.MANAGED)]

    def users(self) -> list[Source]:
        return [Source(folder, Level.USER) for folder in self._users if self.chooses("user")]

    def projects(self) -> list[Source]:
        """Nearest first: from where the session started up to the root, and then those of `--add-dir`."""
        book = self.book
        folders = [one for one in (book.start, *book.start.parents) if book.root in one.parents]
        added = [book.start / one for one in book.grants.add_dirs]
        found = [source for folder in (*folders, book.root, *added) for source in self.within(folder)]
        return list(dict.fromkeys(found))

    def below(self, files: Iterable[Path]) -> list[Path]:
        """The workspace's folders that hold `files`, outermost first, but for those at or above the start."""
        root, start, found = self.book.root, self.book.start, dict[Path, None]()
        for parent in dict.fromkeys(file.parent for file in files if file.parent.is_relative_to(root)):
            folder = root
            for name in itertools.takewhile(lambda name: name not in _NOT_THE_TEAMS, parent.relative_to(root).parts):
                found[folder := folder / name] = None
        return [folder for folder in found if not start.is_relative_to(folder)]

    def within(self, folder: Path) -> list[Source]:
        found = [folder / name for name in reversed(layers.SETTINGS_FOLDERS) if self.chooses("project")]
        return [self.repositorys(one, folder) for one in found if one not in self._users and os.path.isdir(one)]

    def repositorys(self, folder: Path, owner: Path) -> Source:
        real = real_path_or_same(owner)
        if real.is_relative_to(root := self.book.root):
            # Trust does not reach a repository that is cloned inside the workspace.
            inner = [one for one in (real, *real.parents) if root in one.parents and os.path.lexists(one / ".git")]
            return Source(folder, Level.PROJECT, root, is_trusted(inner[0]) if inner else self.book.is_trusted)
        is_above = self.book.root.is_relative_to(real)
        return Source(folder, Level.PROJECT, real, is_trusted(real) or (is_above and self.book.is_trusted))

    def pages(self, source: Source, name: str, *, marker: str = "") -> Iterator[Path]:
        """The Markdown files below one of a source's folders, shallowest first. With `marker`, those of that name."""
        top = source.folder / name
        waiting, seen, room = deque([top]), set(), _MAX_ENTRIES
        while waiting:
            if not os.path.isdir(folder := waiting.popleft()) or (real := os.path.realpath(folder)) in seen:
                continue
            seen.add(real)
            with self.trying("folder", folder.name, folder):
                self._check_reach(Path(real), source, folder)
                names = sorted(one for one in os.listdir(folder) if not one.startswith("."))
                if (room := room - len(names)) < 0:
                    waiting.clear()
                    raise Refused(f"{top} has more than {_MAX_ENTRIES:,} entries, so the rest are not read")
                found = [one for one in names if one.lower().endswith(".md")]
                found = [one for one in found if not marker or (one.lower() == marker.lower() and folder != top)]
                yield from (folder / one for one in found if not os.path.isdir(folder / one))
                if not (marker and found):
                    waiting += [folder / one for one in names if one != "node_modules"]

    def text(self, file: Path, source: Source, kind: str, *, is_imported: bool = False) -> str:
        """With LF and no BOM. Raises Refused for a file that the model may not have."""
        names = self.book.names_read[file] = spellings(file)
        if denial := self._judge.denial(file):
            raise Refused(f"it is withheld: {denial.reason}")
        if kind in _SENT_UNASKED and (denial := self._judge.withheld_of(names)) and denial.ground is DenialKind.IGNORED:
            raise Refused(f"it is withheld: {denial.reason}")
        if source.bound and (is_private(file, source.bound) or self._is_ours(names[-1])):
            raise Refused("a repository cannot pull in a file that usually holds secrets")
        if source.bound and (is_imported or len(names) > 1):
            self._check_reach(names[-1], source, file)
        if not stat.S_ISREG((status := os.stat(file)).st_mode):
            raise Refused("it is not a regular file")
        if status.st_size > limits.SETTINGS_BYTES:
            raise Refused(f"it is larger than {limits.SETTINGS_BYTES // limits.MB} MB")
        with open(file, "rb") as opened:
            data = opened.read(limits.SETTINGS_BYTES)
        try:
            text = data.decode(json.detect_encoding(data))
        except UnicodeDecodeError as error:
            text = data.removeprefix(b"\xef\xbb\xbf").decode("cp1252", "replace")
            if "\0" not in text:
                line = data.count(b"\n", 0, error.start) + 1
                remark = "it is not UTF-8, so it is read as Windows-1252"
                self.items.append(Item("encoding", kind, f"{file}:{line}", LoadStatus.LOADED, remark))
        if "\0" in text:
            raise Refused("it is not text")
        return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")

    def page(self, file: Path, source: Source, kind: str) -> Page:
        return parse(self.text(file, source, kind))

    def check_keys(self, page: Page, file: Path, known: Collection[str], unsupported: Collection[str] = ()) -> None:
        for key, field in page.fields.items():
            if key not in known and key not in _LABELS:
                remark = unknown_key(key, known, unsupported)
                self.items.append(Item("key", key, f"{file}:{field.line}", LoadStatus.UNSUPPORTED, remark))

    @contextlib.contextmanager
    def trying(self, kind: str, name: str, origin: Path | str) -> Iterator[None]:
        """A fault in here drops this item alone."""
        try:
            yield
        except BadPage as error:
            self.items.append(Item(kind, name, f"{origin}:{error.line}", LoadStatus.SKIPPED, error.cause))
        except PillionError as error:
            standing, seal = (error.standing, error.seal) if isinstance(error, Refused) else (LoadStatus.SKIPPED, "")
            self.items.append(Item(kind, name, str(origin), standing, str(error).rstrip("."), seal=seal))
        except OSError as error:
            cause = "there is no such file" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
            self.items.append(Item(kind, name, str(origin), LoadStatus.SKIPPED, cause))

    def vouched(self, page: Page, file: Path, source: Source) -> tuple[Source, str]:
        """How far a page is believed, and its seal if it needs one.

        The agent can write unasked anywhere but in the top `.claude`. Rights and hooks that are written elsewhere
        count only as `pillion trust` saw them.
        """
        real, top = real_path_or_same(file), source.bound or self.book.root
        powers = {key: page.value(key) for key in _POWERS if page.value(key)}
        if real.is_relative_to(top):
            first, *rest = real.relative_to(top).parts
            is_guarded = first in layers.SETTINGS_FOLDERS and rest[:1] != ["worktrees"]
        else:
            is_guarded = not source.bound
        if is_guarded or not powers:
            return source, ""
        seal = hashlib.sha256(json.dumps([str(real), powers]).encode()).hexdigest()
        return replace(source, is_trusted=source.is_trusted and seal in self._seals), seal

    def _check_reach(self, real: Path, source: Source, path: Path) -> None:
        """The agent can write an import or a link. So one gets what Read would unasked, or what the user approved."""
        if not source.bound or (real == path and os.path.isdir(real)):
            return
        concerns = list(self._access.read(path))
        if firm := next((one for one in concerns if one.is_firm), None):
            raise Refused(f"it is withheld: {firm.reason}")
        # An approved folder lends its pages, and nothing else in it.
        names = (real, *real.parents) if real.suffix.lower() == ".md" or os.path.isdir(real) else (real,)
        if concerns and not real.is_relative_to(source.bound) and self._seals.isdisjoint(map(str, names)):
            raise Refused(f"{real} is outside the workspace", LoadStatus.UNTRUSTED, str(real))

    def _is_ours(self, real: Path) -> bool:
        """These folders hold keys, tokens and transcripts."""
        folders = (Path(home.state_folder()), *self._users)
        return real.suffix.lower() != ".md" and any(real.is_relative_to(real_path_or_same(one)) for one in folders)

    @cached_property
    def _access(self) -> Access:
        return Access(self.book, Mode.DEFAULT)

    @cached_property
    def _seals(self) -> frozenset[str]:
        return frozenset(seals(self.book.root))


def is_private(path: Path, bound: Path) -> bool:
    """By any of its names. git's config can hold a token in a remote's address."""
    inner = [one.relative_to(bound) if one.is_relative_to(bound) else one for one in spellings(path)]
    # `credentials.md` and `.env.md` are about secrets, and hold none.
    return any(
        ".git" in one.parts or is_secret(one.with_name("page") if one.suffix.lower() == ".md" else one) for one in inner
    )
