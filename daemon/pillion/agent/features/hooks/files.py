"""The files that hooks are told of. They last only while their session is loaded."""

import contextlib
import datetime
import functools
import json
import os
import secrets
import shutil
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from pillion import home
from pillion.agent.features.hooks import handlers
from pillion.config.hooks import Hook
from pillion.protocol.content import ToolResultBlock
from pillion.protocol.events import Event
from pillion.sessions.log import Log

# The shell or the hook's runner sets these, so a change in one of them is not an export.
_AUTOMATIC_VARIABLES = ("_", "PWD", "OLDPWD", "SHLVL", "CLAUDE_PROJECT_DIR")


@functools.cache
def swept_folder() -> Path:
    """The folder for every session's hook files. The first call removes what a killed daemon left in it."""
    folder = home.run_file("hooks")
    shutil.rmtree(folder, ignore_errors=True)
    return Path(folder)


class Files:
    """One session's transcript and exports file, in a private folder that is made when a hook first runs."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._folder = swept_folder() / secrets.token_hex(8)
        self._written = 0  # The seq of the last event that the transcript covers.

    def transcript(self) -> Path:
        """Bring the transcript up to date, and return its path. It has the JSON lines that Claude Code keeps."""
        file = self._folder / f"{self._log.id}.jsonl"
        with contextlib.suppress(OSError):  # Few hooks read it, and a full disk must not keep a guard from running.
            home.make_private(str(self._folder))
            with open(file, "a") as opened:
                while page := self._log.after(self._written):
                    opened.writelines(map(self._transcript_line, page))
                    self._written += len(page)
        return file

    @property
    def exports(self) -> Path:
        """CLAUDE_ENV_FILE, to which a SessionStart hook adds `export` lines."""
        return self._folder / "exports.sh"

    async def exported(self, beside: Hook, environment: Mapping[str, str]) -> dict[str, str]:
        """Source and delete the exports file, as the hook `beside` would be run. Return the variables that it set."""
        if not os.path.isfile(self.exports):
            return {}
        reader = replace(beside, command='. "$CLAUDE_ENV_FILE" >/dev/null; env -0', args=None, url="", timeout=30)
        outcome = await handlers.run(reader, b"", environment)
        self.exports.unlink(missing_ok=True)
        variables = {}
        for entry in outcome.out.split("\0"):
            name, _, value = entry.partition("=")
            if entry and environment.get(name) != value and name not in _AUTOMATIC_VARIABLES:
                variables[name] = value
        return variables

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _transcript_line(self, event: Event) -> str:
        """The event as a line of the transcript, or an empty string if it is not part of the conversation."""
        message = _message_of(event)
        if not message:
            return ""
        at = datetime.datetime.fromtimestamp(event["at"], datetime.UTC).isoformat(timespec="milliseconds")
        timestamp = f"{at.removesuffix('+00:00')}Z"
        line = {"type": message["role"], "message": message, "sessionId": self._log.id, "timestamp": timestamp}
        return f"{json.dumps(line)}\n"


def _message_of(event: Event) -> dict[str, object] | None:
    if event["type"] == "prompt":
        return {"role": "user", "content": event["text"]}
    if event["type"] == "message" and event["role"] == "assistant":
        return {
            "id": event["id"],
            "role": event["role"],
            "model": event["model"],
            "content": event["content"],
            "stop_reason": event["stop_reason"],
            "usage": event["usage"],
        }
    if event["type"] == "tool_result":
        block: ToolResultBlock = {
            "type": "tool_result",
            "tool_use_id": event["id"],
            "content": event["content"],
            "is_error": event["is_error"],
        }
        return {"role": "user", "content": [block]}
    return None
