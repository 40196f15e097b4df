"""The macros that return a value, and not a table."""

import ibis
from ibis.expr.types import Value
from sqlglot import exp

from survsql import lazy
from survsql.engine.dialects import DUCKDB
from survsql.engine.spellings import date_in
from survsql.engine.sql import fill_parameters, render, syntax_tree
from survsql.engine.values import parameter
from survsql.estimators.regression import TAU_MUST_BE_POSITIVE
from survsql.inputs.dates import ENDS_IN_OFFSET, STARTS_WITH_YEAR, UNITS, last_seen, time_between
from survsql.inputs.labels import Status
from survsql.macros.arguments import STATUS_NUMBER, STATUS_WORD, name_list
from survsql.macros.inputs import CensoredLabels

_YEAR_FIRST = (
    "follow_up was given a date as text that does not start with its year, so its order is unknown. "
    "Convert the column first, as in strptime(opened, ''%d/%m/%Y''). The date is "
)
_ONE_AND_TWO = (
    "The status of follow_up has several codes and no 0. If 1 means censored, give censored := 1. "
    "If all are causes, give censored := 0."
)


def scalar_macros() -> list[tuple[str, str, list[tuple[list[str], str]]]]:
    """Each one's name and title, and the arguments and body of each of its forms."""
    row = ibis.table(dict.fromkeys(("y_true", "y_pred", "predicted_rmst"), "float32"))
    tau = parameter(
        f"CASE WHEN tau > 0 AND isfinite(CAST(tau AS DOUBLE)) THEN CAST(tau AS DOUBLE) "
        f"ELSE error('{TAU_MUST_BE_POSITIVE}') END",
        "float64",
    )
    rmse, normalized = lazy.rmse(row.y_true, row.y_pred), lazy.normalized_rmse(row.y_true, row.y_pred, tau)
    risk = lazy.predicted_rmst_to_risk(row.predicted_rmst)
    return [
        ("rmse", "Root mean squared error", [(["y_true", "y_pred"], _sql(rmse))]),
        ("normalized_rmse", "Root mean squared error over tau", [(["y_true", "y_pred", "tau"], _sql(normalized))]),
        ("predicted_rmst_to_risk", "Risk from predicted RMST", [(["predicted_rmst"], _sql(risk))]),
        ("follow_up", "Time and status from dates", _follow_up()),
    ]


def _follow_up() -> list[tuple[list[str], str]]:
    start, stop, as_of = map(_date, ("start", "stop", "as_of"))
    status = Status(parameter(STATUS_NUMBER, "float64"), parameter(STATUS_WORD, "string"))

    def by_unit(part: int, dtype: str) -> Value:
        units = " ".join(f"WHEN '{unit}' THEN {kind[part]}" for unit, kind in UNITS.items())
        unknown = f"error('unit must be one of {', '.join(UNITS)}.')"
        return parameter(f"CASE rtrim(lower(unit), 's') {units} ELSE {unknown} END", dtype)

    def outcome(is_censored: Value, label: str) -> str:
        # The dates are worked out once, and a lambda gives them short names.
        first, last = (parameter(f"_ss_x[{k}]", "date") for k in (1, 2))
        time = time_between(first, last, by_unit(0, "boolean"), by_unit(1, "int32"))
        dates = ibis.array([start, last_seen(stop, as_of, status.is_missing | is_censored)])
        is_open = (stop > as_of) | (stop.isnull() & status.is_missing)
        return (
            f"{{'time': list_transform([{_sql(dates)}], lambda _ss_x: {_sql(time)})[1], "
            f"'status': CASE WHEN {_sql(is_open)} THEN cast_to_type({label}, status) ELSE status END}}"
        )

    # A 0 that this macro writes would hide from the metric that the user's own codes are 1 and 2.
    code = f"coalesce({STATUS_NUMBER}, 0)"
    lacks_zero = f"min({code}) OVER () > 0 AND min({code}) OVER () < max({code}) OVER ()"
    zero = f"CASE WHEN {lacks_zero} THEN error('{_ONE_AND_TWO}') ELSE 0 END"
    dates, options = ["start", "stop", "status", "as_of"], ["unit := 'day'", "time_zone := 'UTC'"]
    return [
        ([*dates, "censored", *options], outcome(CensoredLabels().holds(status), f"({name_list('censored')})[1]")),
        ([*dates, *options], outcome(status.equals(0), zero)),
    ]


def _date(argument: str) -> Value:
    """Text counts only if it starts with its year, since DuckDB reads 01/02/24 as a day of the year 1."""
    text = f"trim(CAST({argument} AS VARCHAR))"
    moment = f"nullif({text}, '')"
    has_offset = f"regexp_matches({text}, '{ENDS_IN_OFFSET}')"
    zone = parameter("time_zone", "string")
    as_date = _sql(date_in(parameter(argument, "timestamp"), zone))
    return parameter(
        f"CASE WHEN typeof({argument}) <> 'VARCHAR' AND typeof({argument}) NOT LIKE 'ENUM%' THEN {as_date} "
        f"WHEN NOT regexp_matches({moment}, '{STARTS_WITH_YEAR}') THEN error('{_YEAR_FIRST}' || {text}) "
        f"WHEN {has_offset} THEN CAST(timezone(time_zone, CAST({moment} AS TIMESTAMPTZ)) AS DATE) "
        f"ELSE CAST({moment} AS DATE) END",
        "date",
    )


def _sql(value: Value) -> str:
    tree = syntax_tree(value.name("value").as_table(), DUCKDB)
    fill_parameters(tree, lambda sql: f"({sql})")
    selected = tree.expressions[0].unalias()
    for column in list(selected.find_all(exp.Column)):
        column.set("table", None)
    return render(selected, DUCKDB)
