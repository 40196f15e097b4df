"""Metrics for predicted restricted mean survival times.

The times and events are arrays. They may instead name columns of `data`, and of `train` if that is another table.
"""

import math
from functools import cache
from typing import Any, Unpack

import ibis
import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from survsql import lazy
from survsql.engine.templates import to_sql
from survsql.engine.values import is_between
from survsql.errors import InputError
from survsql.estimators.regression import TAU_MUST_BE_POSITIVE
from survsql.facade import embedded
from survsql.facade.arrays import as_numbers, check_same_order, pandas_index
from survsql.facade.call import Call, Options, tau_of
from survsql.facade.outcome import Outcome
from survsql.facade.predictions import Curve, curve
from survsql.facade.sample import Sample
from survsql.facade.surv import Surv


def ipcw_rmst_rmse(
    train_time: Any,
    train_event: Any,
    test_time: Any,
    test_event: Any,
    predicted_rmst: Any,
    tau: float,
    *,
    support_threshold: float = 1e-6,
    data: Any = None,
    **options: Unpack[Options],
) -> dict[str, float]:
    """The IPCW error of predicted means of min(T, tau), with G fitted on the training rows, and its diagnostics.

    `rmse` is NaN if a row that counts has a G of at most `support_threshold` or a prediction that is not finite.
    """
    _check_tau(tau)
    if not is_between(support_threshold, 0, math.inf, ends=False):
        raise InputError("support_threshold must be a positive finite value.")
    call, curves = _call((train_time, train_event), (test_time, test_event), predicted_rmst, data, options)
    result = call.table(
        "ipcw_rmst_rmse", curves, tau_of(tau), all_warnings=True, support_threshold=float(support_threshold)
    )
    return {
        name: float(result[name].to_numpy()[0])
        for name in result.column_names[result.column_names.index("warning") + 1 :]
    }


def uno_c_from_predicted_rmst(
    train_time: Any,
    train_event: Any,
    test_time: Any,
    test_event: Any,
    predicted_rmst: Any,
    *,
    tau: float | None = None,
    data: Any = None,
    **options: Unpack[Options],
) -> float:
    """Uno's C, where a shorter predicted time is a higher risk, with G fitted on the training rows."""
    call, curves = _call((train_time, train_event), (test_time, test_event), predicted_rmst, data, options)
    return call.number("uno_c_from_predicted_rmst", curves, tau_of(tau))


def predicted_rmst_to_risk(predicted_rmst: Any) -> NDArray[np.float64]:
    """A risk score of the same shape: the shorter the predicted time, the higher the risk."""
    values = as_numbers(predicted_rmst, "predicted_rmst")
    result = embedded.run(_sql("risk"), {"pairs": pa.table({"y_pred": values.reshape(-1)})})
    return np.array(result["value"].to_numpy()).reshape(values.shape)


def rmse(y_true: Any, y_pred: Any) -> float:
    """The root mean squared error over the pairs in which both are finite."""
    return _error("rmse", y_true, y_pred, 1.0)


def normalized_rmse(y_true: Any, y_pred: Any, tau: float) -> float:
    """`rmse` as a share of the horizon `tau`."""
    _check_tau(tau)
    return _error("normalized_rmse", y_true, y_pred, tau)


def _check_tau(tau: float) -> None:
    if not is_between(tau, 0, math.inf, ends=False):
        raise InputError(TAU_MUST_BE_POSITIVE, "invalid_horizon")


def _call(
    train: tuple[Any, Any], test: tuple[Any, Any], predicted: Any, data: Any, options: Options
) -> tuple[Call, dict[Any, Curve]]:
    if options.get("train") is not None and not isinstance(train[0], str):
        raise InputError("train_time and train_event are the training rows. Leave out train=, or name its columns.")
    fitted_on = options.pop("train", data)
    if isinstance(test[0], str):
        response: Any = Outcome.surv(*test)
    else:
        test, predicted = (_flat(test[0]), _flat(test[1])), _flat(predicted)
        if not len(test[0]) == len(test[1]) == len(predicted):
            raise InputError("test_time, test_event and predicted_rmst must have the same length.", "wrong_length")
        if not len(predicted):
            raise InputError("The test set must contain at least one observation.", "no_rows")
        response = Surv(*test)
    if isinstance(train[0], str):
        fitted = Sample(Outcome.surv(*train), fitted_on, "train")
    else:
        train = (_flat(train[0]), _flat(train[1]))
        if len(train[0]) != len(train[1]):
            raise InputError("train_time and train_event must have the same length.", "wrong_length")
        fitted = Sample(Surv(*train), None)
    call = Call(response, data, options, train=fitted)
    # Dropping the rows whose prediction is missing would hide what the diagnostics are there to report.
    call.sample.drops_missing = fitted.drops_missing = False
    return call, {None: curve(call.sample, predicted, (math.inf,), "predicted_rmst")}


def _flat(values: Any) -> Any:
    return values if np.ndim(values) == 1 else np.reshape(values, -1)


def _error(name: str, y_true: Any, y_pred: Any, tau: float) -> float:
    check_same_order(map(pandas_index, (y_true, y_pred)))
    true, predicted = as_numbers(y_true, "y_true"), as_numbers(y_pred, "y_pred")
    if true.shape != predicted.shape:
        raise InputError(f"y_true and y_pred must have the same shape, but have {true.shape} and {predicted.shape}.")
    pairs = pa.table({"y_true": true.reshape(-1), "y_pred": predicted.reshape(-1)})
    value = embedded.run(_sql(name), {"pairs": pairs, "given": pa.table({"tau": [float(tau)]})})["value"][0].as_py()
    if value is None:
        raise InputError("No finite y_true/y_pred pairs are available.", "no_rows")
    return float(value)


@cache
def _sql(name: str) -> str:
    pairs = ibis.table({"y_true": "float32", "y_pred": "float32"}, name="pairs")
    if name == "risk":
        return to_sql(pairs.select(value=lazy.predicted_rmst_to_risk(pairs.y_pred)))
    if name == "rmse":
        return to_sql(pairs.aggregate(value=lazy.rmse(pairs.y_true, pairs.y_pred)))
    rows = pairs.cross_join(ibis.table({"tau": "float64"}, name="given"))
    return to_sql(rows.aggregate(value=lazy.normalized_rmse(rows.y_true, rows.y_pred, rows.tau.max())))
