"""Dates that are held as text, as they are in a CSV file."""

from collections.abc import Mapping
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import dialect_for
from survsql.engine.spellings import date_in
from survsql.engine.values import call, first_match
from survsql.errors import InputError
from survsql.inputs.columns import Derived, resolve
from survsql.inputs.dates import ENDS_IN_OFFSET, STARTS_WITH_YEAR


def date_column(name: str, option: str, given: Mapping[str, Any]) -> Derived:
    def read(table: Table) -> Value:
        column, pattern = resolve(table, name, option), given["date_format"]
        if not column.type().is_string() and not (pattern and column.type().is_integer()):
            return column
        if dialect_for(table, given["dialect"]).name != "duckdb":
            raise InputError(f"{option}: {name} is text. Cast it to a date in a view.", "not_a_date")
        text, zone = column.cast("string").strip().nullif(""), given["time_zone"] or "UTC"
        if pattern:
            parsed = date_in(call("try_strptime", text, ibis.literal(pattern), returns="timestamp"), zone)
            # %Y also reads a year of two digits, as one of the first century.
            date, fault = first_match([(parsed.year() >= 1000, parsed)], None), f"is not in the format {pattern}."
        else:
            zoned, plain = (date_in(text.try_cast(dtype), zone) for dtype in ("timestamp('UTC')", "timestamp"))
            date = ibis.ifelse(text.re_search(ENDS_IN_OFFSET), zoned, plain)
            date = first_match([(text.re_search(STARTS_WITH_YEAR), date)], None)
            fault = "is not a valid date, or doesn't start with its year. Give --date-format, such as %d/%m/%Y."
        message = ibis.literal(f"{name} has the date '") + text + f"', which {fault} If it means missing, add --null."
        return ibis.ifelse(text.notnull() & date.isnull(), call("error", message, returns="date"), date)

    return Derived(name, read)
