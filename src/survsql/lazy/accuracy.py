"""Accuracy of the most likely outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine import series
from survsql.engine.joins import join
from survsql.engine.steps import branch, step
from survsql.engine.values import ONE, Flag, all_of, first_match, negate, null, only_if, ratio
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.binding import bind_causes
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.curves import Curves
from survsql.inputs.study import Study
from survsql.inputs.target import CENSORED, Target
from survsql.lazy._results import metric_table

_CLOSING_DAY = (
    "Follow-up ends at this horizon, so everyone still event-free is censored and left out. "
    "Use weighted, or an earlier horizon."
)


def accuracy_in_time(
    cohort: Cohort, curves: Mapping[Any, Curves] | Sequence[Curves] | Curves, *, weighted: bool = False
) -> Table:
    """How often is the most likely outcome, among the causes and no event, the one observed? Higher is better.

    `curves` has an incidence curve for every cause: by label, or listed for the causes 1..K, or as one `Curves`
    with a `cause` column. Ties go to no event, then to the earlier cause. Rows censored by the horizon are left
    out, which over-represents early events; `weighted=True` corrects that with the censoring weights.
    Alberge et al. (2025).
    """
    predictions = bind_causes(checked_cohort(cohort), curves)
    study = Study(cohort, Target(predictions.causes, needs_every_cause=True, is_pooled=True), predictions)
    rule = rule_for(study, "accuracy", applies=weighted)
    plain = Cells(study, None)
    is_weighted: Flag = weighted
    sums = branch(is_weighted, lambda: Cells(study, rule).sums(_terms), lambda: plain.sums(_terms))
    sums = join(study.with_totals(sums, "end"), study.horizons, ["horizon"], study.dialect)
    closing = all_of(negate(is_weighted), sums.t == sums.end)
    values = sums.select(
        *plain.keys,
        estimate=ratio(sums.correct, sums.counted),
        warning=first_match([(closing, _CLOSING_DAY)], null("string")),
    )
    return metric_table(plain, Estimate("accuracy_in_time", step("accuracy", values), None), None)


def _terms(cell: Cell) -> dict[str, Value]:
    likeliest = series.highest(cell.p)
    predicted = ibis.ifelse(1 - series.total(cell.p) >= likeliest, 0, series.position_of(cell.p, likeliest))
    observed = ibis.ifelse(cell.survives, 0, cell.code)
    weight = cell.weight if cell.rule else only_if(cell.survives | (cell.code != CENSORED), ONE)
    return {"correct": only_if(predicted == observed, weight), "counted": weight}
