"""Scalar expressions that mean the same on every engine."""

import math
import numbers
import operator
from collections.abc import Callable, Sequence
from functools import cache, reduce
from typing import Any

import ibis
import numpy as np
from ibis.expr.types import BooleanValue, Value

from survsql.engine.dialects import Dialect

# An option is a Python value when the query is built in Python, and an expression in a macro.
type Flag = bool | BooleanValue
type Number = float | Value
type Text = str | Value


class Placeholder(float):
    """The j-th of some ascending horizons, which are filled in later so that one compiled query serves for any."""


def is_expression(value: object) -> bool:
    return isinstance(value, Value)


def is_constant(value: Value) -> bool:
    return not value.op().relations


def is_given(option: Any) -> Flag:
    return option.notnull() if isinstance(option, Value) else option is not None


def is_between(option: Any, low: float, high: float, *, ends: bool) -> Flag:
    """For checking an argument. A macro's NULL passes, since it means "left out"."""
    if isinstance(option, Value):
        low, high = double(low), double(high)
    elif isinstance(option, bool | np.timedelta64) or not isinstance(option, numbers.Real):
        return False
    within = (option >= low) & (option <= high) if ends else (option > low) & (option < high)
    return within.coalesce(True) if isinstance(option, Value) else bool(within)


def _spell(number: float) -> str:
    return {"inf": "Infinity", "-inf": "-Infinity", "nan": "NaN"}.get(repr(number), repr(number))


def double(number: Number) -> Value:
    """An exact double. A plain literal would be read as a DECIMAL, and lose digits."""
    if isinstance(number, Placeholder):
        return parameter(str(int(number)), "float64")
    if not isinstance(number, Value):
        number = ibis.literal(_spell(float(number)))
    return number.cast("float64")


def doubles(values: Sequence[float]) -> Value:
    if isinstance(values[0], Placeholder):
        return parameter("all", "array<float64>")
    return ibis.literal([_spell(float(number)) for number in values]).cast("array<float64>")


def null(dtype: str) -> Value:
    return ibis.null().cast(dtype)


def text(value: Text | None) -> Value:
    if value is None:
        return null("string")
    return value if isinstance(value, Value) else ibis.literal(value)


INFINITY = double(math.inf)
ZERO = double(0)
ONE = double(1)


def choose(flag: Flag, yes: Any, no: Any) -> Any:
    if isinstance(flag, bool):
        return yes if flag else no
    return ibis.ifelse(flag, yes, no)


def negate(flag: Flag) -> Flag:
    return not flag if isinstance(flag, bool) else ~flag


def all_of(*flags: Flag) -> Flag:
    if any(flag is False for flag in flags):
        return False
    return combine(operator.and_, [flag for flag in flags if flag is not True] or [True])


def any_of(*flags: Flag) -> Flag:
    if any(flag is True for flag in flags):
        return True
    return combine(operator.or_, [flag for flag in flags if flag is not False] or [False])


def first_match(branches: Sequence[tuple[Flag, Any]], otherwise: Any) -> Value:
    """A CASE expression without the branches that are known not to apply."""
    live = []
    for condition, result in branches:
        if condition is True:
            otherwise = result
            break
        if condition is not False:
            live.append((condition, result))
    if live:
        return ibis.cases(*live, else_=otherwise)
    return otherwise if isinstance(otherwise, Value) else ibis.literal(otherwise)


def combine(operation: Callable[[Any, Any], Any], terms: Sequence[Any]) -> Any:
    """Reduce as a balanced tree, because a chain of hundreds of terms overflows the compiler's stack."""
    if len(terms) <= 8:
        return reduce(operation, terms)
    middle = len(terms) // 2
    return operation(combine(operation, terms[:middle]), combine(operation, terms[middle:]))


def round_up(value: Value, steps: Sequence[Value]) -> Value:
    """The first of the ascending `steps` that is at least `value`, or else the last; by bisection."""
    if len(steps) <= 4:
        return first_match([(value <= each, each) for each in steps[:-1]], steps[-1])
    middle = len(steps) // 2
    return ibis.ifelse(value <= steps[middle - 1], round_up(value, steps[:middle]), round_up(value, steps[middle:]))


def indicator(condition: Value) -> Value:
    """1 or 0. This is the one integer type that PostgreSQL casts a boolean to."""
    return condition.cast("int32")


def count_if(condition: Value) -> Value:
    """A count takes a third of the memory of a sum, per group, and a FILTER clause is slower than either."""
    return condition.nullif(False).count()


def as_integer(count: Value) -> Value:
    """A sum of integers is a DECIMAL on most engines, but ibis doesn't know, and would drop a plain cast."""
    return double(count).cast("int64")


def only_if(condition: Flag, value: Value) -> Value:
    """`value` or 0. Unlike a product with an indicator, this is safe when `value` is infinite."""
    return choose(condition, value, ZERO)


def blend(condition: BooleanValue, yes: Value, no: Value, dialect: Dialect) -> Value:
    """`yes` or `no`, where both are finite. Arithmetic is quicker than a CASE on whole vectors."""
    if not dialect.is_vectorised:
        return ibis.ifelse(condition, yes, no)
    share = condition.cast("float64")
    return share * yes + (1 - share) * no


def ratio(numerator: Value, denominator: Value) -> Value:
    """NULL where the denominator is 0, which is an error on some engines and infinite on others."""
    return double(numerator) / denominator.nullif(0)


def reciprocal(value: Value) -> Value:
    return ibis.ifelse(value > 0, 1 / value, INFINITY)


def log_or_minus_infinity(value: Value) -> Value:
    return ibis.ifelse(value > 0, value.ln(), double(-math.inf))


def root(variance: Value) -> Value:
    """The square root of a sum that rounding may have left just below 0."""
    return ibis.ifelse(variance < 0, ZERO, variance).sqrt()


def square(value: Value, dialect: Dialect) -> Value:
    if not dialect.raises_on_underflow:
        return value * value
    # Errors are squared again in a variance, so the bounds leave room for a fourth power.
    tiny, huge = double(1e-60), double(1e60)
    return ibis.cases((value.abs().between(tiny, huge), value * value), (value.abs() < tiny, ZERO), else_=INFINITY)


def squared_error(happened: BooleanValue, chance: Value, dialect: Dialect) -> Value:
    if dialect.is_vectorised:
        return square(happened.cast("float64") - chance, dialect)
    return ibis.ifelse(happened, square(1 - chance, dialect), square(chance, dialect))


def part_of(whole: Value, start: Value | int, length: Value | int) -> Value:
    """Counting from 1. ibis's `substr` repeats its arguments to allow for negative ones."""
    start, length = (x.cast("int32") if isinstance(x, Value) else ibis.literal(x) for x in (start, length))
    return call("substr", whole, start, length, returns="string")


@cache
def _builtin(name: str, argument_types: tuple[Any, ...], returns: Any, aggregate: bool) -> Any:
    # ibis reads a function's arity from its Python signature.
    stub = (lambda: None, lambda a: None, lambda a, b: None, lambda a, b, c: None)[len(argument_types)]
    stub.__name__ = "builtin"
    maker = ibis.udf.agg if aggregate else ibis.udf.scalar
    return maker.builtin(stub, name=name, signature=(argument_types, returns))


def call(name: str, *arguments: Value, returns: Any, aggregate: bool = False) -> Value:
    """Call a function of the engine that ibis has no name for."""
    return _builtin(name, tuple(value.type() for value in arguments), returns, aggregate)(*arguments)


def runs_elsewhere(dialect: Dialect) -> Flag:
    if dialect.fingerprint is None:
        return False
    function, text_type = dialect.fingerprint
    return call(function, ibis.literal(0).cast("string"), returns="int64").cast("string") != text_type


PARAMETER = "survsql_parameter"
LAST_KNOWN = "survsql_last_known"
FROM_START = "survsql_from_start"
# `rank(ORDER BY x)`: the rank by x among the rows of the frame.
RANK_BY = "survsql_rank_by"


def last_known(value: Value) -> Value:
    """`last_value(value IGNORE NULLS)`, which ibis can't spell."""
    return call(LAST_KNOWN, value, returns=value.type(), aggregate=True)


def parameter(name: str, dtype: str) -> Value:
    """A hole in the query, which `engine.sql.fill_parameters` fills after compiling."""
    return call(PARAMETER, ibis.literal(name), returns=dtype)
