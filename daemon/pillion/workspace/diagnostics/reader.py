"""Reading diagnostics for one agent, as far as the gate allows."""

from dataclasses import replace
from pathlib import Path

from pillion.policy.paths.path_policy import PathPolicy
from pillion.text.display import count
from pillion.workspace.agent_access import AgentAccess
from pillion.workspace.buffers.documents import Documents
from pillion.workspace.diagnostics.model import Batch, FileDiagnostics, Freshness
from pillion.workspace.diagnostics.store import Diagnostics

# Claude Code gives up on one file's diagnostics after 0.5 s, and on all files' after 2 s.
_WAIT_FOR_ONE = 0.3
_WAIT_FOR_ALL = 1.5


class DiagnosticsReader:
    """The part of an `AgentView` that gives diagnostics."""

    def __init__(self, access: AgentAccess, documents: Documents, diagnostics: Diagnostics) -> None:
        self._access = access
        self._documents = documents
        self._diagnostics = diagnostics

    async def read(self, path: Path | None, within: float | None) -> dict[str, FileDiagnostics]:
        """The diagnostics of one file, or with no path of every file that has been checked, by real path."""
        policy = self._access.policy()
        paths = self._allowed_paths(policy, path)
        if within is None:
            within = _WAIT_FOR_ONE if path else _WAIT_FOR_ALL
        has_waited = await self._diagnostics.settle(paths, within)
        if has_waited:  # A rule may have been added meanwhile.
            policy = self._access.policy()
            paths = self._allowed_paths(policy, path)
        by_path = {}
        for real in paths:
            diagnostics = self._diagnostics.of(real)
            if diagnostics.freshness is not Freshness.UNCHECKED:
                by_path[str(real)] = _without_withheld_related(policy, diagnostics)
                detail = f"{count(len(diagnostics.batch.items), 'item')}, {diagnostics.freshness}"
                self._access.record("diagnostics", str(real), detail)
        return by_path

    def _allowed_paths(self, policy: PathPolicy, path: Path | None) -> list[Path]:
        if path:
            return [self._access.permit(path, "diagnostics", policy)]
        checked = [(document.path, document.withheld(policy)) for document in self._documents if document.path]
        checked += [(names[-1], policy.withheld_of(names)) for names in self._diagnostics.names]
        denials = {real: denial for real, denial in checked if denial}
        for real, denial in denials.items():
            document = self._documents.latest(real)
            if document and document.reported.now().batch.items:
                self._access.record("diagnostics", str(real), withheld=denial)
        return list(dict.fromkeys(real for real, _ in checked if real not in denials))


def _without_withheld_related(policy: PathPolicy, diagnostics: FileDiagnostics) -> FileDiagnostics:
    """Drop related information that is about a withheld file, since its message may quote that file."""
    if not diagnostics.batch.has_related:
        return diagnostics
    mentioned = {related.paths for item in diagnostics.batch.items for related in item.related}
    denied = {paths for paths in mentioned if any(policy.withheld(path) for path in paths)}
    if not denied:
        return diagnostics
    items = []
    for item in diagnostics.batch.items:
        allowed = tuple(related for related in item.related if related.paths not in denied)
        items.append(replace(item, related=allowed))
    return replace(diagnostics, batch=Batch(tuple(items)))
