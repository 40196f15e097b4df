"""Outcomes from start and stop dates."""

import datetime
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.values import Number, double
from survsql.errors import InputError
from survsql.inputs.columns import Column, Derived, describe, resolve
from survsql.inputs.labels import label_key

DAYS_PER_UNIT = {"day": 1.0, "week": 7.0, "month": 30.4375, "year": 365.25}


def follow_up(
    start: Column,
    stop: Column,
    status: Column,
    *,
    as_of: datetime.date | Column,
    censored: Any = None,
    unit: str = "day",
) -> dict[str, Any]:
    """The `time`, `status` and `censored` of a `Cohort`, from dates: `Cohort(table, **follow_up(...))`.

    A row with no stop date, or one after `as_of`, is censored at `as_of`, which is a date, its ISO text or a column.
    Timestamps count by their date. `unit` is day, week, month (30.4375 days) or year (365.25 days).
    """
    days = DAYS_PER_UNIT.get(str(unit).lower().removesuffix("s"))
    if days is None:
        raise InputError(f"unit must be one of {', '.join(DAYS_PER_UNIT)}, not {unit!r}.")

    def time(table: Table) -> Value:
        return time_observed(_date(table, start, "start"), _date(table, stop, "stop"), _as_of(table, as_of), days)

    def status_seen(table: Table) -> Value:
        final = resolve(table, status, "status")
        return status_observed(_date(table, stop, "stop"), _as_of(table, as_of), final, _like(final, censored))

    return {
        "time": Derived(f"The time from {describe(start)} to {describe(stop)} (or to as_of, if that is earlier)", time),
        "status": Derived(describe(status), status_seen),
        "censored": censored,
    }


def time_observed(start: Value, stop: Value, as_of: Value, days_per_unit: Number) -> Value:
    end = ibis.ifelse(stop <= as_of, stop, as_of)
    return double(end.delta(start, unit="day")) / double(days_per_unit)


def status_observed(stop: Value, as_of: Value, status: Value, censored: Value) -> Value:
    return ibis.ifelse(stop <= as_of, status, censored)


def _like(status: Value, censored: Any) -> Value:
    """The censored label, in the type of the status column."""
    if status.type().is_string():
        if censored is None:
            raise InputError(f"{status.get_name()} is text, so say which label means censored.", "censored_not_given")
        return ibis.literal(str(censored))
    code = label_key(0 if censored is None else censored)
    if isinstance(code, str):
        raise InputError(f"censored is {censored!r}, but {status.get_name()} is {status.type()}.", "unknown_label")
    return ibis.literal(bool(code) if status.type().is_boolean() else int(code))


def _date(table: Table, column: Column, role: str) -> Value:
    value = resolve(table, column, role)
    if not (value.type().is_date() or value.type().is_timestamp() or value.type().is_null()):
        raise InputError(f"{role} must be a date, but {describe(column)} is {value.type()}.", "not_a_date")
    return value.cast("date")


def _as_of(table: Table, as_of: Any) -> Value:
    if isinstance(as_of, str) and as_of not in table.columns:
        try:
            as_of = datetime.date.fromisoformat(as_of)
        except ValueError:
            raise InputError(f"as_of must be a date such as 2025-12-31, or a column, not {as_of!r}.") from None
    if isinstance(as_of, datetime.date):
        return ibis.literal(as_of.isoformat()[:10]).cast("date")
    return _date(table, as_of, "as_of")
