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
from survsql.inputs.cohort import Cohort
from survsql.inputs.faults import unpacked
from survsql.inputs.label_checks import summarise
from survsql.inputs.problems import split_problem
from survsql.inputs.study import Study
from survsql.lazy._problems import lack_of_support, names_in_messages, refusal

COUNTS = ("n", "n_events", "n_dropped")
NOTES = ("problem_code", "problem", "warning")
_GROUP_COLUMNS = ("n_given", "n", "n_dropped", "total", "rise", "first_fault", "end", "lacks_train")

FALLING = (
    "On average the predicted incidence falls with time, or the survival rises. "
    "Check that survival was not given for incidence, or the reverse."
)


def report(
    study: Study,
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
) -> Table:
    """Each group at each of `slots`, with its `values`, which are matched `on` these columns.

    `measured` and `extras` are NULL on any problem, and `diagnostics` only when the input is refused. Besides
    those, `values` may have `gap`, a problem of the metric's own; `warning`; and `own_n` to replace the group's `n`.
    `is_long` says that there is a row per subject or per distinct time.
    """
    cohort = study.cohort
    _check_names(study, [*keys, *measured, *counts, *NOTES, *extras, *diagnostics], with_strata)
    grid = _grid(study, slots, with_cases="n_events" in counts and "own_n_events" not in values.columns)
    attach = join_many if is_long else partial(join, how="left")
    rows = step("everything", attach(grid, values, [*study.group_keys, *on], study.dialect))
    names = names_in_messages(study, rows)
    unsupported = [lack_of_support(study, rows, names), *([rows.gap] if "gap" in rows.columns else [])]
    if "when_absent" in rows.columns:
        unsupported.append(first_match([(rows.estimate.isnull(), rows.when_absent)], null("string")))
    refused = refusal(study, rows, names)
    rows = step("checked", rows.mutate(is_refused=refused.notnull(), found=ibis.coalesce(refused, *unsupported)))

    problem = rows.found
    code, message = split_problem(problem, names_in_messages(study, rows))

    def only_where(condition: Value, names: Sequence[str]) -> dict[str, Value]:
        return {name: first_match([(condition, rows[name])], None) for name in names}

    shown = dict(zip(cohort.by_names, columns(rows, study.subjects.by_keys).values(), strict=True))
    if with_strata:
        shown |= zip(cohort.strata_names, columns(rows, study.subjects.strata_keys).values(), strict=True)
    return rows.select(
        **shown,
        **{key: _key(study, rows, key) for key in keys},
        **only_where(problem.isnull(), measured),
        **{name: _count(rows, name) for name in counts},
        problem_code=code,
        problem=message,
        warning=first_match([(problem.isnull(), _warning(study, rows))], None),
        **only_where(problem.isnull(), extras),
        **only_where(~rows.is_refused, diagnostics),
    )


def in_order(cohort: Cohort, result: Table, keys: Sequence[str], *, with_strata: bool = False) -> Table:
    order = [*cohort.by_names, *(cohort.strata_names if with_strata else ()), *keys]
    return step("result", result).order_by(order)


def _check_names(study: Study, result_columns: Sequence[str], with_strata: bool) -> None:
    clash = study.cohort.clashing_name(result_columns, with_strata=with_strata)
    message = "The column {clash} has the name of a result column, so it can't be a group. Rename it."
    if isinstance(clash, str):
        raise InputError(message.format(clash=repr(clash)))
    if clash is not None:
        study.require(clash.isnull(), message)
        study.names["clash"] = clash


def _grid(study: Study, slots: Table | None, *, with_cases: bool) -> Table:
    """Left joins all the way, so that no group or slot vanishes, and an empty table still gets its one row."""
    dialect, groups = study.dialect, study.groups
    rows = groups.select(*study.group_keys, *study.subjects.by_keys, *_GROUP_COLUMNS)
    if study.screens_while_scoring:
        assert study.late_faults is not None
        rows = join(rows, study.late_faults, study.group_keys, dialect, how="left")
        rows = rows.mutate(first_fault=ibis.least(rows.first_fault, rows.late_fault))
    rows = rows.mutate(**unpacked(rows))
    if slots is not None:
        rows = rows.cross_join(slots)
    if with_cases:
        rows = study.with_cases(rows)

    whole_table = summarise(study.statuses, study.cohort, study.target)
    summaries = [study.slots and study.slots.summary, study.matching and study.matching.unmatched()]
    for summary in (*summaries, *(row for row, _ in study.table_checks)):
        if summary is not None:
            whole_table = join(whole_table, summary, [], dialect)
    return step("grid", join(whole_table, step("groups_by_slot", rows), [], dialect, how="left"))


def _count(rows: Table, name: str) -> Value:
    """Which rows of a faulty group are sound is not always worked out, so `n` has them all, and `n_events` none."""
    count = as_integer(rows[f"own_{name}" if f"own_{name}" in rows.columns else name].coalesce(0))
    if name == "n_dropped":
        return count
    return ibis.ifelse(rows.fault.isnull(), count, as_integer(rows.n_given - rows.n_dropped) if name == "n" else 0)


def _key(study: Study, rows: Table, key: str) -> Value:
    if key == "cause" and key not in rows.columns:
        target = study.target
        unnamed = choose(target.is_pooled, text("any"), rows.only_cause.coalesce("1"))
        return choose(all_of(target.causes.given, negate(target.is_pooled)), text(target.causes.shown), unnamed)
    if key == "horizon":
        has_none = any_of(rows.horizon == INFINITY, "spans_horizons" in rows.columns and rows.spans_horizons)
        return ibis.ifelse(has_none, null("float64"), rows.horizon)
    return rows[key]


def _warning(study: Study, rows: Table) -> Value:
    own = rows.warning if "warning" in rows.columns else null("string")
    if study.predictions is None:
        return own
    falling = first_match([(rows.rise < double(-1e-9) * rows.n, FALLING)], null("string"))
    return ibis.coalesce(falling + " " + own, falling, own) if "warning" in rows.columns else falling
