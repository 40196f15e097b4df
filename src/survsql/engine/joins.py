"""Equality joins that hash on every engine."""

from collections.abc import Sequence
from typing import Literal

import ibis
from ibis import Table
from ibis.expr import datatypes as dt
from ibis.expr.types import BooleanValue, Value

from survsql.engine.dialects import Dialect
from survsql.engine.steps import aggregate, stack, step
from survsql.engine.values import call


def join(
    left: Table,
    right: Table,
    on: Sequence[str],
    dialect: Dialect,
    *,
    how: Literal["inner", "left"] = "inner",
    nullable: Sequence[str] = (),
) -> Table:
    """All of `left`, and the columns that only `right` has. NULL matches NULL in the `nullable` keys."""
    keys = [*nullable, *on]
    added = [name for name in right.columns if name not in left.columns]
    kept = list(left.columns)
    if not keys:
        right = right.select(added)
        return left.cross_join(right) if how == "inner" else left.left_join(right, True)

    right = right.select(**{f"right_{key}": right[key] for key in keys}, **{name: right[name] for name in added})
    if dialect.needs_forced_hash_joins:
        left, right = left.mutate(in_left=True), right.mutate(in_right=True)
    matches = [
        _same(left[key], right[f"right_{key}"], dialect) if key in nullable else left[key] == right[f"right_{key}"]
        for key in keys
    ]
    if not dialect.needs_forced_hash_joins:
        return left.join(right, matches, how=how).select(*kept, *added)

    # A full join can't be a nested loop. The LIMIT keeps later filters from reducing it to a join that can.
    both = left.outer_join(right, matches).select(*kept, *added, "in_left", "in_right").limit(2**62)
    sides = ["in_left", "in_right"] if how == "inner" else ["in_left"]
    return both.filter([both[side] for side in sides]).select(*kept, *added)


def join_many(few: Table, many: Table, on: Sequence[str], dialect: Dialect) -> Table:
    """A left join in which each of a few rows may match very many."""
    if not dialect.is_distributed:
        return join(few, many, on, dialect, how="left")
    # An outer join would send all the matches of one row to one task. An inner one broadcasts the few.
    few, many = (
        step("few: The few rows that each may match very many.", few),
        step("many: The rows that they are matched with.", many),
    )
    matched = join(many, few, on, dialect)
    unmatched = join(few, aggregate(many, on, n_matches=many.count()), on, dialect, how="left")
    unmatched = unmatched.filter(unmatched.n_matches.coalesce(0) == 0)
    blanks = {name: ibis.null(dtype) for name, dtype in many.schema().items() if name not in few.columns}
    return stack([matched, unmatched.mutate(**blanks).select(matched.columns)])


def as_lookup(table: Table, dialect: Dialect) -> Table:
    """The same rows, for the side of a join that is known to be the smaller."""
    if not dialect.overestimates_groups:
        return table
    lists = {
        name: call("list", table[name], returns=dt.Array(dtype), aggregate=True)
        for name, dtype in table.schema().items()
    }
    row = table.aggregate(**lists)
    return step(
        "lookup: A small table, packed so that the planner knows that it is small.",
        row.select(**{name: row[name].unnest() for name in lists}),
    )


def _same(left: Value, right: Value, dialect: Dialect) -> BooleanValue:
    if dialect.needs_forced_hash_joins:
        # Arrays of different types can't be compared, even where their elements can.
        common = dt.highest_precedence([left.type(), right.type()])
        return ibis.array([left.cast(common)]) == ibis.array([right.cast(common)])
    return left.identical_to(right)
