"""Running sums and ranks that never send a whole partition to one task of a cluster."""

from collections.abc import Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.steps import aggregate, branch, step
from survsql.engine.values import ZERO, Flag, all_of, call, double, null, only_if

BLOCKS_PER_E_FOLD = 4096


def running_sums(
    table: Table,
    dialect: Dialect,
    *,
    partition: Sequence[str],
    order: Sequence[Value],
    before: Mapping[str, Value],
    totals: Mapping[str, Value] | None = None,
    is_one_partition: Flag = False,
) -> Table:
    """Add sums over the earlier rows of the partition (`before`), and over all its rows (`totals`)."""
    totals = totals or {}
    if dialect.is_distributed:
        return _running_sums_in_blocks(table, partition, order, before, totals)
    keys = [table[key] for key in partition]

    def windowed() -> Table:
        return table.mutate(
            **{name: _sum_before(term, keys, order) for name, term in before.items()},
            **{name: term.sum().over(group_by=keys) for name, term in totals.items()},
        )

    def streamed() -> Table:
        rows = table.mutate(**before).order_by(order).view()
        rows = rows.mutate(**{name: rows[name].lag().over().fill_null(ZERO) for name in before})
        return rows.mutate(**{name: _so_far(rows[name].sum()) for name in before})

    streams = all_of(dialect.streams_windows and not totals, not partition or is_one_partition)
    return branch(streams, streamed, windowed)


def _so_far(reduction: Value) -> Value:
    return reduction.over(ibis.window(rows=(None, 0)))


def _sum_before(term: Value, keys: Sequence[Value], order: Sequence[Value]) -> Value:
    return term.sum().over(ibis.window(group_by=keys, order_by=order, rows=(None, -1))).fill_null(ZERO)


def _block(key: Value) -> Value:
    """A coarse, order-preserving image of `key` that needs no pass over the data."""
    size = double(key).abs().clip(double(1e-300), double(1e300))
    return ((size.ln() + double(700)) * double(BLOCKS_PER_E_FOLD)).floor() * key.sign().cast("int64")


def _running_sums_in_blocks(
    table: Table,
    partition: Sequence[str],
    order: Sequence[Value],
    before: Mapping[str, Value],
    totals: Mapping[str, Value],
) -> Table:
    """Sum within blocks, then across the blocks' first rows, which hand the result to the rest of their block.

    A join back would read `table` twice, and Spark's plan would double with every running sum in a chain.
    """
    keys = [*(table[key] for key in partition), _block(order[0])]
    rows = table.mutate(
        block=keys[-1],
        place=ibis.row_number().over(group_by=keys, order_by=order),
        **{name: _sum_before(term, keys, order) for name, term in before.items()},
        **{f"block_{name}": term.sum().over(group_by=keys) for name, term in {**before, **totals}.items()},
    )
    meeting = [*(rows[key] for key in partition), ibis.ifelse(rows.place > 0, rows.block, null("int64"))]
    across = {name: _sum_before(rows[f"block_{name}"], meeting, [rows.block]) for name in before}
    across |= {name: rows[f"block_{name}"].sum().over(group_by=meeting) for name in totals}
    rows = rows.mutate(**{f"block_{name}": value for name, value in across.items()})

    home = [*(rows[key] for key in partition), rows.block]
    brought = {name: only_if(rows.place == 0, rows[f"block_{name}"]).sum().over(group_by=home) for name in across}
    summed = {name: rows[name] + value if name in before else value for name, value in brought.items()}
    return rows.select(*table.columns, **summed)


def rank_sums(table: Table, dialect: Dialect, *, partition: Sequence[str], by: str, of: Sequence[str]) -> Table:
    """For each column x in `of`, add its sums over rows that are lower (`x_below`) or equal (`x_tied`)."""
    if not dialect.is_distributed:
        keys = [table[key] for key in partition]
        sums: dict[str, Value] = {}
        for name in of:
            through, tied = (
                table[name].sum().over(ibis.window(group_by=keys, order_by=table[by], range=(start, 0)))
                for start in (None, 0)
            )
            sums |= {f"{name}_below": through - tied, f"{name}_tied": tied}
        return table.mutate(**sums)
    values = step("values", aggregate(table, [*partition, by], **{f"{x}_tied": table[x].sum() for x in of}))
    below = {f"{name}_below": values[f"{name}_tied"] for name in of}
    ranked = running_sums(values, dialect, partition=partition, order=[values[by]], before=below)
    return join(table, step("ranked_values", ranked), [*partition, by], dialect)


def outranked(table: Table, dialect: Dialect, *, partition: Sequence[str], by: str, of: str) -> Table:
    """Add `outranked`, the sum of `of` over lower rows and half over equal ones, where a row's own `of` is 0."""
    if partition or not dialect.streams_windows:
        rows = rank_sums(table, dialect, partition=partition, by=by, of=[of])
        return rows.mutate(outranked=rows[f"{of}_below"] + rows[f"{of}_tied"] / 2)
    # The rows that count come first among equals, so the others need not look ahead.
    rows = table.order_by(by, table[of] == 0).view()
    rows = rows.mutate(through=_so_far(rows[of].sum()), is_last=rows[by] != rows[by].lead().over())
    rows = rows.mutate(below=only_if(rows.is_last, rows.through).lag().over().fill_null(ZERO))
    return rows.mutate(outranked=(rows.through + _so_far(rows.below.max())) / 2)


def row_numbers(dialect: Dialect) -> Value:
    """Distinct numbers for the rows. They may differ between two reads of a step, so never join on them."""
    if dialect.is_distributed:
        return call("monotonically_increasing_id", returns="int64")
    return ibis.row_number()
