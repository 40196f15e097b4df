"""The index of prediction accuracy."""

from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.steps import step
from survsql.engine.values import double, first_match, null
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study
from survsql.lazy.brier import weighted_loss


@compiled
def ipa(cohort: Cohort, curves: Models, *, cause: Any = None, conf_level: float | None = None) -> Table:
    """How much of the marginal model's Brier score does the model remove? 1 is perfect; 0 or less, useless.

    1 - B/B0, where the marginal model predicts the group's Aalen-Johansen estimate for everyone.
    Kattan and Gerds (2018).
    """
    study = curves_study(cohort, curves, cause, conf_level)
    cells = Cells(study, rule_for(study, "brier"), needs_marginal=True)
    return metric_table(cells, prediction_accuracy(cells), conf_level)


def prediction_accuracy(cells: Cells) -> Estimate:
    def losses(cell: Cell) -> dict[str, Value]:
        return {"loss": weighted_loss(cells, cell, cell.p), "marginal_loss": weighted_loss(cells, cell, cell.marginal)}

    sums = cells.study.with_totals(cells.sums(losses), "total")
    # An incidence of 1 is reached only to rounding, which leaves B0 near 1e-32 instead of 0.
    marginal_brier = first_match(
        [(sums.marginal_loss > double(1e-24) * sums.total, sums.marginal_loss / sums.total)], null("float64")
    )
    scores = step("ipa", sums.select(*cells.keys, b=sums.loss / sums.total.nullif(0), b0=marginal_brier))

    def influence() -> Table:
        rows = join(cells.table, scores, cells.keys, cells.study.dialect)
        terms = losses(cells.cell(rows))
        return rows.mutate(r=(rows.b * terms["marginal_loss"] / rows.b0 - terms["loss"]) / rows.b0)

    return Estimate(
        "ipa",
        scores.select(*cells.keys, estimate=1 - scores.b / scores.b0),
        influence,
        scale="log_of_complement",
        when_absent="no_variation: No row or every row has the event by this horizon, so the marginal model is "
        "perfect. Use another horizon, or larger groups.",
    )
