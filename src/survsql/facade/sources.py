"""The `data=` argument: which columns it has, and how to read them if they must come to Python."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
from ibis import Table

from survsql.engine.graphs import has_row_order
from survsql.errors import InputError
from survsql.facade.arrays import as_column
from survsql.inputs.columns import as_table
from survsql.inputs.frames import library_of, marking_repeats


def as_source(data: Any, argument: str) -> Any:
    library = library_of(data)
    if library == "pyspark":
        return as_table(data, argument)
    if library == "pyarrow" and not isinstance(data, pa.Table):
        return pa.table(data)
    if library in ("pandas", "polars", "pyarrow", "duckdb") or isinstance(data, Table | Mapping):
        return data
    raise InputError(f"{argument} must be a data frame, a DuckDB relation or an ibis table, not {type(data).__name__}.")


def is_lazy(source: Any) -> bool:
    return isinstance(source, Table) or is_relation(source)


def is_relation(source: Any) -> bool:
    return library_of(source) == "duckdb"


def column_names(source: Any) -> list[str]:
    if library_of(source) == "polars":
        return list(source.collect_schema().names())
    names = (
        source.column_names
        if isinstance(source, pa.Table)
        else source
        if isinstance(source, Mapping)
        else source.columns
    )
    return marking_repeats([name for name in names if isinstance(name, str)])


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def only(relation: Any, names: Sequence[str]) -> Any:
    return relation.project(", ".join(map(quoted, names)))


def enum_levels(source: Any, name: str) -> list[Any]:
    """ibis doesn't keep an ENUM's order, so only a DuckDB relation has levels."""
    if is_relation(source) and (dtype := source.types[source.columns.index(name)]).id == "enum":
        return list(dict(dtype.children)["values"])
    return []


def distinct_values(source: Any, name: str) -> list[Any]:
    if is_relation(source):
        return [value for (value,) in only(source, [name]).distinct().fetchall()]
    return list(source.select(name).distinct().to_pyarrow()[0].to_pylist())


def read_columns(source: Any, names: Sequence[str]) -> dict[str, pa.Array]:
    if not names:
        return {}
    if is_relation(source):
        source = only(source, names).to_arrow_table()
    elif isinstance(source, Table):
        source = source.select(*names).to_pyarrow()
    elif library_of(source) == "polars":
        source = source.lazy().select(names).collect()
    return {name: as_column(source[name], name) for name in names}


def check_has_row_order(source: Any) -> None:
    if is_relation(source):
        plan = re.findall(r"ORDER.BY|TOP.N|JOIN|GROUP.BY|WINDOW|CROSS.PRODUCT", source.explain().upper())
        is_ordered = not plan or plan[0].startswith(("ORDER", "TOP"))
    elif isinstance(source, Table):
        is_ordered = has_row_order(source)
    else:
        return
    if not is_ordered:
        raise InputError(
            "Arrays are matched to rows by position, but this table has no row order. "
            "Put the predictions in the table and pass their column names, or sort it."
        )
