"""The JSON that commands get, and print with `--json`."""

from dataclasses import asdict
from pathlib import Path

from pillion.service import folder_access
from pillion.text.buffer import last_line
from pillion.workspace.review.model import Hunk, Kind, Review
from pillion.workspace.view import AgentView
from pillion.workspace.workspace import Workspace
from pillion_bridge.server import Bridge
from pillion_lsp.checkers.pool import CheckerPool

Json = dict[str, object]
_CONTEXT_LINES = 3


def workspace_report(workspace: Workspace, bridge: Bridge, checkers: CheckerPool) -> Json:
    return {
        "root": str(workspace.root),
        "port": bridge.port,
        "editors": [{"name": editor.name} for editor in workspace.editors],
        "agents": [{"name": agent.name, "pid": agent.pid} for agent in workspace.agents],
        "unstored": [
            workspace.disk.name(one.path)
            for one in workspace.reviews
            if one.is_private and not one.obstacle and one.kind is not Kind.PROPOSED
        ],
        "checkers": [
            {"name": one.spec.name, "running": one.is_running, "restarts": one.restarts, "trouble": one.trouble}
            for one in checkers.running.values()
        ],
        "reviews": len(list(workspace.reviews)),
        "lock": str(bridge.lock),
        "gemini": bridge.gemini.file and str(bridge.gemini.file),
        "fault": workspace.gate.fault(),
        "withheld": [
            {"name": workspace.disk.name(document.path) if document.path else document.uri, "reason": reason}
            for document, reason in workspace.withheld_documents()
        ],
        "refusal": folder_access.refusal(workspace.root),
        "notices": [{"at": notice.at, "text": str(notice)} for notice in workspace.notices.recent],
    }


def review_report(workspace: Workspace, review: Review, *, with_text: bool = False) -> Json:
    return {
        "id": review.id,
        "path": str(review.path),
        "name": workspace.disk.name(review.path),
        "agent": review.agent,
        "kind": review.kind,
        "status": review.status,
        "action": review.action,
        "undoable": review.kind is Kind.APPLIED and not review.obstacle,
        "hunks": [
            {
                "index": hunk.index,
                "state": hunk.state,
                "line": hunk.start + 1,
                "reason": hunk.reason,
                "by": hunk.by,
                "agent": review.author(hunk),
                "prompt": hunk.source.prompt if hunk.source else "",
                "turn": hunk.source.turn if hunk.source else "",
                "remark": review.remark(hunk),
            }
            | (_hunk_text(review, hunk) if with_text else {})
            for hunk in review.hunks
        ],
    }


def _hunk_text(review: Review, hunk: Hunk) -> Json:
    old, new = review.sides(hunk)
    is_bare = hunk.note or review.cell(hunk)
    lines, extent = [""] if is_bare else review.anchor.lines, review.extent(hunk)
    below = lines[extent.end : min(extent.end + _CONTEXT_LINES, len(lines) - (not lines[-1]))]
    above = lines[max(extent.start - _CONTEXT_LINES, 0) : extent.start] if review.anchor.raw and not is_bare else []
    return {
        "old": old,
        "new": new,
        "above": above,
        "below": below,
        "remark": review.remark(hunk),
        "editable": review.is_editable,
    }


async def context_report(preview: AgentView, file: Path | None, fault: str | None) -> Json:
    if file:
        return {"path": str(file), "text": preview.read(file)}
    selection = None
    if selected := preview.selection():
        lines = [selected.span[0][0] + 1, last_line(selected.span) + 1]
        selection = {"path": selected.path, "lines": lines, "text": selected.text, "at": selected.made_at}
    files = [asdict(file) for file in preview.open_files()]
    found = await preview.diagnostics()
    diagnostics = [
        {
            "path": path,
            "line": item.span[0][0] + 1,
            "severity": item.severity.name.lower(),
            "message": item.message,
            "source": item.source,
            "at": item.seen_at or findings.at,
        }
        for path, findings in found.items()
        for item in findings.batch.items
    ]
    withheld = [{"what": e.what, "path": e.path, "reason": e.withheld} for e in preview.previewed if e.withheld]
    return {
        "root": str(preview.root),
        "fault": fault,
        "selection": selection,
        "files": files,
        "diagnostics": diagnostics,
        "checks": [{"path": path, "status": findings.freshness} for path, findings in found.items()],
        "withheld": withheld,
    }
