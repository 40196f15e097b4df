"""Several values on one row, held either as a list of columns or as one array."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TypeAlias

import ibis
from ibis import Table
from ibis.expr.types import ArrayValue, BooleanValue, Value

from survsql.engine.dialects import Dialect
from survsql.engine.steps import step
from survsql.engine.values import call, combine, is_missing

Series: TypeAlias = list[Value] | ArrayValue


def as_array(series: Series) -> ArrayValue:
    return ibis.array(series) if isinstance(series, list) else series


def concatenate(parts: Sequence[Series]) -> Series:
    if all(isinstance(part, list) for part in parts):
        return [value for part in parts for value in part]
    return combine(operator.add, [as_array(part) for part in parts])


def element(series: Series, index: int, dialect: Dialect) -> Value:
    return series[index] if isinstance(series, list) else _at(series, ibis.literal(index), dialect)


def _at(array: ArrayValue, index: Value, dialect: Dialect) -> Value:
    if dialect.raises_past_array_end:
        return call("get", array, index.cast("int32"), returns=array.type().value_type)
    return array[index]


def lowest(series: Series) -> Value:
    if not isinstance(series, list):
        return series.mins()
    return ibis.least(*series) if len(series) > 1 else series[0]


def highest(series: Series) -> Value:
    if not isinstance(series, list):
        return series.maxs()
    return ibis.greatest(*series) if len(series) > 1 else series[0]


def total(series: Series) -> Value:
    return combine(operator.add, series) if isinstance(series, list) else series.sums()


def position_of(series: Series, value: Value) -> Value:
    """Where `value` first is, counting from 1."""
    if not isinstance(series, list):
        return series.index(value) + 1
    if len(series) == 1:
        return ibis.literal(1)
    return ibis.cases(*((each == value, k) for k, each in enumerate(series[:-1], 1)), else_=len(series))


def has_missing(series: Series, dialect: Dialect) -> BooleanValue:
    if isinstance(series, list):
        has_null = combine(operator.or_, [value.isnull() for value in series])
    elif dialect.has_list_count:
        has_null = call("list_count", series, returns="int64") < series.length()
    else:
        has_null = series.filter(lambda value: value.isnull()).length() > 0
    return is_missing(highest(series)) | has_null


def spread(table: Table, keep: Mapping[str, Value], series: Mapping[str, Series], dialect: Dialect) -> Table:
    """One row per position of the series, which are all as long as the first."""
    if all(isinstance(each, list) and len(each) == 1 for each in series.values()):
        return table.select(**keep, **{name: each[0] for name, each in series.items()})
    arrays = {name: as_array(each) for name, each in series.items()}
    if dialect.zips_unnests:
        return table.select(**keep, **{name: array.unnest() for name, array in arrays.items()})
    positions = ibis.range(next(iter(arrays.values())).length())
    rows = step("positions", table.select(**keep, **arrays, position_in_series=positions.unnest()))
    return rows.select(*keep, **{name: _at(rows[name], rows.position_in_series, dialect) for name in arrays})


def carry(series: Mapping[str, Series]) -> tuple[dict[str, Value], Callable[[Table], dict[str, Series]]]:
    """Columns that take `series` through joins, and a way to read them back. Constants need none."""
    names: dict[object, str] = {}
    columns = {}
    for each in series.values():
        for value in each if isinstance(each, list) else [each]:
            if value.op().relations and value.op() not in names:
                names[value.op()] = name = f"carried_{len(names)}"
                columns[name] = value

    def read(table: Table) -> dict[str, Series]:
        def one(value: Value) -> Value:
            return table[names[value.op()]] if value.op() in names else value

        return {
            key: list(map(one, each)) if isinstance(each, list) else one(each) for key, each in series.items()
        }

    return columns, read


def listed(name: str, values: Series) -> Table:
    """A table of constants that needs no right to create anything."""
    return step(f"{name}s", as_array(values).unnest().name(name).as_table())
