"""The list of metrics. Macros, command-line names and contract tests follow from it.

It is plain data, so that reading it doesn't load ibis.
"""

import importlib
import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

# What a metric takes after the cohort.
type Takes = Literal[
    "nothing",
    "horizons",
    "optional_horizons",
    "incidence",  # curves for one cause
    "survival",  # curves marked as survival
    "causes",  # curves for every cause
    "models",  # curves for one cause, by model
    "marker",  # curves, or a score and horizons
    "score",  # a column, and optionally tau
    "scores",  # columns by model, and optionally tau
    "value_at_tau",  # a column, and tau
]
TAKE_TAU = ("score", "scores", "value_at_tau")


@dataclass(frozen=True, eq=False)
class Metric:
    name: str
    title: str
    takes: Takes
    # Its own keyword options, with their defaults.
    options: Mapping[str, Any] = field(default_factory=dict)
    better: Literal["lower", "higher"] | None = None
    # The range of `estimate`, for the metrics that have the shared result columns.
    bounds: tuple[float, float] | None = None
    # Its column holds predicted times, not risks or incidences.
    takes_times: bool = False

    @property
    def function(self) -> Callable[..., Any]:
        """The function of the same name in `survsql.lazy`, returning its expression before it is compiled."""
        function: Callable[..., Any] = inspect.unwrap(getattr(importlib.import_module("survsql.lazy"), self.name))
        return function

    @property
    def takes_predictions(self) -> bool:
        return self.takes not in ("nothing", "horizons", "optional_horizons")

    @property
    def takes_incidence(self) -> bool:
        """Whether its predictions may be incidences, and so may be marked as survival instead."""
        return self.takes in ("incidence", "marker", "models", "value_at_tau") and not self.takes_times

    @property
    def kind(self) -> Literal["probability", "score", "mean_time"]:
        """Which checks its predictions get."""
        if self.takes in ("incidence", "survival", "causes", "models"):
            return "probability"
        return "mean_time" if self.takes_times and self.takes == "value_at_tau" else "score"

    @property
    def has_shared_columns(self) -> bool:
        """Whether its results stack with those of the other metrics that give one number per horizon."""
        return self.name == "score" or (self.bounds is not None and self.kind != "mean_time")

    def apply(self, cohort: Any, predictions: Any, horizons: Any, **options: Any) -> Any:
        """Call `function`. Predictions are curves that hold their own horizons, but tau is repeated for some."""
        if not self.takes_predictions:
            return self.function(cohort, *([] if self.takes == "nothing" else [horizons]), **options)
        if self.takes == "value_at_tau":
            options["tau"] = horizons
        return self.function(cohort, predictions, **options)


_UNIT = (0.0, 1.0)
_LEVEL: dict[str, Any] = {"conf_level": None}
_CAUSE: dict[str, Any] = {"cause": None}
_AT_95 = {"conf_level": 0.95}

METRICS = {
    metric.name: metric
    for metric in (
        Metric("score", "The standard metrics, with intervals", "models", _CAUSE | _AT_95),
        Metric("compare", "Paired differences between models", "models", _CAUSE | {"reference": "marginal"} | _AT_95),
        Metric("brier_score_incidence", "Brier score", "incidence", _CAUSE | _LEVEL, "lower", _UNIT),
        Metric("brier_score", "Brier score of survival", "survival", _LEVEL, "lower", _UNIT),
        Metric(
            "integrated_brier_score_incidence", "Integrated Brier score", "incidence", _CAUSE | _LEVEL, "lower", _UNIT
        ),
        Metric("integrated_brier_score", "Integrated Brier score of survival", "survival", _LEVEL, "lower", _UNIT),
        Metric("ipa", "Index of prediction accuracy", "incidence", _CAUSE | _LEVEL, "higher", (-math.inf, 1.0)),
        Metric("accuracy_in_time", "Accuracy", "causes", {"weighted": False}, "higher", _UNIT),
        Metric("time_dependent_auc", "AUC", "marker", _CAUSE | _LEVEL, "higher", _UNIT),
        Metric("concordance_index", "Harrell's C", "score", _LEVEL, "higher", _UNIT),
        Metric("concordance_index_ipcw", "Uno's C", "score", _LEVEL, "higher", _UNIT),
        Metric("concordance_index_incidence", "Wolbers' C", "value_at_tau", _CAUSE | _LEVEL, "higher", _UNIT),
        Metric(
            "uno_c_from_predicted_rmst", "Uno's C of predicted RMST", "score", _LEVEL, "higher", _UNIT, takes_times=True
        ),
        Metric(
            "ipcw_rmst_rmse",
            "RMST error",
            "value_at_tau",
            {"support_threshold": 1e-6} | _LEVEL,
            "lower",
            (0.0, math.inf),
            takes_times=True,
        ),
        Metric(
            "compare_concordance",
            "Paired differences in Uno's or Harrell's C",
            "scores",
            {"reference": None, "ipcw": True} | _AT_95,
        ),
        Metric("calibration", "Calibration by quantile bins", "incidence", _CAUSE | {"bins": 10} | _AT_95),
        Metric("threshold_metrics", "ROC and decision curves", "incidence", _CAUSE | {"thresholds": None}),
        Metric("aalen_johansen", "Observed cumulative incidence", "optional_horizons", _CAUSE | _LEVEL, None, _UNIT),
        Metric("censoring_curve", "Kaplan-Meier curve of censoring", "nothing"),
        Metric("ipcw_weights", "Each subject's censoring weights", "horizons"),
        Metric("weight_summary", "Follow-up and weight diagnostics", "horizons"),
    )
}
