"""The rows. Their bodies are JSON that the layer above defines; paths are stored as bytes."""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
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

    def together(self) -> AbstractContextManager[object]:
        return self._database.transaction()

    def put(
        self, root: Path, id: int | None, body: str, *, live: bool, untold: bool, texts: Mapping[str, bytes] | None
    ) -> int:
        """Store a review and add `texts` to it, or with None drop those it has. Equal texts are stored once."""
        with self._database.transaction() as sql:
            [(stored,)] = sql.execute(
                "INSERT INTO reviews VALUES (?, ?, ?, ?, ?, ?)"
                " ON CONFLICT (id) DO UPDATE SET is_live = excluded.is_live,"
                " is_untold = excluded.is_untold, updated = excluded.updated, body = excluded.body RETURNING id",
                (id, bytes(root), live, untold, time.time(), body),
            ).fetchall()
            if texts is None:
                sql.execute("DELETE FROM review_texts WHERE review = ?", (stored,))
            for name, content in (texts or {}).items():
                digest = hashlib.sha256(content).digest()
                sql.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (digest, len(content), content))
                sql.execute("INSERT OR IGNORE INTO review_texts VALUES (?, ?, ?)", (stored, name, digest))
        return int(stored)

    def untold(self, root: Path) -> list[int]:
        with self._database.transaction() as sql:
            return [
                id
                for (id,) in sql.execute(
                    "SELECT id FROM reviews WHERE root = ? AND is_untold ORDER BY id", (bytes(root),)
                )
            ]

    def stored_bytes(self) -> int:
        with self._database.transaction() as sql:
            return int(sql.execute("SELECT total(size) FROM blobs").fetchone()[0])

    def live(self, root: Path) -> list[ReviewRow]:
        return self._select("root = ? AND is_live ORDER BY id", bytes(root))

    def latest(self, root: Path, count: int, *, with_texts: bool = True) -> list[ReviewRow]:
        return self._select("root = ? ORDER BY id DESC LIMIT ?", bytes(root), count, with_texts=with_texts)[::-1]

    def get(self, id: int) -> ReviewRow | None:
        return next(iter(self._select("id = ?", id)), None)

    def prune(self) -> None:
        cutoff = time.time() - KEEP_CLOSED_REVIEWS_DAYS * 86400
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM reviews WHERE NOT is_live AND updated < ?", (cutoff,))

    def _select(self, condition: str, *values: object, with_texts: bool = True) -> list[ReviewRow]:
        texts = "SELECT name, content FROM review_texts JOIN blobs USING (hash) WHERE review = ?"
        with self._database.transaction() as sql:
            rows = sql.execute(f"SELECT id, root, body FROM reviews WHERE {condition}", values).fetchall()
            return [
                ReviewRow(id, Path(os.fsdecode(root)), body, dict(sql.execute(texts, (id,))) if with_texts else {})
                for id, root, body in rows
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
