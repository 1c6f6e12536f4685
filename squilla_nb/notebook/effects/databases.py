"""Compares, copies and restores a SQLite database through a connection, and never through its file.

Closing any other handle on the file would drop this process's locks on it.
"""

import contextlib
import errno
import gc
import hashlib
import os
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ..values import attributes_of, library_of, variables
from ..values.objects.tables import quoted
from ..values.pieces import Check, never_stop
from ..values.value_types import is_users_type
from .locations import IN_MEMORY, key_of, stamp_of

COMPARED_BY_ROWS = 32_000_000  # bytes; a larger database counts by its size, its tables and their last rows
_PATIENCE = 0.5  # seconds to wait for another connection's lock
_PAGES = 2_000  # copied between two looks for a stop
_digests: dict[str, tuple[object, str]] = {}  # by key, with the stamps of the files that each was made from


class SqliteDatabase:
    def __init__(self, key: str, shell: Any) -> None:
        self.key, self._shell = key, shell

    @contextlib.contextmanager
    def _connected(self) -> Iterator[sqlite3.Connection]:
        """Yield the user's connection where only that sees all of the content, and else one of our own."""
        if self.key.startswith(IN_MEMORY):
            held = _connections_in(self._shell.user_ns.get(self.key.removeprefix(IN_MEMORY)))
            if (found := next((item for item in held if _file_of(item) == ""), None)) is None:
                raise sqlite3.OperationalError("its connection is gone")
            yield found
            return
        everyones = (value for _, value in variables(self._shell) if issubclass(type(value), sqlite3.Connection))
        if writing := next((item for item in everyones if _is_writing(item) and _file_of(item) == self.key), None):
            yield writing
            return
        address = f"{Path(self.key).as_uri()}?mode=rw"
        with contextlib.closing(sqlite3.Connection(address, timeout=_PATIENCE, uri=True)) as own:
            yield own

    def size(self) -> int:
        with contextlib.suppress(sqlite3.Error), self._connected() as connection:
            return _size(connection)
        return 0

    def fingerprint(self, check: Check = never_stop) -> str:
        """Return a digest of the content, on which another machine agrees. One that can't be read never repeats."""
        try:
            with self._connected() as connection:
                is_settled = not (connection.in_transaction or self.key.startswith(IN_MEMORY))
                stamps = self._stamps() if is_settled else object()
                if _digests.get(self.key, (None, ""))[0] != stamps:
                    _digests[self.key] = stamps, _digest(connection, check)
                return _digests[self.key][1]
        except sqlite3.Error:
            return f"unread {os.urandom(4).hex()}"

    def state(self, check: Check = never_stop) -> str | None:
        found = self.fingerprint(check)
        return f"{found} {self._stamps()}" if found.startswith("large") else found

    def _stamps(self) -> object:
        log = stamp_of(f"{self.key}-wal")
        return stamp_of(self.key), log if log and log[0] else None

    def save(self, copy: Path, check: Check) -> None:
        with _as_os_error(), self._connected() as connection:
            if connection.in_transaction:  # a backup would wait for its end
                copy.write_bytes(connection.serialize())
                return
            with contextlib.closing(sqlite3.Connection(copy)) as target:
                _backup(connection, target, check)

    def restore(self, copy: Path) -> None:
        with _as_os_error(), self._connected() as connection, contextlib.closing(sqlite3.Connection(copy)) as saved:
            connection.rollback()
            _backup(saved, connection, never_stop)

    def remove(self) -> None:
        gc.collect()  # a connection that undo has just unbound is in a cycle, and stays open until then
        if handles_on(self.key):
            raise in_use()
        os.unlink(self.key)


def handles_on(key: str) -> list[int]:
    """Return this process's descriptors of a file."""
    import psutil

    return [item.fd for item in psutil.Process().open_files() if item.path == key]


def in_use() -> OSError:
    return OSError(errno.EBUSY, "this kernel has the database open")


def databases_in(name: str, value: Any) -> Iterator[str]:
    """Yield the keys of the SQLite databases that a variable is connected to."""
    for connection in _connections_in(value):
        if (file := _file_of(connection)) is not None:
            yield file or IN_MEMORY + name
    if library_of(type(value)) == "sqlalchemy":
        with contextlib.suppress(AttributeError):
            address = (getattr(value, "bind", None) or value).engine.url
            if address.get_backend_name() == "sqlite" and os.path.isfile(address.database or ""):
                yield key_of(address.database)


def _connections_in(value: Any) -> Iterator[sqlite3.Connection]:
    held: Iterable[Any] = attributes_of(value).values() if is_users_type(type(value)) else ()
    for item in (value, *held):
        if issubclass(type(item), sqlite3.Connection):
            yield item
        elif issubclass(type(item), sqlite3.Cursor):
            yield item.connection


def _is_writing(connection: sqlite3.Connection) -> bool:
    with contextlib.suppress(sqlite3.Error):
        return connection.in_transaction
    return False


def _rows(connection: sqlite3.Connection, query: str) -> sqlite3.Cursor:
    """Run a query on a plain cursor, so that no subclass or row factory of the user's takes part."""
    return sqlite3.Cursor(connection).execute(query)


def _file_of(connection: sqlite3.Connection) -> str | None:
    """Return the key of a connection's file, "" if it has none, or None if it is closed or another thread's."""
    with contextlib.suppress(sqlite3.Error):
        file = os.fsdecode(_rows(connection, "PRAGMA database_list").fetchall()[0][2])
        return file and key_of(file)
    return None


def _size(connection: sqlite3.Connection) -> int:
    return int(
        _rows(connection, "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchall()[0][0]
    )


def _digest(connection: sqlite3.Connection, check: Check) -> str:
    size, total = _size(connection), hashlib.sha256()
    schema = "SELECT CAST(name AS BLOB), CAST(sql AS BLOB), type = 'table' AND rootpage FROM sqlite_master ORDER BY 1"
    for name, definition, has_rows in _rows(connection, schema).fetchall():
        total.update(definition or b"")
        if not has_rows:
            continue
        table = quoted(name.decode())
        if size <= COMPARED_BY_ROWS:
            columns = _rows(connection, f"SELECT * FROM {table} LIMIT 0").description
            cells = ", ".join(f"CAST(quote({quoted(column[0])}) AS BLOB)" for column in columns)
            rows = _rows(connection, f"SELECT {cells} FROM {table}")
            while some := rows.fetchmany(10_000):
                check()
                total.update(b"\n".join(map(b",".join, some)))
        elif b"WITHOUT ROWID" not in definition.upper():
            total.update(str(_rows(connection, f"SELECT max(rowid) FROM {table}").fetchall()).encode())
    return total.hexdigest()[:16] if size <= COMPARED_BY_ROWS else f"large {size} {total.hexdigest()[:16]}"


def _backup(source: sqlite3.Connection, target: sqlite3.Connection, check: Check) -> None:
    def between_steps(status: int, *_: int) -> None:
        check()
        if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):  # Python would try for ever
            raise sqlite3.OperationalError("another connection is using the database")

    sqlite3.Connection.backup(source, target, pages=_PAGES, progress=between_steps)


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        raise OSError(0, str(error)) from None
