"""The Brier score, averaged over time."""

from typing import Any

from ibis import Table

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, step
from survsql.engine.values import is_given, ratio
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study, survival_study
from survsql.lazy.brier import brier, brier_terms

_NEEDS_TWO = "An integral needs at least two horizons. Give more, or use the Brier score."


@compiled
def integrated_brier_score_incidence(
    cohort: Cohort, curves: Models, *, cause: Any = None, conf_level: float | None = None
) -> Table:
    """The trapezoid of `brier_score_incidence` over the horizons, divided by their span. Lower is better."""
    return _table(
        curves_study(cohort, curves, cause, conf_level, only_terms=brier_terms),
        "integrated_brier_score_incidence",
        conf_level,
    )


@compiled
def integrated_brier_score(cohort: Cohort, curves: Models, *, conf_level: float | None = None) -> Table:
    """The trapezoid of `brier_score` over the horizons, divided by their span. Lower is better."""
    return _table(survival_study(cohort, curves, conf_level, brier_terms), "integrated_brier_score", conf_level)


def _table(study: Study, metric: str, conf_level: float | None) -> Table:
    study.require(not study.has_one_horizon, _NEEDS_TWO, "invalid_horizon")
    cells = Cells(study, rule_for(study, "brier"), numbered=is_given(conf_level))
    return metric_table(cells, integrated(cells, brier(cells, metric), metric), conf_level)


def integrated(cells: Cells, pointwise: Estimate, metric: str) -> Estimate:
    horizons, dialect = cells.study.horizons, cells.study.dialect
    at = horizons.horizon
    width = at.lead().over(order_by=at).coalesce(at) - at.lag().over(order_by=at).coalesce(at)
    span = at.max().over() - at.min().over()
    trapezoid = step(
        "trapezoid", horizons.select("horizon", share=ratio(width / 2, span), last_horizon=at.max().over())
    )

    def filed_under_last(rows: Table, column: str) -> Table:
        rows = join(rows, trapezoid, ["horizon"], dialect)
        return rows.mutate(own_horizon=rows.horizon, horizon=rows.last_horizon, **{column: rows[column] * rows.share})

    parts = step("weighted_horizons", filed_under_last(pointwise.values, "estimate"))
    values = step("integral", aggregate(parts, cells.keys, estimate=parts.estimate.sum()))

    def influence() -> Table:
        assert pointwise.influence is not None
        return step("influence_by_horizon", filed_under_last(pointwise.influence(), "r"))

    return Estimate(metric, values, influence, spans_horizons=True, when_absent=f"invalid_horizon: {_NEEDS_TWO}")
