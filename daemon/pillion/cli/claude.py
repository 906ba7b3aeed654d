"""`pillion claude`: Claude Code, connected to this workspace."""

import json
import os
import shutil
import signal
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path

from pillion.cli.link import AGENT_VARIABLE, Link
from pillion.cli.output import warn
from pillion.errors import PillionError
from pillion.policy import layers
from pillion.policy.scope import Scope, flag_values
from pillion.policy.settings import SettingsFiles

_MODES_WITH_DIFFS = ("default", "manual", "plan")
_NO_SESSION = frozenset(("-h", "--help", "-v", "--version"))


def claude(args: Namespace) -> None:
    if not (program := shutil.which("claude")):
        raise PillionError("`claude` is not on PATH. Install it with `npm install -g @anthropic-ai/claude-code`.")
    environment = dict(os.environ, **{AGENT_VARIABLE: "claude"})
    if _NO_SESSION.isdisjoint(args.rest):
        workspace = Link().call("launch", pid=os.getpid(), arguments=args.rest)
        environment |= Scope.of(Path.cwd(), {}, args.rest).as_variable()
        # Naming the port makes it connect unasked, even where another IDE's lock matches too.
        environment["CLAUDE_CODE_SSE_PORT"] = str(workspace["port"])
        if workspace["fault"]:
            warn(f"{workspace['fault']}.\nEditor context is withheld until the file is fixed.")
        if why := why_no_diffs(Path(workspace["root"]), args.rest):
            warn(why)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execve(program, ["claude", *args.rest], environment)


def why_no_diffs(root: Path, arguments: Sequence[str]) -> str | None:
    if "-p" in arguments or "--print" in arguments:
        return "with --print, Claude Code connects to no editor: it gets no selection and opens no diffs."
    mode = _permission_mode(root, arguments)
    if mode not in _MODES_WITH_DIFFS:
        return (
            f"in permission mode `{mode}`, Claude Code edits without asking and opens no diffs.\n"
            "To review each edit first, add `--permission-mode default`, or press Shift+Tab for manual mode."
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


def _permission_mode(root: Path, arguments: Sequence[str]) -> str:
    if "--dangerously-skip-permissions" in arguments:
        return "bypassPermissions"
    if modes := flag_values(arguments, "--permission-mode"):
        return modes[-1]
    files = SettingsFiles()
    try:
        for layer in layers.general_layers(root, [Scope.of(Path.cwd(), os.environ, arguments)]):
            if layer.is_claudes and (settings := layer.load(files)) and settings.default_mode:
                return settings.default_mode
    except PillionError:
        pass  # Claude Code drops a file that it cannot read.
    return "auto"
