"""Several metrics of several models at once: which were asked for, and against which model they are compared."""

from dataclasses import replace
from typing import Any

import ibis

from survsql.declaration import DECLARED, Metric
from survsql.engine.values import Flag, all_of, any_of, is_expression, negate
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.estimate import Estimate
from survsql.estimators.planner import Reference
from survsql.inputs.cohort import Cohort
from survsql.inputs.predictions import MARGINAL_MODEL, Predictions
from survsql.inputs.problems import Check, required
from survsql.inputs.target import Target
from survsql.results.calls import NEEDS_SURVIVAL
from survsql.results.estimates import Request

STANDARD = (
    "brier_score_incidence",
    "integrated_brier_score_incidence",
    "ipa",
    "time_dependent_auc",
    "concordance_index_incidence",
)


def requested(cohort: Cohort, target: Target, names: Any) -> tuple[Target, list[Request], list[Check]]:
    """A request for each metric in `names`, the target that they need, and the checks on `names`."""
    known = sorted(name for name, metric in DECLARED.items() if metric.scores_curves)
    remedy = f"Name one or more of {', '.join(known)}. The others need other inputs than one curve per model."
    wanted: dict[str, Flag]
    if is_expression(names):
        listed, is_default = names.coalesce(ibis.literal(list(STANDARD))), names.isnull()
        wanted = {name: listed.contains(name) for name in known}
        unknown = listed.filter(lambda name: ~name.isin(known).coalesce(False))
        checks = [
            required(
                (listed.length() > 0) & (unknown.length() == 0),
                f"metrics has a name that can't be scored here. {remedy}",
            )
        ]
    else:
        is_default = names is None
        listed = STANDARD if is_default else [names] if isinstance(names, str) else list(names)
        if not listed or (unknown := [name for name in listed if name not in known]):
            raise InputError(
                f"metrics has {repr(unknown[0]) if listed else 'nothing'}, which can't be scored here. {remedy}"
            )
        wanted, checks = dict.fromkeys(listed, True), []

    def any_that_takes(kind: str) -> Flag:
        return any_of(*(flag for name, flag in wanted.items() if DECLARED[name].takes == kind))

    checks.append(required(any_of(negate(any_that_takes("survival")), target.is_pooled), NEEDS_SURVIVAL))
    needs_one = any_of(target.needs_one_cause, all_of(any_that_takes("score"), negate(target.is_pooled)))
    cells = Cells(cohort.dialect)
    requests = [
        Request(DECLARED[x], DECLARED[x].definition(cells), flag, may_be_omitted=is_default)
        for x, flag in wanted.items()
    ]
    return replace(target, needs_one_cause=needs_one), requests, checks


def under_marginal_model(cohort: Cohort, request: Request) -> Estimate:
    metric: Metric = request.metric
    if metric.chance is not None:
        return request.estimate.fixed_at(metric.chance)
    estimate: Estimate = metric.definition(Cells(cohort.dialect).marginal)
    return estimate


def checked_reference(predictions: Predictions, reference: Any, *, has_marginal: bool) -> Reference:
    """If the models' names come from the data, the query checks it."""
    name, names = reference if is_expression(reference) else str(reference), predictions.model_names
    is_marginal = all_of(has_marginal, name == MARGINAL_MODEL)
    message = "reference must name one of two or more models" + (f", or be {MARGINAL_MODEL!r}" if has_marginal else "")
    if names is not None and not is_marginal and (name not in names or len(names) < 2):
        raise InputError(f"{message}. It is {reference!r}, and the models are {', '.join(names)}.")
    return Reference(name, negate(is_marginal), f"{message}.")
