"""Find users' tables and columns, and say clearly when they aren't there."""

import difflib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import ibis
from ibis import Table
from ibis.common.deferred import Deferred
from ibis.common.exceptions import IbisError
from ibis.expr.types import Value

from survsql.engine.graphs import has_subquery, reads_only
from survsql.engine.spark import table_of
from survsql.engine.values import double, indicator
from survsql.errors import InputError
from survsql.inputs.frames import REPEATED, as_arrow, is_frame, library_of

DURATIONS = "Divide durations by their unit first, as in x / np.timedelta64(1, 'D')."


@dataclass(frozen=True)
class Derived:
    """A column computed from whichever table it is applied to, with a name for messages."""

    name: str
    compute: Callable[[Table], Any]


type Column = str | Deferred | Value | Derived


def is_column(given: object) -> bool:
    return isinstance(given, Column.__value__)


def as_table(data: Any, argument: str) -> Table:
    if isinstance(data, Table):
        return data
    library = library_of(data)
    if library == "duckdb":
        raise InputError(
            f"{argument} is a DuckDB relation, which ibis would copy. Score it in place with the macros "
            "(survsql.install) or the NumPy functions (data=), or open its database with ibis.duckdb.connect."
        )
    if library == "pyspark":
        return table_of(data)
    if is_frame(data):
        return ibis.memtable(as_arrow(data))
    raise InputError(
        f"{argument} must be an ibis table or a pandas, Polars, Arrow or Spark frame, not {type(data).__name__}."
    )


def describe(column: Column) -> str:
    if isinstance(column, Derived):
        return column.name
    return column.get_name() if isinstance(column, Value) else str(column)


def column_named(name: str, columns: Sequence[str], role: str, place: str = "the table") -> str:
    """The column called `name`; as in SQL, letter case doesn't count unless it has to."""
    exact = [column for column in columns if column == name]
    found = exact or [x for x in columns if x.removesuffix(REPEATED).strip().lower() == name.strip().lower()]
    if found[1:] or (found and found[0].endswith(REPEATED)):
        raise InputError(
            f"{role}: {place} has the column {name!r} more than once. Rename all but one.", "ambiguous_column"
        )
    if found:
        return found[0]
    nearest = difflib.get_close_matches(name, columns, n=1, cutoff=0.5)
    listed = ", ".join(columns[:12]) + (", ..." if len(columns) > 12 else "")
    hint = f"Did you mean {nearest[0]!r}?" if nearest else f"It has: {listed}."
    raise InputError(f"{role}: {place} has no column {name!r}. {hint}", "unknown_column")


def resolve(table: Table, column: Column, role: str, place: str = "the table") -> Value:
    if isinstance(column, str):
        return table[column_named(column, table.columns, role, place)]
    if isinstance(column, Derived):
        return column.compute(table)
    if not isinstance(column, Deferred | Value):
        raise InputError(f"{role} must be a column name or an ibis expression, not {type(column).__name__}.")
    try:
        (value,) = table.bind(column)
    except (IbisError, AttributeError) as error:
        raise InputError(f"{role}: {describe(column)} can't be read from {place}. {error}") from error
    if not reads_only(value, table):
        raise InputError(f"{role} belongs to another table than {place}. Use a name, or `ibis._.column`.")
    if has_subquery(value):
        raise InputError(f"{role} has a subquery. Add it to {place} as a column first.")
    return value


def resolve_number(table: Table, column: Column, role: str, place: str = "the table") -> Value:
    value = resolve(table, column, role, place)
    dtype = value.type()
    if dtype.is_boolean():
        value = indicator(value)
    elif not (dtype.is_numeric() or dtype.is_null()):
        hint = " For dates, see follow_up." if role == "time" and dtype.is_temporal() else ""
        hint = f" {DURATIONS}" if dtype.is_interval() else hint
        raise InputError(f"{role} must be numeric, but {describe(column)} is {dtype}.{hint}", "not_numeric")
    return double(value)


def check_comparable(ours: Value, theirs: Value, place: str) -> None:
    if not (ours.type().castable(theirs.type()) or theirs.type().castable(ours.type())):
        raise InputError(f"{ours.get_name()} is {ours.type()} in the table, but {theirs.type()} in {place}. Cast one.")


def name_list(names: str | Sequence[str] | None, role: str) -> list[str]:
    listed: list[Any] = [] if names is None else list(names) if isinstance(names, list | tuple) else [names]
    if not all(isinstance(name, str) for name in listed):
        raise InputError(f"{role} takes column names. Add a computed column to the table first.")
    return list(dict.fromkeys(listed))
