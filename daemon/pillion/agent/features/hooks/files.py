"""The files that hooks are told of. They last only while their session is loaded."""

import contextlib
import datetime
import functools
import json
import os
import secrets
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from pillion import home
from pillion.agent.features.hooks import handlers
from pillion.config.hooks import Hook
from pillion.protocol.events import Event
from pillion.sessions.log import Log

_SHELLS_OWN = ("_", "PWD", "OLDPWD", "SHLVL", "CLAUDE_PROJECT_DIR")


@functools.cache
def swept_folder() -> Path:
    """The first call removes what a daemon that was killed left there."""
    shutil.rmtree(folder := home.run_file("hooks"), ignore_errors=True)
    return Path(folder)


class Files:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._folder = swept_folder() / secrets.token_hex(8)
        self._written = 0

    def transcript(self) -> Path:
        """The conversation so far, in the JSON lines that Claude Code keeps."""
        file = self._folder / f"{self._log.id}.jsonl"
        with contextlib.suppress(OSError):  # Few hooks read it, and a full disk must not keep a guard from running.
            home.make_private(str(self._folder))
            with open(file, "a") as opened:
                while page := self._log.after(self._written):
                    opened.writelines(f"{json.dumps(line)}\n" for event in page for line in self._lines(event))
                    self._written += len(page)
        return file

    @property
    def exports(self) -> Path:
        """CLAUDE_ENV_FILE, to which a SessionStart hook adds `export` lines."""
        return self._folder / "exports.sh"

    async def exported(self, beside: Hook, environment: Mapping[str, str]) -> dict[str, str]:
        if not os.path.isfile(self.exports):
            return {}
        reading = replace(beside, command='. "$CLAUDE_ENV_FILE" >/dev/null; env -0', args=None, url="", timeout=30)
        outcome = await handlers.run(reading, b"", environment)
        self.exports.unlink(missing_ok=True)
        pairs = (one.partition("=") for one in outcome.out.split("\0") if one)
        return {name: value for name, _, value in pairs if environment.get(name) != value and name not in _SHELLS_OWN}

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)

    def _lines(self, event: Event) -> Iterator[dict[str, object]]:
        match event:
            case {"type": "prompt"}:
                message = {"role": "user", "content": event["text"]}
            case {"type": "message", "role": "assistant"}:
                message = {key: event[key] for key in ("id", "role", "model", "content", "stop_reason", "usage")}
            case {"type": "tool_result"}:
                block = {"type": "tool_result", "tool_use_id": event["id"], "content": event["content"]}
                message = {"role": "user", "content": [block | {"is_error": event["is_error"]}]}
            case _:
                return
        at = datetime.datetime.fromtimestamp(event["at"], datetime.UTC).isoformat(timespec="milliseconds")
        yield {"type": message["role"], "message": message, "sessionId": self._log.id, "timestamp": f"{at[:-6]}Z"}
