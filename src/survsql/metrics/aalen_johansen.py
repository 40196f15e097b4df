"""The observed cumulative incidence."""

from collections.abc import Sequence
from typing import Any

lazy import ibis
lazy from ibis import Table

from survsql.declaration import table
lazy from survsql.engine.joins import join
lazy from survsql.engine.series import spread
lazy from survsql.engine.steps import aggregate, branch, stack, step
lazy from survsql.engine.values import is_given, null
lazy from survsql.estimators.aalen_johansen import incidence, tally
lazy from survsql.estimators.intervals import Scale, level_checks, with_intervals, without_intervals
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.labels import MOST_CAUSES, Labels, Status, one_label
lazy from survsql.inputs.predictions import MARGINAL_MODEL
lazy from survsql.inputs.sample import Sample
lazy from survsql.inputs.target import CENSORED, Target
lazy from survsql.results.estimates import KEYS, MEASURED
lazy from survsql.results.rows import in_order, report


@table("Observed cumulative incidence", takes="optional_horizons", bounds=(0, 1), uses_train=False)
def aalen_johansen(
    cohort: Cohort, horizons: Sequence[float] | None = None, *, cause: Any = None, conf_level: float | None = None
) -> Table:
    """What share of subjects has had each cause by each horizon, allowing for censoring and the other causes?

    Without `horizons`, at every observed time; without `cause`, for every cause. It describes the scored rows, so
    `train` has no effect. Standard errors are the infinitesimal jackknife's. Aalen and Johansen (1978).
    """
    return incidence_table(cohort, horizons, cause=cause, conf_level=conf_level, scale="logit", extras=())


def incidence_table(
    cohort: Cohort, horizons: Any, *, cause: Any, conf_level: Any, scale: Scale, extras: Sequence[str]
) -> Table:
    """`aalen_johansen`, with `extras` from the life table, such as `n_risk`."""

    def rows(horizons: Any) -> Table:
        sample = Sample(cohort, Target(one_label(cause, "cause")), horizons=horizons, uses_train=False)
        return _rows(sample, conf_level, scale, extras)

    return in_order(cohort, branch(is_given(horizons), lambda: rows(horizons), lambda: rows(None)), KEYS)


def _rows(sample: Sample, conf_level: Any, scale: Scale, extras: Sequence[str]) -> Table:
    source, groups = sample.cohort.scored, sample.group_keys
    checks, causes = level_checks(conf_level), _causes(sample)
    subjects = sample.valid(sample.subjects.outcomes(source, label=source.status.shown.lower()))
    rows = step("subjects_by_cause: A row per subject and cause.", subjects.cross_join(causes))
    is_case = (rows.label == rows.cause_label).coalesce(False)
    tallies = tally(rows, [*sample.stratum_keys, "cause"], is_case, rows.code == CENSORED)
    at = (tallies.select(*groups, "time") if sample.slots is None else sample.horizons.select(time="t")).distinct()

    def observed(with_error: bool) -> Table:
        found = incidence(tallies, at, [*groups, "cause"], sample.pooled_keys, sample.dialect, with_error=with_error)
        return with_intervals(found, conf_level, {scale: ()}) if with_error else without_intervals(found)

    values = branch(is_given(conf_level), lambda: observed(True), lambda: observed(False))
    slots, on = causes.select("cause"), ["cause"]
    if sample.slots is None:
        values = values.rename(horizon="time", own_n_events="n_events")
    else:
        values = values.rename(t="time", own_n_events="n_events")
        slots, on = slots.cross_join(sample.horizons), ["cause", "t"]
    slots = slots.mutate(model=ibis.literal(MARGINAL_MODEL), metric=ibis.literal("aalen_johansen"))
    return report(
        sample,
        values,
        slots=slots,
        on=on,
        keys=KEYS,
        measured=MEASURED,
        extras=extras,
        checks=checks,
        is_long=sample.slots is None,
    )


def _causes(sample: Sample) -> Table:
    """`cause`, as shown, and `cause_label`, the status in lower case; NULL for a cause with no events."""
    found = sample.statuses.filter(sample.statuses.is_cause)
    found = found.mutate(cause_label=found.label.lower())

    def named(labels: Labels) -> Table:
        names = labels.names()
        anchor = step("one_row: A single row.", ibis.literal(1).name("one").as_table())
        listed = spread(anchor, {}, {"cause": names, "place": ibis.range(1, names.length() + 1)}, sample.dialect)
        seen = found.select("cause_label", place=labels.position(Status.in_table(found))).distinct()
        return join(
            step("named_causes: The causes that were named.", listed), seen, ["place"], sample.dialect, how="left"
        ).drop("place")

    def observed() -> Table:
        seen = step(
            "causes_seen: The causes that the rows have.", aggregate(found, ["cause_label"], cause=found.label.min())
        )
        none = step("causes_counted: How many there are.", seen.aggregate(n_seen=seen.count()))
        none = none.filter(none.n_seen == 0).select(cause=ibis.literal("1"), cause_label=null("string"))
        return stack([none, seen])

    wanted, declared = sample.target.causes, sample.cohort.causes
    causes = branch(
        wanted.given, lambda: named(wanted), lambda: branch(declared.given, lambda: named(declared), observed)
    )
    # Too many are refused, and scoring them first would be slow. One stays, to carry the problem.
    counted = step(
        "causes_with_count: The causes, with their number.",
        causes.mutate(n_causes=causes.count().over(), first=causes.cause.min().over()),
    )
    kept = counted.filter((counted.n_causes <= MOST_CAUSES) | (counted.cause == counted["first"]))
    return step("causes: The causes to report.", kept.select(causes.columns))
