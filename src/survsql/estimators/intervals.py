"""Normal intervals, on a scale that keeps them inside the metric's range."""

from collections.abc import Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.normal import with_critical_value
from survsql.engine.predicates import is_finite
from survsql.engine.steps import step
from survsql.engine.values import Number, double, first_match, null, ratio
from survsql.estimators.estimate import Scale

INTERVAL_COLUMNS = ("std_error", "conf_low", "conf_high")


def with_intervals(rows: Table, conf_level: Number, scales: Mapping[Scale, Sequence[str]]) -> Table:
    """Add `conf_low` and `conf_high`; `scales` lists the metrics that use each. On a range's edge they are NULL."""
    rows = rows.mutate(std_error=first_match([(is_finite(rows.std_error), rows.std_error)], null("float64")))
    rows = step("with_critical_value", with_critical_value(rows, conf_level))
    margin = rows.z * rows.std_error
    ends = {
        name: first_match(
            [
                (len(scales) == 1 or rows.metric.isin(metrics), _end(scale, rows.estimate, signed))
                for scale, metrics in scales.items()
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
