"""Sums over ordered pairs of rows in O(n log n), with no all-pairs join.

The input has the `lanes` keys and five columns. Two rows of a lane form a pair when the second has a
greater (`position`, `phase`). The pair weighs the first's `as_first` times the second's `as_second`. It
is concordant when the first has the higher `score`, and half so when the scores are equal.
"""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.predicates import finite_or_zero
from survsql.engine.running import running_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, fork, stack, step, where
from survsql.engine.values import (
    ONE,
    ZERO,
    Flag,
    all_of,
    as_integer,
    choose,
    double,
    indicator,
    negate,
    only_if,
)

RADIX = 4
MOST_DIGITS = 24
_STREAMS = 2
_ROLES = ("first", "second")


class PairSums:
    """Weighted pair sums, by one running sum per digit of the position's rank.

    Two different ranks first differ at exactly one digit. So, among rows that share the digits above
    it, a running sum in order of score meets each pair once.
    """

    def __init__(
        self, rows: Table, lanes: Sequence[str], dialect: Dialect, *, both_roles: bool, is_uneven: Flag
    ) -> None:
        """`is_uneven` says that weights may differ by any factor, so that no one unit is fine enough for all."""
        self._lanes, self._dialect, self._both_roles = list(lanes), dialect, both_roles
        self._in_units = all_of(dialect.streams_windows, negate(is_uneven))
        # An infinite weight makes the total of its pairs infinite through `as_first`, and must stay out of the sums.
        rows = rows.mutate(**{f"{role}s": finite_or_zero(rows[f"as_{role}"]) for role in _ROLES})
        place = [*lanes, "position", "phase"]
        sums = {f"{role}s": rows[f"{role}s"].sum() for role in _ROLES}
        at = step("at_position", aggregate(rows, place, **sums, is_start=indicator(rows.as_first > 0).max()))
        # Sorting wants few keys, and a stream whole numbers. So a lane's ranks start from a `base` of its own, which
        # then stands for the lane, and its weights are counted in small units.
        self._bases = self._based(at) if dialect.streams_windows else None
        if self._bases is None:
            self._keys, at = self._lanes, at.mutate(base=0, first_scale=ONE, second_scale=ONE)
        else:
            self._keys, at = [], join(at, self._bases, lanes, dialect)
        rows = join(rows, self._ranked(at), place, dialect)
        self._rows = step("ranked", rows.mutate(**{f"{x}_units": rows[f"{x}s"] * rows[f"{x}_scale"] for x in _ROLES}))
        self._pieces = self._by_digit(self._with_ties(self._points()))

    def totals(self) -> Table:
        """Rows whose `concordant` and `comparable` add up to the lane's."""
        if self._both_roles and self._bases is not None:
            rows, is_first = self._with_sums, True
        else:
            rows, is_first = self._pieces, self._pieces.level == 0
        rows = rows.filter(rows.later > 0)
        terms = {"concordant": rows.as_first * rows.lower, "comparable": only_if(is_first, rows.as_first * rows.later)}
        if self._bases is None:
            return rows.select(*self._lanes, **terms)
        sums = aggregate(rows, ["base"], **{name: term.sum() for name, term in terms.items()})
        sums = join(sums, self._bases, ["base"], self._dialect)
        return sums.select(*self._lanes, **{name: sums[name] / sums.second_scale for name in terms})

    def shares(self) -> Table:
        """The input's rows, with the `concordant` and `comparable` weight of their pairs in either role."""
        rows = self._with_sums
        as_first, as_second = rows.firsts / rows.second_scale, rows.seconds / rows.first_scale
        return rows.mutate(
            concordant=as_first * rows.lower + as_second * (rows.earlier - rows.not_higher),
            comparable=as_first * rows.later + as_second * rows.earlier,
        )

    @cached_property
    def _with_sums(self) -> Table:
        pieces, point = self._pieces, [*self._keys, "rank", "score"]
        sums = aggregate(pieces, point, lower=pieces.lower.sum(), not_higher=pieces.not_higher.sum())
        return step("pair_shares", join(self._rows, step("point_sums", sums), point, self._dialect))

    def _based(self, at: Table) -> Table:
        sums = {role: at[f"{role}s"].sum() for role in _ROLES}
        lanes = aggregate(at, self._lanes, n_ranks=at.is_start.sum() + 1, **sums)
        through = lanes.n_ranks.sum().over(ibis.window(order_by=self._lanes, rows=(None, 0)))
        scales = {f"{role}_scale": choose(self._in_units, _scale_for(lanes[role]), ONE) for role in _ROLES}
        return step("bases", lanes.select(*self._lanes, base=as_integer(through - lanes.n_ranks), **scales))

    def _ranked(self, at: Table) -> Table:
        """Rank the positions from the latest, stepping only where a pair can start: fewer ranks, fewer digits."""

        def summed(at: Table, *, in_units: bool) -> Table:
            before, totals = (
                {"starts": double(at.is_start), "later": at.seconds * at.second_scale},
                {"top_rank": "starts"},
            )
            if self._both_roles:
                before["later_firsts"], totals["all_firsts"] = at.firsts * at.first_scale, "later_firsts"
            return running_sums(
                at,
                self._dialect,
                partition=self._keys or ["base"],
                order=[-at.position, -at.phase],
                before=before,
                totals=totals,
                scales=dict.fromkeys(before, 1) if in_units else None,
            )

        at = fork(at, self._in_units, partial(summed, in_units=True), partial(summed, in_units=False))
        found = {"rank": at.base + at.starts.cast("int64") + at.is_start}
        if self._both_roles:
            found["earlier"] = at.all_firsts - at.later_firsts - at.firsts * at.first_scale
        return step("position_ranks", at.mutate(**found))

    def _points(self) -> Table:
        """One row per rank and score."""
        rows = self._rows
        points = aggregate(
            rows,
            [*self._keys, "rank", "score"],
            **{name: rows[name].sum() for name in ("as_first", "first_units", "second_units")},
            **{name: rows[name].max() for name in ("base", "top_rank")},
            # Within a rank, the rows that start pairs have the latest position.
            later=rows.later.min(),
        )
        return step("points", points)

    def _with_ties(self, points: Table) -> Table:
        """Add the weight of the points with the same score that are later, and that are earlier."""
        equal, rows, dialect = [*(self._keys or ["base"]), "score"], points, self._dialect
        if dialect.streams_windows:
            # Its windows are slow on a million partitions of one row.
            scores = aggregate(points, equal, n_tied=points.count())
            rows = join(points, scores.filter(scores.n_tied > 1), equal, dialect)
        before, totals = {"later_tied": rows.second_units}, {}
        if self._both_roles:
            before["later_firsts"], totals["firsts"] = rows.first_units, "later_firsts"
        rows = running_sums(rows, dialect, partition=equal, order=[rows["rank"]], before=before, totals=totals)
        if self._both_roles:
            rows = rows.mutate(earlier_tied=rows.firsts - rows.later_firsts - rows.first_units)
        rows = step("tied_points", rows)
        if not dialect.streams_windows:
            return rows
        return step("points_with_ties", join(points, rows, ["rank", "score"], dialect, how="left"))

    def _by_digit(self, points: Table) -> Table:
        """Rows whose sums per point are the later weight that is `lower`, and the earlier that is `not_higher`."""
        # A stream runs on one thread.
        shares = [(range(first, MOST_DIGITS, _STREAMS), True) for first in range(_STREAMS)]
        parts = [
            self._at_levels(points, digits, applies, in_units=in_units)
            for digits, in_units in [*shares, (range(MOST_DIGITS), False)]
            if (applies := self._in_units if in_units else negate(self._in_units)) is not False
        ]
        return step("pair_pieces", stack(parts))

    def _at_levels(self, points: Table, digits: Sequence[int], applies: Flag, *, in_units: bool) -> Table:
        levels = where(listed("level", ibis.literal(list(digits))), applies)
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
        rows = running_sums(
            rows,
            self._dialect,
            partition=[*self._keys, "upper_digits"],
            order=[rows.score, -rows.digit],
            before=before,
            scales=dict.fromkeys(before, 1) if in_units else None,
        )
        rows = step("digit_sums", rows)

        def half(tied: str) -> Value:
            """The digits count no equal score as lower, and all as not higher. The first level corrects that."""
            return only_if(rows.level == 0, rows[tied].coalesce(ZERO) / 2) if 0 in digits else ZERO

        sums = {"lower": rows.digit.cases(*((d, rows[f"seconds_{d}"]) for d in steps), else_=ZERO) + half("later_tied")}
        if self._both_roles:
            picked = rows.digit.cases(*((d - 1, rows[f"firsts_{d}"]) for d in steps), else_=ZERO)
            sums["not_higher"] = picked - half("earlier_tied")
        return rows.mutate(**sums)


def _scale_for(total: Value) -> Value:
    """The power of 2 that takes `total` to about 2^61."""
    exponent = (ibis.greatest(total, ONE).ln() / double(math.log(2))).ceil()
    return double(2) ** double(61 - exponent)
