"""The index of prediction accuracy."""

from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.steps import step
from survsql.engine.values import choose, double, first_match, indicator, null, square
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.estimators.sums import weighted_sums
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study
from survsql.lazy.brier import loss


@compiled
def ipa(cohort: Cohort, curves: Models, *, cause: Any = None, conf_level: float | None = None) -> Table:
    """How much of the marginal model's Brier score does the model remove? 1 is perfect; 0 or less, useless.

    1 - B/B0, where the marginal model predicts the group's Aalen-Johansen estimate for everyone.
    Kattan and Gerds (2018).
    """
    study = curves_study(cohort, curves, cause, conf_level, is_summed=True)
    cells = Cells(study, rule_for(study, "brier"))
    return metric_table(cells, prediction_accuracy(cells), conf_level)


def prediction_accuracy(cells: Cells) -> Estimate:
    study = cells.study

    def terms(cell: Cell) -> dict[str, Value]:
        is_case = cell.is_case
        return {"loss": loss(cell, cell.p), "cases": indicator(is_case), "controls": indicator(~is_case)}

    sums = join(weighted_sums(cells, terms), study.horizons, ["horizon"], study.dialect)
    sums = study.with_totals(join(sums, cells.marginal, [*study.group_keys, "t"], study.dialect), "total")
    marginal_loss = sums.cases * square(1 - sums.marginal, study.dialect)
    marginal_loss += sums.controls * square(sums.marginal, study.dialect)
    # An incidence of 1 is reached only to rounding, which leaves B0 near 1e-32 instead of 0.
    b0 = first_match([(marginal_loss > double(1e-24) * sums.total, marginal_loss / sums.total)], null("float64"))
    # B0 is the marginal model's own score. Summed another way, it would leave that model an IPA of 1e-13.
    b = choose("model" in cells.keys and sums.model == MARGINAL_MODEL, b0, sums.loss / sums.total.nullif(0))
    scores = step("ipa", sums.select(*cells.keys, "marginal", b=b, b0=b0))

    def influence() -> Table:
        rows = join(cells.table, scores, cells.keys, study.dialect)
        cell = cells.cell(rows)
        excess = rows.b * loss(cell, rows.marginal) / rows.b0 - loss(cell, cell.p)
        return rows.mutate(r=cell.weight * excess / rows.b0)

    return Estimate(
        "ipa",
        scores.select(*cells.keys, estimate=1 - scores.b / scores.b0),
        influence,
        scale="log_of_complement",
        when_absent="no_variation: No row or every row has the event by this horizon, so the marginal model is "
        "perfect. Use another horizon, or larger groups.",
    )
