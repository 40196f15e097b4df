"""The sums of `engine.pairs` where every `as_second` is 1, from DuckDB's framed rank."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.running import running_sums
from survsql.engine.steps import stack, step
from survsql.engine.values import RANK_BY, ZERO, call, double, only_if, ratio

_MOST_BANDS = 256
_FEWEST_BANDS = 8
_ROWS_PER_CELL = 8


def count_pairs(rows: Table, lanes: Sequence[str], dialect: Dialect) -> Table:
    """Rows whose `concordant` and `comparable` add up to the lane's.

    If `rows` have `later`, the number of rows that each forms a pair with, they need not be sorted for it.
    """
    keys = [rows[lane] for lane in lanes]
    latest_first = [rows.position.desc(), rows.phase.desc()]
    is_known = "later" in rows.columns
    later = rows.later if is_known else ibis.rank().over(group_by=keys, order_by=latest_first)
    # One narrow key is much quicker to rank than the two that it stands for.
    rows = step(
        "later_rows: Each row, with the number of rows that outlast it.",
        rows.select(*lanes, "as_first", "score", later=later.cast("int32")),
        is_stored=not is_known,
    )
    if lanes:
        return _within(rows, lanes).select(*lanes, "concordant", "comparable")

    rows = _within(_in_bands(rows), ["band"])
    cells = rows.aggregate(
        by=[rows.band, only_if(rows.band > 0, rows.later).name("later")],
        n=double(rows.count()),
        **{name: rows[name].sum() for name in ("as_first", "concordant", "comparable")},
    )
    cells = step("band_cells: Pair counts per band of score and time.", cells)
    return stack([cells.select("concordant", "comparable"), _between_bands(cells, dialect)])


def _within(rows: Table, lanes: Sequence[str]) -> Table:
    keys = [rows[lane] for lane in lanes]

    def rank(*order: str) -> Value:
        return ibis.rank().over(group_by=keys, order_by=[rows[name] for name in order])

    no_higher = ibis.window(group_by=keys, order_by=[rows.score, rows.later], rows=(None, 0))
    rows = rows.mutate(
        no_higher=call(RANK_BY, rows.later, returns="int64", aggregate=True).over(no_higher) - 1,
        tied=rank("score", "later") - rank("score"),
    )
    rows = step("pair_counts: Each row, with how many of those that outlast it have no higher score.", rows)
    # A row that forms no pair may weigh infinitely much.
    rows = rows.mutate(as_first=only_if(rows.later > 0, rows.as_first))
    return rows.mutate(
        concordant=rows.as_first * (rows.no_higher - rows.tied / 2), comparable=rows.as_first * rows.later
    )


def _in_bands(rows: Table) -> Table:
    """Add a `band` that rises with the score from 1, or is 0 throughout if there are too many positions for a grid.

    A framed rank is twice as quick on partitions that fit the caches, and its tree can't spill to disk. The
    bands need not be even: any give the same counts.
    """
    score = rows.score.clip(double(-1e100), double(1e100))
    shape = rows.aggregate(
        mean=score.mean(),
        sd=score.std(),
        n_bands=ratio(rows.count(), rows.later.approx_nunique() * _ROWS_PER_CELL).clip(upper=_MOST_BANDS),
    )
    rows = rows.cross_join(step("score_shape: The mean and spread of the scores, to split them into bands.", shape))
    share = ((rows.score - rows["mean"]) / (rows.sd * 6) + 0.5).clip(0, 1)
    is_split = (rows.n_bands >= _FEWEST_BANDS) & (rows.sd > 0)
    band = ibis.ifelse(is_split, (share * rows.n_bands).cast("int16") + 1, 0).cast("int16")
    return step("bands: Each row, with its band of score.", rows.select("as_first", "score", "later", band=band))


def _between_bands(cells: Table, dialect: Dialect) -> Table:
    """Count the rows that are both in a lower band and later, on the full grid of bands and positions."""
    cells = cells.filter(cells.band > 0)
    grid = cells.select("band").distinct().cross_join(cells.select("later").distinct())
    grid = join(grid, cells, ["band", "later"], dialect, how="left")

    def along(rows: Table, order: str, within: str, **before: Value) -> Table:
        whole = dict.fromkeys(before, 1)
        return running_sums(rows, dialect, partition=[within], order=[rows[order]], before=before, scales=whole)

    grid = step(
        "later_in_band: The rows of each band that outlast each time.",
        along(grid, "later", "band", in_band=grid.n.coalesce(ZERO)),
    )
    grid = step(
        "later_in_lower_bands: The same, over all lower bands.", along(grid, "band", "later", lower=grid.in_band)
    )
    return grid.select(concordant=grid.as_first * grid.lower, comparable=ZERO)
