"""Score survival and competing-risks predictions inside the database that holds them."""

from collections.abc import Callable
from typing import Any

# Each name is imported when it is first used, so that `survsql --help` loads no heavy library.
lazy from survsql import lazy
lazy from survsql import plot as plot
lazy from survsql.catalogue import METRICS
lazy from survsql.datasets import load_dataset
lazy from survsql.engine.templates import to_sql
lazy from survsql.errors import FormulaError, InputError, NotEstimableWarning, SurvsqlWarning
lazy from survsql.facade.estimator import AalenJohansen
lazy from survsql.facade.metrics import (
    accuracy_in_time,
    brier_score,
    brier_score_incidence,
    concordance_index,
    concordance_index_incidence,
    concordance_index_ipcw,
    integrated_brier_score,
    integrated_brier_score_incidence,
    ipa,
    of_curves,
    time_dependent_auc,
)
lazy from survsql.facade.outcome import Outcome
lazy from survsql.facade.rmst import (
    ipcw_rmst_rmse,
    normalized_rmse,
    predicted_rmst_to_risk,
    rmse,
    uno_c_from_predicted_rmst,
)
lazy from survsql.facade.surv import Surv
lazy from survsql.facade.tables import (
    aalen_johansen,
    calibration,
    censoring_curve,
    compare,
    compare_concordance,
    ipcw_weights,
    score,
    threshold_metrics,
    weight_summary,
)
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.curves import Curves
lazy from survsql.inputs.dates import follow_up
lazy from survsql.macros.install import install

__version__ = "0.1.0"

# Charts are an extra, which `from survsql import *` must not need.
__all__ = [
    "AalenJohansen",
    "Cohort",
    "Curves",
    "FormulaError",
    "InputError",
    "NotEstimableWarning",
    "Outcome",
    "Surv",
    "SurvsqlWarning",
    "aalen_johansen",
    "accuracy_in_time",
    "brier_score",
    "brier_score_incidence",
    "calibration",
    "censoring_curve",
    "compare",
    "compare_concordance",
    "concordance_index",
    "concordance_index_incidence",
    "concordance_index_ipcw",
    "follow_up",
    "install",
    "integrated_brier_score",
    "integrated_brier_score_incidence",
    "ipa",
    "ipcw_rmst_rmse",
    "ipcw_weights",
    "lazy",
    "load_dataset",
    "normalized_rmse",
    "predicted_rmst_to_risk",
    "rmse",
    "score",
    "threshold_metrics",
    "time_dependent_auc",
    "to_sql",
    "uno_c_from_predicted_rmst",
    "weight_summary",
]


def __getattr__(name: str) -> Callable[..., Any]:
    """A metric of curves that has no signature of its own in `facade` gets the usual one."""
    if name not in METRICS or METRICS[name].is_table or METRICS[name].takes not in ("incidence", "marker"):
        raise AttributeError(f"module 'survsql' has no attribute {name!r}")
    return of_curves(name)
