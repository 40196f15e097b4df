"""The rule for statuses: where there are several causes, they must be declared.

A label such as "Late" or "[Not Available]" would otherwise count as a competing cause, and change every score.
"""

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.values import ZERO, all_of, any_of, as_integer, first_match, indicator, negate, null, part_of
from survsql.inputs.cohort import Cohort
from survsql.inputs.labels import Status
from survsql.inputs.problems import Check
from survsql.inputs.target import is_censored

_MOST_CHARACTERS = 2000
# How each language writes a list option: before the first label, between labels, and after the last.
_LISTS = {
    "python": ("{0}=[", ", ", "]"),
    "sql": ("{0} := [", ", ", "]"),
    "shell": ("--{0} ", " --{0} ", ""),
}
_QUOTED_QUOTE = {"python": "\\'", "sql": "''", "shell": "'\"'\"'"}


def aggregates(statuses: Table, cohort: Cohort) -> dict[str, Value]:
    """What `check` and `names` read, from the table of distinct statuses."""
    label, is_cause = statuses.label, statuses.is_cause
    code = first_match([(label.re_search("^[1-9][0-9]{0,2}$"), label.cast("int32"))], None)
    status = Status.in_table(statuses)
    text = label.replace("\\", "\\\\") if cohort.language == "python" else label
    quoted = first_match([(status.is_word, "'" + text.replace("'", _QUOTED_QUOTE[cohort.language]) + "'")], label)
    # The likeliest stray is the rarest label, unless that is the cause which was asked for.
    # With 19 digits each, these sort as text.
    rarity = as_integer(statuses.n) + (1 + indicator(statuses.is_wanted).cast("int64")) * 10**18
    return {
        "n_codes": code.count(where=is_cause),
        "last_code": code.max(where=is_cause),
        "counted_labels": (label + " (" + statuses.n.cast("string") + ")").collect(),
        "cause_labels": quoted.collect(where=is_cause),
        "censored_labels": quoted.collect(where=statuses.is_censored),
        "stray_label": part_of((rarity.cast("string") + quoted).min(where=is_cause), 20, _MOST_CHARACTERS),
    }


def check(summary: Table, cohort: Cohort) -> Check:
    zero = Status(ZERO, null("string") if cohort.language == "sql" else None)
    are_codes = all_of(
        is_censored(cohort, zero), summary.n_codes == summary.n_causes, summary.last_code == summary.n_causes
    )
    return Check(
        all_of(summary.n_causes > 1, negate(any_of(cohort.causes.given, summary.has_levels, are_codes))),
        "undeclared_causes",
        "{status} has several values that are not censored, so say what each one means. With their numbers of rows, "
        "it has: {counted}. If all the others end follow-up for good, give {as_causes} to declare them. "
        "If a subject with one of them is still at risk, add it to the censored ones, as in {as_censored}.",
    )


def names(rows: Table, cohort: Cohort) -> dict[str, Value]:
    """What the braces in the message stand for. The remedies can be pasted as they are."""

    def option(name: str, labels: Value) -> Value:
        before, between, after = (part.format(name) for part in _LISTS[cohort.language])
        return before + ibis.literal(between).join(labels) + after

    stray = ibis.array([rows.stray_label])
    texts = {
        "counted": ibis.literal(", ").join(rows.counted_labels.sort()),
        "as_causes": option("causes", rows.cause_labels.sort()),
        "as_censored": option("censored", (rows.censored_labels.sort() + stray).coalesce(stray)),
    }
    return {name: part_of(text, 1, _MOST_CHARACTERS) for name, text in texts.items()}
