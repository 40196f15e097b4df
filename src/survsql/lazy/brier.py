"""The Brier score."""

from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import step
from survsql.engine.values import ratio, squared_error
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.estimators.sums import weighted_sums
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study, survival_study


@compiled
def brier_score_incidence(
    cohort: Cohort, curves: Models, *, cause: Any = None, conf_level: float | None = None
) -> Table:
    """How far is the predicted incidence of `cause` from what happened, at each horizon? Lower is better.

    The mean of w (1[T <= t, cause] - F(t))^2, where w is the inverse probability of censoring weight. It assumes
    that censoring is independent of outcome and prediction within a `censoring_by` stratum.
    Graf et al. (1999); Schoop et al. (2011).
    """
    return _table(
        curves_study(cohort, curves, cause, conf_level, only_terms=brier_terms), "brier_score_incidence", conf_level
    )


@compiled
def brier_score(cohort: Cohort, curves: Models, *, conf_level: float | None = None) -> Table:
    """The Brier score of survival curves, marked `survival=True`. Any event counts. Lower is better."""
    return _table(survival_study(cohort, curves, conf_level, brier_terms), "brier_score", conf_level)


def _table(study: Study, metric: str, conf_level: float | None) -> Table:
    cells = Cells(study, rule_for(study, "brier"))
    return metric_table(cells, brier(cells, metric), conf_level)


def loss(cell: Cell, prediction: Value) -> Value:
    return squared_error(cell.is_case, prediction, cell.dialect)


def brier_terms(cell: Cell) -> dict[str, Value]:
    return {"loss": loss(cell, cell.p)}


def brier(cells: Cells, metric: str) -> Estimate:
    sums = weighted_sums(cells, brier_terms)
    sums = cells.study.with_totals(sums, "total")
    values = step("brier", sums.select(*cells.keys, estimate=ratio(sums.loss, sums.total)))

    def influence() -> Table:
        cell = cells.cell(cells.table)
        return cells.table.mutate(r=cell.weight * loss(cell, cell.p))

    return Estimate(metric, values, influence)
