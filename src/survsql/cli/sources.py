"""Open SOURCE, and the other tables that the options name. Nothing is opened for writing."""

import glob
import re
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ibis
import pyarrow.parquet
from ibis import Table
from ibis.common.exceptions import TableNotFound
from ibis.expr.types import Value

from survsql.cli import connections, csv_files, progress
from survsql.cli.roles import Part, roles_in
from survsql.engine.values import call
from survsql.errors import InputError

_DATABASE_ENDINGS = (".duckdb", ".ddb", ".db")


class Sources:
    """`tables` has SOURCE's table, and those of --train and --predictions. `text_parts` says which are CSV files."""

    def __init__(self, backend: Any, arguments: Mapping[str, Any], *, is_database: bool) -> None:
        self.backend, self._arguments, self.is_database = backend, arguments, is_database
        self.text_parts: set[Part] = set()
        if is_database and not arguments["table"]:
            raise InputError("SOURCE is a database, so say which --table to score.")
        source = self._stored(arguments["table"]) if is_database else self._file(arguments["source"], "source")
        self.tables: dict[Part, Table] = {"source": source}
        others: tuple[Part, ...] = ("train", "predictions")
        for part in others:
            if name := arguments[part]:
                is_file = backend.name == "duckdb" and (not is_database or matching_files(name))
                self.tables[part] = self._file(name, part) if is_file else self._stored(name)
        for part in self.text_parts:
            self.tables[part] = self._with_typed_keys(part)

    def _stored(self, name: str) -> Table:
        *database, table = name.split(".")
        for where, what in [(None, name), *([(".".join(database), table)] if database else [])]:
            try:
                return self.backend.table(what, database=where)
            except TableNotFound:
                continue
        raise InputError(f"The database has no table or view {name!r}.")

    def _file(self, pattern: str, part: Part) -> Table:
        if not (paths := matching_files(pattern)):
            raise InputError(f"There is no file {pattern!r}.")
        stem = Path(paths[0]).name.split(".")[0].replace('"', "") or "rows"
        name, con = stem if part == "source" else f"{stem}_{part}", self.backend.con
        roles = roles_in(part, self._arguments)
        if paths[0].lower().endswith((".parquet", ".pq")):
            con.execute(f'CREATE TEMP VIEW "{name}" AS FROM {_read_parquet(paths, roles)}')
        else:
            progress.run("Reading", lambda: csv_files.load(con, name, paths, roles, self._arguments), self.backend)
            self.text_parts.add(part)
        return self.backend.table(name)

    def _with_typed_keys(self, part: Part) -> Table:
        """An id or a group is text in a CSV file. To meet a table that has types, it takes that table's."""

        def keys(which: Part) -> dict[str, Value]:
            table, named = self.tables[which], roles_in(which, self._arguments)
            wanted = {name.lower() for name, role in named.items() if role == "key"}
            return {name.lower(): table[name] for name in table.columns if name.lower() in wanted}

        typed = {name: x.type() for other in self.tables.keys() - self.text_parts for name, x in keys(other).items()}
        own = {name: x for name, x in keys(part).items() if name in typed and not typed[name].is_string()}
        casts = {column.get_name(): _cast_exactly(column, typed[name]) for name, column in own.items()}
        return self.tables[part].mutate(**casts) if casts else self.tables[part]


def _cast_exactly(text: Value, dtype: Any) -> Value:
    """DuckDB would round 1.4 to 1, and so merge two keys."""
    if not dtype.is_integer():
        return text.cast(dtype)
    message = (
        ibis.literal(f"{text.get_name()} holds whole numbers in another table, but has ") + text + " in a CSV file."
    )
    return ibis.ifelse(
        ~text.re_search(r"^\s*-?\d+(\.0*)?\s*$"), call("error", message, returns=dtype), text.cast(dtype)
    )


def _read_parquet(paths: Sequence[str], named: Iterable[str]) -> str:
    own = [name.lower() for name in pyarrow.parquet.ParquetFile(paths[0]).schema_arrow.names]
    for name in named:
        if own.count(name.lower()) > 1:
            message = f"{paths[0]} has the column {name!r} more than once. Rename all but one."
            raise InputError(message, "ambiguous_column")
    # A folder such as region=north adds a column, but must not replace one of the file's own.
    in_folders = {key.lower() for path in paths for key in re.findall(r"([^/\\=]+)=", path)}
    hive = "" if in_folders.isdisjoint(own) else ", hive_partitioning = false"
    files = ", ".join(csv_files.literal(glob.escape(path)) for path in paths)
    return f"read_parquet([{files}], union_by_name = true{hive})"


def matching_files(pattern: str) -> list[str]:
    return (
        [pattern]
        if Path(pattern).is_file()
        else sorted(filter(lambda path: Path(path).is_file(), glob.glob(pattern, recursive=True)))
    )


@contextmanager
def opened(arguments: Mapping[str, Any]) -> Iterator[Sources]:
    source = arguments["source"].removeprefix("duckdb://")
    is_server, is_duckdb = connections.is_server(source), source.lower().endswith(_DATABASE_ENDINGS)
    with tempfile.TemporaryDirectory(prefix="survsql-") as spill:
        if is_server:
            backend = connections.connect(source, arguments["dialect"])
        elif is_duckdb and not Path(source).is_file():
            raise InputError(f"There is no file {source!r}.")
        else:
            backend = ibis.duckdb.connect(
                source if is_duckdb else ":memory:", read_only=is_duckdb, temp_directory=spill
            )
            backend.con.execute("SET enable_progress_bar = true; SET enable_progress_bar_print = false")
        try:
            yield Sources(backend, arguments, is_database=is_server or is_duckdb)
        finally:
            backend.disconnect()
