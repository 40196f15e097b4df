"""From a metric's arguments to the study that it scores."""

from typing import Any

from survsql.engine.values import Flag, all_of, any_of, negate
from survsql.errors import InputError
from survsql.estimators.cells import Terms
from survsql.estimators.sweep import Sweep, can_sweep
from survsql.inputs.binding import at_times, bind_models
from survsql.inputs.cohort import Cohort
from survsql.inputs.labels import NO_LABELS, one_label
from survsql.inputs.predictions import Kind
from survsql.inputs.study import Study
from survsql.inputs.target import ONE_EVENT, Target


def curves_study(
    cohort: Cohort,
    curves: Any,
    cause: Any,
    conf_level: Any = None,
    *,
    kind: Kind = "probability",
    uses_train: bool = True,
    is_summed: bool = False,
    only_terms: Terms | None = None,
) -> Study:
    """Predictions for one cause. Survival curves are about any event, so they fit a named cause only if it is alone.

    A metric whose estimate reads nothing but the weighted sums of some terms gives those as `only_terms`.
    """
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
    if only_terms is not None and conf_level is None and can_sweep(cohort, predictions):
        return Sweep(cohort, target, predictions, only_terms)
    is_summed |= only_terms is not None
    study = Study(
        cohort, target, predictions, uses_train=uses_train, needs_squares=conf_level is not None, is_summed=is_summed
    )
    study.require_level(conf_level)
    return study


def survival_study(cohort: Cohort, curves: Any, conf_level: Any, only_terms: Terms) -> Study:
    study = curves_study(cohort, curves, None, conf_level, only_terms=only_terms)
    if study.target.is_pooled is not True:
        raise InputError(
            "This metric scores survival curves, so mark them with survival=True. "
            "For incidence curves, use its `_incidence` twin."
        )
    return study


def one_event_study(
    cohort: Cohort, prediction: Any, tau: Any, conf_level: Any, kind: Kind, *, needs_curve: Flag = True
) -> Study:
    predictions = bind_models(cohort, at_times(prediction, tau, "tau"), kind, NO_LABELS)
    study = Study(
        cohort,
        ONE_EVENT,
        predictions,
        needs_squares=conf_level is not None and kind == "mean_time",
        needs_curve=needs_curve,
    )
    study.require_level(conf_level)
    return study
