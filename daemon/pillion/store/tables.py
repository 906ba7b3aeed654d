"""The rows. Their bodies are JSON that the layer above defines; paths are stored as bytes."""

import json
import os
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from pillion.store.database import Database

KEEP_CLOSED_REVIEWS_DAYS = 30
KEEP_SENT_ENTRIES = 2000


@dataclass(frozen=True, slots=True)
class WorkspaceRow:
    root: Path
    port: int
    is_open: bool
    claude_folders: tuple[Path, ...]  # Those whose rules hold for every agent.
    lock_folders: tuple[Path, ...]  # Those whose agents must find the lock file.


@dataclass(frozen=True, slots=True)
class ReviewRow:
    id: int
    root: Path
    body: str
    texts: Mapping[str, bytes]


class WorkspaceTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[WorkspaceRow]:
        with self._database.transaction() as sql:
            rows = sql.execute("SELECT root, port, is_open, claude_folders, lock_folders FROM workspaces").fetchall()
        return [
            WorkspaceRow(
                Path(os.fsdecode(root)), port, bool(is_open), *(tuple(map(Path, json.loads(f))) for f in lists)
            )
            for root, port, is_open, *lists in rows
        ]

    def put(self, row: WorkspaceRow) -> None:
        lists = [json.dumps(list(map(str, folders))) for folders in (row.claude_folders, row.lock_folders)]
        with self._database.transaction() as sql:
            sql.execute(
                "REPLACE INTO workspaces VALUES (?, ?, ?, ?, ?)", (bytes(row.root), row.port, row.is_open, *lists)
            )


class ReviewTable:
    """A live review is one that the daemon must take up again after a restart."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def put(self, root: Path, id: int | None, body: str, *, live: bool, texts: Mapping[str, bytes]) -> int:
        """Store a review and add `texts` to it. They are dropped once it is no longer live."""
        with self._database.transaction() as sql:
            [(stored,)] = sql.execute(
                "INSERT INTO reviews VALUES (?, ?, ?, ?, ?) ON CONFLICT (id) DO UPDATE"
                " SET is_live = excluded.is_live, updated = excluded.updated, body = excluded.body RETURNING id",
                (id, bytes(root), live, time.time(), body),
            ).fetchall()
            if live:
                rows = [(stored, name, content) for name, content in texts.items()]
                sql.executemany("REPLACE INTO review_texts VALUES (?, ?, ?)", rows)
            else:
                sql.execute("DELETE FROM review_texts WHERE review = ?", (stored,))
        return int(stored)

    def live(self, root: Path) -> list[ReviewRow]:
        return self._select("root = ? AND is_live ORDER BY id", bytes(root))

    def latest(self, root: Path, count: int) -> list[ReviewRow]:
        return self._select("root = ? ORDER BY id DESC LIMIT ?", bytes(root), count)[::-1]

    def get(self, id: int) -> ReviewRow | None:
        return next(iter(self._select("id = ?", id)), None)

    def prune(self) -> None:
        cutoff = time.time() - KEEP_CLOSED_REVIEWS_DAYS * 86400
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM reviews WHERE NOT is_live AND updated < ?", (cutoff,))

    def _select(self, condition: str, *values: object) -> list[ReviewRow]:
        texts = "SELECT name, content FROM review_texts WHERE review = ?"
        with self._database.transaction() as sql:
            rows = sql.execute(f"SELECT id, root, body FROM reviews WHERE {condition}", values).fetchall()
            return [
                ReviewRow(id, Path(os.fsdecode(root)), body, dict(sql.execute(texts, (id,)))) for id, root, body in rows
            ]


class SentTable:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, root: Path, bodies: Iterable[str]) -> None:
        key = bytes(root)
        with self._database.transaction() as sql:
            sql.executemany("INSERT INTO sent (root, body) VALUES (?, ?)", [(key, body) for body in bodies])
            sql.execute(
                "DELETE FROM sent WHERE root = ?1 AND id <="
                " (SELECT id FROM sent WHERE root = ?1 ORDER BY id DESC LIMIT 1 OFFSET ?2)",
                (key, KEEP_SENT_ENTRIES),
            )

    def latest(self, root: Path, count: int) -> list[str]:
        with self._database.transaction() as sql:
            rows = sql.execute(
                "SELECT body FROM sent WHERE root = ? ORDER BY id DESC LIMIT ?", (bytes(root), count)
            ).fetchall()
        return [body for (body,) in reversed(rows)]
