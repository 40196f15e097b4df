"""Equality joins that hash on every engine."""

from collections.abc import Sequence
from typing import Literal

import ibis
from ibis import Table
from ibis.expr.types import BooleanValue, Value

from survsql.engine.dialects import Dialect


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

    right = right.select(
        **{f"right_{key}": right[key] for key in keys}, **{name: right[name] for name in added}
    )
    if dialect.needs_forced_hash_joins:
        left, right = left.mutate(in_left=True), right.mutate(in_right=True)
    matches = [
        _same(left[key], right[f"right_{key}"], dialect)
        if key in nullable
        else left[key] == right[f"right_{key}"]
        for key in keys
    ]
    if not dialect.needs_forced_hash_joins:
        return left.join(right, matches, how=how).select(*kept, *added)

    # A full join can't be a nested loop, and the planner can't see through COALESCE to reduce it.
    both = left.outer_join(right, matches)
    sides = ["in_left", "in_right"] if how == "inner" else ["in_left"]
    return both.filter([both[side].coalesce(False) for side in sides]).select(*kept, *added)


def _same(left: Value, right: Value, dialect: Dialect) -> BooleanValue:
    if dialect.needs_forced_hash_joins:
        return ibis.array([left]) == ibis.array([right])
    return left.identical_to(right)
