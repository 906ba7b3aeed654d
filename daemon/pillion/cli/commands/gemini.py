"""`pillion gemini`: Gemini CLI, connected to this workspace."""

import os
import shutil
import signal
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from pillion.cli.setup import gemini as set_up
from pillion.cli.setup.rewrite import UnusableFile
from pillion.client.connection import AGENT_VARIABLE, DaemonConnection
from pillion.errors import PillionError
from pillion.output import warn, warn_of_fault
from pillion.policy.settings.scope import flag_values
from pillion.text import jsonc
from pillion_bridge.gemini.discovery import temporary_folder

_NO_SESSION = frozenset(("-h", "--help", "-v", "--version"))


def gemini(args: Namespace) -> None:
    if not (program := shutil.which("gemini")):
        raise PillionError("`gemini` is not on PATH. Install it with `npm install -g @google/gemini-cli`.")
    environment = dict(os.environ, **{AGENT_VARIABLE: "gemini"})
    if _NO_SESSION.isdisjoint(args.rest):
        workspace = DaemonConnection().call("launch", pid=os.getpid(), arguments=[], temporary=str(temporary_folder()))
        environment["GEMINI_CLI_IDE_SERVER_PORT"] = str(workspace["gemini_port"])  # Where another IDE matches too.
        # In a container it would look for the editor on the host.
        if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
            environment.setdefault("REMOTE_CONTAINERS", "1")
        warn_of_fault(workspace["fault"])
        settings = _settings()
        _let_it_connect(settings)
        has_hooks = set_up.hooks_file().exists()
        if why := _why_no_diffs(args.rest, settings):
            warn(f"{why}.{' You can review its changes afterwards.' * has_hooks}")
        if not has_hooks:
            warn("to review what Gemini CLI changes without asking, and tell it your reasons: pillion setup gemini")
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["gemini", *args.rest], environment)


def _settings() -> dict[str, Any]:
    try:
        return set_up.settings(jsonc.decode((set_up.folder() / "settings.json").read_bytes()))
    except (OSError, UnusableFile):
        return {}


def _let_it_connect(settings: dict[str, Any]) -> None:
    """No flag or variable does this, and Gemini CLI takes system settings only from root."""
    if settings.get("ide", {}).get("enabled") is False:
        warn("`ide.enabled` is off in Gemini CLI's settings, so it does not connect. Type /ide enable there.")
        return
    try:
        for step in set_up.ide_setting_steps() if "enabled" not in settings.get("ide", {}) else ():
            step.check()
            step.apply()
            warn(f"turned on `ide.enabled` in {step.path}. Undo: pillion setup gemini --remove")
    except PillionError as error:
        warn(f"Gemini CLI will not connect until you type /ide enable there: {error}")


def _why_no_diffs(arguments: Sequence[str], settings: dict[str, Any]) -> str | None:
    if any(argument.partition("=")[0] in ("-p", "--prompt") for argument in arguments):
        return "with --prompt, Gemini CLI asks nothing and opens no diffs"
    general = settings.get("general")
    usual = general.get("defaultApprovalMode") if isinstance(general, dict) else None
    named = flag_values(arguments, "--approval-mode") + ["yolo"] * (not {"-y", "--yolo"}.isdisjoint(arguments))
    if (mode := named[-1] if named else usual) in ("auto_edit", "yolo"):
        return f"in approval mode `{mode}`, Gemini CLI edits without asking and opens no diffs"
    return None
