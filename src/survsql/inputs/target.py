"""Which events a metric is about, and what each status means."""

from dataclasses import dataclass, replace

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import is_count
from survsql.engine.steps import step
from survsql.engine.values import Flag, all_of, any_of, choose, first_match, negate
from survsql.inputs.cohort import Cohort
from survsql.inputs.faults import Fault
from survsql.inputs.labels import NO_LABELS, Labels, Status

CENSORED = 0
CASE = 1
COMPETING = -1


@dataclass(frozen=True)
class Target:
    # These get the codes 1, 2, ... With none, every event gets code 1.
    causes: Labels = NO_LABELS
    # Several causes in the data are refused, since they would be pooled silently.
    needs_one_cause: Flag = False
    # A cause in the data that is not among `causes` is refused.
    needs_every_cause: bool = False
    # Any event counts, on purpose.
    is_pooled: Flag = False


ONE_EVENT = Target(needs_one_cause=True)
ANY_EVENT = Target(is_pooled=True)


def is_censored(cohort: Cohort, status: Status) -> Flag:
    if status.is_censored is not None:
        return status.is_censored
    if cohort.censored.given is True:
        return cohort.censored.holds(status)
    return any_of(cohort.censored.holds(status), all_of(negate(cohort.censored.given), status.equals(0)))


def event_code(cohort: Cohort, target: Target, status: Status) -> Value:
    event = choose(target.causes.given, target.causes.position(status, otherwise=COMPETING), CASE)
    return first_match([(is_censored(cohort, status), CENSORED)], event).cast("int8")


def is_known(cohort: Cohort, status: Status) -> Flag:
    if status.is_known is not None:
        return status.is_known
    return any_of(is_censored(cohort, status), cohort.causes.holds(status))


def decoded(cohort: Cohort, table: Table) -> tuple[Table, Status]:
    """A step that compares the status in `table` with the labels, so that later steps need not do it again."""
    table = step(
        "censored_or_not: Each row, with whether its status means censored.",
        table.mutate(is_censored=is_censored(cohort, Status.in_table(table))),
        is_stored=False,
    )
    status = replace(Status.in_table(table), is_censored=table.is_censored)
    table = step(
        "decoded: The same, with whether that status is declared.",
        table.mutate(is_known=is_known(cohort, status)),
        is_stored=False,
    )
    return table, replace(Status.in_table(table), is_censored=table.is_censored, is_known=table.is_known)


def status_faults(cohort: Cohort, status: Status) -> dict[Fault, Flag]:
    known = is_known(cohort, status)
    number = status.number
    # A missing status has its own fault, which comes first.
    is_no_code = number is not None and ~is_count(number)
    if status.word is not None:
        is_no_code = all_of(is_no_code, status.word.isnull())
    return {
        Fault.MISSING_STATUS: status.is_missing,
        Fault.INVALID_STATUS: all_of(is_no_code, negate(known)),
        Fault.UNDECLARED_STATUS: all_of(cohort.causes.given, negate(known)),
    }
