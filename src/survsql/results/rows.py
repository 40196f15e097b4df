"""The rows of a result: one for everything that was asked for, with a number or with the reason for none."""

from collections.abc import Sequence
from functools import partial

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join, join_many
from survsql.engine.steps import columns, step
from survsql.engine.values import INFINITY, all_of, any_of, as_integer, choose, double, first_match, negate, null, text
from survsql.errors import InputError
from survsql.estimators.planner import Reference
from survsql.inputs.cohort import Cohort
from survsql.inputs.faults import unpacked
from survsql.inputs.label_checks import summarise
from survsql.inputs.problems import Check, required, split_problem
from survsql.inputs.sample import Sample
from survsql.results.problems import lack_of_support, names_in_messages, refusal

COUNTS = ("n", "n_events", "n_dropped")
NOTES = ("problem_code", "problem", "warning")
_GROUP_COLUMNS = ("n_given", "n", "n_dropped", "total", "rise", "first_fault", "end", "lacks_train")
_CLASH = "The column {clash} has the name of a result column, so it can't be a group. Rename it."

FALLING = (
    "On average the predicted incidence falls with time, or the survival rises. "
    "Check that survival was not given for incidence, or the reverse."
)


def report(
    sample: Sample,
    values: Table,
    *,
    slots: Table | None,
    on: Sequence[str] = (),
    keys: Sequence[str],
    measured: Sequence[str],
    counts: Sequence[str] = COUNTS,
    extras: Sequence[str] = (),
    diagnostics: Sequence[str] = (),
    with_strata: bool = False,
    is_long: bool = False,
    checks: Sequence[Check] = (),
    reference: Reference | None = None,
    late_faults: Table | None = None,
) -> Table:
    """Each group at each of `slots`, with its `values`, which are matched `on` these columns.

    `measured` and `extras` are NULL on any problem, and `diagnostics` only when the input is refused. Besides
    those, `values` may have `gap`, a problem of the metric's own; `warning`; and `own_n` to replace the group's `n`.
    `is_long` says that there is a row per subject or per distinct time. `checks` are on the arguments, and
    `late_faults` are those of the predictions, if the sample did not screen them.
    """
    cohort = sample.cohort
    clash = cohort.clashing_name([*keys, *measured, *counts, *NOTES, *extras, *diagnostics], with_strata=with_strata)
    if isinstance(clash, str):
        raise InputError(_CLASH.format(clash=repr(clash)))
    checks, named = [*checks], {} if clash is None else {"clash": clash}
    if clash is not None:
        checks.append(required(clash.isnull(), _CLASH))
    has_reference = _has_reference(sample, reference)
    with_cases = "n_events" in counts and "own_n_events" not in values.columns
    grid = _grid(sample, slots, late_faults, has_reference, with_cases=with_cases)
    attach = join_many if is_long else partial(join, how="left")
    rows = step(
        "everything: Each row of the result, with its values.",
        attach(grid, values, [*sample.group_keys, *on], sample.dialect),
    )
    names = named | names_in_messages(sample, rows)
    if reference is not None and has_reference is not None:
        checks.append(required(rows.has_reference, reference.when_unknown))
    unsupported = [lack_of_support(sample, rows, names), *([rows.gap] if "gap" in rows.columns else [])]
    if "when_absent" in rows.columns:
        unsupported.append(first_match([(rows.estimate.isnull(), rows.when_absent)], null("string")))
    refused = refusal(sample, rows, names, checks)
    rows = step(
        "checked: The same, with its first problem.",
        rows.mutate(is_refused=refused.notnull(), found=ibis.coalesce(refused, *unsupported)),
    )

    problem = rows.found
    code, message = split_problem(problem, named | names_in_messages(sample, rows))

    def only_where(condition: Value, names: Sequence[str]) -> dict[str, Value]:
        return {name: first_match([(condition, rows[name])], None) for name in names}

    shown = dict(zip(cohort.by_names, columns(rows, sample.subjects.by_keys).values(), strict=True))
    if with_strata:
        shown |= zip(cohort.strata_names, columns(rows, sample.subjects.strata_keys).values(), strict=True)
    return rows.select(
        **shown,
        **{key: _key(sample, rows, key) for key in keys},
        **only_where(problem.isnull(), measured),
        **{name: _count(rows, name) for name in counts},
        problem_code=code,
        problem=message,
        warning=first_match([(problem.isnull(), _warning(sample, rows))], None),
        **only_where(problem.isnull(), extras),
        **only_where(~rows.is_refused, diagnostics),
    )


def in_order(cohort: Cohort, result: Table, keys: Sequence[str], *, with_strata: bool = False) -> Table:
    order = [*cohort.by_names, *(cohort.strata_names if with_strata else ()), *keys]
    return step("result: The result, with messages filled in.", result).order_by(order)


def _has_reference(sample: Sample, reference: Reference | None) -> Table | None:
    """One row, where the models' names come from the data and so could not be checked before."""
    if reference is None or sample.slots is None or sample.predictions is None or sample.predictions.model_names:
        return None
    slots = sample.slots.table
    found = slots.aggregate(n_its=slots.count(where=slots.model == text(reference.model)), n_slots=slots.count())
    found = step("reference_found: Whether the reference is among the models.", found)
    is_one_of_several = found.n_its.between(1, found.n_slots - 1)
    is_fine = any_of(found.n_slots == 0, negate(reference.is_a_model), is_one_of_several)
    return found.select(has_reference=is_fine)


def _grid(
    sample: Sample, slots: Table | None, late_faults: Table | None, has_reference: Table | None, *, with_cases: bool
) -> Table:
    """Left joins all the way, so that no group or slot vanishes, and an empty table still gets its one row."""
    dialect, groups = sample.dialect, sample.groups
    rows = groups.select(*sample.group_keys, *sample.subjects.by_keys, *_GROUP_COLUMNS)
    if late_faults is not None:
        rows = join(rows, late_faults, sample.group_keys, dialect, how="left")
        rows = rows.mutate(first_fault=ibis.least(rows.first_fault, rows.late_fault))
    rows = rows.mutate(**unpacked(rows))
    if slots is not None:
        rows = rows.cross_join(slots)
    if with_cases:
        rows = sample.with_cases(rows)

    whole_table = summarise(sample.statuses, sample.cohort, sample.target)
    summaries = [sample.slots and sample.slots.summary, sample.matching and sample.matching.unmatched()]
    for summary in (*summaries, has_reference):
        if summary is not None:
            whole_table = join(whole_table, summary, [], dialect)
    return step(
        "grid: The same, with the checks on the whole table.",
        join(whole_table, step("groups_by_slot: Each group at each model and horizon.", rows), [], dialect, how="left"),
    )


def _count(rows: Table, name: str) -> Value:
    """Which rows of a faulty group are sound is not always worked out, so `n` has them all, and `n_events` none."""
    count = as_integer(rows[f"own_{name}" if f"own_{name}" in rows.columns else name].coalesce(0))
    if name == "n_dropped":
        return count
    return ibis.ifelse(rows.fault.isnull(), count, as_integer(rows.n_given - rows.n_dropped) if name == "n" else 0)


def _key(sample: Sample, rows: Table, key: str) -> Value:
    if key == "cause" and key not in rows.columns:
        target = sample.target
        unnamed = choose(target.is_pooled, text("any"), rows.only_cause.coalesce("1"))
        return choose(all_of(target.causes.given, negate(target.is_pooled)), text(target.causes.shown), unnamed)
    if key == "horizon":
        has_none = any_of(rows.horizon == INFINITY, "spans_horizons" in rows.columns and rows.spans_horizons)
        return ibis.ifelse(has_none, null("float64"), rows.horizon)
    return rows.shown_model if key == "model" and "shown_model" in rows.columns else rows[key]


def _warning(sample: Sample, rows: Table) -> Value:
    own = rows.warning if "warning" in rows.columns else null("string")
    if sample.predictions is None:
        return own
    falling = first_match([(rows.rise < double(-1e-9) * rows.n, FALLING)], null("string"))
    return ibis.coalesce(falling + " " + own, falling, own) if "warning" in rows.columns else falling
