"""Calibration by quantile bins."""

from typing import Any

lazy import ibis
lazy from ibis import Table

from survsql.declaration import table
lazy from survsql.censoring.none import NoCensoring
lazy from survsql.engine.joins import join
lazy from survsql.engine.predicates import is_count
lazy from survsql.engine.steps import aggregate, branch, step
lazy from survsql.engine.values import (
    INFINITY,
    ONE,
    double,
    first_match,
    is_between,
    is_expression,
    is_given,
    null,
    only_if,
    ratio,
)
lazy from survsql.engine.windows import rank_sums
lazy from survsql.estimators.aalen_johansen import incidence, tally
lazy from survsql.estimators.cell_table import CellTable
lazy from survsql.estimators.intervals import INTERVAL_COLUMNS, level_checks, with_intervals, without_intervals
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.curves import Models
lazy from survsql.inputs.problems import Check, first_problem, required
lazy from survsql.inputs.sample import Sample
lazy from survsql.inputs.target import CASE, CENSORED
lazy from survsql.results.calls import curves_for
lazy from survsql.results.rows import in_order, report

MOST_BINS = 1000
_ALL_BINS = 0
_KEYS = ("model", "cause", "horizon", "bin")
_OVERALL = ("observed_to_expected", "observed_to_expected_low", "observed_to_expected_high")
_ENDS_EARLY = "This bin's follow-up ends before the horizon, so its last incidence is carried forward and may be low."


@table("Calibration by quantile bins", takes="incidence", uses_train=False)
def calibration(
    cohort: Cohort, curves: Models, *, cause: Any = None, bins: int = 10, conf_level: float | None = 0.95
) -> Table:
    """Among subjects with about the same prediction, is that the share who have the event?

    A row per quantile bin: `predicted` is its mean prediction, and `estimate` its Aalen-Johansen incidence. Equal
    predictions share a bin, so some bins may be absent. `observed_to_expected` is the ratio of the two over all bins.
    """
    sample = Sample(cohort, *curves_for(cohort, curves, cause), uses_train=False)
    message = f"bins must be a whole number from 1 to {MOST_BINS}."
    checks = [*level_checks(conf_level), required(is_between(bins, 1, MOST_BINS, ends=True), message)]
    checks.append(required(is_count(bins) if is_expression(bins) else bool(bins == int(bins)), message))
    cells = CellTable(sample, NoCensoring(sample))
    keys = [*cells.keys, "bin"]
    rows = _binned(cells, bins)

    means = aggregate(rows, keys, own_n=rows.count(), predicted=ratio((rows.v * rows.p).sum(), rows.v.sum()))
    tallies = tally(rows, [*keys, *sample.pooled_keys], rows.code == CASE, rows.code == CENSORED)
    at = cells.slots.select(*cells.slot_keys, time="t")

    def observed(with_error: bool) -> Table:
        found = incidence(tallies, at, keys, sample.pooled_keys, sample.dialect, with_error=with_error)
        return with_intervals(found, conf_level, {"logit": ()}) if with_error else without_intervals(found)

    found = branch(is_given(conf_level), lambda: observed(True), lambda: observed(False))
    values = step(
        "calibration: The mean prediction and the observed incidence in each bin.",
        join(
            step("bin_means: The mean prediction in each bin.", means),
            found.drop("time"),
            keys,
            sample.dialect,
            how="left",
        ),
    )

    def overall(column: str) -> Any:
        return ratio(values[column], values.predicted).max(where=values.bin == _ALL_BINS).over(group_by=cells.keys)

    empty = Check(values.estimate.isnull(), "no_weight", "Every row of this bin has weight 0. Use fewer bins.")
    values = values.mutate(
        **dict(zip(_OVERALL, map(overall, ("estimate", "conf_low", "conf_high")), strict=True)),
        own_n_events=values.n_events,
        gap=first_problem([empty], {}),
        warning=first_match([(values.ends_early, _ENDS_EARLY)], null("string")),
    )
    values = step("with_overall_ratio: The same, with observed over expected for all bins together.", values)
    rows = report(
        sample,
        values.filter(values.bin != _ALL_BINS),
        slots=cells.slots,
        on=cells.slot_keys,
        keys=_KEYS,
        measured=("predicted", "estimate", *INTERVAL_COLUMNS, *_OVERALL),
        checks=checks,
    )
    return in_order(cohort, rows, _KEYS)


def _binned(cells: CellTable, bins: int) -> Table:
    """Each cell twice: in its own bin, and in the one that holds everybody."""
    sample, lanes = cells.sample, cells.lanes
    rows = rank_sums(
        lanes.numbered(cells.table).mutate(one=ONE), sample.dialect, partition=lanes.keys, by="p", of=["one"]
    )
    rows = sample.with_totals(
        lanes.named(step("ranked_predictions: Each cell, with the number of lower predictions.", rows)), "n"
    )
    quantile = ibis.greatest(1, ratio(double(bins) * rows.one_below, rows.n - 1).ceil().coalesce(1)).cast("int64")
    rows = rows.select(
        *cells.keys,
        *sample.pooled_keys,
        "code",
        "v",
        # A product with a smaller prediction could underflow, which is an error on some engines.
        p=only_if(rows.p.abs() > double(1e-150), rows.p),
        time=ibis.ifelse(rows.time > rows.t, INFINITY, rows.time),
        bin=ibis.array([quantile, ibis.literal(_ALL_BINS, "int64")]).unnest(),
    )
    return step("binned: Each cell in its own bin, and in the bin of everybody.", rows)
