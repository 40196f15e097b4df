"""Calibration by quantile bins."""

from typing import Any

import ibis
from ibis import Table

from survsql.engine.joins import join
from survsql.engine.predicates import is_count
from survsql.engine.steps import aggregate, branch, step
from survsql.engine.values import INFINITY, ONE, double, first_match, is_between, is_expression, is_given, null, ratio
from survsql.engine.windows import rank_sums
from survsql.estimators.aalen_johansen import incidence, tally
from survsql.estimators.cells import Cells
from survsql.estimators.intervals import INTERVAL_COLUMNS, with_intervals, without_intervals
from survsql.estimators.lanes import Lanes
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.problems import Check, first_problem
from survsql.inputs.target import CASE, CENSORED
from survsql.lazy._compiled import compiled
from survsql.lazy._report import in_order, report
from survsql.lazy._studies import curves_study

MOST_BINS = 1000
_ALL_BINS = 0
_KEYS = ("model", "cause", "horizon", "bin")
_OVERALL = ("observed_to_expected", "observed_to_expected_low", "observed_to_expected_high")
_ENDS_EARLY = "This bin's follow-up ends before the horizon, so its last incidence is carried forward and may be low."


@compiled
def calibration(
    cohort: Cohort, curves: Models, *, cause: Any = None, bins: int = 10, conf_level: float | None = 0.95
) -> Table:
    """Among subjects with about the same prediction, is that the share who have the event?

    A row per quantile bin: `predicted` is its mean prediction, and `estimate` its Aalen-Johansen incidence. Equal
    predictions share a bin, so some bins may be absent. `observed_to_expected` is the ratio of the two over all bins.
    """
    study = curves_study(cohort, curves, cause, conf_level, uses_train=False)
    message = f"bins must be a whole number from 1 to {MOST_BINS}."
    study.require(is_between(bins, 1, MOST_BINS, ends=True), message)
    study.require(is_count(bins) if is_expression(bins) else bool(bins == int(bins)), message)
    cells = Cells(study, None)
    keys = [*cells.keys, "bin"]
    rows = _binned(cells, bins)

    means = aggregate(rows, keys, own_n=rows.count(), predicted=ratio((rows.v * rows.p).sum(), rows.v.sum()))
    tallies = tally(rows, [*keys, *study.pooled_keys], rows.code == CASE, rows.code == CENSORED)
    at = cells.slots.select(*cells.slot_keys, time="t")

    def observed(with_error: bool) -> Table:
        found = incidence(tallies, at, keys, study.pooled_keys, study.dialect, with_error=with_error)
        return with_intervals(found, conf_level, {"logit": ()}) if with_error else without_intervals(found)

    found = branch(is_given(conf_level), lambda: observed(True), lambda: observed(False))
    values = step("calibration", join(step("bin_means", means), found.drop("time"), keys, study.dialect, how="left"))

    def overall(column: str) -> Any:
        return ratio(values[column], values.predicted).max(where=values.bin == _ALL_BINS).over(group_by=cells.keys)

    empty = Check(values.estimate.isnull(), "no_weight", "Every row of this bin has weight 0. Use fewer bins.")
    values = values.mutate(
        **dict(zip(_OVERALL, map(overall, ("estimate", "conf_low", "conf_high")), strict=True)),
        own_n_events=values.n_events,
        gap=first_problem([empty], {}),
        warning=first_match([(values.ends_early, _ENDS_EARLY)], null("string")),
    )
    values = step("with_overall_ratio", values)
    rows = report(
        study,
        values.filter(values.bin != _ALL_BINS),
        slots=cells.slots,
        on=cells.slot_keys,
        keys=_KEYS,
        measured=("predicted", "estimate", *INTERVAL_COLUMNS, *_OVERALL),
    )
    return in_order(cohort, rows, _KEYS)


def _binned(cells: Cells, bins: int) -> Table:
    """Each cell twice: in its own bin, and in the one that holds everybody."""
    study, lanes = cells.study, Lanes(cells)
    rows = rank_sums(
        lanes.numbered(cells.table).mutate(one=ONE), study.dialect, partition=lanes.keys, by="p", of=["one"]
    )
    rows = study.with_totals(lanes.named(step("ranked_predictions", rows)), "n")
    quantile = ibis.greatest(1, ratio(double(bins) * rows.one_below, rows.n - 1).ceil().coalesce(1)).cast("int64")
    rows = rows.select(
        *cells.keys,
        *study.pooled_keys,
        "code",
        "v",
        "p",
        time=ibis.ifelse(rows.time > rows.t, INFINITY, rows.time),
        bin=ibis.array([quantile, ibis.literal(_ALL_BINS, "int64")]).unnest(),
    )
    return step("binned", rows)
