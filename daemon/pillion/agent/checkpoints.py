"""Files as they were before each of the agent's changes, and the way back."""

from pathlib import Path

from pillion.errors import PillionError
from pillion.sessions.log import Log
from pillion.text.content import Text
from pillion.workspace.editing import FileEditing

_UNSTORED = "unstored"


class Checkpoints:
    def __init__(self, log: Log, files: FileEditing) -> None:
        self._log = log
        self._files = files

    def take(self, named: Path, path: Path, before: Text | None, after: Text | None) -> None:
        """Both are None for a change to a buffer, which the editor's own undo takes back."""
        is_private = self._files.is_private(named) or self._files.is_private(path)
        hashes = [
            text and (_UNSTORED if is_private else self._log.table.keep(self._log.id, text.encode()))
            for text in (before, after)
        ]
        self._log.append({"type": "checkpoint", "path": str(path), "before": hashes[0], "after": hashes[1]})

    async def restore(self, since: int) -> tuple[list[str], list[dict[str, str]]]:
        """Undo the changes made since an event, the latest first. Returns the files restored, and those kept."""
        standing = []
        for event in self._log.everything():
            if event["type"] == "checkpoint":
                standing.append(event)
            elif event["type"] == "rewind" and event["files"]:
                standing = [one for one in standing if one["seq"] < event["cut"] or one["path"] in event["kept"]]
        outcomes: dict[str, str | None] = {}
        for event in reversed([event for event in standing if event["seq"] > since]):
            if outcomes.get(event["path"]):
                continue
            try:
                if event["before"] is event["after"] is None:
                    raise PillionError("the change went to its buffer, where the editor can undo it")
                before, after = (event[side] and self._content(event[side]) for side in ("before", "after"))
                await self._files.restore(Path(event["path"]), before, after)
                outcomes[event["path"]] = None
            except PillionError as error:
                outcomes[event["path"]] = str(error)
        restored = [self._files.name(Path(path)) for path, why in outcomes.items() if why is None]
        return restored, [
            {"path": path, "name": self._files.name(Path(path)), "reason": why} for path, why in outcomes.items() if why
        ]

    def _content(self, digest: str) -> Text:
        if (data := self._log.table.content(self._log.id, digest)) is None:
            raise PillionError("the text of a secret file is never stored")
        return Text(data.decode("utf-8", "surrogateescape"))
