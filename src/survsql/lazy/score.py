"""The standard metrics for several models at once, and their paired differences."""

from collections.abc import Mapping
from typing import Any

from ibis import Table

from survsql.engine.steps import step
from survsql.engine.values import Flag, Text, any_of, is_expression, is_given, text
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.concordance import concordance
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate, difference
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Curves
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.inputs.study import Study
from survsql.lazy._report import in_order
from survsql.lazy._results import KEYS, metric_rows
from survsql.lazy._studies import curves_study
from survsql.lazy.auc import auc
from survsql.lazy.brier import brier
from survsql.lazy.integrated_brier import integrated
from survsql.lazy.ipa import prediction_accuracy


def score(
    cohort: Cohort, models: Mapping[str, Curves] | Curves, *, cause: Any = None, conf_level: float | None = 0.95
) -> Table:
    """Brier score, IPA, AUC, Wolbers' C and integrated Brier score, for each model and for the marginal one.

    The model "marginal" predicts the group's Aalen-Johansen estimate for everyone. The integral is left out when
    there is only one horizon. All share one censoring curve.
    """
    cells, estimates = _standard_metrics(curves_study(cohort, models, cause, conf_level), conf_level, with_marginal=True)
    return in_order(cohort, metric_rows(cells, estimates, conf_level), KEYS)


def compare(
    cohort: Cohort,
    models: Mapping[str, Curves] | Curves,
    *,
    cause: Any = None,
    reference: str = MARGINAL_MODEL,
    conf_level: float | None = 0.95,
) -> Table:
    """Each model's metrics, as in `score`, less those of `reference`, with intervals and two-sided p-values.

    The differences are paired by subject. The p-values are not adjusted for the number of comparisons.
    """
    study = curves_study(cohort, models, cause, conf_level)
    name = reference if is_expression(reference) else str(reference)
    _require_reference(study, name)
    cells, estimates = _standard_metrics(study, conf_level, with_marginal=name == MARGINAL_MODEL)
    rows = metric_rows(cells, [difference(cells, each, name) for each in estimates], conf_level, reference=name)
    return in_order(cohort, rows.mutate(reference=text(name)).relocate("reference", before="p_value"), KEYS)


def _standard_metrics(study: Study, conf_level: Any, *, with_marginal: Flag) -> tuple[Cells, list[Estimate]]:
    with_errors = is_given(conf_level)
    cells = Cells(
        study,
        rule_for(study, "rank"),
        needs_marginal=True,
        marginal_as_model=with_marginal,
        is_shared=True,
        numbered=with_errors,
        share_case_times=study.cohort.is_stratified,
    )
    pointwise = brier(cells, "brier_score_incidence")
    return cells, [
        pointwise,
        integrated(cells, pointwise, "integrated_brier_score_incidence"),
        prediction_accuracy(cells),
        auc(cells, with_errors=conf_level is not None),
        concordance(cells, "concordance_index_incidence", has_competing=True, with_errors=with_errors),
    ]


def _require_reference(study: Study, reference: Text) -> None:
    assert study.predictions is not None and study.slots is not None
    names, slots = study.predictions.model_names, study.slots.table
    if names is not None:
        if reference not in (*names, MARGINAL_MODEL) or names == [reference]:
            raise InputError(f"reference must be one of {[*names, MARGINAL_MODEL]} and not the only model, but is {reference!r}.")
        return
    found = slots.aggregate(
        n_of_reference=slots.count(where=slots.model == text(reference)), n_slots=slots.count()
    )
    study.require_of(
        step("reference_found", found),
        lambda row: any_of(row.n_slots == 0, reference == MARGINAL_MODEL, row.n_of_reference.between(1, row.n_slots - 1)),
        "reference must be 'marginal', or one of at least two models.",
    )
