"""Each file's diagnostics, from whichever of the editors and the checkers knows it best."""

import asyncio
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Protocol

from pillion.policy.paths.identity import spellings
from pillion.tasks import wait_for_event
from pillion.workspace.buffers.documents import Documents
from pillion.workspace.buffers.editor import Editor
from pillion.workspace.diagnostics.model import Diagnostic, FileDiagnostics, Freshness, ReportedDiagnostics
from pillion.workspace.diagnostics.navigation import NavigationProvider


class Checkers(NavigationProvider, Protocol):
    @property
    def paths(self) -> Collection[Path]:
        """The files that are being checked."""

    def check(self, path: Path) -> list[FileDiagnostics]:
        """What each checker for the file has found. One that has not seen the current text is given it."""


@dataclass(frozen=True, slots=True)
class _Unopened:
    """What an editor has reported about a file that is in no buffer."""

    names: Sequence[Path]  # The file's `spellings` at the time. A link may have been pointed elsewhere since.
    reported: ReportedDiagnostics


class Diagnostics:
    def __init__(self, documents: Documents) -> None:
        self._documents = documents
        self._unopened: dict[tuple[Editor, Path], _Unopened] = {}
        self._stirred = asyncio.Event()
        self.checkers: Checkers | None = None

    @property
    def paths(self) -> list[Path]:
        """Files that are in no buffer, and may have diagnostics all the same."""
        return list(dict.fromkeys(names[-1] for names in self.names))

    @property
    def names(self) -> list[Sequence[Path]]:
        """The names by which each of those files was reported. The last of them is its real path."""
        checked = self.checkers.paths if self.checkers else ()
        return [*([path] for path in checked), *(unopened.names for unopened in self._unopened.values())]

    def report_unopened(self, editor: Editor, path: Path, items: Sequence[Diagnostic]) -> None:
        if items:
            unopened = self._unopened[editor, path] = _Unopened(spellings(path), ReportedDiagnostics())
            unopened.reported.replace(items, None)
        else:
            self._unopened.pop((editor, path), None)

    def forget(self, editor: Editor) -> None:
        self._unopened = {key: unopened for key, unopened in self._unopened.items() if key[0] is not editor}

    def stir(self) -> None:
        """Something new is known."""
        self._stirred.set()
        self._stirred = asyncio.Event()

    def of(self, path: Path) -> FileDiagnostics:
        document = self._documents.latest(path)
        if document and document.reported.is_whole:
            mirror = self._documents.mirror(document)
            if mirror:
                mirror.look()
            found = document.reported.now()
            return replace(found, freshness=Freshness.PENDING) if mirror and mirror.ahead else found
        if self.checkers and (checked := self.checkers.check(path)):
            return FileDiagnostics.joined(checked)
        if document:
            return document.reported.now()
        elsewhere = [unopened.reported.now() for unopened in self._unopened.values() if unopened.names[-1] == path]
        # An editor does not say which text of a closed file its servers saw.
        return (
            replace(FileDiagnostics.joined(elsewhere), freshness=Freshness.PARTIAL) if elsewhere else FileDiagnostics()
        )

    async def settle(self, paths: Collection[Path], within: float) -> bool:
        """Wait until nothing is pending for those files, or the time is up. Returns whether it waited at all."""
        deadline, waited = time.monotonic() + within, False
        while paths := [path for path in paths if self.of(path).freshness is Freshness.PENDING]:
            waited = True
            if not await wait_for_event(self._stirred, deadline - time.monotonic()):
                break
        return waited
