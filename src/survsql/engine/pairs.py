"""Weighted sums over pairs of rows in O(n log n), with no all-pairs join. docs/development.md derives them.

Rows pair up only within a lane, and are ordered in time by (`position`, `phase`). A pair is concordant when its case
has the higher `score`, and half so when the scores are equal.
"""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import as_lookup, join
from survsql.engine.predicates import finite_or_zero
from survsql.engine.running import running_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, columns, iterate, stack, step
from survsql.engine.values import ONE, ZERO, Flag, all_of, any_of, call, combine, double, indicator, negate, only_if

# Ranks are written in base 4, so each digit is two bits.
_BITS = 2
_MOST_DIGITS = 18
_RANK_BITS = _BITS * _MOST_DIGITS
_PLACE = ("position", "phase")
# DuckDB runs a sorted stream on one thread, so the rows are dealt out to this many.
_STREAMS = 2


@dataclass(frozen=True)
class Pairing:
    """A kind of pair. It weighs the column `case` of one row times the column `other` of a later or an earlier row."""

    case: str
    other: str
    other_is_later: bool


@dataclass(frozen=True)
class _Role:
    """One side of a pairing, as the row on that side sees it."""

    own: str
    partner: str
    partner_is_later: bool
    is_case: bool

    def concordant(self, rows: Table, lower: Value) -> Value:
        """A case wins against partners that score lower. For the other side, those are taken from all its pairs."""
        gain = rows[self.own] * lower
        return gain if self.is_case else -gain


def pair_sums(
    rows: Table,
    lanes: Sequence[str],
    pairings: Sequence[Pairing],
    dialect: Dialect,
    *,
    per: str | None,
    is_uneven: Flag,
) -> Table:
    """Rows with the `concordant` and `comparable` weight of pairs, which add up to the lane's.

    Args:
        per: A column that tells rows apart. If given, each gets half of every pair that it is in, on either side.
        is_uneven: Whether weights may differ by any factor, so that no one unit is fine enough to count them all in.
    """
    roles = [_Role(x.case, x.other, x.other_is_later, True) for x in pairings]
    if per is not None:
        roles += [_Role(x.other, x.case, not x.other_is_later, False) for x in pairings]
    own, times = [per] if per else [], _times(rows, lanes, roles, dialect)
    ranked = _ranked(rows, times, lanes, own, roles, dialect)
    if dialect.streams_windows:
        sums = _digit_by_digit(ranked.drop(*lanes), roles, dialect, is_uneven)
        # The loop carries as little as it can, since every round sorts all of it.
        names = as_lookup(times.select(*lanes, "lane", "scale").distinct(), dialect)
        sums = join(sums.mutate(lane=sums["rank"] >> _RANK_BITS), names, ["lane"], dialect)
        sums = sums.mutate(concordant=sums.concordant / sums.scale / sums.scale)
    else:
        sums = _all_digits_at_once(ranked, lanes, [*lanes, *own], roles, dialect)
    share = double(0.5) if per else ONE
    return sums.select(*lanes, *own, concordant=sums.concordant * share, comparable=sums.comparable * share)


def _weights(roles: Sequence[_Role]) -> list[str]:
    return list(dict.fromkeys(name for role in roles for name in (role.own, role.partner)))


def _times(rows: Table, lanes: Sequence[str], roles: Sequence[_Role], dialect: Dialect) -> Table:
    """A row per lane and time, with its `rank`, and the weight of `all` the partners that a row then has."""
    weights, place = _weights(roles), _PLACE
    is_case = indicator(any_of(*(rows[role.own] > 0 for role in roles if role.is_case)))
    # An infinite weight makes `comparable` infinite, and must stay out of the running sums.
    sums = {name: finite_or_zero(rows[name]).sum() for name in weights}
    times = aggregate(rows, [*lanes, *place], **sums, has_case=double(is_case.max()))
    times = step("pair_times: The weight that leaves at each time.", times)
    times = _partners(times, lanes, roles, dialect, "all", counts_cases=True)

    # The rank counts from the latest time, and steps only at a case: fewer ranks make fewer digits. If a case also
    # pairs with earlier rows, they need a rank of their own between two cases.
    stride = 1 if all(role.partner_is_later for role in roles if role.is_case) else 2
    rank = stride * times.later_cases + times.has_case
    # Those who outlast every case get the first digit 0 to themselves, so that they are done after one pass.
    n_digits = (ibis.greatest((stride * times.n_cases + double(0.5)) / 3, ONE).ln() / double(math.log(4))).ceil()
    # The power of 2 that takes the lane's whole weight to about 2^61.
    scale = double(2) ** double(61 - (ibis.greatest(times.total, ONE).ln() / double(math.log(2))).ceil())
    times = times.select(
        *lanes,
        *place,
        *(f"all_{k}" for k in range(len(roles))),
        rank=only_if(rank > 0, rank - 1 + double(4) ** double(n_digits)).cast("int64"),
        shift=(n_digits * _BITS).cast("int8"),
        scale=scale if dialect.streams_windows else ONE,
        lane=ibis.dense_rank().over(order_by=lanes) if dialect.streams_windows else 0,
    )
    return step("pair_ranks: Each time's rank, and the weight of the rows that it can pair with.", times)


def _ranked(
    rows: Table, times: Table, lanes: Sequence[str], own: Sequence[str], roles: Sequence[_Role], dialect: Dialect
) -> Table:
    """Each row with its rank, its weights times `scale`, and the sums that need no sort by score."""
    weights, tied = _weights(roles), as_lookup(_tied(rows, lanes, roles, dialect), dialect)
    rows = join(rows, as_lookup(times, dialect), [*lanes, *_PLACE], dialect)
    rows = join(rows, tied, [*lanes, "score", *_PLACE], dialect, how="left")

    comparable = [only_if(rows[f"all_{k}"] > 0, rows[role.own] * rows[f"all_{k}"]) for k, role in enumerate(roles)]
    rows = rows.mutate(comparable=combine(operator.add, comparable), **{x: finite_or_zero(rows[x]) for x in weights})
    # The digits count a later partner with an equal score as not lower, and an earlier one as lower.
    concordant = [
        role.concordant(rows, rows[f"tied_{k}"].coalesce(ZERO) / (2 if role.partner_is_later else -2))
        for k, role in enumerate(roles)
    ]
    concordant += [rows[role.own] * rows[f"all_{k}"] for k, role in enumerate(roles) if not role.is_case]
    return rows.select(
        **columns(rows, [*lanes, *own, "score", "shift", "comparable"]),
        **{name: rows[name] * rows.scale for name in weights},
        concordant=combine(operator.add, concordant) * rows.scale * rows.scale,
        # With the lane's number in front, one key tells the partitions of all lanes apart, and sorts sooner.
        rank=rows["rank"] + rows.lane * 2**_RANK_BITS,
    )


def _tied(rows: Table, lanes: Sequence[str], roles: Sequence[_Role], dialect: Dialect) -> Table:
    """The weight of the partners that have the same score."""
    weights, equal, place = _weights(roles), [*lanes, "score"], _PLACE
    if dialect.streams_windows:
        # Its windows are slow on a million partitions of one row.
        scores = aggregate(rows, equal, n_tied=rows.count())
        scores = step("tied_scores: The scores that several rows share.", scores.filter(scores.n_tied > 1))
        rows = join(rows, as_lookup(scores, dialect), equal, dialect)
    points = aggregate(rows, [*equal, *place], **{name: finite_or_zero(rows[name]).sum() for name in weights})
    points = _partners(
        step("tied_points: The weight at each such score and time.", points), equal, roles, dialect, "tied"
    )
    return points.select(*equal, *place, *(f"tied_{k}" for k in range(len(roles))))


def _partners(
    times: Table,
    within: Sequence[str],
    roles: Sequence[_Role],
    dialect: Dialect,
    name: str,
    *,
    counts_cases: bool = False,
) -> Table:
    """Add `name`_k, the weight of all partners in the k-th role. Each direction is summed apart, to keep a 0 exact."""
    for is_later in dict.fromkeys(role.partner_is_later for role in roles):
        before = {f"{name}_{k}": times[x.partner] for k, x in enumerate(roles) if x.partner_is_later == is_later}
        totals = {}
        if counts_cases and is_later:
            whole = combine(operator.add, [times[role.partner] for role in roles])
            before |= {"later_cases": times.has_case, "later_weight": whole}
            totals = {"n_cases": "later_cases", "total": "later_weight"}
        order = [-times.position, -times.phase] if is_later else [times.position, times.phase]
        times = running_sums(times, dialect, partition=within, order=order, before=before, totals=totals)
        times = step("partners: The weight that leaves later, or earlier, than each time.", times)
    return times


def _at_digit(rows: Table, lanes: Sequence[str], roles: Sequence[_Role], dialect: Dialect, *, in_units: bool) -> Table:
    """Add to `concordant` the pairs whose ranks first differ at this digit, by running sums in order of score.

    Whole numbers add up exactly, so `in_units` lets all the partitions share one stream.
    """
    digits = range(1, 2**_BITS)

    def term(role: _Role, digit: int) -> Value:
        return only_if(rows.digit < digit if role.partner_is_later else rows.digit >= digit, rows[role.partner])

    before = {f"lower_{k}_{digit}": term(role, digit) for k, role in enumerate(roles) for digit in digits}
    scales = dict.fromkeys(before, 1) if in_units else None
    order = [rows.score, -rows.digit]
    rows = running_sums(rows, dialect, partition=[*lanes, "upper_digits"], order=order, before=before, scales=scales)

    def lower(k: int, role: _Role) -> Value:
        own_digit = 0 if role.partner_is_later else 1
        return rows.digit.cases(*((digit - own_digit, rows[f"lower_{k}_{digit}"]) for digit in digits), else_=ZERO)

    gain = combine(operator.add, [role.concordant(rows, lower(k, role)) for k, role in enumerate(roles)])
    return rows.mutate(concordant=rows.concordant + gain)


def _digits(rows: Table) -> dict[str, Value]:
    shifted = rows["rank"] >> rows["shift"]
    return {"digit": (shifted % 2**_BITS).cast("int8"), "upper_digits": shifted >> _BITS << _BITS << rows["shift"]}


def _digit_by_digit(rows: Table, roles: Sequence[_Role], dialect: Dialect, is_uneven: Flag) -> Table:
    """The same rows go through one sort per digit, so memory does not grow with the number of digits."""

    def next_digit(previous: Table) -> Table:
        def part(stream: int | None) -> Table:
            # One filter each, since ibis would move rows that the parts share into a step outside the loop.
            key = call("hash", _digits(previous)["upper_digits"], returns="int64")
            is_own = is_uneven if stream is None else all_of(negate(is_uneven), key % _STREAMS == stream)
            rows = previous.filter(all_of(previous["shift"] >= 0, is_own))
            rows = rows.mutate(**_digits(rows))
            rows = _at_digit(rows, [], roles, dialect, in_units=stream is not None)
            return rows.mutate(
                shift=ibis.ifelse(rows["rank"] % 2**_RANK_BITS == 0, -1, rows["shift"] - _BITS).cast("int8")
            )

        streams = [*(() if is_uneven is True else range(_STREAMS)), *(() if is_uneven is False else [None])]
        return stack([part(stream).select(previous.columns) for stream in streams])

    rows = iterate(
        "pair_digits: The same rows, once for each digit of their rank, adding up their pairs.", rows, next_digit
    )
    return rows.filter(rows["shift"] < 0)


def _all_digits_at_once(
    rows: Table, lanes: Sequence[str], kept: Sequence[str], roles: Sequence[_Role], dialect: Dialect
) -> Table:
    """A copy of each row for each digit, for the engines that gain nothing from a loop."""
    rows = step("pair_rows: Each row with its rank, and its pairs of equal scores.", rows)
    rows = rows.cross_join(listed("level", ibis.literal(list(range(0, _MOST_DIGITS * _BITS, _BITS)))))
    is_first = rows.level == rows["shift"]
    rows = rows.filter(is_first | ((rows.level < rows["shift"]) & (rows["rank"] > 0)))
    once = {name: only_if(rows.level == rows["shift"], rows[name]) for name in ("concordant", "comparable")}
    rows = rows.mutate(**once, shift=rows.level.cast("int32"))
    rows = rows.mutate(**_digits(rows))
    rows = _at_digit(
        step("digits: A copy of each row for each digit of its rank.", rows),
        [*lanes, "shift"],
        roles,
        dialect,
        in_units=False,
    )
    rows = step("digit_sums: The pairs whose ranks first differ at that digit.", rows)
    return aggregate(rows, kept, concordant=rows.concordant.sum(), comparable=rows.comparable.sum())
