"""Normal intervals, on a scale that keeps them inside the metric's range."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.normal import with_critical_value
from survsql.engine.predicates import is_finite
from survsql.engine.steps import step
from survsql.engine.values import Number, double, first_match, is_between, null, ratio
from survsql.inputs.problems import Check, required

# The scale on which an interval is symmetric. Each keeps it inside the metric's range.
type Scale = Literal["logit", "log", "log_of_complement", "difference", "bounded_difference", "plain"]
INTERVAL_COLUMNS = ("std_error", "conf_low", "conf_high")


def level_checks(conf_level: Any) -> list[Check]:
    message = "conf_level must be between 0 and 1, as 0.95 is."
    return [] if conf_level is None else [required(is_between(conf_level, 0, 1, ends=False), message)]


def with_intervals(rows: Table, conf_level: Number, scales: Mapping[Scale, Sequence[int]]) -> Table:
    """Add `conf_low` and `conf_high`; `scales` lists the requests that use each. On a range's edge they are NULL."""
    rows = rows.mutate(std_error=first_match([(is_finite(rows.std_error), rows.std_error)], null("float64")))
    rows = step(
        "with_critical_value: The estimates, with the half-width of their intervals in standard errors.",
        with_critical_value(rows, conf_level),
    )
    margin = rows.z * rows.std_error
    ends = {
        name: first_match(
            [
                (len(scales) == 1 or rows.request.isin(requests), _end(scale, rows.estimate, signed))
                for scale, requests in scales.items()
            ],
            null("float64"),
        )
        for name, signed in (("conf_low", -margin), ("conf_high", margin))
    }
    return rows.mutate(**ends).drop("z")


def without_intervals(rows: Table) -> Table:
    return rows.mutate(**dict.fromkeys(INTERVAL_COLUMNS, null("float64")))


def _end(scale: Scale, estimate: Value, margin: Value) -> Value:
    def stretched(size: Value, by: Value) -> Value:
        return ibis.ifelse(size > double(1e-14), ratio(by, size).clip(-300, 300).exp(), null("float64"))

    if scale == "logit":
        return ratio(estimate, estimate + (1 - estimate) * stretched(estimate * (1 - estimate), -margin))
    if scale == "log":
        return estimate * stretched(estimate, margin)
    if scale == "log_of_complement":
        return 1 - (1 - estimate) * stretched(1 - estimate, -margin)
    if scale == "difference":
        return estimate + margin
    return (estimate + margin).clip(0 if scale == "plain" else -1, 1)
