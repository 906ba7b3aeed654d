"""What `pillion hook` and `pillion watch` report: an outside program's turns and calls."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from pillion.policy.scope import Scope
from pillion.policy.spellings import real_path
from pillion.workspace.caller import Caller
from pillion.workspace.capture.feedback import take_feedback
from pillion.workspace.sent import Sent
from pillion.workspace.workspace import Workspace
from pillion_bridge.rpc import Method, Params


class _Hook(Params):
    agent: str
    session: str
    event: str
    call: str = ""
    path: str | None = None
    prompt: str = ""
    in_background: bool = False
    environment: dict[str, str] = {}  # noqa: RUF012


class HookControl:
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
        capture.join(hook.session, hook.agent, [scope])
        match hook.event:
            case "SessionStart":
                await capture.prepare()
            case "UserPromptSubmit":
                await capture.end(hook.session)
                capture.begin_turn(hook.session, hook.prompt)
                return _feedback(workspace, hook)
            case "PreToolUse":
                path = real_path(self._caller.cwd / hook.path) if hook.path else None
                await capture.begin(hook.session, hook.call, path, in_background=hook.in_background)
            case "PostToolUse" | "PostToolUseFailure":
                await capture.end(hook.session, hook.call)
            case "Watch":
                self._held = (workspace, hook.session)
                capture.begin_turn(hook.session, hook.prompt)
                await capture.begin(hook.session, hook.call, None)
            case "Stop":
                await capture.end(hook.session)
            case "SessionEnd":
                await capture.leave(hook.session)
        return ""


def _feedback(workspace: Workspace, hook: _Hook) -> str:
    judge = workspace.judge()

    def is_allowed(path: Path) -> bool:
        denial = judge.withheld(path)
        workspace.sent.add(Sent(hook.agent, "verdicts", str(path), withheld=denial.reason if denial else None))
        return denial is None

    return take_feedback(workspace.reviews, hook.session, is_allowed)
