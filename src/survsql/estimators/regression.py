"""Plain errors of predicted times. These are column expressions, for use in `aggregate` and `mutate`."""

import math

from ibis.expr.types import Value

from survsql.engine.predicates import is_finite
from survsql.engine.values import Number, double, is_between
from survsql.errors import InputError

TAU_MUST_BE_POSITIVE = "tau must be a positive finite value."


def predicted_rmst_to_risk(predicted_rmst: Value) -> Value:
    """A risk score from predicted restricted mean times: the shorter the time, the higher the risk."""
    return -predicted_rmst.cast("float64")


def rmse(y_true: Value, y_pred: Value) -> Value:
    """The root mean squared error over the pairs in which both are finite; NULL if there are none."""
    y_true, y_pred = y_true.cast("float64"), y_pred.cast("float64")
    error = y_true - y_pred
    return (error * error).mean(where=is_finite(y_true) & is_finite(y_pred)).sqrt()


def normalized_rmse(y_true: Value, y_pred: Value, tau: Number) -> Value:
    """`rmse` as a share of the horizon `tau`."""
    if is_between(tau, 0, math.inf, ends=False) is False:
        raise InputError(TAU_MUST_BE_POSITIVE, "invalid_horizon")
    return rmse(y_true, y_pred) / double(tau)
