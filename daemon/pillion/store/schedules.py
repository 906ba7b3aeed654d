"""Stores scheduled prompts."""

from pillion.store.database import Database


class ScheduleTable:
    """The `schedules` table, which holds each schedule as an id and one JSON text."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def all(self) -> list[tuple[int, str]]:
        with self._database.transaction() as sql:
            return list(sql.execute("SELECT id, body FROM schedules ORDER BY id"))

    def add(self, body: str) -> int:
        with self._database.transaction() as sql:
            return sql.execute("INSERT INTO schedules (body) VALUES (?)", (body,)).lastrowid or 0

    def update(self, id: int, body: str) -> None:
        with self._database.transaction() as sql:
            sql.execute("UPDATE schedules SET body = ? WHERE id = ?", (body, id))

    def delete(self, id: int) -> None:
        with self._database.transaction() as sql:
            sql.execute("DELETE FROM schedules WHERE id = ?", (id,))
