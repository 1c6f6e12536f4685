"""Describes SQLAlchemy's engines, connections and sessions. A server is asked only when the value is named."""

import contextlib
import sys
from pathlib import Path
from typing import Any

from .... import _private
from ....text import one_line
from ....types.errors import ToolError
from ..brief import Brief
from . import sqlite, tables
from .tables import Column, Table


def engine(value: Any, brief: Brief) -> str:
    dialect, database = value.dialect.name, value.url.database
    if dialect == "sqlite" and value.dialect.driver == "pysqlite":
        return f" for SQLite{_of_sqlite(value, brief)}"
    head = f" for {dialect}" + (f" to {Path(database).name}" if database and brief.values else "")
    if not brief.detailed:
        return f"{head}. inspect_variable lists its tables"
    if type(value.pool).__name__ in ("StaticPool", "SingletonThreadPool"):
        return f"{head}. Its one connection may be in use, so list its tables with run_python"
    try:
        return head + tables.within(tables.patience(brief), lambda: _reflected(value, brief))
    except TimeoutError:
        return f"{head}, which did not list its tables in {tables.patience(brief)} s"
    except ToolError:
        raise
    except Exception as error:
        cause = one_line(str(getattr(error, "orig", None) or error), 200) if brief.values else type(error).__name__
        return f"{head}, which can't be reached: {cause}"


def connection(value: Any, brief: Brief) -> str:
    if value.closed or value.invalidated:
        return ", closed"
    if value.dialect.name == "sqlite" and value.dialect.driver == "pysqlite":
        return f" for SQLite{sqlite.connection(value.connection.dbapi_connection, brief)}"
    return engine(value.engine, brief)  # a query on the user's own connection would begin a transaction there


def session(value: Any, brief: Brief) -> str:
    if value.bind is None:
        return ", with no single engine"
    return (connection if hasattr(type(value.bind), "invalidated") else engine)(value.bind, brief)


def _of_sqlite(value: Any, brief: Brief) -> str:
    pool, kind = value.pool, type(value.pool).__name__
    if kind == "StaticPool":  # handing its connection back would roll back the user's transaction
        held = _private.static_pools_connection(pool)
        if held is not None:
            return sqlite.connection(held, brief)
    elif kind == "SingletonThreadPool" or (kind == "QueuePool" and pool.checkedin()):
        with contextlib.closing(value.raw_connection()) as borrowed:
            return sqlite.connection(borrowed.dbapi_connection, brief)
    path = Path((value.url.database or "").removeprefix("file:"))
    return sqlite.file(path, brief) if path.is_file() else ", not connected yet"  # connecting would make the file


def _reflected(value: Any, brief: Brief) -> str:
    with value.connect() as own:
        inspector = sys.modules["sqlalchemy"].inspect(own)
        views = inspector.get_view_names()

        def type_of(column: dict[str, Any]) -> str:
            kind = column["type"]
            return "" if type(kind).__name__ == "NullType" else str(kind.compile(own.dialect))

        def table(name: str, _: int) -> Table:
            keys = () if name in views else inspector.get_pk_constraint(name).get("constrained_columns") or ()
            foreign = () if name in views else inspector.get_foreign_keys(name)
            refers = {column: key["referred_table"] for key in foreign for column in key["constrained_columns"]}
            columns = [
                Column(found["name"], type_of(found), found["name"] in keys, refers.get(found["name"], ""))
                for found in inspector.get_columns(name)
            ]
            return Table(columns, "view" if name in views else "")

        return tables.described(sorted({*inspector.get_table_names(), *views}), table, brief)
