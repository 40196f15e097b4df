"""What a number is: missing, finite, whole. NaN and infinity get the same answer on every engine."""

import math

import ibis
from ibis.expr import operations as ops
from ibis.expr.types import BooleanValue, Value

from survsql.engine.dialects import Dialect
from survsql.engine.values import INFINITY, ZERO, Flag, any_of, call, double, only_if


def integer_behind(number: Value) -> Value | None:
    """The integer that `number` is a cast of, if any. Tests on it are shorter and quicker."""
    is_cast = isinstance(number.op(), ops.Cast) and number.op().arg.dtype.is_integer()
    return number.op().arg.to_expr() if is_cast else None


def equals(number: Value, constant: float) -> BooleanValue:
    whole = integer_behind(number)
    if whole is not None and float(constant).is_integer() and abs(constant) < 2**31:
        return whole == int(constant)
    return number == double(constant)


def finite_or_zero(weight: Value) -> Value:
    return only_if(weight < INFINITY, weight)


def is_negative_or_infinite(number: Value) -> BooleanValue:
    whole = integer_behind(number)
    return (number < 0) | (number == INFINITY) if whole is None else whole < 0


def is_missing(number: Value) -> BooleanValue:
    """NULL or NaN, which equals itself on every supported engine.

    Parquet's statistics leave NaN out, and DuckDB trusts them to answer `isnan`, `IS NULL` of this NULLIF, and any
    comparison of the column itself. They don't reach this comparison. tests/test_damaged_tables.py watches that.
    """
    if (whole := integer_behind(number)) is not None:
        return whole.isnull()
    return ibis.coalesce(number.nullif(double(math.nan)) > INFINITY, True)


def is_within(number: Value, low: float, high: float) -> BooleanValue:
    return ~is_missing(number) & number.between(double(low), double(high))


def is_finite(number: Value) -> BooleanValue:
    return ~is_missing(number) & (number.abs() < INFINITY)


def is_count(number: Value) -> BooleanValue:
    """0, 1, 2 and so on."""
    if (whole := integer_behind(number)) is not None:
        return (whole >= 0).coalesce(False)
    return _is_whole(number, 0).coalesce(False)


def _is_whole(number: Value, low: float) -> BooleanValue:
    """The bounds keep NaN and infinity from a cast that would raise."""
    return number == ibis.least(ibis.greatest(number, double(low)), double(1e15)).cast("int64")


def whole_or_decimal_text(number: Value) -> Value:
    """12 for 12.0, on every engine."""
    return ibis.ifelse(_is_whole(number, -1e15), number.cast("int64").cast("string"), number.cast("string"))


def checksum(number: Value, dialect: Dialect) -> Value:
    """A sum that tells one set of numbers from another, and does not depend on their order."""
    if dialect.has_hash:
        return call("hash", number, returns="int64").sum()
    if (whole := integer_behind(number)) is None:
        whole = only_if(number.between(ZERO, double(1e12)), number * 1000).cast("int64")
    # PostgreSQL would add up wider integers as decimals.
    return (whole % 1_000_003 + 1).cast("int32").sum()


def hides_nan(value: Value) -> Flag:
    """Whether an expression such as `s > 0` reads a NaN, which the engines take for the largest number."""
    if isinstance(value.op(), ops.Field):
        return False
    tests = value.op().find(ops.IsNan, filter=ops.Value)
    dealt_with = {field for test in tests for field in test.find(ops.Field, filter=ops.Value)}
    fields = [x for x in value.op().find(ops.Field, filter=ops.Value) if x.dtype.is_floating() and x not in dealt_with]
    return any_of(*(field.to_expr().notnull() & is_missing(double(field.to_expr())) for field in fields))
