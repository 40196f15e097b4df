"""The error of predicted restricted mean survival times."""

import math

import ibis
from ibis import Table

from survsql.engine.joins import join
from survsql.engine.predicates import is_finite
from survsql.engine.steps import step
from survsql.engine.values import (
    INFINITY,
    ONE,
    double,
    first_match,
    indicator,
    is_between,
    is_expression,
    null,
    only_if,
    ratio,
    square,
)
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Column
from survsql.inputs.curves import Curves
from survsql.inputs.problems import Check, first_problem
from survsql.inputs.target import CENSORED
from survsql.lazy._compiled import compiled
from survsql.lazy._report import NOTES, in_order
from survsql.lazy._results import KEYS, metric_rows
from survsql.lazy._studies import one_event_study
from survsql.lazy.regression import TAU_MUST_BE_POSITIVE

FIELDS = (
    "rmse",
    "normalized_rmse",
    "n_test",
    "n_evaluable",
    "n_valid_ipcw",
    "n_unevaluable",
    "n_unstable_ipcw",
    "n_nonfinite_prediction",
    "evaluation_success",
    "weighted_normalized_squared_error_sum",
    "mean_ipcw_weight",
    "ipcw_weight_effective_sample_size",
    "g_tau",
    "min_required_g",
)
_ROUNDING = double(1e-6)
_OUTSIDE = "The predicted RMST is outside [0, tau] for "
_REMEDY = " of the rows. They are scored as they are. Check that they were predicted for this tau, in the time's unit."
_NEED_AN_ESTIMATE = ("rmse", "normalized_rmse", "weighted_normalized_squared_error_sum")


@compiled
def ipcw_rmst_rmse(
    cohort: Cohort,
    predicted_rmst: Column | Curves,
    tau: float,
    *,
    support_threshold: float = 1e-6,
    conf_level: float | None = None,
) -> Table:
    """How far is the predicted mean of min(T, tau) from the observed, in the time's unit? Lower is better.

    The root of the weighted mean squared error, over all rows: one censored before `tau` weighs 0. There is no
    estimate if a row that counts has a G of at most `support_threshold`, or a prediction that is not finite.
    The fourteen `FIELDS` follow the usual columns.
    """
    if is_between(tau, 0, math.inf, ends=False) is False:
        raise InputError(TAU_MUST_BE_POSITIVE, "invalid_horizon")
    study = one_event_study(cohort, predicted_rmst, None if is_expression(tau) else tau, conf_level, "mean_time")
    study.require(is_between(tau, 0, math.inf, ends=False), TAU_MUST_BE_POSITIVE, "invalid_horizon")
    study.require(
        is_between(support_threshold, 0, math.inf, ends=False), "support_threshold must be a positive finite value."
    )
    cells = Cells(study, rule_for(study, "rmst"), is_only_summed=True)
    diagnostics = [name for name in FIELDS if name not in _NEED_AN_ESTIMATE]
    estimate = _error(cells, support_threshold)
    rows = metric_rows(cells, [estimate], conf_level, extras=_NEED_AN_ESTIMATE, diagnostics=diagnostics)
    rows = rows.mutate(evaluation_success=double(indicator(rows.problem.isnull())))
    usual = rows.columns[: rows.columns.index(NOTES[-1]) + 1]
    return in_order(cohort, rows.select(*usual, *FIELDS), KEYS)


def _error(cells: Cells, support_threshold: float) -> Estimate:
    study, rows = cells.study, cells.table
    cell = cells.cell(rows)
    rows = rows.mutate(w=cell.weight, is_evaluable=(rows.v > 0) & (cell.survives | (rows.code != CENSORED)))
    rows = rows.mutate(
        is_unstable=rows.is_evaluable & (rows.w >= 1 / double(support_threshold)),
        is_nonfinite=rows.is_evaluable & ~is_finite(rows.p),
    )
    is_valid = rows.is_evaluable & ~rows.is_unstable & ~rows.is_nonfinite
    error = square(ibis.least(rows.time, rows.t) - rows.p, study.dialect)
    rows = step("squared_errors", rows.mutate(is_valid=is_valid, loss=only_if(is_valid, rows.w * error)))

    counts = {
        name: double(rows.count(where=rows[f"is_{name}"])) for name in ("evaluable", "valid", "unstable", "nonfinite")
    }
    mass = rows.v * rows.w
    sums = cells.aggregate(
        rows,
        **counts,
        n_test=double(rows.count()),
        n_outside=rows.count(where=is_finite(rows.p) & ~rows.p.between(-_ROUNDING * rows.t, (1 + _ROUNDING) * rows.t)),
        total=rows.v.sum(),
        loss=(rows.v * rows.loss).sum(),
        valid_total=rows.v.sum(where=rows.is_valid),
        mass=mass.sum(where=rows.is_valid),
        mass_squared=(mass * mass).sum(where=rows.is_valid),
        largest_weight=rows.w.max(where=rows.is_valid),
        survivor_weight=rows.survivor_weight.max(),
    )
    sums = step("rmst_sums", sums.mutate(estimate=ratio(sums.loss, sums.total).sqrt()))
    gaps = [
        Check(sums.evaluable == 0, "no_evaluable_rows", "Every row is censored before tau. Use a smaller tau."),
        Check(
            sums.unstable > 0,
            "unsupported_weight",
            "G is at most support_threshold for {count} of the rows that count. Use a smaller tau.",
        ),
        Check(
            (sums.nonfinite > 0) | (sums.estimate == INFINITY),
            "nonfinite_prediction",
            "The prediction is missing or not finite for {count} of the rows that count. Correct them.",
        ),
    ]
    count = ibis.ifelse(sums.unstable > 0, sums.unstable, sums.nonfinite).cast("int64").cast("string")
    values = sums.select(
        *cells.keys,
        "estimate",
        "n_test",
        gap=first_problem(gaps, {}).replace("{count}", count),
        warning=first_match([(sums.n_outside > 0, _OUTSIDE + sums.n_outside.cast("string") + _REMEDY)], null("string")),
        rmse=sums.estimate,
        normalized_rmse=ratio(sums.estimate, sums.horizon),
        n_evaluable=sums.evaluable,
        n_valid_ipcw=sums.valid,
        n_unevaluable=sums.n_test - sums.evaluable,
        n_unstable_ipcw=sums.unstable,
        n_nonfinite_prediction=sums.nonfinite,
        evaluation_success=ONE,
        weighted_normalized_squared_error_sum=ratio(sums.loss, sums.horizon * sums.horizon),
        mean_ipcw_weight=sums.mass / sums.valid_total,
        ipcw_weight_effective_sample_size=sums.mass * sums.mass / sums.mass_squared,
        g_tau=1 / sums.survivor_weight,
        min_required_g=1 / sums.largest_weight,
    )

    def influence() -> Table:
        both = join(rows, sums.select(*cells.keys, "estimate"), cells.keys, study.dialect)
        return both.mutate(r=ratio(both.loss, 2 * both.estimate))

    return Estimate("ipcw_rmst_rmse", values, influence, scale="log", uses_g_at_horizon=False)
