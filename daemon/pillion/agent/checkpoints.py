"""Checkpoints: a file's text before and after each of the agent's edits, so that a rewind can undo them."""

from pathlib import Path

from pillion.errors import PillionError
from pillion.protocol.events import CheckpointEvent
from pillion.protocol.replies import KeptFile, RewindReply
from pillion.sessions.log import Log
from pillion.text.content import Text
from pillion.workspace.editing import FileEditing

_UNSTORED = "unstored"  # In place of the hash of a private file's text.


class Checkpoints:
    """Takes the checkpoints of a session and its subagents, and restores files from them."""

    def __init__(self, log: Log, files: FileEditing) -> None:
        self._log = log
        self._files = files

    def take(self, named: Path, path: Path, before: Text | None, after: Text | None) -> None:
        """Record a change to the real `path`, which the model called `named`.

        None stands for no file. Both texts are None for a change to a buffer, which the editor's own undo takes back.
        """
        is_private = self._files.is_private(named) or self._files.is_private(path)
        before_hash = self._store(before, is_private=is_private)
        after_hash = self._store(after, is_private=is_private)
        self._log.append({"type": "checkpoint", "path": str(path), "before": before_hash, "after": after_hash})

    async def restore(self, since: int) -> RewindReply:
        """Undo the changes after the event `since`, the latest first. A file is left alone after its first failure."""
        checkpoints = [checkpoint for checkpoint in self._not_yet_undone() if checkpoint["seq"] > since]
        failures: dict[str, str] = {}
        for checkpoint in reversed(checkpoints):
            if checkpoint["path"] in failures:
                continue
            try:
                await self._undo(checkpoint)
            except PillionError as error:
                failures[checkpoint["path"]] = str(error)

        restored: list[str] = []
        kept: list[KeptFile] = []
        for path in dict.fromkeys(checkpoint["path"] for checkpoint in reversed(checkpoints)):
            name = self._files.name(Path(path))
            if path in failures:
                kept.append({"path": path, "name": name, "reason": failures[path]})
            else:
                restored.append(name)
        return {"restored": restored, "kept": kept}

    def _not_yet_undone(self) -> list[CheckpointEvent]:
        checkpoints: list[CheckpointEvent] = []
        for event in self._log.everything():
            if event["type"] == "checkpoint":
                checkpoints.append(event)
            elif event["type"] == "rewind" and event["files"]:
                checkpoints = [
                    checkpoint
                    for checkpoint in checkpoints
                    if checkpoint["seq"] < event["cut"] or checkpoint["path"] in event["kept"]
                ]
        return checkpoints

    async def _undo(self, checkpoint: CheckpointEvent) -> None:
        if checkpoint["before"] is None and checkpoint["after"] is None:
            raise PillionError("the change went to its buffer, where the editor can undo it")
        before = self._load(checkpoint["before"])
        after = self._load(checkpoint["after"])
        await self._files.restore(Path(checkpoint["path"]), before, after)

    def _store(self, text: Text | None, *, is_private: bool) -> str | None:
        if text is None:
            return None
        if is_private:
            return _UNSTORED
        return self._log.table.keep(self._log.id, text.encode())

    def _load(self, digest: str | None) -> Text | None:
        if digest is None:
            return None
        data = self._log.table.content(self._log.id, digest)
        if data is None:
            raise PillionError("the text of a secret file is never stored")
        return Text(data.decode("utf-8", "surrogateescape"))
