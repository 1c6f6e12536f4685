"""Describes a SQLite database. It never waits for a lock, runs a view, or leaves the connection changed."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ....text import one_line, plural
from ..brief import Brief
from . import tables
from .tables import Column, Table, quoted

_COUNTED, _COUNTED_IN_DETAIL = 10_000, 200_000  # rows


def connection(value: Any, brief: Brief) -> str:
    import sqlite3

    try:
        # Another thread's query would hold up ours. A connection that refuses other threads can't be running one.
        with contextlib.suppress(sqlite3.ProgrammingError):
            tables.within(tables.patience(brief), lambda: _wait_until_idle(value))
        return _described(value, brief)
    except TimeoutError:
        return ", busy: another thread is running a query on it"
    except sqlite3.ProgrammingError as error:
        return ", closed" if "closed" in str(error) else ", which belongs to another thread and works only there"
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED")):
            return ", locked: another connection is writing to its database"
        cause = str(error) if brief.values else getattr(error, "sqlite_errorname", "an error")
        return f", whose database can't be read: {one_line(cause, 100)}"


def _wait_until_idle(value: Any) -> None:
    """Block while another thread runs a query on the connection.

    A query of ours could wait with the GIL held, which freezes the kernel. A backup releases it, and this one copies
    nothing, as no schema has that name.
    """
    import sqlite3

    with contextlib.closing(sqlite3.connect(":memory:")) as target, contextlib.suppress(sqlite3.OperationalError):
        sqlite3.Connection.backup(value, target, name="no such schema")


def file(path: Path, brief: Brief) -> str:
    """Describe the database in an existing file, through a connection of our own."""
    import sqlite3

    with contextlib.closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=rw", uri=True)) as own:
        return connection(own, brief)


def _described(value: Any, brief: Brief) -> str:
    reader = _DatabaseReader(value, brief)
    with reader.impatient():
        files = {schema: path for _, schema, path in reader.rows("PRAGMA database_list")}
        # A read would take a lock that lasts as long as the user's transaction. One that has written has it already.
        has_written = value.total_changes and getattr(value, "autocommit", -1) == -1
        if value.in_transaction and not has_written and files["main"]:
            text = file(Path(files["main"]), brief)
            return f"{text}\n    A transaction is open, and what it has changed is not shown."
        where = f" to {Path(files['main']).name}" if files["main"] else " in memory"
        text = tables.described(reader.names(list(files)), reader.table, brief)
    state = ", with uncommitted changes" if value.in_transaction else ""
    return f"{where if brief.values else ''}{state}{text}"


class _DatabaseReader:
    def __init__(self, value: Any, brief: Brief) -> None:
        self._connection, self._brief = value, brief
        self._found: dict[str, tuple[str, str, str, str]] = {}  # the schema, name, kind and SQL of each table

    def rows(self, query: str) -> list[tuple[Any, ...]]:
        """Run a query on a plain cursor, so that no subclass or row factory of the user's takes part."""
        import sqlite3

        cursor = sqlite3.Cursor(self._connection)
        rows: list[tuple[Any, ...]] = cursor.execute(query).fetchall()
        if self._connection.text_factory is bytes:
            return [tuple(c.decode("utf-8", "replace") if type(c) is bytes else c for c in row) for row in rows]
        return rows

    @contextlib.contextmanager
    def impatient(self) -> Iterator[None]:
        [(milliseconds,)] = self.rows("PRAGMA busy_timeout")
        self.rows("PRAGMA busy_timeout = 0")
        try:
            yield
        finally:
            self.rows(f"PRAGMA busy_timeout = {milliseconds:d}")

    def names(self, schemas: list[str]) -> list[str]:
        for schema in schemas:
            query = (
                "SELECT name, CASE WHEN type = 'table' AND NOT rootpage THEN 'virtual' ELSE type END, sql "
                f"FROM {quoted(schema)}.sqlite_master WHERE type IN ('table', 'view') "
                "AND name NOT LIKE 'sqlite~_%' ESCAPE '~' ORDER BY name"
            )
            for name, kind, sql in self.rows(query):
                self._found[name if schema == "main" else f"{schema}.{name}"] = schema, name, kind, sql
        return list(self._found)

    def table(self, label: str, rows: int) -> Table:
        import sqlite3

        schema, name, kind, sql = self._found[label]
        try:
            fields = self.rows(f"PRAGMA {quoted(schema)}.table_xinfo({quoted(name)})")
        except sqlite3.OperationalError:
            if kind == "table":
                raise
            return Table([], f"{kind}, which can't be read")  # its tables or its module are gone
        refers = {row[3]: row[2] for row in self.rows(f"PRAGMA {quoted(schema)}.foreign_key_list({quoted(name)})")}
        columns = [Column(row[1], row[2], bool(row[5]), refers.get(row[1], "")) for row in fields if row[6] != 1]
        if kind != "table":
            return Table(columns, kind, query=sql)
        source = quoted(schema, name)
        most = _COUNTED_IN_DETAIL if rows or self._brief.part else _COUNTED
        [(count,)] = self.rows(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT {most + 1})")
        size = plural(count, "row") if count <= most else f"over {most:,} rows"
        return Table(columns, size, self._first_rows(source, columns, rows) if rows else ())

    def _first_rows(self, source: str, columns: list[Column], rows: int) -> list[tuple[Any, ...]]:
        import sqlite3

        names = (quoted(column.name) for column in columns[: self._brief.columns])
        cells = (
            f"CASE typeof({name}) WHEN 'text' THEN substr({name}, 1, 1000) WHEN 'blob' THEN substr({name}, 1, 16) "
            f"ELSE {name} END"
            for name in names
        )
        try:
            return self.rows(f"SELECT {', '.join(cells)} FROM {source} LIMIT {rows}")
        except sqlite3.OperationalError:  # text that is not UTF-8
            return []
