"""Finds and reads the Markdown files of a set-up, and decides how far each is trusted.

These files go to the model, and a repository or the agent itself may have written them. So a file is checked against
the deny rules before it is read, and a repository's links and imports may not reach secrets, or leave the repository
without the user's approval.
"""

import contextlib
import hashlib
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
_ALWAYS_SENT_KINDS = ("instructions", "reminder", "memory")  # Other kinds can be asked for by name.
_PRIVILEGED_KEYS = ("allowed-tools", "hooks", "permissionMode")
_FOLDERS_WITHOUT_SETUP = (*layers.SETTINGS_FOLDERS, ".git", "node_modules", "site-packages")
# These keys are notes for people and catalogues. No agent acts on them, so they are not reported as unknown.
_DESCRIPTIVE_KEYS = (
    "name", "description", "title", "version", "author", "license", "compatibility", "metadata", "tags", "color",
    "category", "keywords",
)  # fmt: skip


@dataclass(frozen=True, slots=True)
class Source:
    """A folder that holds a set-up, such as `.claude`, with its level and whether it is trusted."""

    folder: Path
    level: Level
    bound: Path | None = None  # Set only for a repository's source: the folder that its links and imports must stay in.
    is_trusted: bool = True


class Refused(PillionError):
    """A file may not be read. `Loader.trying` turns this into an item with the given status and seal."""

    def __init__(self, cause: str, standing: LoadStatus = LoadStatus.SKIPPED, seal: str = "") -> None:
        super().__init__(cause)
        self.standing = standing
        self.seal = seal


class Loader:
    """Lists a set-up's sources, reads their files, and collects in `items` what became of each.

    A loader caches the rules that it reads, so make a new one for each pass over the set-up.
    """

    def __init__(self, book: EffectiveSettings) -> None:
        self.book = book
        self.items: list[Item] = []
        self._path_policy = book.judge()
        self._user_folders = [folder for folder in (Path(home.config_folder()), book.scope.claude_folder) if folder]

    def chooses(self, name: str) -> bool:
        """Whether `--setting-sources` includes `name`, which is "user", "project" or "local"."""
        return self.book.grants.sources is None or name in ",".join(self.book.grants.sources)

    def is_users(self, path: Path) -> bool:
        """Whether `path` is in one of the user's own config folders."""
        return any(map(path.is_relative_to, self._user_folders))

    def managed(self) -> list[Source]:
        return [Source(layers.MANAGED_FOLDER / ".claude", Level.MANAGED)]

    def users(self) -> list[Source]:
        return [Source(folder, Level.USER) for folder in self._user_folders if self.chooses("user")]

    def projects(self) -> list[Source]:
        """Return the sources from the session's starting folder up to the root, and then those of `--add-dir`."""
        start, root = self.book.start, self.book.root
        below_root = [folder for folder in (start, *start.parents) if root in folder.parents]
        added = [start / folder for folder in self.book.grants.add_dirs]
        sources = [source for folder in (*below_root, root, *added) for source in self.within(folder)]
        return list(dict.fromkeys(sources))

    def below(self, files: Iterable[Path]) -> list[Path]:
        """Return the workspace's folders that lead to `files`, outermost first.

        The session's starting folder and those above it are left out, since their set-up is always read.
        """
        root = self.book.root
        parents = dict.fromkeys(file.parent for file in files if file.parent.is_relative_to(root))
        folders = []
        for parent in parents:
            folder = root
            for name in parent.relative_to(root).parts:
                if name in _FOLDERS_WITHOUT_SETUP:
                    break
                folder = folder / name
                folders.append(folder)
        return [folder for folder in dict.fromkeys(folders) if not self.book.start.is_relative_to(folder)]

    def within(self, folder: Path) -> list[Source]:
        """Return the project sources, such as `.claude`, that are directly inside `folder`."""
        if not self.chooses("project"):
            return []
        sources = []
        for name in reversed(layers.SETTINGS_FOLDERS):
            candidate = folder / name
            if candidate not in self._user_folders and os.path.isdir(candidate):
                sources.append(self.repositorys(candidate, folder))
        return sources

    def repositorys(self, folder: Path, owner: Path) -> Source:
        """Return `folder` as a repository's source. Its bound and its trust are those of the project folder `owner`."""
        root = self.book.root
        real = real_path_or_same(owner)
        if real.is_relative_to(root):
            for ancestor in (real, *real.parents):
                # Trust does not reach a repository that is cloned inside the workspace.
                if root in ancestor.parents and os.path.lexists(ancestor / ".git"):
                    return Source(folder, Level.PROJECT, root, is_trusted(ancestor))
            return Source(folder, Level.PROJECT, root, self.book.is_trusted)
        is_above_root = root.is_relative_to(real)
        return Source(folder, Level.PROJECT, real, is_trusted(real) or (is_above_root and self.book.is_trusted))

    def pages(self, source: Source, name: str, *, marker: str = "") -> Iterator[Path]:
        """Yield the Markdown files below the source's subfolder `name`, shallowest first.

        With a `marker` such as "SKILL.md", yield only the files of that name, and do not look below their folders.
        """
        top = source.folder / name
        queue = deque([top])
        seen = set()
        entry_count = 0
        while queue:
            folder = queue.popleft()
            if not os.path.isdir(folder):
                continue
            real = os.path.realpath(folder)
            if real in seen:
                continue
            seen.add(real)
            with self.trying("folder", folder.name, folder):
                self._check_reach(Path(real), source, folder)
                entries = sorted(entry for entry in os.listdir(folder) if not entry.startswith("."))
                entry_count += len(entries)
                if entry_count > _MAX_ENTRIES:
                    queue.clear()
                    raise Refused(f"{top} has more than {_MAX_ENTRIES:,} entries, so the rest are not read")
                matches = [entry for entry in entries if entry.lower().endswith(".md")]
                if marker:
                    matches = [entry for entry in matches if entry.lower() == marker.lower() and folder != top]
                yield from (folder / entry for entry in matches if not os.path.isdir(folder / entry))
                if not (marker and matches):
                    queue += [folder / entry for entry in entries if entry != "node_modules"]

    def text(self, file: Path, source: Source, kind: str, *, is_imported: bool = False) -> str:
        """Read a file, with LF endings and no BOM. Raises Refused if the model may not have it."""
        self._check_allowed(file, source, kind, is_imported=is_imported)
        status = os.stat(file)
        if not stat.S_ISREG(status.st_mode):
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
        """Read a file as `text` does, and parse its frontmatter."""
        return parse(self.text(file, source, kind))

    def check_keys(self, page: Page, file: Path, known: Collection[str], unsupported: Collection[str] = ()) -> None:
        """Add an item for each key in the page's frontmatter that has no effect."""
        for key, field in page.fields.items():
            if key not in known and key not in _DESCRIPTIVE_KEYS:
                remark = unknown_key(key, known, unsupported)
                self.items.append(Item("key", key, f"{file}:{field.line}", LoadStatus.UNSUPPORTED, remark))

    @contextlib.contextmanager
    def trying(self, kind: str, name: str, origin: Path | str) -> Iterator[None]:
        """Catch a fault in the block and record it as an item, so that the caller can go on to the next file."""
        try:
            yield
        except BadPage as error:
            self.items.append(Item(kind, name, f"{origin}:{error.line}", LoadStatus.SKIPPED, error.cause))
        except Refused as error:
            self.items.append(Item(kind, name, str(origin), error.standing, str(error).rstrip("."), seal=error.seal))
        except PillionError as error:
            self.items.append(Item(kind, name, str(origin), LoadStatus.SKIPPED, str(error).rstrip(".")))
        except OSError as error:
            cause = "there is no such file" if isinstance(error, FileNotFoundError) else str(error.strerror).lower()
            self.items.append(Item(kind, name, str(origin), LoadStatus.SKIPPED, cause))

    def vouched(self, page: Page, file: Path, source: Source) -> tuple[Source, str]:
        """Return `source` with the trust that this page gets, and the page's seal if it needs one.

        The agent can write without asking anywhere but in the top `.claude`. So a page elsewhere that grants rights or
        declares hooks is trusted only as `pillion trust` saw it. Its seal is a hash of its path and of those fields.
        """
        real = real_path_or_same(file)
        top = source.bound or self.book.root
        privileges = {key: page.value(key) for key in _PRIVILEGED_KEYS if page.value(key)}
        if real.is_relative_to(top):
            first, *rest = real.relative_to(top).parts
            is_protected = first in layers.SETTINGS_FOLDERS and rest[:1] != ["worktrees"]
        else:
            is_protected = not source.bound
        if is_protected or not privileges:
            return source, ""
        seal = hashlib.sha256(json.dumps([str(real), privileges]).encode()).hexdigest()
        return replace(source, is_trusted=source.is_trusted and seal in self._seals), seal

    def _check_allowed(self, file: Path, source: Source, kind: str, *, is_imported: bool) -> None:
        """Raise Refused if a rule withholds the file, or if a repository has no right to pull it in."""
        names = spellings(file)
        self.book.names_read[file] = names
        if denial := self._path_policy.denial(file):
            raise Refused(f"it is withheld: {denial.reason}")
        if kind in _ALWAYS_SENT_KINDS:
            denial = self._path_policy.withheld_of(names)
            if denial and denial.ground is DenialKind.IGNORED:
                raise Refused(f"it is withheld: {denial.reason}")
        if source.bound:
            real = names[-1]
            if is_private(file, source.bound) or self._is_private_state(real):
                raise Refused("a repository cannot pull in a file that usually holds secrets")
            if is_imported or len(names) > 1:
                self._check_reach(real, source, file)

    def _check_reach(self, real: Path, source: Source, path: Path) -> None:
        """Raise Refused if a repository's link or import at `path` may not lead to `real`.

        The agent can write a link or an import. So one may reach only what the Read tool could read without asking, or
        what the user has approved.
        """
        if not source.bound or (real == path and os.path.isdir(real)):
            return
        concerns = list(self._access.read(path))
        for concern in concerns:
            if concern.is_firm:
                raise Refused(f"it is withheld: {concern.reason}")
        if not concerns or real.is_relative_to(source.bound):
            return
        approvable = [real]
        if real.suffix.lower() == ".md" or os.path.isdir(real):
            approvable += real.parents  # Approving a folder approves the Markdown files in it, and nothing else.
        if self._seals.isdisjoint(map(str, approvable)):
            raise Refused(f"{real} is outside the workspace", LoadStatus.UNTRUSTED, str(real))

    def _is_private_state(self, real: Path) -> bool:
        """Whether a file may be one of the keys, tokens and transcripts that Pillion and Claude Code keep."""
        if real.suffix.lower() == ".md":
            return False
        folders = (Path(home.state_folder()), *self._user_folders)
        return any(real.is_relative_to(real_path_or_same(folder)) for folder in folders)

    @cached_property
    def _access(self) -> Access:
        return Access(self.book, Mode.DEFAULT)

    @cached_property
    def _seals(self) -> frozenset[str]:
        return frozenset(seals(self.book.root))


def is_private(path: Path, bound: Path) -> bool:
    """Whether any name of `path` is one that usually holds secrets. Names inside `bound` are taken relative to it."""
    for name in spellings(path):
        if name.is_relative_to(bound):
            name = name.relative_to(bound)
        if ".git" in name.parts:  # git's config can hold a token in a remote's address.
            return True
        if name.suffix.lower() == ".md":
            # `credentials.md` and `.env.md` are about secrets and hold none, so only their folder matters.
            name = name.with_name("page")
        if is_secret(name):
            return True
    return False
