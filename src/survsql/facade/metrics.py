"""The functions that return an array or a float.

`surv` is a `Surv`, an `Outcome` or a formula. Predictions are arrays, or the names of columns of `data`. Invalid input
raises `ValueError`; a value that is not estimable is NaN, with a warning. `Options` lists the further keywords.
`survival=True` says that the predictions are survival probabilities, not incidences.
"""

from collections.abc import Callable
from typing import Any, Unpack, cast

import numpy as np
from numpy.typing import NDArray

from survsql.catalogue import METRICS
from survsql.facade.call import Call, Options, tau_of, times_of
from survsql.facade.predictions import by_cause, curve


def _at_times(call: Call, metric: str, values: Any, times: Any, argument: str, **options: Any) -> NDArray[np.float64]:
    horizons = times_of(times, may_repeat=True)
    curves = {None: curve(call.sample, values, horizons, argument, may_be_fixed=argument == "marker")}
    return call.estimates(metric, curves, horizons, **options)


def _one_number(
    call: Call, metric: str, values: Any, horizons: tuple[float, ...], argument: str, **options: Any
) -> float:
    return call.number(metric, {None: curve(call.sample, values, horizons, argument)}, horizons, **options)


def brier_score_incidence(
    surv: Any,
    incidence_prob: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any,
    survival: bool = False,
    **options: Unpack[Options],
) -> NDArray[np.float64]:
    """The IPCW Brier score of `cause` at each of `times`, for incidences of shape (subjects, times)."""
    return _at_times(
        Call(surv, data, options),
        "brier_score_incidence",
        incidence_prob,
        times,
        "incidence_prob",
        cause=cause,
        survival=survival,
    )


def brier_score(
    surv: Any, survival_prob: Any, times: Any, *, data: Any = None, survival: bool = True, **options: Unpack[Options]
) -> NDArray[np.float64]:
    """The IPCW Brier score of survival probabilities, of shape (subjects, times). Any event counts."""
    return _at_times(Call(surv, data, options), "brier_score", survival_prob, times, "survival_prob", survival=survival)


def integrated_brier_score_incidence(
    surv: Any,
    incidence_prob: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> float:
    """The trapezoid of `brier_score_incidence` over `times`, divided by their span."""
    call = Call(surv, data, options)
    return _one_number(
        call,
        "integrated_brier_score_incidence",
        incidence_prob,
        times_of(times),
        "incidence_prob",
        cause=cause,
        survival=survival,
    )


def integrated_brier_score(
    surv: Any, survival_prob: Any, times: Any, *, data: Any = None, survival: bool = True, **options: Unpack[Options]
) -> float:
    """The trapezoid of `brier_score` over `times`, divided by their span."""
    call = Call(surv, data, options)
    return _one_number(
        call, "integrated_brier_score", survival_prob, times_of(times), "survival_prob", survival=survival
    )


def ipa(
    surv: Any,
    incidence_prob: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> NDArray[np.float64]:
    """The share of the marginal model's Brier score that the model removes, at each of `times`."""
    return _at_times(
        Call(surv, data, options), "ipa", incidence_prob, times, "incidence_prob", cause=cause, survival=survival
    )


def accuracy_in_time(
    surv: Any, incidence_probs: Any, times: Any, *, data: Any = None, weighted: bool = False, **options: Unpack[Options]
) -> NDArray[np.float64]:
    """How often the most likely outcome is the observed one, for incidences of shape (subjects, causes, times).

    The causes are in the response's order, with no survival slice. Rows censored by a time are left out, unless
    `weighted` corrects for them.
    """
    call, horizons = Call(surv, data, options), times_of(times, may_repeat=True)
    curves = by_cause(call.sample, incidence_probs, horizons, call.outcome.causes)
    return call.estimates("accuracy_in_time", curves, horizons, weighted=bool(weighted))


def time_dependent_auc(
    surv: Any,
    marker: Any,
    times: Any,
    *,
    data: Any = None,
    cause: Any = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> NDArray[np.float64]:
    """The AUC for having `cause` by each of `times`. `marker` has shape (subjects,) or (subjects, times)."""
    return _at_times(
        Call(surv, data, options), "time_dependent_auc", marker, times, "marker", cause=cause, survival=survival
    )


def concordance_index(
    surv: Any, risk: Any, tau: float | None = None, *, data: Any = None, **options: Unpack[Options]
) -> float:
    """Harrell's C of a risk score, for the events up to `tau`."""
    return _one_number(Call(surv, data, options), "concordance_index", risk, tau_of(tau), "risk")


def concordance_index_ipcw(
    surv: Any, risk: Any, tau: float | None = None, *, data: Any = None, **options: Unpack[Options]
) -> float:
    """Uno's C of a risk score, for the events up to `tau`."""
    return _one_number(Call(surv, data, options), "concordance_index_ipcw", risk, tau_of(tau), "risk")


def concordance_index_incidence(
    surv: Any,
    incidence: Any,
    tau: float,
    *,
    data: Any = None,
    cause: Any = None,
    survival: bool = False,
    **options: Unpack[Options],
) -> float:
    """Wolbers' C of the predicted incidence of `cause` at `tau`."""
    horizons = tau_of(np.nan if tau is None else tau)
    return _one_number(
        Call(surv, data, options),
        "concordance_index_incidence",
        incidence,
        horizons,
        "incidence",
        cause=cause,
        survival=survival,
    )


def of_curves(name: str) -> Callable[..., Any]:
    """The function for a metric that takes one cause's curves, and has one number per horizon."""

    def function(
        surv: Any,
        incidence_prob: Any,
        times: Any,
        *,
        data: Any = None,
        cause: Any = None,
        survival: bool = False,
        **options: Any,
    ) -> Any:
        own = {key: options.pop(key) for key in METRICS[name].own_options if key in options}
        call = Call(surv, data, cast(Options, options))
        return _at_times(call, name, incidence_prob, times, "incidence_prob", cause=cause, survival=survival, **own)

    return function
