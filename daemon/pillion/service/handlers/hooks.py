"""The `hook` method, by which `pillion hook` and `pillion watch` report an outside program's turns and calls."""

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

_CLAUDE = "claude-code"
_GEMINI = "gemini-cli"


class _Hook(Params):
    agent: str
    session: str
    event: str
    call: str = ""  # It pairs the start of a call with its end.
    path: str | None = None
    prompt: str = ""
    in_background: bool = False
    pid: int | None = None  # The hook's own process, which descends from the agent's.
    environment: dict[str, str] = {}  # noqa: RUF012

    @property
    def call_id(self) -> str:
        """The agent's own id for the call, or empty if it has none.

        Gemini CLI's `call` is a path or the text of a command, which must not be stored with a review.
        """
        return self.call if self.agent == _CLAUDE else ""


class HookHandlers:
    """Opens and closes capture's windows as an outside program's calls start and end."""

    def __init__(self, workspace: Callable[[], Workspace], caller: Caller) -> None:
        self._workspace = workspace
        self._caller = caller
        self._watched: tuple[Workspace, str] | None = None  # The workspace and session of a `pillion watch`.
        self.methods: dict[str, Method[Any]] = {"hook": Method(_Hook, self._hook)}

    def close(self) -> None:
        """End the window of a `pillion watch` that was killed, so that it does not catch the user's own changes."""
        if self._watched:
            workspace, session = self._watched
            workspace.capture.end_soon(session)

    async def _hook(self, hook: _Hook) -> str:
        """Act on one event, and return the feedback to pass on to the agent, if there is any."""
        workspace = self._workspace()
        capture = workspace.capture
        scope = Scope.of(self._caller.cwd, hook.environment, [])
        view = _connection_of(workspace, hook)
        name = view.name if view else hook.agent
        capture.join(hook.session, name, [scope])
        match hook.event:
            case "SessionStart":
                await capture.prepare()
            case "UserPromptSubmit":
                await capture.end(hook.session)
                capture.begin_turn(hook.session, hook.prompt)  # Hooks report no turn id, so capture makes one.
                if view and hook.agent == _GEMINI:  # Claude Code announces a new turn on its own connection.
                    view.begin_turn()
                return _feedback(workspace, hook.session, name)
            case "PreToolUse":
                path = real_path(self._caller.cwd / hook.path) if hook.path else None
                await capture.begin(
                    hook.session, hook.call, path, in_background=hook.in_background, call_id=hook.call_id
                )
            case "PostToolUse" | "PostToolUseFailure":
                await capture.end(hook.session, hook.call)
                if hook.agent == _GEMINI:
                    return _feedback(workspace, hook.session, name)
            case "Watch":
                self._watched = (workspace, hook.session)
                capture.begin_turn(hook.session, hook.prompt)
                await capture.begin(hook.session, hook.call, None)
            case "Stop":
                await capture.end(hook.session)
            case "SessionEnd":
                await capture.leave(hook.session)
        return ""


def _connection_of(workspace: Workspace, hook: _Hook) -> AgentView | None:
    """Find the connection of the agent that ran the hook, so that the agent has the same name everywhere."""
    views = {view.pid: view for view in workspace.agents if view.pid and view.name.startswith(hook.agent)}
    if not views or not hook.pid:
        return None
    try:
        ancestors = psutil.Process(hook.pid).parents()
    except (psutil.Error, ValueError, OverflowError):
        return None
    for process in ancestors:
        if process.pid in views:
            return views[process.pid]
    return None


def _feedback(workspace: Workspace, session: str, name: str) -> str:
    """The user's answers that the session has not been told yet, less those about withheld files."""
    policy = workspace.judge()

    def is_allowed(path: Path) -> bool:
        denial = policy.withheld(path)
        workspace.sent.add(AuditEntry(name, "verdicts", str(path), withheld=denial.reason if denial else None))
        return denial is None

    return take_feedback(workspace.reviews, session, is_allowed)
