"""A metric's values, with the means to get their standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import step
from survsql.engine.values import Text, text
from survsql.estimators.cells import Cells

# The scale on which an interval is symmetric. Each keeps it inside the metric's range.
type Scale = Literal["logit", "log", "log_of_complement", "difference", "bounded_difference", "plain"]


@dataclass(frozen=True)
class Estimate:
    metric: str
    # A row per group, model and horizon, with `estimate`; and `gap`, the problem if it is NULL.
    values: Table
    # Cells with `r`, the part of each subject's influence that treats G as known.
    influence: Callable[[], Table] | None
    scale: Scale = "logit"
    # How `r` becomes a variance: as a mean with the censoring term, or as a plain sum of squares.
    is_ipcw_mean: bool = True
    # Whether the weights depend on the censorings at the horizon itself.
    uses_g_at_horizon: bool = True
    # An integral has one row, filed under its last horizon. Its cells keep theirs as `own_horizon`.
    spans_horizons: bool = False
    # The problem where `values` has no row.
    when_absent: str | None = None


def difference(cells: Cells, estimate: Estimate, reference: Text) -> Estimate:
    """Each model less the reference, subject by subject."""

    def less_reference(rows: Table, column: str, keys: list[str]) -> Table:
        theirs: Value = rows[column].max(where=rows.model == text(reference)).over(group_by=keys)
        rows = step("differences", rows.mutate(**{column: rows[column] - theirs}))
        return rows.filter(rows.model != text(reference))

    groups, influence = cells.study.group_keys, estimate.influence
    assert influence is not None
    cell = [*groups, "subject", "own_horizon" if estimate.spans_horizons else "horizon"]
    return replace(
        estimate,
        values=less_reference(estimate.values, "estimate", [*groups, "horizon"]),
        influence=lambda: less_reference(influence(), "r", cell),
        scale="bounded_difference" if estimate.scale == "logit" else "difference",
    )
