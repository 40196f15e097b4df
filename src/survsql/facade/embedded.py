"""The process's own DuckDB, for inputs that are in memory."""

import os
import threading
from collections.abc import Mapping
from typing import Any

import duckdb
import pyarrow as pa

_database: duckdb.DuckDBPyConnection | None = None
_opening = threading.Lock()
# Closing a database inherited through a fork would wait for threads that the child doesn't have.
_inherited: list[duckdb.DuckDBPyConnection | None] = []


def run(sql: str, tables: Mapping[str, Any]) -> pa.Table:
    """Each call has a cursor of its own, so threads don't meet, and `tables` are released when it closes."""
    global _database
    with _opening:
        if _database is None:
            _database = duckdb.connect()
        cursor = _database.cursor()
    with cursor:
        cursor.execute("SET enable_progress_bar = false")
        for name, table in tables.items():
            cursor.register(name, table)
        # As a relation, the query would be parsed and bound twice.
        cursor.execute(f"CREATE TEMP TABLE survsql_answer AS {sql}")
        return cursor.table("survsql_answer").to_arrow_table()


def _after_fork() -> None:
    global _database, _opening
    _inherited.append(_database)
    _database, _opening = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
