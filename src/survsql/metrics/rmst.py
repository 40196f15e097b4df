"""The error of predicted restricted mean survival times."""

import math
import sys

lazy import ibis
lazy from ibis.expr.types import Value

from survsql.declaration import metric
lazy from survsql.engine.predicates import is_finite
lazy from survsql.engine.values import double, is_between, only_if
lazy from survsql.estimators.cell import Cell, Term
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate, computed
lazy from survsql.inputs.problems import required

_ROUNDING = 1e-6


@metric("RMST error", takes="value_at_tau", takes_times=True, better="lower", bounds=(0, math.inf), family="rmst")
def ipcw_rmst_rmse(cells: Cells, *, support_threshold: float = 1e-6) -> Estimate:
    """How far is the predicted mean of min(T, tau) from the observed, in the time's unit? Lower is better.

    The root of the weighted mean squared error, over all rows: one censored before `tau` weighs 0. There is no
    estimate if a row that counts has a G of at most `support_threshold`, or a prediction that is not finite.
    Fourteen further fields follow the usual columns.
    """
    is_positive = is_between(support_threshold, 0, math.inf, ends=False)
    check = required(is_positive, "support_threshold must be a positive finite value.")

    def is_unstable(cell: Cell) -> Value:
        return _is_evaluable(cell) & (cell.weight >= 1 / double(support_threshold))

    def is_valid(cell: Cell) -> Value:
        return _is_evaluable(cell) & ~is_unstable(cell) & is_finite(cell.prediction)

    def count(condition: Term) -> Estimate:
        return cells.summary(lambda cell: cell.v.count(where=condition(cell)))

    def of_valid(term: Term) -> Estimate:
        return cells.summary(lambda cell: term(cell).sum(where=is_valid(cell)))

    mse = cells.mean(lambda cell: only_if(is_valid(cell), cell.square(ibis.least(cell.time, cell.t) - cell.prediction)))
    rmse, tau = mse.sqrt(), cells.horizon
    n, evaluable, unstable = cells.summary(lambda cell: cell.v.count()), count(_is_evaluable), count(is_unstable)
    nonfinite, outside = count(lambda cell: _is_evaluable(cell) & ~is_finite(cell.prediction)), count(_is_outside)
    mass = of_valid(lambda cell: cell.v * cell.weight)
    fields = {
        "rmse": rmse,
        "normalized_rmse": rmse / tau,
        "n_test": n,
        "n_evaluable": evaluable,
        "n_valid_ipcw": count(is_valid),
        "n_unevaluable": n - evaluable,
        "n_unstable_ipcw": unstable,
        "n_nonfinite_prediction": nonfinite,
        "evaluation_success": None,
        "weighted_normalized_squared_error_sum": mse * cells.total / (tau * tau),
        "mean_ipcw_weight": mass / of_valid(lambda cell: cell.v),
        "ipcw_weight_effective_sample_size": mass * mass / of_valid(lambda cell: (cell.v * cell.weight) ** 2),
        "g_tau": cells.summary(lambda cell: 1 / cell.survivor_weight.max()),
        "min_required_g": cells.summary(lambda cell: 1 / cell.weight.max(where=is_valid(cell))),
    }
    return (
        rmse.requiring(check)
        .with_columns(fields, need_an_estimate=("rmse", "normalized_rmse", "weighted_normalized_squared_error_sum"))
        .unless(evaluable.is_zero, "no_evaluable_rows", "Every row is censored before tau. Use a smaller tau.")
        .unless(
            unstable > 0,
            "unsupported_weight",
            "G is at most support_threshold for {count} of the rows that count. Use a smaller tau.",
            unstable,
        )
        .unless(
            computed(ibis.or_, nonfinite > 0, rmse > sys.float_info.max),
            "nonfinite_prediction",
            "The prediction is missing or not finite for {count} of the rows that count. Correct them.",
            nonfinite,
        )
        .warning(
            outside > 0,
            "The predicted RMST is outside [0, tau] for {count} of the rows. They are scored as they are. "
            "Check that they were predicted for this tau, in the time's unit.",
            outside,
        )
    )


def _is_evaluable(cell: Cell) -> Value:
    """Its min(T, tau) is known."""
    return (cell.v > 0) & (cell.survives | ~cell.is_censored)


def _is_outside(cell: Cell) -> Value:
    is_inside = cell.prediction.between(double(-_ROUNDING) * cell.t, double(1 + _ROUNDING) * cell.t)
    return is_finite(cell.prediction) & ~is_inside
