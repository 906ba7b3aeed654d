"""`pillion claude`: Claude Code, connected to this workspace."""

import contextlib
import json
import os
import shutil
import signal
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path

from pillion.cli.claude_plugin import plugin_folder
from pillion.client.connection import AGENT_VARIABLE, DaemonConnection
from pillion.errors import PillionError
from pillion.output import warn, warn_of_fault
from pillion.policy.settings import layers
from pillion.policy.settings.files import Settings, SettingsFiles
from pillion.policy.settings.scope import Scope, flag_values

_MODES_WITH_DIFFS = ("default", "manual", "plan")
_NO_SESSION = frozenset(("-h", "--help", "-v", "--version"))


def claude(args: Namespace) -> None:
    if not (program := shutil.which("claude")):
        raise PillionError("`claude` is not on PATH. Install it with `npm install -g @anthropic-ai/claude-code`.")
    environment = dict(os.environ, **{AGENT_VARIABLE: "claude"})
    ours = []
    if _NO_SESSION.isdisjoint(args.rest):
        workspace = DaemonConnection().call("launch", pid=os.getpid(), arguments=args.rest)
        environment |= Scope.of(Path.cwd(), {}, args.rest).as_variable()
        # Naming the port makes it connect unasked, even where another IDE's lock matches too.
        environment["CLAUDE_CODE_SSE_PORT"] = str(workspace["port"])
        warn_of_fault(workspace["fault"])
        if why := why_no_diffs(Path(workspace["root"]), args.rest):
            warn(why)
        if why := why_no_hooks(Path(workspace["root"]), args.rest):
            warn(f"{why}, so what it changes without asking is not put up for review.")
        ours = [f"--plugin-dir={plugin_folder()}"]
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["claude", *ours, *args.rest], environment)


def why_no_diffs(root: Path, arguments: Sequence[str]) -> str | None:
    if "-p" in arguments or "--print" in arguments:
        return "with --print, Claude Code connects to no editor: it gets no selection and opens no diffs."
    mode = _permission_mode(root, arguments)
    if mode not in _MODES_WITH_DIFFS:
        return (
            f"in permission mode `{mode}`, Claude Code edits without asking and opens no diffs.\n"
            "You can review them afterwards. To be asked first, add `--permission-mode default`, or press Shift+Tab."
        )
    config = Path(os.environ.get("CLAUDE_CONFIG_DIR") or Path.home(), ".claude.json")
    try:
        in_terminal = json.loads(config.read_bytes()).get("diffTool") == "terminal"
    except (OSError, ValueError, AttributeError):
        in_terminal = False
    return (
        "Claude Code's diff tool is `terminal`, so it opens no diffs. Set it to `auto` in /config."
        if in_terminal
        else None
    )


def why_no_hooks(root: Path, arguments: Sequence[str]) -> str | None:
    if "--bare" in arguments:
        return "--bare turns Claude Code's hooks off"
    for settings in _settings(root, arguments):
        for key in ("allowManagedHooksOnly", "disableAllHooks"):
            if settings.values.get(key) is True:
                return f"{key} in {settings.origin} turns our hooks off"
        if settings.values.get("disableAllHooks") is False:
            break
    return None


def _settings(root: Path, arguments: Sequence[str]) -> Iterator[Settings]:
    """Claude Code's, highest first. It drops a file that it cannot read."""
    files = SettingsFiles()
    with contextlib.suppress(PillionError):
        for layer in layers.general_layers(root, [Scope.of(Path.cwd(), os.environ, arguments)]):
            if layer.is_claudes and (settings := layer.load(files)):
                yield settings


def _permission_mode(root: Path, arguments: Sequence[str]) -> str:
    if "--dangerously-skip-permissions" in arguments:
        return "bypassPermissions"
    if modes := flag_values(arguments, "--permission-mode"):
        return modes[-1]
    return next((one.default_mode for one in _settings(root, arguments) if one.default_mode), "auto")
