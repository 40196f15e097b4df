"""The standard metrics for several models at once."""

from typing import Any

from ibis import Table

from survsql.engine.values import Flag, is_given
from survsql.estimators.cells import Cells
from survsql.estimators.concordance import concordance
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._report import in_order
from survsql.lazy._results import KEYS, metric_rows
from survsql.lazy._studies import curves_study
from survsql.lazy.auc import auc
from survsql.lazy.brier import brier
from survsql.lazy.integrated_brier import integrated
from survsql.lazy.ipa import prediction_accuracy


@compiled
def score(cohort: Cohort, models: Models, *, cause: Any = None, conf_level: float | None = 0.95) -> Table:
    """Brier score, IPA, AUC, Wolbers' C and integrated Brier score, for each model and for the marginal one.

    The model "marginal" predicts the group's Aalen-Johansen estimate for everyone. The integral is left out when
    there is only one horizon. All share one censoring curve.
    """
    cells, estimates = standard_metrics(curves_study(cohort, models, cause, conf_level), conf_level, with_marginal=True)
    return in_order(cohort, metric_rows(cells, estimates, conf_level), KEYS)


def standard_metrics(study: Study, conf_level: Any, *, with_marginal: Flag) -> tuple[Cells, list[Estimate]]:
    with_errors = is_given(conf_level)
    cells = Cells(
        study,
        rule_for(study, "rank"),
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
        auc(cells, with_errors=with_errors),
        concordance(cells, "concordance_index_incidence", has_competing=True, with_errors=with_errors),
    ]
