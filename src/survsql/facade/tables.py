"""The functions that return a `pyarrow.Table`, with the columns of their namesakes in `survsql.lazy`.

They take what the array functions take, and `by`: column names, an array, or arrays by name.
"""

from collections.abc import Sequence
from typing import Any, Unpack

import numpy as np
import pyarrow as pa

from survsql.facade.call import Call, Options, tau_of, times_of
from survsql.facade.predictions import by_model


def _of_models(call: Call, metric: str, models: Any, times: Any, **options: Any) -> pa.Table:
    horizons = times_of(times)
    return call.table(metric, by_model(call.sample, models, horizons), horizons, **options)


def score(
    surv: Any,
    models: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    by: Any = None,
    conf_level: float | None = 0.95,
    metrics: Sequence[str] | None = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> pa.Table:
    """The standard metrics with intervals. `models` is one model's predictions, or a mapping of names to them."""
    call = Call(surv, data, options, by=by)
    return _of_models(
        call, "score", models, times, cause=cause, metrics=metrics, conf_level=conf_level, survival=survival
    )


def compare(
    surv: Any,
    models: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    reference: str = "marginal",
    by: Any = None,
    conf_level: float | None = 0.95,
    metrics: Sequence[str] | None = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> pa.Table:
    """Each model's metrics less those of `reference`, with intervals and p-values."""
    call = Call(surv, data, options, by=by)
    return _of_models(
        call,
        "compare",
        models,
        times,
        cause=cause,
        metrics=metrics,
        reference=reference,
        conf_level=conf_level,
        survival=survival,
    )


def compare_concordance(
    surv: Any,
    risks: Any,
    tau: float | None = None,
    *,
    data: Any = None,
    reference: str | None = None,
    ipcw: bool = True,
    by: Any = None,
    conf_level: float | None = 0.95,
    **options: Unpack[Options],
) -> pa.Table:
    """Each risk score's Uno's C, or Harrell's if not `ipcw`, less that of `reference`."""
    call, horizons = Call(surv, data, options, by=by), tau_of(tau)
    curves = by_model(call.sample, risks, horizons)
    return call.table(
        "compare_concordance", curves, horizons, reference=reference, ipcw=bool(ipcw), conf_level=conf_level
    )


def calibration(
    surv: Any,
    incidence_prob: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    bins: int = 10,
    by: Any = None,
    conf_level: float | None = 0.95,
    survival: bool = False,
    **options: Unpack[Options],
) -> pa.Table:
    """The mean prediction and the observed incidence in each quantile bin."""
    call = Call(surv, data, options, by=by)
    return _of_models(
        call, "calibration", incidence_prob, times, cause=cause, bins=bins, conf_level=conf_level, survival=survival
    )


def threshold_metrics(
    surv: Any,
    incidence_prob: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    thresholds: Sequence[float] | None = None,
    by: Any = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> pa.Table:
    """Sensitivity, specificity, predictive values and net benefit at each threshold."""
    call = Call(surv, data, options, by=by)
    return _of_models(
        call, "threshold_metrics", incidence_prob, times, cause=cause, thresholds=thresholds, survival=survival
    )


def aalen_johansen(
    surv: Any,
    times: Any = None,
    *,
    data: Any = None,
    cause: Any = None,
    by: Any = None,
    conf_level: float | None = None,
    **options: Unpack[Options],
) -> pa.Table:
    """The observed cumulative incidence, at `times` or at every observed time."""
    horizons = None if times is None else times_of(times)
    return Call(surv, data, options, by=by).table("aalen_johansen", None, horizons, cause=cause, conf_level=conf_level)


def censoring_curve(surv: Any, *, data: Any = None, by: Any = None, **options: Unpack[Options]) -> pa.Table:
    """The Kaplan-Meier curve of the censoring times."""
    return Call(surv, data, options, by=by).table("censoring_curve")


def ipcw_weights(
    surv: Any, times: Any, *, data: Any = None, by: Any = None, id: str | None = None, **options: Unpack[Options]
) -> pa.Table:
    """Each subject's weight at each time. Unless `id` names a column, rows in memory are identified by position."""
    call = Call(surv, data, options, by=by)
    if id is not None:
        call.id = call.sample.add(id, "id")
    elif not call.sample.stays_lazy:
        call.id = call.sample.add(np.arange(call.sample.n_rows), "row position")
    return call.table("ipcw_weights", None, times_of(times))


def weight_summary(surv: Any, times: Any, *, data: Any = None, by: Any = None, **options: Unpack[Options]) -> pa.Table:
    """How much follow-up there is at each time, and how uneven the weights are."""
    return Call(surv, data, options, by=by).table("weight_summary", None, times_of(times))
