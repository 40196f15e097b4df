"""Sums over the rows that rank lower, and numbers for rows."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.running import running_sums, so_far
from survsql.engine.steps import aggregate, step
from survsql.engine.values import ZERO, call, last_known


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
    values = step(
        "values: The weight at each distinct value.",
        aggregate(table, [*partition, by], **{f"{x}_tied": table[x].sum() for x in of}),
    )
    below = {f"{name}_below": values[f"{name}_tied"] for name in of}
    ranked = running_sums(values, dialect, partition=partition, order=[values[by]], before=below)
    return join(
        table, step("ranked_values: The same, with the weight of all lower values.", ranked), [*partition, by], dialect
    )


def outranked(table: Table, dialect: Dialect, *, partition: Sequence[str], by: str, of: str) -> Table:
    """Add `outranked`, the sum of `of` over lower rows and half over equal ones, where a row's own `of` is 0."""
    if partition or not dialect.streams_windows:
        rows = rank_sums(table, dialect, partition=partition, by=by, of=[of])
        return rows.mutate(outranked=rows[f"{of}_below"] + rows[f"{of}_tied"] / 2)
    # The rows that count come first among equals, so the others need not look ahead.
    rows = table.order_by(by, table[of] == 0).view()
    rows = rows.mutate(through=so_far(rows[of].sum()), is_last=rows[by] != rows[by].lead().over())
    rows = rows.mutate(below=ibis.ifelse(rows.is_last, rows.through, None).lag().over())
    return rows.mutate(outranked=(rows.through + so_far(last_known(rows.below)).fill_null(ZERO)) / 2)


def row_numbers(dialect: Dialect) -> Value:
    """Distinct numbers for the rows. They may differ between two reads of a step, so never join on them."""
    if dialect.is_distributed:
        return call("monotonically_increasing_id", returns="int64")
    return ibis.row_number()
