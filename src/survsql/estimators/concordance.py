"""The weight of the comparable and the concordant pairs, which every concordance is the ratio of."""

import ibis
from ibis import Table

from survsql.censoring.kaplan_meier import KaplanMeier
from survsql.engine.joins import join
from survsql.engine.pair_counts import count_pairs
from survsql.engine.pairs import Pairing, pair_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, branch, fork, step
from survsql.engine.strategy import counts_pairs
from survsql.engine.values import INFINITY, ONE, Flag, all_of, any_of, choose, only_if
from survsql.estimators.cell_table import CellTable
from survsql.estimators.cells import Pairs
from survsql.inputs.target import CASE, CENSORED, COMPETING

_OUTLASTED = Pairing("as_first", "as_second", other_is_later=True)
_AFTER_COMPETING = Pairing("as_case", "as_competing", other_is_later=False)
_ALL_STRATA = -1


class PairTable:
    def __init__(self, cells: CellTable, pairs: Pairs, *, with_errors: Flag) -> None:
        self._cells, self._pairs, self._with_errors = cells, pairs, with_errors
        self._has_tracks = all_of(pairs.is_weighted, cells.sample.cohort.is_stratified)
        self._keys = [*cells.lanes.keys, *([] if self._has_tracks is False else ["track"])]
        self._rows = self._entries(cells.table)
        self.shares = None if with_errors is False else self._shares()

    def totals(self) -> Table:
        """A row per lane, with `concordant` and `comparable`."""
        lanes, cohort = self._cells.lanes, self._cells.sample.cohort
        kept = [*lanes.keys, "concordant", "comparable"]
        can_count = counts_pairs(cohort.dialect) and not self._pairs.has_competing
        needs_sums = any_of(not can_count, cohort.is_weighted, self._has_tracks)

        def alone() -> Table:
            return fork(self._rows, needs_sums, lambda rows: self._sums(rows, None).select(kept), self._counted)

        # A macro holds every branch, so it gets a second one only where that is much quicker.
        with_shares = self._with_errors if can_count else self.shares is not None
        rows = branch(with_shares, lambda: self.shares.select(kept), alone)  # type: ignore[union-attr]
        sums = aggregate(rows, lanes.keys, concordant=rows.concordant.sum(), comparable=rows.comparable.sum())
        return step("pair_totals: The weight of each lane's concordant and comparable pairs.", lanes.named(sums))

    def _shares(self) -> Table:
        """A row per subject and lane, with half the weight of the pairs that it is in."""
        rows, keys = self._sums(self._rows, "subject"), [*self._cells.lanes.keys, "subject"]

        def over_tracks() -> Table:
            return aggregate(rows, keys, concordant=rows.concordant.sum(), comparable=rows.comparable.sum())

        rows = step("pair_sums: Half the weight of the pairs that each row is in.", rows)
        shares = branch(self._has_tracks, over_tracks, lambda: rows.select(*keys, "concordant", "comparable"))
        return step("pair_shares: The same per subject.", shares)

    def _sums(self, rows: Table, per: str | None) -> Table:
        cohort = self._cells.sample.cohort
        pairings = [_OUTLASTED, *[_AFTER_COMPETING] * self._pairs.has_competing]
        return pair_sums(rows, self._keys, pairings, cohort.dialect, per=per, is_uneven=cohort.is_weighted)

    def _counted(self, rows: Table) -> Table:
        cells, dialect = self._cells, self._cells.sample.dialect
        if cells.have_one_slot and self._keys == ["horizon"]:
            return cells.with_the_horizon(count_pairs(rows, [], dialect))
        return count_pairs(rows, cells.lanes.keys, dialect)

    def _entries(self, rows: Table) -> Table:
        """The rows for `engine.pairs`. At one time, competing events come first, then cases, then censorings."""
        cells, pairs = self._cells, self._pairs
        rule = cells.censoring.rule if pairs.is_weighted else None
        in_time = choose(rule is not None and rule.tau_is_exclusive, rows.time < rows.t, rows.time <= rows.t)
        is_case, has_left = (rows.code == CASE) & in_time, rows.time <= rows.t
        weight = ONE if rule is None else rows.exit_weight
        carried = [name for name in ("subject", "later") if name in rows.columns]
        rows = rows.filter(rows.v > 0).select(
            *cells.keys,
            *cells.sample.pooled_keys,
            *carried,
            score=-rows.p if pairs.lower_is_riskier else rows.p,
            position=ibis.ifelse(has_left, rows.time, INFINITY),
            phase=rows.code.cases((CENSORED, 1), *[(COMPETING, -1)] * pairs.has_competing, else_=0).cast("int8"),
            as_first=only_if(is_case, rows.v * weight * weight),
            as_second=rows.v,
            as_case=only_if(is_case, rows.v * weight),
            as_competing=only_if((rows.code == COMPETING) & has_left, rows.v * weight),
        )
        own = step("pair_entries: Each cell's weight on either side of a pair.", rows, is_stored=False)
        rows = branch(self._has_tracks, lambda: self._on_tracks(own), lambda: own.mutate(track=0), is_stored=False)
        return step("pair_lanes: The same, by lane.", cells.lanes.numbered(rows), is_stored=False)

    def _on_tracks(self, rows: Table) -> Table:
        """With strata, a pair's weight has the other row's G at the case's time. So each stratum gets a track, with
        its own rows and a copy of every case. Earlier competing events have their own G, and share one more track.
        """
        censoring, sample = self._cells.censoring, self._cells.sample
        assert isinstance(censoring, KaplanMeier)
        curve = censoring.curve
        theirs = curve.select(
            *sample.group_keys, case_time=curve.time, track=curve.stratum_id, other=curve.event_weight
        )
        keyed = rows.mutate(case_time=ibis.ifelse(rows.as_case > 0, rows.position, -ONE))
        met = join(keyed, theirs, [*sample.group_keys, "case_time"], sample.dialect, how="left")
        met = met.mutate(track=met.track.coalesce(met.stratum_id))
        met = met.mutate(
            as_first=only_if(met.as_case > 0, met.as_case * met.other),
            as_second=only_if(met.track == met.stratum_id, met.as_second),
            is_home=met.track == met.stratum_id,
        )
        if self._pairs.has_competing:
            met = met.cross_join(listed("is_shared", ibis.literal([False, True])))
            met = met.filter(~met.is_shared | (met.is_home & (met.as_case + met.as_competing > 0)))
            met = met.mutate(
                track=ibis.ifelse(met.is_shared, _ALL_STRATA, met.track),
                **{name: only_if(~met.is_shared, met[name]) for name in ("as_first", "as_second")},
                **{name: only_if(met.is_shared, met[name]) for name in ("as_case", "as_competing")},
            )
        return met.select(*rows.columns, "track")
