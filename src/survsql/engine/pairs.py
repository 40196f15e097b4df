"""Sums over ordered pairs of rows in O(n log n), with no all-pairs join.

The input has the `lanes` keys and five columns. Two rows of a lane form a pair when the second has a
greater (`position`, `phase`). The pair weighs the first's `as_first` times the second's `as_second`. It
is concordant when the first has the higher `score`, and half so when the scores are equal.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.running import Terms, running_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, stack, step
from survsql.engine.values import INFINITY, ZERO, as_integer, count_if, double, indicator, only_if

RADIX = 4
MOST_DIGITS = 24
_STREAMS = 2


class PairSums:
    """Weighted pair sums, by one running sum per digit of the position's rank.

    Two different ranks first differ at exactly one digit. So, among rows that share the digits above
    it, a running sum in order of score meets each pair once.
    """

    def __init__(self, rows: Table, lanes: Sequence[str], dialect: Dialect, *, both_roles: bool) -> None:
        self._keys, self._dialect, self._both_roles = list(lanes), dialect, both_roles
        place = [*lanes, "position", "phase"]
        at = step("at_position", aggregate(rows, place, firsts=rows.as_first.sum(), seconds=rows.as_second.sum()))
        self._lanes = self._numbered_lanes(at)
        self._positions = self._ranked(join(at, self._lanes, lanes, dialect))
        rows = join(rows, self._positions.drop("firsts", "seconds"), place, dialect)
        rows = rows.mutate(
            first_units=_scaled(rows.as_first, rows.first_scale),
            second_units=_scaled(rows.as_second, rows.second_scale),
        )
        self._rows = step("ranked", rows)
        self._pieces = self._pieces_of(self._rows)

    def totals(self) -> Table:
        """Rows whose `concordant` and `comparable` add up to the lane's."""
        if self._both_roles:
            rows = self._with_sums
            won = rows.select("base", concordant=_finite(rows.as_first) * rows.lower)
        else:
            won = self._pieces.select("base", concordant=self._pieces.as_first * self._pieces.lower)
        met = self._positions.filter(self._positions.later > 0)
        both = stack(
            [won.mutate(comparable=ZERO), met.select("base", concordant=ZERO, comparable=met.firsts * met.later)]
        )
        sums = aggregate(both, ["base"], concordant=both.concordant.sum(), comparable=both.comparable.sum())
        sums = join(sums, self._lanes, ["base"], self._dialect)
        return sums.select(*self._keys, **{x: sums[x] / sums.second_scale for x in ("concordant", "comparable")})

    def shares(self) -> Table:
        """The input's rows, with the `concordant` and `comparable` weight of their pairs in either role."""
        rows = self._with_sums
        as_first, as_second = _finite(rows.as_first) / rows.second_scale, rows.as_second / rows.first_scale
        return rows.mutate(
            concordant=as_first * rows.lower + as_second * (rows.earlier - rows.not_higher),
            comparable=as_first * rows.later + as_second * rows.earlier,
        )

    @cached_property
    def _with_sums(self) -> Table:
        pieces, point = self._pieces, ["rank", "score"]
        sums = aggregate(pieces, point, lower=pieces.lower.sum(), not_higher=pieces.not_higher.sum())
        return step("pair_shares", join(self._rows, step("point_sums", sums), point, self._dialect))

    def _numbered_lanes(self, at: Table) -> Table:
        """`base` names a lane and leaves room for its ranks. The scales turn its weights into whole numbers."""
        lanes = aggregate(
            at,
            self._keys,
            top_rank=count_if(at.firsts > 0),
            all_firsts=_finite(at.firsts).sum(),
            all_seconds=_finite(at.seconds).sum(),
        )
        through = (lanes.top_rank + 1).sum().over(ibis.window(order_by=self._keys, rows=(None, 0)))
        lanes = lanes.select(
            *self._keys,
            "top_rank",
            "all_firsts",
            base=as_integer(through) - lanes.top_rank,
            first_scale=_scale_for(lanes.all_firsts),
            second_scale=_scale_for(lanes.all_seconds),
        )
        return step("lanes", lanes)

    def _ranked(self, at: Table) -> Table:
        """Rank the positions from the latest, stepping only where a pair can start: fewer ranks, fewer digits."""
        before = {"starts": double(indicator(at.firsts > 0)), "later": _scaled(at.seconds, at.second_scale)}
        if self._both_roles:
            before["later_firsts"] = _scaled(at.firsts, at.first_scale)
        at = self._running(at, "base", [-at.position, -at.phase], before)
        at = at.mutate(rank=at.base + at.starts.cast("int64") + indicator(at.firsts > 0))
        if self._both_roles:
            at = at.mutate(earlier=(at.all_firsts - _finite(at.firsts)) * at.first_scale - at.later_firsts)
        return step("position_ranks", at)

    def _pieces_of(self, rows: Table) -> Table:
        """Rows whose sums per rank and score are the later weight that is `lower`, and the earlier `not_higher`."""
        sums = {name: rows[name].sum() for name in ("first_units", "second_units")}
        points = aggregate(
            rows,
            ["rank", "score"],
            **sums,
            as_first=_finite(rows.as_first).sum(),
            base=rows.base.max(),
            top_rank=rows.top_rank.max(),
        )
        points = step("points", points)
        kept = ["base", "rank", "score", "as_first", "lower", *(["not_higher"] if self._both_roles else [])]
        # A stream runs on one thread.
        streams = _STREAMS if self._dialect.streams_windows else 1
        parts = [self._by_digit(points, range(first, MOST_DIGITS, streams)) for first in range(streams)]
        return step("pair_pieces", stack([part.select(kept) for part in (*parts, self._ties(points))]))

    def _ties(self, points: Table) -> Table:
        """Equal scores count half, where the digits count none of them as lower and all as not higher."""
        if self._dialect.streams_windows:
            # Its windows are slow on a million partitions of one row.
            scores = aggregate(points, ["base", "score"], n_tied=points.count())
            points = join(points, scores.filter(scores.n_tied > 1), ["base", "score"], self._dialect)
        before, totals = {"later_tied": points.second_units}, {}
        if self._both_roles:
            before["later_firsts"], totals["firsts"] = points.first_units, "later_firsts"
        rows = running_sums(
            points, self._dialect, partition=["base", "score"], order=[points["rank"]], before=before, totals=totals
        )
        if self._both_roles:
            rows = rows.mutate(not_higher=(rows.later_firsts + rows.first_units - rows.firsts) / 2)
        return step("ties", rows.mutate(lower=rows.later_tied / 2))

    def _by_digit(self, points: Table, digits: Sequence[int]) -> Table:
        levels = listed("level", ibis.literal(list(digits)))
        rows = points.cross_join(levels.mutate(unit=(double(RADIX) ** levels.level).cast("int64")))
        rows = rows.filter(rows.unit <= rows.top_rank)
        own = rows["rank"] - rows.base
        rows = rows.mutate(
            digit=((own / rows.unit).floor() % RADIX).cast("int8"),
            upper_digits=(rows["rank"] - own % (rows.unit * RADIX)) * MOST_DIGITS + rows.level,
        )
        rows = step("digits", rows)

        steps = range(1, RADIX)
        before = {f"seconds_{d}": only_if(rows.digit < d, rows.second_units) for d in steps}
        if self._both_roles:
            before |= {f"firsts_{d}": only_if(rows.digit >= d, rows.first_units) for d in steps}
        rows = step("digit_sums", self._running(rows, "upper_digits", [rows.score, -rows.digit], before))
        rows = rows.mutate(lower=rows.digit.cases(*((d, rows[f"seconds_{d}"]) for d in steps), else_=ZERO))
        if self._both_roles:
            rows = rows.mutate(not_higher=rows.digit.cases(*((d - 1, rows[f"firsts_{d}"]) for d in steps), else_=ZERO))
        return rows

    def _running(self, rows: Table, partition: str, order: Sequence[Value], before: Terms) -> Table:
        whole = dict.fromkeys(before, 1)
        return running_sums(rows, self._dialect, partition=[partition], order=order, before=before, scales=whole)


def _finite(weight: Value) -> Value:
    """An infinite weight shows in the total of the comparable pairs alone."""
    return only_if(weight < INFINITY, weight)


def _scale_for(total: Value) -> Value:
    """The power of 2 that takes `total` to about 2^61."""
    exponent = (total.clip(double(1e-250), double(1e250)).ln() / double(math.log(2))).ceil()
    return double(2) ** double(61 - exponent)


def _scaled(weight: Value, scale: Value) -> Value:
    return _finite(weight) * scale
