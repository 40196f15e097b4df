"""Paired differences between models."""

from collections.abc import Mapping, Sequence
from typing import Any

from ibis import Table

from survsql.engine.steps import branch, step
from survsql.engine.values import Text, all_of, any_of, is_expression, text
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate, difference
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Column
from survsql.inputs.curves import Curves, Models
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._report import in_order
from survsql.lazy._results import KEYS, metric_rows
from survsql.lazy._studies import curves_study, one_event_study
from survsql.lazy.concordance import pair_estimate
from survsql.lazy.score import standard_metrics


@compiled
def compare(
    cohort: Cohort,
    models: Models,
    *,
    cause: Any = None,
    reference: str = MARGINAL_MODEL,
    conf_level: float | None = 0.95,
) -> Table:
    """Each model's metrics, as in `score`, less those of `reference`, with intervals and two-sided p-values.

    The differences are paired by subject. The p-values are not adjusted for the number of comparisons.
    """
    study = curves_study(cohort, models, cause, conf_level)
    name = _checked_reference(study, reference, has_marginal=True)
    cells, estimates = standard_metrics(study, conf_level, with_marginal=name == MARGINAL_MODEL)
    return in_order(cohort, _differences(cells, estimates, name, conf_level), KEYS)


@compiled
def compare_concordance(
    cohort: Cohort,
    risks: Mapping[str, Column | Curves],
    tau: float | None = None,
    *,
    reference: str | None = None,
    ipcw: bool = True,
    conf_level: float | None = 0.95,
) -> Table:
    """Each risk score's Uno's C, or Harrell's if not `ipcw`, less that of `reference`, paired by subject.

    `reference` must be given. The columns are those of `compare`.
    """
    study = one_event_study(cohort, risks, tau, conf_level, "score")
    name = _checked_reference(study, reference, has_marginal=False)
    rule = rule_for(study, "rank", applies=ipcw)

    def rows(metric: str, weighted: bool) -> Table:
        cells, estimate = pair_estimate(study, rule if weighted else None, metric, conf_level)
        return _differences(cells, [estimate], name, conf_level)

    return in_order(
        cohort,
        branch(ipcw, lambda: rows("concordance_index_ipcw", True), lambda: rows("concordance_index", False)),
        KEYS,
    )


def _differences(cells: Cells, estimates: Sequence[Estimate], reference: Text, conf_level: Any) -> Table:
    rows = metric_rows(
        cells, [difference(cells, each, reference) for each in estimates], conf_level, reference=reference
    )
    return rows.mutate(reference=text(reference)).relocate("reference", before="p_value")


def _checked_reference(study: Study, reference: Any, *, has_marginal: bool) -> Text:
    assert study.predictions is not None and study.slots is not None
    names, slots = study.predictions.model_names, study.slots.table
    name = reference if is_expression(reference) else str(reference)
    is_marginal = all_of(has_marginal, name == MARGINAL_MODEL)
    message = "reference must name one of two or more models" + (f", or be {MARGINAL_MODEL!r}" if has_marginal else "")
    if names is None:
        found = slots.aggregate(n_its=slots.count(where=slots.model == text(name)), n_slots=slots.count())
        study.require_of(
            step("reference_found", found),
            lambda row: any_of(row.n_slots == 0, is_marginal, row.n_its.between(1, row.n_slots - 1)),
            f"{message}.",
        )
    elif not is_marginal and (name not in names or len(names) < 2):
        raise InputError(f"{message}. It is {reference!r}, and the models are {', '.join(names)}.")
    return name
