"""How a metric is declared. Its signature, results, macro, command-line name and contract tests follow from that.

This is plain data, so that reading it doesn't load ibis.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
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
# Which rules for tied times apply. See `censoring.conventions`.
type Family = Literal["brier", "rank", "rmst", "accuracy", "weights"]
TAKE_TAU = ("score", "scores", "value_at_tau")


@dataclass(frozen=True, eq=False)
class Metric:
    title: str
    takes: Takes
    # From `Cells` to an `Estimate`; or, if the metric `is_table`, from a cohort to its whole result.
    definition: Callable[..., Any]
    is_table: bool = False
    better: Literal["lower", "higher"] | None = None
    # The range of `estimate`, for the metrics that have the shared result columns.
    bounds: tuple[float, float] | None = None
    # What a model scores if it predicts the same for everyone, where that is a constant.
    chance: float | None = None
    family: Family = "brier"
    # Its column holds predicted times, not risks or incidences.
    takes_times: bool = False
    has_intervals: bool = True
    uses_train: bool = True

    @property
    def name(self) -> str:
        return self.definition.__name__

    @property
    def own_options(self) -> dict[str, Any]:
        return dict(self.definition.__kwdefaults__ or {})

    @property
    def options(self) -> Mapping[str, Any]:
        """Its keyword options, with their defaults."""
        if self.is_table:
            return self.own_options
        cause: dict[str, Any] = {"cause": None} if self.takes_incidence else {}
        return cause | self.own_options | ({"conf_level": None} if self.has_intervals else {})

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

    @property
    def scores_curves(self) -> bool:
        """Whether it can be among the `metrics` of `score` and `compare`, which have one curve per model."""
        return not (self.is_table or self.takes_times or self.takes == "causes")


# By name. `survsql.catalogue` fills it, by importing every file of `metrics`.
DECLARED: dict[str, Metric] = {}


def metric[Definition: Callable[..., Any]](
    title: str, *, takes: Takes, **declared: Any
) -> Callable[[Definition], Definition]:
    """Declare a function from `Cells` to an `Estimate` as a metric. The keywords are the fields of `Metric`."""

    def register(definition: Definition) -> Definition:
        DECLARED[definition.__name__] = Metric(title, takes, definition, **declared)
        return definition

    return register


def table[Definition: Callable[..., Any]](
    title: str, *, takes: Takes, **declared: Any
) -> Callable[[Definition], Definition]:
    """Declare a function that builds a result table of its own."""
    return metric(title, takes=takes, is_table=True, **declared)
