"""Metrics as ibis tables. Building one runs no query."""

from collections.abc import Callable

from ibis import Table

from survsql.catalogue import METRICS
from survsql.estimators.regression import normalized_rmse, predicted_rmst_to_risk, rmse
from survsql.results.calls import public_function
from survsql.results.compiled import compiled

_FUNCTIONS = {name: compiled(public_function(metric)) for name, metric in METRICS.items()}
globals().update(_FUNCTIONS)
for _function in _FUNCTIONS.values():
    _function.__module__ = __name__  # This is where pickle looks for them.

__all__ = ["normalized_rmse", "predicted_rmst_to_risk", "rmse"]
__all__ += _FUNCTIONS


def __getattr__(name: str) -> Callable[..., Table]:
    """This tells type checkers what the metrics are, and a user which ones exist."""
    raise AttributeError(f"survsql.lazy has no {name!r}. It has: {', '.join(sorted(__all__))}.")
