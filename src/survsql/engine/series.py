"""Several values on one row, held either as a list of columns or as one array."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import ArrayValue, BooleanValue, Value

from survsql.engine.dialects import Dialect
from survsql.engine.predicates import is_missing
from survsql.engine.steps import step
from survsql.engine.values import FROM_START, ONE, ZERO, all_of, any_of, call, combine, indicator, is_constant

type Series = list[Value] | ArrayValue

# PostgreSQL allows 1,664 columns in a select.
MOST_CARRIED = 1200


def as_array(series: Series) -> ArrayValue:
    return ibis.array(series) if isinstance(series, list) else series


def concatenate(parts: Sequence[Series]) -> Series:
    if all(isinstance(part, list) for part in parts):
        return [value for part in parts for value in part]
    return combine(operator.add, [as_array(part) for part in parts])


def element(series: Series, index: Any, dialect: Dialect) -> Value:
    """Counting from 0. Past the end of an array, it is NULL."""
    if isinstance(series, list) or not dialect.raises_past_array_end:
        return series[index]
    index = index if isinstance(index, Value) else ibis.literal(index)
    return call("get", series, index.cast("int32"), returns=series.type().value_type)


def elements(array: ArrayValue, n: int, dialect: Dialect) -> list[Value]:
    """The first `n`, each as a column."""
    if dialect.has_free_form_arrays:
        return [call(FROM_START, array, ibis.literal(j), returns=array.type().value_type) for j in range(n)]
    return [element(array, j, dialect) for j in range(n)]


def has_other_length(array: ArrayValue, n: int, dialect: Dialect) -> BooleanValue:
    """False for NULL."""
    differs = array.length() != n
    if dialect.has_free_form_arrays:
        differs |= call("array_ndims", array, returns="int32") > 1
    return differs.coalesce(False)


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


def none_exceeds(series: Series, value: Value) -> BooleanValue:
    if isinstance(series, list):
        return combine(operator.and_, [each <= value for each in series])
    return series.maxs() <= value


def position_of_highest(series: Series) -> Value:
    """The first, if there are several, counting from 1."""
    top = highest(series)
    if not isinstance(series, list):
        return series.index(top) + 1
    if len(series) <= 2:
        return 1 + indicator(series[0] < series[-1])
    return ibis.cases(*((each == top, k) for k, each in enumerate(series[:-1], 1)), else_=len(series))


def _has_null(series: Series, dialect: Dialect) -> BooleanValue:
    if isinstance(series, list):
        return total(series).isnull() if dialect.is_vectorised else any_of(*(each.isnull() for each in series))
    return series.filter(lambda value: value.isnull()).length() > 0


def has_missing(series: Series, dialect: Dialect) -> BooleanValue:
    return is_missing(highest(series)) | _has_null(series, dialect)


def look_like_probabilities(series: Series, dialect: Dialect) -> BooleanValue:
    """True only if every value is there and in [0, 1], which is quicker to tell than what is wrong. It may miss a 1."""
    if not dialect.is_vectorised:
        if isinstance(series, list):
            return all_of(*(each.between(ZERO, ONE) for each in series))
        return (series.mins() >= ZERO) & (series.maxs() <= ONE) & ~_has_null(series, dialect)

    def floor(value: Value) -> Value:
        return call("floor", value, returns="float64")

    # Parquet's statistics would answer a range test, and they leave NaN out. See `is_missing`.
    if isinstance(series, list):
        return total([floor(each).abs() for each in series]) == ZERO
    return series.filter(lambda value: ~floor(value).identical_to(ZERO)).length() == 0


def spread(table: Table, keep: Mapping[str, Value], series: Mapping[str, Series], dialect: Dialect) -> Table:
    """One row per position of the series, which are all as long as the first."""
    if all(isinstance(each, list) and len(each) == 1 for each in series.values()):
        return table.select(**keep, **{name: each[0] for name, each in series.items()})
    arrays = {name: as_array(each) for name, each in series.items()}
    if dialect.zips_unnests:
        return table.select(**keep, **{name: array.unnest() for name, array in arrays.items()})
    positions = ibis.range(next(iter(arrays.values())).length())
    rows = step(
        "positions: A row per element of the lists.",
        table.select(**keep, **arrays, position_in_series=positions.unnest()),
    )
    return rows.select(*keep, **{name: element(rows[name], rows.position_in_series, dialect) for name in arrays})


def carry(series: Mapping[str, Series]) -> tuple[dict[str, Value], Callable[[Table], dict[str, Series]]]:
    """Columns that take `series` through joins, and a way to read them back. Constants need none."""
    if sum(len(each) for each in series.values() if isinstance(each, list)) > MOST_CARRIED:
        series = {name: as_array(each) for name, each in series.items()}
    names: dict[object, str] = {}
    columns = {}
    for each in series.values():
        for value in each if isinstance(each, list) else [each]:
            if not is_constant(value) and value.op() not in names:
                names[value.op()] = name = f"carried_{len(names)}"
                columns[name] = value

    def read(table: Table) -> dict[str, Series]:
        def one(value: Value) -> Value:
            return table[names[value.op()]] if value.op() in names else value

        return {key: list(map(one, each)) if isinstance(each, list) else one(each) for key, each in series.items()}

    return columns, read


def listed(name: str, values: Series) -> Table:
    """A table of constants that needs no right to create anything."""
    return step(f"{name}s: The values of {name.replace('_', ' ')}.", as_array(values).unnest().name(name).as_table())
