"""Functions that ibis lacks, and that each engine spells in its own way."""

from collections.abc import Mapping

import ibis
import sqlglot
from ibis.expr.types import BooleanValue, Value
from sqlglot import exp

from survsql.engine.dialects import Dialect
from survsql.engine.values import call

_PREFIX = "survsql_spelled_"
# By family of engine. `a` and `b` are the arguments, and an engine that is not listed gets the portable form.
_SPELLINGS: Mapping[str, Mapping[str, str]] = {
    "text": {
        "portable": "CAST(a AS TEXT)",
        # With a collation of its own, a column would fold letter case unlike the label that it is compared with.
        "postgres": '(CAST(a AS TEXT) COLLATE "default")',
    },
    "is_enum": {
        "portable": "FALSE",
        "duckdb": "STARTS_WITH(TYPEOF(a), 'ENUM')",
        "postgres": "(PG_TYPEOF(a) IN (SELECT enumtypid FROM pg_catalog.pg_enum))",
    },
    "add_months": {
        "portable": "ADD_MONTHS(a, b)",
        "duckdb": "CAST(a + TO_MONTHS(b) AS DATE)",
        "postgres": "CAST(a + b * INTERVAL '1 month' AS DATE)",
    },
    # The query asks for the type, since a macro and a query built from names alone don't know it.
    "date_in": {
        "portable": "CAST(a AS DATE)",
        "duckdb": "CASE WHEN ENDS_WITH(TYPEOF(a), 'WITH TIME ZONE') "
        "THEN CAST(TIMEZONE(b, CAST(a AS TIMESTAMPTZ)) AS DATE) ELSE CAST(a AS DATE) END",
        "postgres": "CASE WHEN CAST(PG_TYPEOF(a) AS TEXT) = 'timestamp with time zone' "
        "THEN CAST(TIMEZONE(b, CAST(a AS TIMESTAMPTZ)) AS DATE) ELSE CAST(a AS DATE) END",
        "spark": "CASE WHEN TYPEOF(a) = 'timestamp' THEN CAST(CONVERT_TIMEZONE('UTC', b, "
        "CAST('1970-01-01' AS TIMESTAMP_NTZ) + MAKE_DT_INTERVAL(0, 0, 0, UNIX_SECONDS(TO_TIMESTAMP(a)))) AS DATE) "
        "ELSE CAST(a AS DATE) END",
    },
}


def as_text(column: Value) -> Value:
    """ibis takes an ENUM or a char(n) for text already, and would drop its own cast."""
    return call(f"{_PREFIX}text", column, returns="string")


def is_enum(column: Value) -> BooleanValue:
    return call(f"{_PREFIX}is_enum", column, returns="boolean")


def add_months(date: Value, months: Value) -> Value:
    """The same day of a later month, or that month's last day if it is shorter."""
    return call(f"{_PREFIX}add_months", date, months.cast("int32"), returns="date")


def date_in(moment: Value, time_zone: Value | str) -> Value:
    """A zoned timestamp's date in `time_zone`, whatever the connection's zone. Anything else has its own date."""
    if moment.type().is_date():
        return moment
    zone = time_zone if isinstance(time_zone, Value) else ibis.literal(time_zone)
    return call(f"{_PREFIX}date_in", moment, zone, returns="date")


def is_spelled(node: exp.Anonymous) -> bool:
    return str(node.name).lower().startswith(_PREFIX)


def spell(node: exp.Anonymous, arguments: list[exp.Expression], dialect: Dialect) -> exp.Expression:
    """The engine's own form of a call that `is_spelled`."""
    spellings = _SPELLINGS[node.name.lower().removeprefix(_PREFIX)]
    family = dialect.family if dialect.family in spellings else "portable"
    tree = sqlglot.parse_one(spellings[family], read=None if family == "portable" else family)
    given = dict(zip("ab", arguments, strict=False))

    def filled(part: exp.Expression) -> exp.Expression:
        if not isinstance(part, exp.Column) or part.name not in given:
            return part
        argument = given[part.name].copy()
        return exp.Paren(this=argument) if isinstance(argument, exp.Binary) else argument

    return tree.transform(filled)
