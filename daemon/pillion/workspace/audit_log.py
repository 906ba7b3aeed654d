"""The record of what agents were given and refused. It holds no file text."""

import json
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path

from pillion.errors import PillionError
from pillion.store.tables import SentTable
from pillion.tasks import Tasks, log

_FLUSH_DELAY = 0.5


@dataclass(frozen=True, slots=True)
class AuditEntry:
    """One thing that an agent was given or refused. The field names are also the stored keys."""

    agent: str
    what: str  # The kind of thing, such as "selection" or "diagnostics".
    path: str
    detail: str = ""
    withheld: str | None = None  # Why the agent was refused, if it was.
    at: float = field(default_factory=time.time, compare=False)


class AuditLog:
    """A workspace's log, which `pillion sent` shows.

    It is written in batches, since a moving selection makes many entries a second.
    """

    def __init__(self, root: Path, table: SentTable) -> None:
        self._root = root
        self._table = table
        self._tasks = Tasks()
        self._waiting: list[AuditEntry] = []

    def add(self, entry: AuditEntry) -> None:
        if not self._waiting:
            self._tasks.later(_FLUSH_DELAY, self._flush)
        if not self._waiting or self._waiting[-1] != entry:
            self._waiting.append(entry)

    def latest(self, count: int) -> list[AuditEntry]:
        self._flush()
        return [AuditEntry(**json.loads(body)) for body in self._table.latest(self._root, count)]

    def close(self) -> None:
        self._tasks.cancel()
        self._flush()

    def _flush(self) -> None:
        waiting, self._waiting = self._waiting, []
        if not waiting:
            return
        try:
            self._table.add(self._root, [json.dumps(asdict(entry)) for entry in waiting])
        except PillionError as error:  # A full disk must not keep a workspace from closing.
            log.warning("%d entries are missing from `pillion sent`: %s", len(waiting), error)
