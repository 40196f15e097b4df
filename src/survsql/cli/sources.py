"""Open SOURCE, and the other tables that the options name. Nothing is opened for writing."""

import glob
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import duckdb
import ibis
from ibis import Table
from ibis.common.exceptions import TableNotFound

from survsql.cli import progress
from survsql.errors import InputError

_DATABASE_ENDINGS = (".duckdb", ".ddb", ".db")
CSV_HINT = (
    "If the file is read wrongly, see --delimiter, --decimal, --null, --skip and --encoding, "
    "and look for mixed line ends or a line with too few fields."
)


class Sources:
    def __init__(self, backend: Any, arguments: Mapping[str, Any], *, is_database: bool) -> None:
        self.backend, self._arguments, self.is_database = backend, arguments, is_database
        self.csv_tables: list[Table] = []
        self._files = 0

    def main(self) -> Table:
        if not self.is_database:
            return self._file(self._arguments["source"])
        if not self._arguments["table"]:
            raise InputError("SOURCE is a database, so say which --table to score.")
        return self._stored(self._arguments["table"])

    def named(self, name: str) -> Table:
        """A file if DuckDB is the engine and there is one; otherwise a table of the database."""
        is_file = self.backend.name == "duckdb" and (not self.is_database or matching_files(name))
        return self._file(name) if is_file else self._stored(name)

    def _stored(self, name: str) -> Table:
        *database, table = name.split(".")
        for where, what in [(None, name), *([(".".join(database), table)] if database else [])]:
            try:
                return self.backend.table(what, database=where)
            except TableNotFound:
                continue
        raise InputError(f"The database has no table or view {name!r}.")

    def _file(self, pattern: str) -> Table:
        if not (paths := matching_files(pattern)):
            raise InputError(f"There is no file {pattern!r}.")
        con, self._files = self.backend.con, self._files + 1
        stem = Path(paths[0]).name.split(".")[0].replace('"', "") or "rows"
        name = stem if self._files == 1 else f"{stem}_{self._files}"
        files = [glob.escape(path) for path in paths]
        if paths[0].lower().endswith((".parquet", ".pq")):
            con.register(name, con.read_parquet(files, union_by_name=True))
            return self.backend.table(name)
        try:
            # A query scans its source several times, so text is parsed once, into a table.
            options = self._csv_options()
            settings = "".join(f", {option} = ${option}" for option in options)
            load = f'CREATE TEMP TABLE "{name}" AS FROM read_csv($files{settings})'
            progress.run("Reading", lambda: con.execute(load, {"files": files, **options}), self.backend)
        except duckdb.Error as error:
            raise InputError(f"{pattern} can't be read as CSV: {_gist(error)} {CSV_HINT}", "unreadable") from error
        if not con.sql(f'FROM "{name}" LIMIT 1').fetchall():
            raise InputError(f"{pattern} has no rows.", "no_rows")
        self.csv_tables.append(self.backend.table(name))
        return self.csv_tables[-1]

    def _csv_options(self) -> dict[str, Any]:
        given = self._arguments
        options = {
            "header": True,
            "sep": "\t" if given["delimiter"] in ("\\t", "tab") else given["delimiter"],
            "decimal_separator": given["decimal"],
            "encoding": given["encoding"],
            "skip": given["skip"],
            "nullstr": ["", *given["null"]],
            "union_by_name": True,
            # Types come from every row, or a late 1.5 would be rounded into a column that looked whole.
            "sample_size": -1,
            # Dates stay text, because the reader would guess between day-first and month-first.
            "auto_type_candidates": ["BOOLEAN", "BIGINT", "DOUBLE", "VARCHAR"],
        }
        return {name: value for name, value in options.items() if value is not None}


def _gist(error: Exception) -> str:
    lines = [line.strip() for line in str(error).split("Possible")[0].split("The search space")[0].splitlines()]
    return " ".join(line for line in lines if line and not line.startswith("Original Line"))[:300]


def matching_files(pattern: str) -> list[str]:
    return (
        [pattern]
        if Path(pattern).is_file()
        else sorted(filter(lambda path: Path(path).is_file(), glob.glob(pattern, recursive=True)))
    )


@contextmanager
def opened(arguments: Mapping[str, Any]) -> Iterator[Sources]:
    source = arguments["source"].removeprefix("duckdb://")
    is_url, is_duckdb = bool(re.match(r"[\w+]+://", source)), source.lower().endswith(_DATABASE_ENDINGS)
    with tempfile.TemporaryDirectory(prefix="survsql-") as spill:
        if is_url:
            backend = _connect(source)
        elif is_duckdb and not Path(source).is_file():
            raise InputError(f"There is no file {source!r}.")
        else:
            backend = ibis.duckdb.connect(
                source if is_duckdb else ":memory:", read_only=is_duckdb, temp_directory=spill
            )
            backend.con.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        try:
            yield Sources(backend, arguments, is_database=is_url or is_duckdb)
        finally:
            backend.disconnect()


def _connect(url: str) -> Any:
    try:
        backend = ibis.connect(url)
    except ImportError as error:
        raise ImportError(
            f"This URL needs a driver that is not installed ({error.name or error}). "
            "For PostgreSQL, install survsql[postgres]."
        ) from error
    if backend.name == "postgres":
        backend.con.read_only = True
        # Compiling these long queries to machine code takes seconds, and saves less.
        backend.con.execute("SET jit = off")
    return backend
