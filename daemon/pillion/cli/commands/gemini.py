"""`pillion gemini`: Gemini CLI, connected to this workspace."""

import os
import shutil
import signal
from argparse import Namespace
from collections.abc import Sequence
from typing import Any

from pillion.cli.setup import gemini as gemini_setup
from pillion.cli.setup.rewrite import UnusableFile
from pillion.client.connection import AGENT_VARIABLE, DaemonConnection
from pillion.errors import PillionError
from pillion.output import warn, warn_of_fault
from pillion.policy.settings.scope import flag_values
from pillion.protocol.reports import LaunchReport
from pillion.text import jsonc
from pillion_bridge.gemini.discovery import temporary_folder

_FLAGS_WITHOUT_SESSION = frozenset(("-h", "--help", "-v", "--version"))


def gemini(args: Namespace) -> None:
    """Open the workspace, and replace this process with Gemini CLI."""
    program = shutil.which("gemini")
    if not program:
        raise PillionError("`gemini` is not on PATH. Install it with `npm install -g @google/gemini-cli`.")
    environment = os.environ | {AGENT_VARIABLE: "gemini"}
    if _FLAGS_WITHOUT_SESSION.isdisjoint(args.rest):
        workspace: LaunchReport = DaemonConnection().call(
            "launch", pid=os.getpid(), arguments=[], temporary=str(temporary_folder())
        )
        # Given the port, Gemini CLI chooses Pillion even if another IDE has this folder open too.
        environment["GEMINI_CLI_IDE_SERVER_PORT"] = str(workspace["gemini_port"])
        # In a container, Gemini CLI looks for the editor on the host unless this variable is set.
        if os.path.exists("/.dockerenv") or os.path.exists("/run/.containerenv"):
            environment.setdefault("REMOTE_CONTAINERS", "1")
        warn_of_fault(workspace["fault"])
        settings = _user_settings()
        _enable_ide_connection(settings)
        _warn_of_unreviewed_edits(args.rest, settings)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores SIGPIPE, and the agent would inherit that.
    os.execve(program, ["gemini", *args.rest], environment)


def _user_settings() -> dict[str, Any]:
    try:
        data = (gemini_setup.folder() / "settings.json").read_bytes()
        return gemini_setup.settings(jsonc.decode(data))
    except (OSError, UnusableFile):
        return {}


def _enable_ide_connection(settings: dict[str, Any]) -> None:
    """Turn on `ide.enabled` in the user's settings, unless the user has already set it either way.

    No flag or variable has this effect, and Gemini CLI reads system settings only from a file that root owns.
    """
    ide_settings = settings.get("ide", {})
    if ide_settings.get("enabled") is False:
        warn("`ide.enabled` is off in Gemini CLI's settings, so it does not connect. Type /ide enable there.")
    if "enabled" in ide_settings:
        return
    try:
        for step in gemini_setup.ide_setting_steps():
            step.check()
            step.apply()
            warn(f"turned on `ide.enabled` in {step.path}. Undo: pillion setup gemini --remove")
    except PillionError as error:
        warn(f"Gemini CLI will not connect until you type /ide enable there: {error}")


def _warn_of_unreviewed_edits(arguments: Sequence[str], settings: dict[str, Any]) -> None:
    has_hooks = gemini_setup.hooks_file().exists()
    if reason := _why_no_diffs(arguments, settings):
        warn(f"{reason}. You can review its changes afterwards." if has_hooks else f"{reason}.")
    if not has_hooks:
        warn("to review what Gemini CLI changes without asking, and tell it your reasons: pillion setup gemini")


def _why_no_diffs(arguments: Sequence[str], settings: dict[str, Any]) -> str | None:
    if any(argument.partition("=")[0] in ("-p", "--prompt") for argument in arguments):
        return "with --prompt, Gemini CLI asks nothing and opens no diffs"
    mode = _approval_mode(arguments, settings)
    if mode in ("auto_edit", "yolo"):
        return f"in approval mode `{mode}`, Gemini CLI edits without asking and opens no diffs"
    return None


def _approval_mode(arguments: Sequence[str], settings: dict[str, Any]) -> object:
    if "-y" in arguments or "--yolo" in arguments:
        return "yolo"
    if modes := flag_values(arguments, "--approval-mode"):
        return modes[-1]
    general = settings.get("general")
    return general.get("defaultApprovalMode") if isinstance(general, dict) else None
