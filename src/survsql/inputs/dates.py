"""Outcomes from start and stop dates."""

import datetime
import zoneinfo
from dataclasses import dataclass
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import BooleanValue, Value

from survsql.engine.spellings import add_months, date_in
from survsql.engine.values import Flag, choose, double, first_match, indicator, negate
from survsql.errors import InputError
from survsql.inputs.columns import Column, Derived, describe, resolve
from survsql.inputs.labels import FixedLabels, Status, label_key, label_list, resolve_status

# Whether each unit counts calendar months or days, and how many.
UNITS = {"day": (False, 1), "week": (False, 7), "month": (True, 1), "year": (True, 12)}
# Of dates held as text. Other orders are ambiguous, and an offset or a zone makes the text a zoned timestamp.
STARTS_WITH_YEAR = "^[0-9]{4}[-/]"
ENDS_IN_OFFSET = ":[0-9.]+( ?(Z|[-+][0-9:]+)| [A-Za-z][-+A-Za-z0-9_/]+)$"


@dataclass(frozen=True)
class StatusAsOf(Derived):
    """The status as it stood on some date. Labels are checked on the `recorded` one, which has only the user's own."""

    recorded: Derived


def follow_up(
    start: Column,
    stop: Column,
    status: Column,
    *,
    as_of: datetime.date | Column,
    censored: Any = None,
    unit: str = "day",
    time_zone: str = "UTC",
) -> dict[str, Any]:
    """The `time`, `status` and `censored` of a `Cohort`, from dates: `Cohort(table, **follow_up(...))`.

    A row that is still open, or that stops after `as_of`, is censored at `as_of`, which is a date, its ISO text or a
    column. A row whose status names an event needs its stop date. `unit` is day, week, month or year; the last two
    follow the calendar. Timestamps count by their date, which for zoned ones is taken in `time_zone`.
    """
    if (kind := UNITS.get(str(unit).lower().removesuffix("s"))) is None:
        raise InputError(f"unit must be one of {', '.join(UNITS)}, not {unit!r}.")
    zone = _zone(time_zone)
    labels = FixedLabels(label_list(censored) or (0,), "censored")

    def recorded(table: Table) -> Status:
        found = resolve_status(table, status, "status")
        if found.number is None and not label_list(censored):
            raise InputError(f"{describe(status)} is text, so say which label means censored.", "censored_not_given")
        if found.word is None and isinstance(label_key(labels.labels[0]), str):
            raise InputError(f"censored is {censored!r}, but {describe(status)} holds numbers.", "unknown_label")
        return found.replaced(found.is_missing & _date(table, stop, "stop", zone).isnull(), labels.labels[0])

    def seen(table: Table) -> Status:
        is_later = _date(table, stop, "stop", zone) > _as_of(table, as_of, zone)
        return recorded(table).replaced(is_later, labels.labels[0])

    def time(table: Table) -> Value:
        end = last_seen(_date(table, stop, "stop", zone), _as_of(table, as_of, zone), labels.holds(recorded(table)))
        return time_between(_date(table, start, "start", zone), end, *kind)

    return {
        "time": Derived(f"The time from {describe(start)} to {describe(stop)} (or to as_of, if that is earlier)", time),
        "status": StatusAsOf(describe(status), seen, Derived(describe(status), recorded)),
        "censored": censored,
    }


def last_seen(stop: Value, as_of: Value, is_censored: BooleanValue) -> Value:
    """NULL for an event with no date, since nothing says whether it came before `as_of`."""
    return first_match([(stop <= as_of, stop), (stop.notnull() | is_censored, as_of)], None)


def time_between(start: Value, end: Value, in_months: Flag, per_unit: Any) -> Value:
    """In days, or in whole calendar months and then the share of the next."""

    def days(first: Value, last: Value) -> Value:
        return double(last.delta(first, unit="day"))

    begun = (end.year() - start.year()) * 12 + (end.month() - start.month())
    whole = begun - indicator(add_months(start, begun) > end)
    last, following = add_months(start, whole), add_months(start, whole + 1)
    months = whole + days(last, end) / days(last, following)
    return choose(negate(in_months), days(start, end), months) / double(per_unit)


def _zone(name: str) -> zoneinfo.ZoneInfo:
    try:
        return zoneinfo.ZoneInfo(str(name))
    except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
        raise InputError(f"time_zone must be a name such as UTC or Europe/Paris, not {name!r}.") from None


def _date(table: Table, column: Column, role: str, zone: zoneinfo.ZoneInfo) -> Value:
    value = resolve(table, column, role)
    if not (value.type().is_date() or value.type().is_timestamp() or value.type().is_null()):
        raise InputError(f"{role} must be a date, but {describe(column)} is {value.type()}.", "not_a_date")
    return value.cast("date") if value.type().is_null() else date_in(value, zone.key)


def _as_of(table: Table, as_of: Any, zone: zoneinfo.ZoneInfo) -> Value:
    if isinstance(as_of, str) and as_of not in table.columns:
        try:
            as_of = datetime.datetime.fromisoformat(as_of)
        except ValueError:
            raise InputError(f"as_of must be a date such as 2025-12-31, or a column, not {as_of!r}.") from None
    if isinstance(as_of, datetime.datetime) and as_of.tzinfo is not None:
        as_of = as_of.astimezone(zone)
    if isinstance(as_of, datetime.date):
        return ibis.literal(as_of.isoformat()[:10]).cast("date")
    return _date(table, as_of, "as_of", zone)
