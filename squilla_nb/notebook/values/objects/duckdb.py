"""Describes DuckDB's connections from their catalogue, and its relations without running them."""

import contextlib
from typing import Any

from ....text import plural
from ..brief import Brief, listed
from . import tables
from .tables import Column, Table, quoted

_CATALOGUE = """
SELECT database_name, schema_name, table_name, estimated_size FROM duckdb_tables()
UNION ALL SELECT database_name, schema_name, view_name, NULL FROM duckdb_views() WHERE NOT internal ORDER BY 1, 2, 3"""
_COLUMNS = """
SELECT database_name, schema_name, table_name, column_name, data_type FROM duckdb_columns() WHERE NOT internal
ORDER BY column_index"""


def _is_closed(error: Exception) -> bool:
    return type(error).__name__ == "ConnectionException"


def connection(value: Any, brief: Brief) -> str:
    """Read through a cursor, since a query on the connection itself would discard a result that waits there."""
    try:
        cursor = value.cursor()
    except Exception as error:
        if not _is_closed(error):
            raise
        return ", closed"

    def read() -> str:
        with contextlib.closing(cursor):
            return _described(cursor, brief)

    try:
        return tables.within(tables.patience(brief), read)
    except TimeoutError:
        with contextlib.suppress(Exception):  # it has just finished
            cursor.interrupt()
        return f", busy: it did not list its tables in {tables.patience(brief)} s"


def _described(cursor: Any, brief: Brief) -> str:
    databases = cursor.execute("SELECT database_name, type FROM duckdb_databases() WHERE NOT internal").fetchall()
    if not brief.detailed and (others := sorted({kind for _, kind in databases} - {"duckdb", "sqlite"})):
        return f", with {' and '.join(others)} attached. inspect_variable lists its tables"  # which asks a server
    [(home,)] = cursor.execute("SELECT current_database()").fetchall()
    found, columns = {}, dict[tuple[str, ...], list[Column]]()
    for database, schema, name, size in cursor.execute(_CATALOGUE).fetchall():
        label = [*([] if database == home else [database]), *([] if schema == "main" else [schema]), name]
        found[".".join(label)] = (database, schema, name), size
    for *place, name, kind in cursor.execute(_COLUMNS).fetchall():
        columns.setdefault(tuple(place), []).append(Column(name, kind))

    def table(label: str, rows: int) -> Table:
        place, size = found[label]
        if size is None:
            return Table(columns.get(place, []), "view")
        first = []
        if rows and dict(databases).get(place[0]) == "duckdb":
            with contextlib.suppress(Exception):  # a type that needs a library which is not installed
                first = cursor.execute(f"SELECT * FROM {quoted(*place)} LIMIT {rows}").fetchall()
        return Table(columns.get(place, []), f"about {plural(size, 'row')}", first)

    text = tables.described(list(found), table, brief)
    return text if brief.part else f"{text}\n    Not listed: temporary or uncommitted tables, and registered frames."


def relation(value: Any, brief: Brief) -> str:
    try:
        columns = list(zip(value.columns, value.types, strict=True))
    except Exception as error:
        if not _is_closed(error):
            raise
        return ", whose connection is closed"
    shown = (f"{brief.brief(name)} {brief.dtype(kind)}" for name, kind in columns[: brief.columns] if brief.shows(name))
    return f" (lazy, not computed), columns {listed(shown, len(columns))}"
