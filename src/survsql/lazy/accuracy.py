"""Accuracy of the most likely outcome."""

from collections.abc import Mapping, Sequence
from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.engine import series
from survsql.engine.joins import join
from survsql.engine.steps import branch, step
from survsql.engine.values import (
    Flag,
    all_of,
    any_of,
    double,
    indicator,
    is_expression,
    negate,
    ratio,
)
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.estimators.sums import weighted_sums
from survsql.inputs.binding import bind_causes
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.curves import Curves
from survsql.inputs.predictions import PROBABILITY_TOLERANCE
from survsql.inputs.problems import joined
from survsql.inputs.study import Study
from survsql.inputs.target import CENSORED, Target
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table

_CLOSING_DAY = (
    "Follow-up ends at this horizon, so everyone still event-free is censored and left out. "
    "Use weighted, or an earlier horizon."
)
_ABOVE_ONE = (
    "For some rows the incidences of the causes sum to more than 1. They are scored as they are. "
    "Check that each is a cumulative incidence, and not one minus a survival curve for that cause."
)


@compiled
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
    target = Target(predictions.causes, needs_every_cause=True, is_pooled=True)
    is_weighted: Flag = weighted if is_expression(weighted) else bool(weighted)
    study = Study(cohort, target, predictions, needs_curve=is_weighted, is_summed=True)
    rule = rule_for(study, "accuracy", applies=is_weighted)
    plain = Cells(study, None)
    sums = branch(is_weighted, lambda: weighted_sums(Cells(study, rule), _terms), lambda: weighted_sums(plain, _terms))
    sums = join(study.with_totals(sums, "end"), study.horizons, ["horizon"], study.dialect)
    closing = all_of(negate(is_weighted), sums.t == sums.end)
    values = sums.select(
        *plain.keys,
        estimate=ratio(sums.correct, sums.counted),
        warning=joined([(closing, _CLOSING_DAY), (sums.excessive > 0, _ABOVE_ONE)]),
    )
    return metric_table(plain, Estimate("accuracy_in_time", step("accuracy", values), None), None)


def _terms(cell: Cell) -> dict[str, Value]:
    expects_none = series.none_exceeds(cell.p, 1 - series.total(cell.p))
    has_its_cause = series.position_of_highest(cell.p) == cell.code
    # On the closing day, rows censored at the horizon have weight, as event-free.
    is_event_free = any_of(cell.survives, cell.rule is not None and cell.code == CENSORED)
    is_right = (expects_none == is_event_free) & (is_event_free | has_its_cause)
    is_counted = is_event_free | (cell.code != CENSORED)
    is_excessive = series.total(cell.p) > double(1 + PROBABILITY_TOLERANCE)
    terms = {"correct": is_right, "counted": is_counted, "excessive": is_excessive}
    return {name: double(indicator(holds)) for name, holds in terms.items()}
