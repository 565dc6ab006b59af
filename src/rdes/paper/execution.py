"""Score SQL by the rows that it returns."""

import sqlite3
from contextlib import closing
from dataclasses import dataclass

MOST_STEPS = 2_000_000
"""Instructions of SQLite's virtual machine for one query. Unlike a time limit, it scores alike on every machine."""
LONGEST_VALUE = 10_000
READING = {sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE}


@dataclass(frozen=True)
class Database:
    """The bytes of an SQLite file. Each query runs on a copy in memory, and may only read."""

    content: bytes

    def rows(self, query: str) -> set[tuple[object, ...]] | None:
        """The query's result, or None if it is no query, fails, writes or takes too many steps."""
        with closing(sqlite3.connect(":memory:")) as connection:
            connection.deserialize(self.content)
            connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, LONGEST_VALUE)
            connection.set_authorizer(
                lambda action, *_: sqlite3.SQLITE_OK if action in READING else sqlite3.SQLITE_DENY
            )
            connection.set_progress_handler(lambda: True, MOST_STEPS)
            try:
                cursor = connection.execute(query)
                return set(cursor) if cursor.description else None
            except sqlite3.Error, ValueError:
                return None

    def same_rows(self, predicted: str, true: str) -> float:
        """1 if both queries run and return the same set of rows, otherwise 0."""
        expected = self.rows(true)
        return float(expected is not None and self.rows(predicted) == expected)
