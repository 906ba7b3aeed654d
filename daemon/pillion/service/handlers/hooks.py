"""What `pillion hook` and `pillion watch` report: an outside program's turns and calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import psutil

from pillion.policy.paths.identity import real_path
from pillion.policy.settings.scope import Scope
from pillion.rpc import Method, Params
from pillion.workspace.audit_log import AuditEntry
from pillion.workspace.caller import Caller
from pillion.workspace.review.feedback import take_feedback
from pillion.workspace.view import AgentView
from pillion.workspace.workspace import Workspace

_GEMINI = "gemini-cli"


class _Hook(Params):
    agent: str
    session: str
    event: str
    call: str = ""
    path: str | None = None
    prompt: str = ""
    in_background: bool = False
    pid: int | None = None
    environment: dict[str, str] = {}  # noqa: RUF012


class HookHandlers:
    def __init__(self, workspace: Callable[[], Workspace], caller: Caller) -> None:
        self._workspace = workspace
        self._caller = caller
        self._held: tuple[Workspace, str] | None = None
        self.methods: dict[str, Method[Any]] = {"hook": Method(_Hook, self._hook)}

    def close(self) -> None:
        """`pillion watch` was killed. Its window must not go on catching the user's own changes."""
        if self._held:
            self._held[0].capture.end_soon(self._held[1])

    async def _hook(self, hook: _Hook) -> str:
        workspace = self._workspace()
        capture, scope = workspace.capture, Scope.of(self._caller.cwd, hook.environment, [])
        view = _connection_of(workspace, hook)
        name = view.name if view else hook.agent
        capture.join(hook.session, name, [scope])
        match hook.event:
            case "SessionStart":
                await capture.prepare()
            case "UserPromptSubmit":
                await capture.end(hook.session)
                capture.begin_turn(hook.session, hook.prompt)
                if view and hook.agent == _GEMINI:  # Claude Code says so itself, on its connection.
                    view.begin_turn()
                return _feedback(workspace, hook.session, name)
            case "PreToolUse":
                path = real_path(self._caller.cwd / hook.path) if hook.path else None
                await capture.begin(hook.session, hook.call, path, in_background=hook.in_background)
            case "PostToolUse" | "PostToolUseFailure":
                await capture.end(hook.session, hook.call)
                if hook.agent == _GEMINI:
                    return _feedback(workspace, hook.session, name)
            case "Watch":
                self._held = (workspace, hook.session)
                capture.begin_turn(hook.session, hook.prompt)
                await capture.begin(hook.session, hook.call, None)
            case "Stop":
                await capture.end(hook.session)
            case "SessionEnd":
                await capture.leave(hook.session)
        return ""


def _connection_of(workspace: Workspace, hook: _Hook) -> AgentView | None:
    """The connection of the agent that ran the hook, so that it has one name everywhere."""
    views = {view.pid: view for view in workspace.agents if view.pid and view.name.startswith(hook.agent)}
    if not views or not hook.pid:
        return None
    try:
        return next((views[one.pid] for one in psutil.Process(hook.pid).parents() if one.pid in views), None)
    except (psutil.Error, ValueError, OverflowError):
        return None


def _feedback(workspace: Workspace, session: str, name: str) -> str:
    judge = workspace.judge()

    def is_allowed(path: Path) -> bool:
        denial = judge.withheld(path)
        workspace.sent.add(AuditEntry(name, "verdicts", str(path), withheld=denial.reason if denial else None))
        return denial is None

    return take_feedback(workspace.reviews, session, is_allowed)
