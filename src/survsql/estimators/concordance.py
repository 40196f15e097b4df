"""Concordance of a score with the order of events, from pair sums."""

from collections.abc import Callable
from functools import cache, partial

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.pair_counts import count_pairs
from survsql.engine.pairs import PairSums
from survsql.engine.predicates import is_finite
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, branch, fork, step
from survsql.engine.values import INFINITY, ONE, Flag, any_of, choose, indicator, only_if, ratio
from survsql.estimators.cells import Cells
from survsql.estimators.estimate import Estimate
from survsql.estimators.lanes import Lanes
from survsql.inputs.problems import Check, first_problem
from survsql.inputs.target import CASE, CENSORED, COMPETING

ToRisk = Callable[[Value], Value]


def concordance(
    cells: Cells, metric: str, *, has_competing: bool, with_errors: Flag, to_risk: ToRisk | None = None
) -> Estimate:
    """Pairs weigh 1 if `cells` has no weights, and otherwise the inverse of their chance of being seen."""
    study = cells.study
    lanes = Lanes(cells)
    rows = _entries(cells, lanes, to_risk, has_competing=has_competing)
    keys = [*lanes.keys, *(["track"] if has_competing or cells.shares_case_times is not False else [])]
    summed = [*lanes.keys, "concordant", "comparable"]

    def counted(rows: Table) -> Table:
        if not (cells.have_one_slot and keys == ["horizon"] and study.dialect.has_framed_rank):
            return count_pairs(rows, lanes.keys, study.dialect)
        return cells.with_the_horizon(count_pairs(rows, [], study.dialect))

    pair_sums = partial(PairSums, lanes=keys, dialect=study.dialect, is_uneven=study.cohort.is_weighted)

    def weighted(rows: Table) -> Table:
        return pair_sums(rows, both_roles=False).totals().select(summed)

    def without_errors() -> Table:
        needs_sums = any_of(has_competing, study.cohort.is_weighted, cells.shares_case_times)
        return fork(rows, needs_sums, weighted, counted)

    both_roles = cache(lambda: pair_sums(rows, both_roles=True))
    pairs = branch(with_errors, lambda: both_roles().totals().select(summed), without_errors)
    sums = aggregate(pairs, lanes.keys, concordant=pairs.concordant.sum(), total=pairs.comparable.sum())
    sums = step("pair_sums", lanes.named(sums))
    unseen = Check(
        ~is_finite(sums.total),
        "beyond_follow_up",
        "An event comes after the training rows' follow-up has ended. Give a tau of at most {end}.",
    )
    values = sums.mutate(estimate=ratio(sums.concordant, sums.total).clip(0, 1), gap=first_problem([unseen], {}))
    values = step("concordance", values.filter(values.total != 0))

    def influence() -> Table:
        shares = join(both_roles().shares(), values.select(*lanes.keys, "total", "estimate"), lanes.keys, study.dialect)
        excess = (shares.concordant - shares.estimate * shares.comparable) / shares.total
        return step("pair_excess", lanes.named(aggregate(shares, [*lanes.keys, "subject"], r=excess.sum())))

    absent = "no_comparable_pairs: No event can be compared with a row that outlasts it. Use a later tau, or more rows."
    return Estimate(
        metric, values.select(*cells.keys, "estimate", "gap"), influence, is_ipcw_mean=False, when_absent=absent
    )


def _entries(cells: Cells, lanes: Lanes, to_risk: ToRisk | None, *, has_competing: bool) -> Table:
    """The rows for `engine.pairs`.

    A case meets those who outlast it on one track per stratum, because the pair's weight has the other row's
    G at the case's time. It meets earlier competing events on one more track, where time runs backwards.
    """
    study, rule = cells.study, cells.rule
    rows = cells.table
    in_time = choose(rule is not None and rule.tau_is_exclusive, rows.time < rows.t, rows.time <= rows.t)
    own_weight = ONE if rule is None else rows.exit_weight
    carried = [name for name in ("subject", "later") if name in rows.columns]
    strata = study.pooled_keys
    rows = rows.filter(rows.v > 0).select(
        *cells.keys,
        *strata,
        *carried,
        "code",
        "v",
        "p",
        time=ibis.ifelse(rows.time <= rows.t, rows.time, INFINITY),
        is_case=(rows.code == CASE) & in_time,
        weight=own_weight,
    )

    def in_every_stratum() -> Table:
        curve = cells.curve
        theirs = curve.select(*study.group_keys, "time", track=curve.stratum_id, track_weight=curve.event_weight)
        # Only cases find rows of the other strata; the rest keep their own track.
        keyed = rows.mutate(case_time=ibis.ifelse(rows.is_case, rows.time, -ONE))
        met = join(keyed, theirs.rename(case_time="time"), [*study.group_keys, "case_time"], study.dialect, how="left")
        met = met.mutate(track=met.track.coalesce(met.stratum_id), track_weight=met.track_weight.coalesce(ONE))
        return met.select(*rows.columns, "track", "track_weight", is_home=met.track == met.stratum_id)

    def in_own_stratum() -> Table:
        return rows.mutate(track=0, track_weight=rows.weight, is_home=True)

    rows = cells.step("pair_tracks", branch(cells.shares_case_times, in_every_stratum, in_own_stratum))
    as_case = only_if(rows.is_case, rows.v * rows.weight)
    entry = {
        "track": rows.track,
        "position": rows.time,
        "phase": indicator(rows.code == CENSORED).cast("int8"),
        "as_first": only_if(rows.is_case, as_case * rows.track_weight),
        "as_second": only_if(rows.is_home, rows.v),
    }
    if has_competing:
        is_competing = (rows.code == COMPETING) & (rows.time < INFINITY)
        backwards = {
            "track": ibis.literal(-1),
            "position": -rows.time,
            "phase": indicator(is_competing).cast("int8"),
            "as_first": as_case,
            "as_second": only_if(is_competing, rows.v * rows.weight),
        }
        directions = listed("is_backwards", ibis.literal([False, True]))
        rows = rows.cross_join(directions)
        rows = rows.filter(~rows.is_backwards | (rows.is_home & (rows.is_case | is_competing)))
        entry = {name: ibis.ifelse(rows.is_backwards, backwards[name], entry[name]) for name in entry}
    rows = rows.select(*cells.keys, *carried, score=to_risk(rows.p) if to_risk else rows.p, **entry)
    return cells.step("pair_entries", lanes.numbered(rows))
