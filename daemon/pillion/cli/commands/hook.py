"""`pillion hook`: agents run this around each call, so it is tiny, and it never fails or starts the daemon."""

import json
import os
import sys

from pillion import dial

_TIMEOUT = 25.0
_PASSED_ON = ("HOME", "CLAUDE_CONFIG_DIR", "PILLION_AGENT_FLAGS")
_GEMINI_EVENTS = {
    "BeforeAgent": "UserPromptSubmit",
    "BeforeTool": "PreToolUse",
    "AfterTool": "PostToolUse",
    "AfterAgent": "Stop",
}


def main(_: object = None) -> int:
    try:
        _report(json.load(sys.stdin.buffer))
    except Exception:  # Whatever went wrong, the agent must go on.
        return 0
    return 0


def _report(event: dict[str, object]) -> None:
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or ".")  # The agent's shell may have moved elsewhere.
    if not (connection := dial.connect("control", patience=1.0)):
        return
    given = event.get("tool_input")
    arguments = given if isinstance(given, dict) else {}
    name, path = str(event["hook_event_name"]), arguments.get("file_path") or arguments.get("notebook_path")
    is_gemini = name in _GEMINI_EVENTS or os.environ.get("GEMINI_SESSION_ID") == event["session_id"]
    params = {
        "agent": "gemini-cli" if is_gemini else "claude-code",
        "pid": os.getpid(),
        "session": event["session_id"],
        "event": _GEMINI_EVENTS.get(name, name),
        # Gemini CLI gives its calls no id.
        "call": event.get("tool_use_id") or str(path or arguments.get("command") or "")[:1000] * is_gemini,
        "path": path,
        "prompt": str(event.get("prompt") or "")[:400],
        "in_background": arguments.get("run_in_background") is True or arguments.get("is_background") is True,
        "environment": {name: os.environ[name] for name in _PASSED_ON if name in os.environ},
    }
    link = connection.socket
    link.settimeout(_TIMEOUT)
    link.sendall(json.dumps({"jsonrpc": "2.0", "id": 1, "method": "hook", "params": params}).encode() + b"\n")
    if told := json.loads(link.makefile("rb").readline()).get("result"):
        if is_gemini:
            told = json.dumps({"hookSpecificOutput": {"hookEventName": name, "additionalContext": told}})
        sys.stdout.buffer.write(told.encode())
