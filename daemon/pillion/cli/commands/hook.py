"""`pillion hook`, which passes a hook event of Claude Code or Gemini CLI to the daemon.

An agent waits for this command before and after each tool call. It therefore imports very little, never starts the
daemon and never fails.
"""

import json
import os
import sys

from pillion import dial

# A busy daemon can be slow to greet, and giving up loses the call's capture window. With no daemon, nothing waits.
_GREETING_TIMEOUT = 4.0
_TIMEOUT = 25.0  # Together, the two stay under the 30 seconds that setup gives the hook.
_FORWARDED_VARIABLES = ("HOME", "CLAUDE_CONFIG_DIR", "PILLION_AGENT_FLAGS")
# Gemini CLI's events, and the names that Claude Code and the daemon have for them.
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
    """Send the event to the daemon, and print any feedback that the daemon has for the agent."""
    os.chdir(os.environ.get("CLAUDE_PROJECT_DIR") or ".")  # The agent's shell may have moved elsewhere.
    connection = dial.connect("control", patience=_GREETING_TIMEOUT)
    if connection is None:
        return
    event_name = str(event["hook_event_name"])
    is_gemini = event_name in _GEMINI_EVENTS or os.environ.get("GEMINI_SESSION_ID") == event["session_id"]
    request = {"jsonrpc": "2.0", "id": 1, "method": "hook", "params": _params(event, event_name, is_gemini)}
    connection.socket.settimeout(_TIMEOUT)
    connection.socket.sendall(json.dumps(request).encode() + b"\n")
    feedback: str | None = json.loads(connection.socket.makefile("rb").readline()).get("result")
    if not feedback:
        return
    if is_gemini:
        feedback = json.dumps({"hookSpecificOutput": {"hookEventName": event_name, "additionalContext": feedback}})
    sys.stdout.buffer.write(feedback.encode())


def _params(event: dict[str, object], event_name: str, is_gemini: bool) -> dict[str, object]:
    tool_input = event.get("tool_input")
    arguments = tool_input if isinstance(tool_input, dict) else {}
    path = arguments.get("file_path") or arguments.get("notebook_path")
    call_id = event.get("tool_use_id") or ""
    if is_gemini and not call_id:  # Gemini CLI gives its calls no id, so the file or the command stands in for one.
        call_id = str(path or arguments.get("command") or "")[:1000]
    return {
        "agent": "gemini-cli" if is_gemini else "claude-code",
        "pid": os.getpid(),
        "session": event["session_id"],
        "event": _GEMINI_EVENTS.get(event_name, event_name),
        "call": call_id,
        "path": path,
        "prompt": str(event.get("prompt") or "")[:400],
        "in_background": arguments.get("run_in_background") is True or arguments.get("is_background") is True,
        "environment": {name: os.environ[name] for name in _FORWARDED_VARIABLES if name in os.environ},
    }
