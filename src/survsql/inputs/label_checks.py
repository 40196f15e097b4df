"""Checks on the set of statuses in the whole table, `train` included."""

from collections.abc import Callable

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import checksum
from survsql.engine.steps import aggregate, branch, stack, step
from survsql.engine.values import Flag, all_of, any_of, choose, negate
from survsql.inputs import undeclared
from survsql.inputs.cohort import Cohort, Outcomes
from survsql.inputs.labels import MOST_CAUSES, Status
from survsql.inputs.problems import Check
from survsql.inputs.target import Target, decoded, status_faults

_MOST_LABELS_READ = 1000


def _all_rows(cohort: Cohort, columns: Callable[[Outcomes], dict[str, Value]], limit: int | None = None) -> Table:
    """One read of the scored and the training rows, with their `time`."""

    def read(source: Outcomes) -> Table:
        rows = source.table.select(**columns(source), time=source.time)
        return rows if limit is None else rows.limit(limit)

    train = cohort.train
    if train is None:
        return read(cohort.scored)
    return branch(cohort.has_train, lambda: stack([read(cohort.scored), read(train)]), lambda: read(cohort.scored))


def statuses_found(cohort: Cohort) -> Table:
    """The distinct statuses, with `n`, `label`, `is_censored` and `is_cause` (a valid status, and not censored)."""
    rows = _all_rows(cohort, lambda source: source.recorded.columns())
    keys = list(cohort.scored.recorded.columns())
    found = aggregate(rows, keys, n=rows.count(), mark=checksum(rows.time, cohort.dialect))
    found = step(
        "distinct_statuses: Each spelling of a status, with its number of rows.", found.limit(_MOST_LABELS_READ)
    )
    if "status_word" in keys:
        spellings = {name: found[name].min() for name in keys}
        folded = Status.in_table(found).shown.lower().name("folded")
        found = step(
            "folded_statuses: The same, with spellings that differ in case as one.",
            found.aggregate(by=folded, **spellings, n=found.n.sum(), mark=found.mark.sum()),
        )
    found, status = decoded(cohort, found)
    is_cause = negate(any_of(found.is_censored, *status_faults(cohort, status).values()))
    return step(
        "statuses: Each status, and whether it is censored or a cause.",
        found.mutate(label=status.shown, is_cause=is_cause),
    )


def summarise(found: Table, cohort: Cohort, target: Target) -> Table:
    """One row, whatever the table holds."""
    is_wanted = ibis.coalesce(target.causes.holds(Status.in_table(found)), False)
    found = step(
        "wanted_statuses: The same, with whether each is a cause that is scored.", found.mutate(is_wanted=is_wanted)
    )
    status = Status.in_table(found)
    summary = found.aggregate(
        labels=found.label.collect(),
        n_causes=found.count(where=found.is_cause),
        n_wanted=found.count(where=found.is_cause & found.is_wanted),
        n_censored_labels=found.count(where=found.is_censored),
        n_words=found.count(where=status.is_word),
        n_zero=found.count(where=status.equals(0)),
        only_cause=found.label.min(where=found.is_cause),
        mark=found.mark.sum(),
        **({} if cohort.causes.given is True else undeclared.aggregates(found, cohort)),
    )
    if cohort.causes.given is not True:
        summary = _with_levels(summary, cohort)
    if cohort.may_vary:
        again = _all_rows(cohort, lambda _: {})
        summary = summary.cross_join(again.aggregate(second_mark=checksum(again.time, cohort.dialect)))
    return step("status_summary: One row on the statuses, for the checks.", summary)


def _with_levels(summary: Table, cohort: Cohort) -> Table:
    """Add `has_levels`: whether the status is a categorical or an ENUM, in `train` too."""
    flags = [side.has_levels for side in (cohort.scored, cohort.train) if side is not None]
    if any(flag is False for flag in flags) or all(flag is True for flag in flags):
        return summary.mutate(has_levels=all_of(*flags))
    rows = _all_rows(cohort, lambda source: {"has_levels": source.has_levels}, limit=1)
    return summary.cross_join(rows.aggregate(has_levels=rows.has_levels.all()))


def label_checks(summary: Table, cohort: Cohort, target: Target) -> tuple[list[Check], list[Check]]:
    """The checks that go before the rows' own faults, and those that go after."""
    censored, declared, wanted = cohort.censored, cohort.causes, target.causes
    is_undeclared, has_words = negate(declared.given), summary.n_words > 0
    first = [
        Check(
            all_of(negate(censored.given), has_words),
            "censored_not_given",
            "{status} is text, so say which label means censored. It has: {labels}.",
        )
    ]
    # A boolean or 0/1 status declares cause 1, even if no row has it.
    is_implicit: Flag = all_of(wanted.are_just_one, summary.n_causes == 0, ~has_words)
    lacks_cause = choose(
        declared.given, negate(wanted.within(declared)), all_of(summary.n_wanted < wanted.count, negate(is_implicit))
    )
    # Nobody need be censored, so censored=0 is fine with the codes 1 and 2. With censored=9, a 0 would be a cause.
    is_suspect = any_of(has_words, negate(censored.are_numbers), summary.n_zero > 0)
    n_causes = choose(declared.given, declared.count, summary.n_causes)
    later = [
        Check(
            summary.n_causes > MOST_CAUSES,
            "too_many_causes",
            f"{{status}} has over {MOST_CAUSES} causes. Is it the right column?",
        ),
        Check(
            cohort.may_vary and summary.mark != summary.second_mark,
            "unstable_rows",
            "The table gives other rows each time it is read, as a random sample does. Store it first.",
        ),
        Check(
            all_of(negate(censored.given), is_undeclared, summary.n_causes > 1, summary.n_zero == 0),
            "ambiguous_status",
            "{status} has no 0, only {labels}. If 1 means censored, use status == 2 or censored=1. "
            "If all are causes and nobody was censored, use censored=0.",
        ),
        Check(
            all_of(censored.given, is_undeclared, summary.n_censored_labels == 0, is_suspect),
            "unknown_label",
            "No row of {status} is {censored}. It has: {labels}. Correct censored, or declare the causes.",
        ),
        Check(
            all_of(wanted.given, lacks_cause),
            "unknown_label",
            "Cause {cause} is not among the causes. {status} has: {labels}. Correct it, or declare it in causes.",
        ),
        *([] if declared.given is True else [undeclared.check(summary, cohort)]),
        Check(
            all_of(target.needs_one_cause, n_causes > 1),
            "several_causes",
            "{status} has several causes. It has: {labels}. Where the metric takes a cause, name one and give its "
            "incidence, not survival. Or pool the causes on purpose, with a status such as `status != 0`.",
        ),
        Check(
            all_of(target.needs_every_cause, n_causes > choose(declared.given, wanted.count, summary.n_wanted)),
            "cause_without_prediction",
            "There are curves for {cause} only, but every cause needs one. {status} has: {labels}.",
        ),
    ]
    # With dates, a wrong `censored` makes open rows look like events that lack a date. Name the real mistake.
    return ([*first, *later], []) if cohort.has_dates else (first, later)
