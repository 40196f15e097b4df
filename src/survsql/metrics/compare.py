"""Paired differences between models."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

lazy from ibis import Table

from survsql.declaration import DECLARED, table
lazy from survsql.engine.values import ONE, ZERO, Flag, choose, is_expression, negate
lazy from survsql.estimators.cells import Cells
lazy from survsql.inputs.binding import at_times, bind_models
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.columns import Column
lazy from survsql.inputs.curves import Curves, Models
lazy from survsql.inputs.labels import NO_LABELS
lazy from survsql.inputs.target import ONE_EVENT
lazy from survsql.results.calls import curves_for
lazy from survsql.results.estimates import Request, estimates_table
lazy from survsql.results.several import checked_reference, requested, under_marginal_model


@table("Paired differences between models", takes="models")
def compare(
    cohort: Cohort,
    models: Models,
    *,
    cause: Any = None,
    reference: str = "marginal",
    conf_level: float | None = 0.95,
    metrics: Sequence[str] | None = None,
) -> Table:
    """Each model's `metrics`, as in `score`, less those of `reference`, with intervals and two-sided p-values.

    The differences are paired by subject. The p-values are not adjusted for the number of comparisons.
    """
    target, predictions = curves_for(cohort, models, cause)
    target, requests, checks = requested(cohort, target, metrics)
    against = checked_reference(predictions, reference, has_marginal=True)
    if against.is_a_model is not True:
        share = choose(against.is_a_model, ZERO, ONE)
        requests = [replace(x, estimate=x.estimate - under_marginal_model(cohort, x) * share) for x in requests]
    return estimates_table(cohort, target, predictions, requests, conf_level, reference=against, checks=checks)


@table("Paired differences in Uno's or Harrell's C", takes="scores")
def compare_concordance(
    cohort: Cohort,
    risks: Mapping[str, Column | Curves],
    tau: float | None = None,
    *,
    reference: str | None = None,
    ipcw: Flag = True,
    conf_level: float | None = 0.95,
) -> Table:
    """Each risk score's Uno's C, or Harrell's if not `ipcw`, less that of `reference`, paired by subject.

    `reference` must be given. The columns are those of `compare`.
    """
    predictions = bind_models(cohort, at_times(risks, tau, "tau"), "score", NO_LABELS)
    against = checked_reference(predictions, reference, has_marginal=False)
    ipcw = ipcw if is_expression(ipcw) else bool(ipcw)
    requests = [
        Request(DECLARED[name], DECLARED[name].definition(Cells(cohort.dialect)), is_wanted)
        for name, is_wanted in {"concordance_index_ipcw": ipcw, "concordance_index": negate(ipcw)}.items()
        if is_wanted is not False
    ]
    return estimates_table(cohort, ONE_EVENT, predictions, requests, conf_level, reference=against)
