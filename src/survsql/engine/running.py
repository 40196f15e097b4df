"""Running sums, in the form that each engine is quickest at. None sends a whole partition to one task of a cluster."""

from collections.abc import Callable, Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr import operations as ops
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import as_lookup, join
from survsql.engine.steps import aggregate, branch, step
from survsql.engine.values import ZERO, Flag, all_of, any_of, double, last_known, null, only_if

type Terms = Mapping[str, Value]

BLOCKS_PER_E_FOLD = 4096


def running_sums(
    table: Table,
    dialect: Dialect,
    *,
    partition: Sequence[str],
    order: Sequence[Value],
    before: Terms,
    then: Callable[[Table], Terms] | None = None,
    kept: Mapping[str, str] | None = None,
    totals: Mapping[str, str] | None = None,
    scales: Mapping[str, float] | None = None,
    is_one_partition: Flag = False,
) -> Table:
    """Add the sums of the `before` terms over the earlier rows of the partition.

    Args:
        then: Further such terms, which depend on the first sums. They need no second sort.
        kept: New names for some of those further terms, each on its own row.
        totals: New names for the sums of some of the terms over the whole partition.
        scales: A stream rounds each of these terms, times its factor, to a whole number, which must be there and
            below 2^63. Those add up exactly, so if every term has a scale, partitions can share one stream.
    """
    kept, totals, scales = kept or {}, totals or {}, scales or {}

    def totals_of(terms: Terms) -> Terms:
        return {name: terms[summed] for name, summed in totals.items() if summed in terms}

    def windowed() -> Table:
        add = _in_blocks if dialect.is_distributed else _in_windows
        rows = add(table, partition, order, before, totals_of(before))
        if then is None:
            return rows
        rows = step("first_sums: The running sums that the next ones depend on.", rows)
        terms = then(rows)
        rows = add(rows, partition, [_moved(key, rows) for key in order], terms, totals_of(terms))
        rows = rows.mutate(**{name: _moved(terms[x], rows) for name, x in kept.items()})
        # A reader that is not stored would otherwise sort again for each of its own.
        return step("second_sums: Those further running sums.", rows) if dialect.streams_windows else rows

    def streamed(keys: Sequence[str]) -> Table:
        rows = table.order_by(*keys, *order).view()
        terms = {name: _moved(term, rows) for name, term in before.items()}
        rows = _in_stream(rows, keys, terms, scales)
        if then is not None:
            terms |= (later_terms := then(rows))
            rows = _in_stream(rows, keys, later_terms, scales)
        if totals:
            rows = step("stream: Running sums over the sorted rows.", rows)
            sums = {name: _unscaled(rows[f"term_{x}"].sum(), scales.get(x)) for name, x in totals.items()}
            whole = aggregate(rows, keys, **sums)
            rows = join(rows, as_lookup(whole, dialect) if keys else whole, keys, dialect)
        own = {name: _unscaled(rows[f"term_{x}"], scales.get(x)) for name, x in kept.items()}
        return rows.select(*table.columns, *terms, *totals, **own)

    if dialect.streams_windows and before.keys() <= scales.keys():
        return streamed(partition)
    return branch(all_of(dialect.streams_windows, not partition or is_one_partition), lambda: streamed([]), windowed)


def _moved(value: Value, target: Table) -> Value:
    """The same expression, on another table that has its columns."""
    own = {field: target[field.name].op() for field in value.op().find(ops.Field, filter=ops.Value)}
    return value.op().replace(own, filter=ops.Value).to_expr()


def _in_windows(table: Table, partition: Sequence[str], order: Sequence[Value], before: Terms, totals: Terms) -> Table:
    keys = [table[key] for key in partition]
    return table.mutate(
        **{name: _sum_before(term, keys, order) for name, term in before.items()},
        **{name: term.sum().over(group_by=keys) for name, term in totals.items()},
    )


def _in_stream(rows: Table, keys: Sequence[str], before: Terms, scales: Mapping[str, float]) -> Table:
    """`rows` are sorted. Each term stays on them, as `term_x`."""
    assert not keys or before.keys() <= scales.keys()
    terms = {x: _scaled(term, scales[x]) if x in scales else term for x, term in before.items()}
    added = {f"term_{x}": term for x, term in terms.items()}
    if keys and "starts_partition" not in rows.columns:
        added["starts_partition"] = any_of(*(~rows[key].identical_to(rows[key].lag().over()) for key in keys))
    rows = rows.mutate(**added)
    # Taking a row's own term off again is exact only for whole numbers.
    rows = rows.mutate(**{x: rows[f"term_{x}"].lag().over().fill_null(ZERO) for x in terms if x not in scales})
    rows = rows.mutate(
        **{
            x: so_far(rows[f"term_{x}"].sum()) - rows[f"term_{x}"] if x in scales else so_far(rows[x].sum())
            for x in terms
        }
    )
    if keys:
        at_start = {x: so_far(last_known(ibis.ifelse(rows.starts_partition, rows[x], None))) for x in terms}
        rows = rows.mutate(**{x: rows[x] - at_start[x] for x in terms})
    return rows.mutate(**{x: _unscaled(rows[x], scales.get(x)) for x in terms})


def _scaled(term: Value, scale: float) -> Value:
    return (term if scale == 1 else term * double(scale)).cast("int64")


def _unscaled(total: Value, scale: float | None) -> Value:
    return double(total) if scale in (None, 1) else double(total) * double(1 / scale)


def so_far(reduction: Value) -> Value:
    """Over the rows up to this one, in the order in which they come. Only a stream keeps that order."""
    return reduction.over(ibis.window(rows=(None, 0)))


def _sum_before(term: Value, keys: Sequence[Value], order: Sequence[Value]) -> Value:
    return term.sum().over(ibis.window(group_by=keys, order_by=order, rows=(None, -1))).fill_null(ZERO)


def _block(key: Value) -> Value:
    """A coarse, order-preserving image of `key` that needs no pass over the data."""
    size = double(key).abs().clip(double(1e-300), double(1e300))
    return ((size.ln() + double(700)) * double(BLOCKS_PER_E_FOLD)).floor() * key.sign().cast("int64")


def _in_blocks(table: Table, partition: Sequence[str], order: Sequence[Value], before: Terms, totals: Terms) -> Table:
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
