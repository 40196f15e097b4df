"""Checks on the set of statuses in the whole table, `train` included."""

from collections.abc import Callable

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import checksum
from survsql.engine.steps import aggregate, branch, stack, step
from survsql.engine.values import Flag, all_of, any_of, choose, negate
from survsql.inputs.cohort import Cohort, Outcomes
from survsql.inputs.labels import MOST_CAUSES, Status
from survsql.inputs.problems import Check
from survsql.inputs.target import Target, is_censored, status_faults

_MOST_LABELS_READ = 1000


def _all_rows(cohort: Cohort, columns: Callable[[Outcomes], dict[str, Value]]) -> Table:
    """One read of the scored and the training rows, with their `time`."""

    def read(source: Outcomes) -> Table:
        return source.table.select(**columns(source), time=source.time)

    train = cohort.train
    if train is None:
        return read(cohort.scored)
    return branch(cohort.has_train, lambda: stack([read(cohort.scored), read(train)]), lambda: read(cohort.scored))


def statuses_found(cohort: Cohort) -> Table:
    """The distinct statuses, with `n`, `label`, `is_censored` and `is_cause` (a valid status, and not censored)."""
    rows = _all_rows(cohort, lambda source: source.status.columns())
    keys = list(cohort.scored.status.columns())
    found = aggregate(rows, keys, n=rows.count(), mark=checksum(rows.time, cohort.dialect))
    found = step("distinct_statuses", found.limit(_MOST_LABELS_READ))
    status = Status.in_table(found)
    censored = is_censored(cohort, status)
    is_cause = negate(any_of(censored, *status_faults(cohort, status).values()))
    return step("statuses", found.mutate(label=status.shown, is_censored=censored, is_cause=is_cause))


def summarise(found: Table, cohort: Cohort, target: Target) -> Table:
    """One row, whatever the table holds."""
    status = Status.in_table(found)

    def count(where: Value | None = None) -> Value:
        return found.label.count(where=where) if status.word is None else found.label.lower().nunique(where=where)

    summary = found.aggregate(
        labels=found.label.collect(),
        n_labels=count(),
        n_causes=count(found.is_cause),
        n_wanted=count(found.is_cause & target.causes.holds(status)),
        n_censored_labels=found.count(where=found.is_censored),
        n_words=found.count(where=status.is_word),
        n_one_or_two=found.count(where=found.label.isin(["1", "2"])),
        n_zero=found.count(where=status.equals(0)),
        only_cause=found.label.min(where=found.is_cause),
        mark=found.mark.sum(),
    )
    if cohort.may_vary:
        again = _all_rows(cohort, lambda _: {})
        summary = summary.cross_join(again.aggregate(second_mark=checksum(again.time, cohort.dialect)))
    return step("status_summary", summary)


def label_checks(summary: Table, cohort: Cohort, target: Target) -> tuple[list[Check], list[Check]]:
    """The checks that go before the rows' own faults, and those that go after."""
    censored, declared, wanted = cohort.censored, cohort.causes, target.causes
    undeclared, has_words = negate(declared.given), summary.n_words > 0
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
    # A code for censored may go unused, unless 0 would then be taken for a cause.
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
            all_of(negate(censored.given), undeclared, summary.n_labels == 2, summary.n_one_or_two == 2),
            "ambiguous_status",
            "{status} has only 1 and 2. If 1 means censored, use status == 2 or censored=1. "
            "If both are causes and nobody was censored, use censored=0.",
        ),
        Check(
            all_of(censored.given, undeclared, summary.n_censored_labels == 0, is_suspect),
            "unknown_label",
            "No row of {status} is {censored}. It has: {labels}. Correct censored, or declare the causes.",
        ),
        Check(
            all_of(wanted.given, lacks_cause),
            "unknown_label",
            "Cause {cause} is not among the causes. {status} has: {labels}. Correct it, or declare it in causes.",
        ),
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
    return first, later
