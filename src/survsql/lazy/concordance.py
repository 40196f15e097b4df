"""Harrell's, Uno's and Wolbers' concordance."""

from typing import Any

from ibis import Table

from survsql.engine.values import any_of, is_given
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.concordance import ToRisk, concordance
from survsql.estimators.conventions import Rule, rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.binding import at_times
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Column, is_column
from survsql.inputs.curves import Curves
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study, one_event_study
from survsql.lazy.regression import predicted_rmst_to_risk


@compiled
def concordance_index(
    cohort: Cohort, risk: Column | Curves, tau: float | None = None, *, conf_level: float | None = None
) -> Table:
    """Harrell's C: of two subjects, does the one whose event is first have the higher risk? 0.5 is chance.

    An event by `tau` is compared with the rows that outlast it, and every pair weighs the same, so the result
    depends on the censoring. Harrell, Lee and Mark (1996).
    """
    study = one_event_study(cohort, risk, tau, conf_level, "score", needs_curve=False)
    return _table(study, None, "concordance_index", conf_level)


@compiled
def concordance_index_ipcw(
    cohort: Cohort, risk: Column | Curves, tau: float | None = None, *, conf_level: float | None = None
) -> Table:
    """Uno's C: Harrell's, with each pair weighted by 1/G(T-)^2 so that censoring doesn't bias it.

    Give a `tau` at which G is not small: without one, a few late pairs can dominate. Uno et al. (2011).
    """
    study = one_event_study(cohort, risk, tau, conf_level, "score")
    return _table(study, rule_for(study, "rank"), "concordance_index_ipcw", conf_level)


@compiled
def uno_c_from_predicted_rmst(
    cohort: Cohort, predicted_rmst: Column | Curves, tau: float | None = None, *, conf_level: float | None = None
) -> Table:
    """Uno's C for predicted restricted mean times, where a shorter time is a higher risk."""
    study = one_event_study(cohort, predicted_rmst, tau, conf_level, "score")
    return _table(
        study, rule_for(study, "rank"), "uno_c_from_predicted_rmst", conf_level, to_risk=predicted_rmst_to_risk
    )


@compiled
def concordance_index_incidence(
    cohort: Cohort,
    incidence: Column | Curves,
    tau: float | None = None,
    *,
    cause: Any = None,
    conf_level: float | None = None,
) -> Table:
    """Wolbers' C: Uno's under competing risks, where a case is also compared with earlier competing events.

    `incidence` is the prediction at `tau`, or curves, which are scored with tau at each of their horizons.
    Wolbers et al. (2014).
    """
    if tau is None and is_column(incidence):
        raise InputError("Give the `tau` at which this incidence is predicted.", "invalid_horizon")
    study = curves_study(cohort, at_times(incidence, tau, "tau"), cause, conf_level, kind="score")
    return _table(study, rule_for(study, "rank"), "concordance_index_incidence", conf_level, has_competing=True)


def _table(study: Study, rule: Rule | None, metric: str, conf_level: float | None, **options: Any) -> Table:
    return metric_table(*pair_estimate(study, rule, metric, conf_level, **options), conf_level)


def pair_estimate(
    study: Study,
    rule: Rule | None,
    metric: str,
    conf_level: float | None,
    *,
    has_competing: bool = False,
    to_risk: ToRisk | None = None,
) -> tuple[Cells, Estimate]:
    with_errors = is_given(conf_level)
    shares = rule is not None and study.cohort.is_stratified
    # In the plainest case, the censoring curve has already counted the rows that each one is compared with.
    is_plain = (
        any_of(rule is None, shares, with_errors, has_competing, study.has_train, study.cohort.is_weighted) is False
    )
    cells = Cells(
        study,
        rule,
        numbered=with_errors,
        share_case_times=shares,
        counts_later=is_plain and study.dialect.has_framed_rank,
    )
    return cells, concordance(cells, metric, has_competing=has_competing, with_errors=with_errors, to_risk=to_risk)
