"""Tells from a call's code what it seems to change beyond the reach of undo."""

from collections.abc import Mapping
from typing import Any

from ..flow.facts import CodeFacts
from ..values import library_of
from .databases import databases_in

_SERVERS = """psycopg psycopg2 asyncpg pg8000 pymysql MySQLdb mysql mariadb pyodbc pymssql oracledb snowflake
    redshift_connector trino clickhouse_connect databricks""".split()  # noqa: SIM905
_ADDRESSES = ("postgres", "mysql", "mariadb", "mssql", "oracle", "snowflake", "redshift", "trino", "clickhouse")
_EMBEDDED = ("duckdb", "_duckdb")
SQL_TO_A_SERVER = "SQL that writes to a server"


def connections_among(facts: CodeFacts, namespace: Mapping[str, Any]) -> set[str]:
    """Return the variables that hold a database which this code does not change unseen."""
    named = {name: namespace[name] for name in facts.reads if name in namespace}
    watched = {name for name, value in named.items() if any(databases_in(name, value))}
    others = {name for name, value in named.items() if library_of(type(value)) in (*_SERVERS, *_EMBEDDED, "sqlalchemy")}
    return watched if facts.writes_sql else watched | others


def writes_to_server(facts: CodeFacts, namespace: Mapping[str, Any]) -> bool:
    """Whether the code sends SQL that writes to a database server. Nothing shows us such a query as it goes."""
    if not facts.writes_sql:
        return False
    has_address = any(text.startswith(_ADDRESSES) and "://" in text for text in facts.texts)
    return has_address or not facts.mentions.isdisjoint(_SERVERS) or bool(servers_among(facts, namespace))


def servers_among(facts: CodeFacts, namespace: Mapping[str, Any]) -> list[str]:
    """Return the variables that the code reads and that lead to a database server."""
    return sorted(name for name in facts.reads if name in namespace and _is_server(namespace[name]))


def _is_server(value: Any) -> bool:
    if library_of(type(value)) != "sqlalchemy":
        return library_of(type(value)) in _SERVERS
    engine = getattr(getattr(value, "bind", None) or value, "engine", None)
    return engine is not None and engine.url.get_backend_name() not in ("sqlite", *_EMBEDDED)


def foreseen(facts: CodeFacts, namespace: Mapping[str, Any]) -> list[str]:
    """Return the writes that the code seems to make and that can't be taken back."""
    found = [f"the program {program}" for program in facts.unknown_programs]
    found += ["a request that writes"] if facts.sends else []
    found += [SQL_TO_A_SERVER] if writes_to_server(facts, namespace) else []
    uses_duckdb = any(library_of(type(namespace.get(name))) in _EMBEDDED for name in facts.reads)
    return found + (["a change to a DuckDB database"] if facts.writes_sql and uses_duckdb else [])
