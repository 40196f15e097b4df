"""The columns shared by every metric that gives one number per horizon, so that results stack."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.conventions import convention_check, rule_of
from survsql.declaration import Metric
from survsql.engine.joins import join
from survsql.engine.normal import two_sided_p
from survsql.engine.series import Series, spread
from survsql.engine.steps import aggregate, branch, columns, step
from survsql.engine.values import (
    ONE,
    ZERO,
    Flag,
    all_of,
    any_of,
    choose,
    double,
    first_match,
    indicator,
    is_given,
    negate,
    null,
    ratio,
    text,
)
from survsql.estimators.estimate import Estimate, Note, Total
from survsql.estimators.intervals import INTERVAL_COLUMNS, Scale, level_checks, with_intervals, without_intervals
from survsql.estimators.planner import Plan, Reference, is_weighted
from survsql.inputs.cohort import Cohort
from survsql.inputs.predictions import MARGINAL_MODEL, Predictions
from survsql.inputs.problems import Check, joined, required
from survsql.inputs.target import Target
from survsql.results.rows import in_order, report

KEYS = ("model", "metric", "cause", "horizon")
MEASURED = ("estimate", *INTERVAL_COLUMNS)

_CONSTANT = -1
_NEEDS_TWO = "An integral needs at least two horizons. Give more, or use the Brier score."


@dataclass(frozen=True)
class Request:
    """One estimate for every group, model and horizon; or, if it `is_marginal`, for the marginal model alone."""

    metric: Metric
    estimate: Estimate
    is_wanted: Flag = True
    is_marginal: bool = False
    # An integral that was not asked for by name is left out if there is only one horizon.
    may_be_omitted: Flag = False


def estimates_table(
    cohort: Cohort,
    target: Target,
    predictions: Predictions,
    requests: Sequence[Request],
    conf_level: Any,
    *,
    reference: Reference | None = None,
    checks: Sequence[Check] = (),
) -> Table:
    """With a `reference`, the rows are paired differences, and have a `p_value`."""
    if len(predictions.fixed_times or ()) == 1:
        requests = [x for x in requests if not (x.estimate.is_integrated and x.may_be_omitted is True)]
        required(not any(x.estimate.is_integrated for x in requests), _NEEDS_TWO, "invalid_horizon")
    checks = [*checks, *level_checks(conf_level), *(check for x in requests for check in x.estimate.checks)]
    for family in dict.fromkeys(x.metric.family for x in requests):
        own = [all_of(x.is_wanted, is_weighted(x.estimate)) for x in requests if x.metric.family == family]
        checks.append(convention_check(cohort.convention, family, any_of(*own)))
    rule = rule_of(cohort.convention, "rmst" if requests[0].metric.family == "rmst" else "brier")
    estimates = [(x.estimate, x.is_wanted) for x in requests]
    plan = Plan(cohort, target, predictions, rule, estimates, with_errors=is_given(conf_level), reference=reference)
    values = _values(plan, requests, reference)

    def with_errors() -> Table:
        errors = plan.standard_errors().rename(same_error="request")
        rows = join(values, errors, [*plan.cells.keys, "same_error"], cohort.dialect, how="left")
        if None in plan.same_error:
            rows = rows.mutate(std_error=ibis.ifelse(rows.same_error == _CONSTANT, ZERO, rows.std_error))
        scales = [_scale(x.metric, is_difference=reference is not None) for x in requests]
        return with_intervals(rows, conf_level, {x: [k for k, y in enumerate(scales) if y == x] for x in scales})

    values = branch(is_given(conf_level), with_errors, lambda: without_intervals(values))
    further, extras = requests[0].estimate.columns, list(requests[0].estimate.need_an_estimate)
    if reference is not None:
        values = values.mutate(z=ratio(values.estimate.abs(), values.std_error))
        values = step("test_statistics: Each difference in standard errors.", values)
        values, extras = values.mutate(p_value=two_sided_p(values.z)), ["p_value"]
    rows = report(
        plan.sample,
        values,
        slots=_slots(plan, requests, reference),
        on=[*plan.cells.slot_keys, "request"],
        keys=KEYS,
        measured=MEASURED,
        extras=extras,
        diagnostics=[name for name, x in further.items() if x is not None and name not in extras],
        checks=checks,
        reference=reference,
        late_faults=plan.late_faults,
    )
    if len(requests) == 1:
        rows = rows.mutate(metric=ibis.literal(requests[0].metric.name))
    if reference is not None:
        rows = rows.mutate(reference=text(reference.model)).relocate("reference", before="p_value")
    if further:
        shown = {
            name: double(indicator(rows.problem.isnull())) if x is None else rows[name] for name, x in further.items()
        }
        rows = rows.select(*rows.columns[: rows.columns.index("warning") + 1], **shown)
    return in_order(cohort, rows, KEYS)


def _values(plan: Plan, requests: Sequence[Request], reference: Reference | None) -> Table:
    """A row per lane and request, with `estimate`, and with `gap`, the problem if that is NULL."""
    cells, totals = plan.cells, plan.read(plan.totals)
    each: dict[str, Series] = {
        "request": [ibis.literal(k) for k in range(len(requests))],
        "same_error": [ibis.literal(_CONSTANT if k is None else k) for k in plan.same_error],
        "estimate": [x.estimate.value(totals) for x in requests],
        "gap": [_gap(x.estimate, totals) for x in requests],
    }
    if any(note.code is None for x in requests for note in x.estimate.notes):
        each["warning"] = [_warning(x.estimate, totals) for x in requests]
    further = {name: x for name, x in requests[0].estimate.columns.items() if x is not None}
    kept = columns(plan.totals, cells.keys) | {name: x.value(totals) for name, x in further.items()}
    rows = step("estimates: A row per lane and estimate.", spread(plan.totals, kept, each, cells.sample.dialect))

    if integrals := [k for k, x in enumerate(requests) if x.estimate.is_integrated]:
        rows = join(rows, cells.trapezoid, ["horizon"], cells.sample.dialect)
        is_integral = len(integrals) == len(requests) or rows.request.isin(integrals)
        rows = rows.mutate(
            horizon=choose(is_integral, rows.last_horizon, rows.horizon),
            estimate=rows.estimate * choose(is_integral, rows.share, ONE),
        )
        notes = {name: rows[name].min() for name in ("gap", "warning") if name in each}
        whole = first_match([(rows.estimate.count() == rows.count(), rows.estimate.sum())], None)
        rows = aggregate(rows, [*cells.keys, "request", "same_error"], estimate=whole, **notes)
        rows = step("integrals: The same, with each integral summed under its last horizon.", rows)
    if reference is not None and reference.is_a_model is not False:
        beside = [*cells.sample.group_keys, "horizon", "request"]
        theirs = rows.estimate.max(where=rows.model == text(reference.model)).over(group_by=beside)
        rows = rows.mutate(estimate=rows.estimate - choose(reference.is_a_model, theirs, ZERO))
        rows = step("paired_estimates: Each estimate, less that of the reference model.", rows)
    return rows


def _message(note: Note, totals: Mapping[Total, Value]) -> Value:
    message = text(note.message if note.code is None else f"{note.code}: {note.message}")
    return (
        message
        if note.count is None
        else message.replace("{count}", note.count.value(totals).cast("int64").cast("string"))
    )


def _gap(estimate: Estimate, totals: Mapping[Total, Value]) -> Value:
    problems = [(note.applies.value(totals), _message(note, totals)) for note in estimate.notes if note.code]
    return first_match(problems, null("string"))


def _warning(estimate: Estimate, totals: Mapping[Total, Value]) -> Value:
    return joined([(note.applies.value(totals), _message(note, totals)) for note in estimate.notes if not note.code])


def _slots(plan: Plan, requests: Sequence[Request], reference: Reference | None) -> Table:
    """The rows that each group has, whether or not they have a value."""
    slots = plan.cells.slots
    each: dict[str, Series] = {
        "request": [ibis.literal(k) for k in range(len(requests))],
        "metric": [ibis.literal(x.metric.name) for x in requests],
    }
    flags: dict[str, list[Flag]] = {
        "is_integral": [x.estimate.is_integrated for x in requests],
        "is_marginal": [x.is_marginal for x in requests],
        "is_unwanted": [negate(x.is_wanted) for x in requests],
        "may_be_omitted": [all_of(x.estimate.is_integrated, x.may_be_omitted) for x in requests],
    }
    each |= {
        name: [ibis.literal(x) if isinstance(x, bool) else x for x in own]
        for name, own in flags.items()
        if any(x is not False for x in own)
    }
    ends = {
        "first_model": slots.model.min().over(),
        "first": slots.horizon.min().over(),
        "last": slots.horizon.max().over(),
    }
    slots = step("slot_ends: The models and horizons, with the first and the last.", slots.mutate(**ends))
    rows = step(
        "requested: A row per model, horizon and metric.",
        spread(slots, columns(slots, slots.columns), each, plan.sample.dialect),
    )
    unwanted = {
        "is_integral": rows.horizon != rows["last"],
        # The marginal model's values are worked out beside every model's, and read from the first.
        "is_marginal": rows.model != rows.first_model,
        "is_unwanted": True,
        "may_be_omitted": rows["first"] == rows["last"],
    }
    kept = [~all_of(rows[name], applies) for name, applies in unwanted.items() if name in each]
    if reference is not None:
        kept.append(rows.model != text(reference.model))
    rows = rows.filter(kept) if kept else rows
    when_absent = "no_evaluable_rows: No row's outcome is known at this horizon. Use an earlier one."
    is_integral = "is_integral" in each and rows.is_integral
    return rows.select(
        "model",
        "horizon",
        "t",
        "request",
        "metric",
        shown_model=choose("is_marginal" in each and rows.is_marginal, MARGINAL_MODEL, rows.model),
        spans_horizons=is_integral,
        when_absent=choose(
            all_of(is_integral, rows["first"] == rows["last"]), f"invalid_horizon: {_NEEDS_TWO}", text(when_absent)
        ),
    )


def _scale(metric: Metric, *, is_difference: bool) -> Scale:
    """The scale on which an interval is symmetric, so that it stays inside the metric's range."""
    if is_difference:
        return "bounded_difference" if metric.bounds == (0, 1) else "difference"
    scales: dict[Any, Scale] = {(0, 1): "logit", (0, math.inf): "log", (-math.inf, 1): "log_of_complement"}
    return scales.get(metric.bounds, "difference")
