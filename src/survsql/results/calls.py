"""A metric's public function: its signature, and how its arguments become predictions and a target."""

import inspect
import math
from collections.abc import Callable
from functools import cache
from typing import Any

from ibis import Table

from survsql.declaration import Metric
from survsql.engine.values import all_of, any_of, is_between, is_expression, negate
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.regression import TAU_MUST_BE_POSITIVE
from survsql.inputs.binding import at_times, bind_causes, bind_models
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.columns import is_column
from survsql.inputs.labels import NO_LABELS, one_label
from survsql.inputs.predictions import Kind, Predictions
from survsql.inputs.problems import required
from survsql.inputs.target import ONE_EVENT, Target
from survsql.results.estimates import Request, estimates_table

NEEDS_SURVIVAL = (
    "This metric scores survival curves, so mark them with survival=True, and name no cause. "
    "For incidence curves, use its `_incidence` twin."
)


@cache
def public_function(metric: Metric) -> Callable[..., Table]:
    """The function of that name in `survsql.lazy`, returning its expression before it is compiled."""
    if metric.is_table:
        return metric.definition
    signature = _signature(metric)

    def function(*arguments: Any, **keywords: Any) -> Table:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        return _result(metric, *bound.args, **bound.kwargs)

    function.__name__ = function.__qualname__ = metric.name
    function.__doc__, function.__signature__ = metric.definition.__doc__, signature  # type: ignore[attr-defined]
    return function


@cache
def by_position(metric: Metric) -> Callable[..., Table]:
    """The same, as `(cohort, predictions, horizons, **options)` for every metric. Curves hold their own horizons."""

    def apply(cohort: Cohort, predictions: Any, horizons: Any, **options: Any) -> Table:
        arguments = [predictions] if metric.takes_predictions else []
        if metric.takes in ("horizons", "optional_horizons", "value_at_tau"):
            arguments.append(horizons)
        return public_function(metric)(cohort, *arguments, **options)

    return apply


def _signature(metric: Metric) -> inspect.Signature:
    required, positional = inspect.Parameter.empty, inspect.Parameter.POSITIONAL_OR_KEYWORD
    column = "predicted_rmst" if metric.takes_times else "risk" if metric.takes == "score" else "incidence"
    arguments: dict[str, Any] = {"curves": required}
    if metric.takes == "marker":
        arguments = {"marker": required, "horizons": None}
    elif metric.takes in ("score", "value_at_tau"):
        arguments = {column: required, "tau": required if metric.kind == "mean_time" else None}
    parameters = [inspect.Parameter(x, positional, default=y) for x, y in {"cohort": required, **arguments}.items()]
    options = [inspect.Parameter(x, inspect.Parameter.KEYWORD_ONLY, default=y) for x, y in metric.options.items()]
    return inspect.Signature([*parameters, *options], return_annotation=Table)


def _result(
    metric: Metric,
    cohort: Cohort,
    given: Any,
    times: Any = None,
    *,
    cause: Any = None,
    conf_level: Any = None,
    **own: Any,
) -> Table:
    estimate = metric.definition(Cells(checked_cohort(cohort).dialect), **own)
    if metric.kind == "mean_time":
        is_positive = is_between(times, 0, math.inf, ends=False)
        estimate = estimate.requiring(required(is_positive, TAU_MUST_BE_POSITIVE, "invalid_horizon"))
    target, predictions = _bound(metric, cohort, given, None if is_expression(times) else times, cause)
    if metric.takes == "survival":
        required(target.is_pooled, NEEDS_SURVIVAL)
    return estimates_table(cohort, target, predictions, [Request(metric, estimate)], conf_level)


def _bound(metric: Metric, cohort: Cohort, given: Any, times: Any, cause: Any) -> tuple[Target, Predictions]:
    if metric.takes == "causes":
        predictions = bind_causes(cohort, given)
        return Target(predictions.causes, needs_every_cause=True, is_pooled=True), predictions
    if metric.takes == "score" or metric.takes_times:
        return ONE_EVENT, bind_models(cohort, at_times(given, times, "tau"), metric.kind, NO_LABELS)
    if metric.takes in ("marker", "value_at_tau"):
        argument = "horizons" if metric.takes == "marker" else "tau"
        if times is None and is_column(given):
            raise InputError(f"A single column needs the `{argument}` at which to score it.", "invalid_horizon")
        given = at_times(given, times, argument)
    return curves_for(cohort, given, cause, metric.kind)


def curves_for(cohort: Cohort, curves: Any, cause: Any, kind: Kind = "probability") -> tuple[Target, Predictions]:
    """Predictions for one cause. Survival curves are about any event, so they fit a named cause only if it is alone."""
    label = one_label(cause, "cause")
    predictions = bind_models(cohort, curves, kind, label)
    unnamed = negate(label.given)
    target = Target(
        label,
        needs_one_cause=any_of(
            all_of(label.given, predictions.is_survival), all_of(unnamed, negate(predictions.is_all_survival))
        ),
        is_pooled=all_of(unnamed, predictions.is_all_survival),
    )
    return target, predictions
