"""Every check that applies to a row of results, in order of priority."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import whole_or_decimal_text
from survsql.engine.values import INFINITY, Text, all_of, is_expression, part_of, runs_elsewhere
from survsql.inputs import undeclared
from survsql.inputs.faults import Fault
from survsql.inputs.label_checks import label_checks
from survsql.inputs.problems import Check, first_problem, spell
from survsql.inputs.sample import Sample
from survsql.inputs.slots import slot_checks

_MOST_LABEL_CHARACTERS = 300


def names_in_messages(sample: Sample, rows: Table) -> dict[str, Text]:
    """What the braces in a message stand for. Users' own text is filled in last."""
    count = rows.n_faulty
    unit = ibis.ifelse(count == 1, " row", " rows") + ibis.ifelse(rows.is_in_train, " of train", "")
    names: dict[str, Text] = {"rows": count.cast("string") + unit, "end": whole_or_decimal_text(rows.end)}
    if "n_unmatched" in rows.columns:
        names["unmatched"] = rows.n_unmatched.cast("string")
    names |= sample.cohort.names | {"censored": sample.cohort.censored.shown, "cause": sample.target.causes.shown}
    if sample.predictions is not None:
        names["prediction"] = sample.predictions.name
    labels = part_of(ibis.literal(", ").join(rows.labels.sort()), 1, _MOST_LABEL_CHARACTERS)
    return names | {"labels": labels} | (undeclared.names(rows, sample.cohort) if "stray_label" in rows.columns else {})


def refusal(sample: Sample, rows: Table, names: dict[str, Text], checks: Sequence[Check]) -> Value:
    """Why the input can't be scored, or NULL."""
    first, later = label_checks(rows, sample.cohort, sample.target)
    engine = sample.dialect.name
    before_faults = [
        Check(
            runs_elsewhere(sample.dialect),
            "wrong_engine",
            f"This query was built for {engine} and runs on another engine. Build it with that engine's dialect.",
        ),
        *sample.cohort.argument_checks,
        *(sample.predictions.checks if sample.predictions else ()),
        *checks,
        *(slot_checks(rows) if "n_lists" in rows.columns else ()),
        Check(rows.n_given.isnull(), "no_rows", "There are no rows to score. Check the tables and their filters."),
        *first,
    ]
    if "n_unmatched" in rows.columns:
        message = "{unmatched} of the predictions' ids ({id}) have no outcome. Filter the predictions to the cohort."
        later.append(Check(rows.n_unmatched > 0, "unmatched_id", message))
    later.append(Check(rows.n == 0, "no_rows", "Every row of this group has a missing value, and was dropped."))

    fault = rows.fault.cases(*((each.number, spell(each.code, each.message, names)) for each in Fault))
    return ibis.coalesce(first_problem(before_faults, names), fault, first_problem(later, names))


def lack_of_support(sample: Sample, rows: Table, names: dict[str, Text]) -> Value:
    """Why valid input can't support an estimate, or NULL."""
    checks = [
        Check(
            all_of(sample.cohort.is_weighted is not False, rows.total == 0),
            "no_weight",
            "Every row of this group has weight 0. Give some a positive weight.",
        ),
        Check(
            all_of(is_expression(sample.has_train) or sample.has_train, rows.lacks_train),
            "absent_from_train",
            "train has no rows for this group, or for one of its strata. Add some, or use coarser groups.",
        ),
        Check(
            "t" in rows.columns and (rows.t > rows.end) & (rows.t < INFINITY),
            "beyond_follow_up",
            "Follow-up ends in censoring at {end}, so nobody is observed at this horizon. Use one of at most {end}.",
        ),
    ]
    return first_problem(checks, names)
