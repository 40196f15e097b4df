"""Sums over ordered pairs of rows in O(n log n), with no all-pairs join.

The input has the `lanes` keys and five columns. Two rows of a lane form a pair when the second has a
greater (`position`, `phase`). The pair weighs the first's `as_first` times the second's `as_second`. It
is concordant when the first has the higher `score`, and half so when the scores are equal.
"""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value
from sqlglot import exp

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.running import running_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, step
from survsql.engine.values import ZERO, call, double, doubles, indicator, only_if

RADIX = 4
MOST_DIGITS = 24
# ibis can't spell `rank(ORDER BY x)`, but it can call a function of that unquoted name.
_ORDER_BY = exp.to_identifier("ORDER BY ", quoted=False)


def count_pairs(rows: Table, lanes: Sequence[str], dialect: Dialect) -> Table:
    """Rows whose `concordant` and `comparable` add up to the lane's, when every `as_second` is 1."""
    if not dialect.has_framed_rank:
        return PairSums(rows, lanes, dialect, both_roles=False).totals()
    keys = [rows[lane] for lane in lanes]
    later = ibis.rank().over(group_by=keys, order_by=[rows.position.desc(), rows.phase.desc()])
    # One narrow key is much quicker to rank than the two that it stands for.
    rows = step("later_rows", rows.select(*lanes, "as_first", "score", later=later.cast("int32")))
    keys = [rows[lane] for lane in lanes]

    def rank(*order: str) -> Value:
        return ibis.rank().over(group_by=keys, order_by=[rows[name] for name in order])

    no_higher = ibis.window(group_by=keys, order_by=[rows.score, rows.later], rows=(None, 0))
    by_position = call(_ORDER_BY, rows.later, returns="int32")
    counted = rows.select(
        *lanes,
        "as_first",
        "later",
        no_higher=call("rank", by_position, returns="int64", aggregate=True).over(no_higher) - 1,
        tied=rank("score", "later") - rank("score"),
    )
    counted = step("pair_counts", counted)
    return counted.filter(counted.later > 0).select(
        *lanes,
        concordant=counted.as_first * (counted.no_higher - counted.tied / 2),
        comparable=counted.as_first * counted.later,
    )


class PairSums:
    """Weighted pair sums, by one running sum per digit of the position's rank.

    Two different ranks first differ at exactly one digit. So, among rows that share the digits above
    it, a running sum in order of score meets each pair once.
    """

    def __init__(self, rows: Table, lanes: Sequence[str], dialect: Dialect, *, both_roles: bool) -> None:
        self.lanes, self.dialect, self.both_roles = list(lanes), dialect, both_roles
        self.ranked = step("ranked", join(rows, self._positions(rows), [*lanes, "position", "phase"], dialect))
        self.pieces = self._by_digit(self._points())

    def totals(self) -> Table:
        """Rows whose `concordant` and `comparable` add up to the lane's."""
        pieces = self.pieces
        return pieces.filter(pieces.later > 0).select(
            *self.lanes,
            concordant=pieces.as_first * (pieces.lower + only_if(pieces.unit == 1, pieces.later_tied / 2)),
            comparable=only_if(pieces.unit == 1, pieces.as_first * pieces.later),
        )

    def shares(self) -> Table:
        """The input's rows, with the `concordant` and `comparable` weight of their pairs in either role."""
        pieces, point = self.pieces, [*self.lanes, "rank", "score"]
        points = aggregate(
            pieces,
            point,
            lower=pieces.lower.sum() + pieces.later_tied.max() / 2,
            not_higher=pieces.not_higher.sum() - pieces.earlier_tied.max() / 2,
        )
        rows = join(self.ranked, step("point_sums", points), point, self.dialect)
        return rows.mutate(
            concordant=rows.as_first * rows.lower + rows.as_second * (rows.earlier - rows.not_higher),
            comparable=rows.as_first * rows.later + rows.as_second * rows.earlier,
        )

    def _positions(self, rows: Table) -> Table:
        """Rank the positions from the latest, stepping only where a pair can start: fewer ranks, fewer digits."""
        keys = [*self.lanes, "position", "phase"]
        at = step("at_position", aggregate(rows, keys, firsts=rows.as_first.sum(), seconds=rows.as_second.sum()))
        starts = double(indicator(at.firsts > 0))
        before, totals = {"rank": starts, "later": at.seconds}, {"top_rank": "rank"}
        if self.both_roles:
            before["later_firsts"], totals["all_firsts"] = at.firsts, "later_firsts"
        at = running_sums(
            at, self.dialect, partition=self.lanes, order=[-at.position, -at.phase], before=before, totals=totals
        )
        earlier = {"earlier": at.all_firsts - at.later_firsts - at.firsts} if self.both_roles else {}
        rank = at["rank"] + indicator(at.firsts > 0)
        return step("position_ranks", at.select(*keys, "later", "top_rank", rank=rank, **earlier))

    def _points(self) -> Table:
        """One row per rank and score, with the sums over equal scores."""
        rows = self.ranked
        points = aggregate(
            rows,
            [*self.lanes, "rank", "score"],
            as_first=rows.as_first.sum(),
            as_second=rows.as_second.sum(),
            # Within a rank, the rows that start pairs have the latest position.
            later=rows.later.min(),
            top_rank=rows.top_rank.max(),
        )
        points = step("points", points)
        before, totals = {"later_tied": points.as_second}, {}
        if self.both_roles:
            before["later_tied_firsts"], totals["tied_firsts"] = points.as_first, "later_tied_firsts"
        points = running_sums(
            points, self.dialect, partition=[*self.lanes, "score"], order=[points["rank"]], before=before, totals=totals
        )
        if self.both_roles:
            earlier_tied = points.tied_firsts - points.later_tied_firsts - points.as_first
            points = points.mutate(earlier_tied=earlier_tied).drop("tied_firsts", "later_tied_firsts")
        return step("tied_points", points)

    def _by_digit(self, points: Table) -> Table:
        units = listed("unit", doubles([RADIX**digit for digit in range(MOST_DIGITS)]))
        rows = points.cross_join(units)
        rows = rows.filter(rows.unit <= rows.top_rank)
        shifted = (rows["rank"] / rows.unit).floor()
        rows = step("digits", rows.mutate(digit=shifted % RADIX, upper_digits=shifted - shifted % RADIX))

        steps = range(1, RADIX)
        before = {f"seconds_{d}": only_if(rows.digit < d, rows.as_second) for d in steps}
        if self.both_roles:
            before |= {f"firsts_{d}": only_if(rows.digit >= d, rows.as_first) for d in steps}
        rows = running_sums(
            rows,
            self.dialect,
            partition=[*self.lanes, "unit", "upper_digits"],
            order=[rows.score, -rows["rank"]],
            before=before,
        )
        rows = step("digit_sums", rows)
        picked = {"lower": rows.digit.cases(*((d, rows[f"seconds_{d}"]) for d in steps), else_=ZERO)}
        if self.both_roles:
            picked["not_higher"] = rows.digit.cases(*((d - 1, rows[f"firsts_{d}"]) for d in steps), else_=ZERO)
        return step("pair_pieces", rows.mutate(**picked).drop(*before))
