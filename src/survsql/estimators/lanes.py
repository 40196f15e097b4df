"""A lane is the cells of one group, model and horizon. One small number for it sorts sooner than those three."""

from collections.abc import Sequence
from functools import cached_property

import ibis
from ibis import Table

from survsql.engine import strategy
from survsql.engine.joins import as_lookup, join
from survsql.inputs.sample import Sample


class Lanes:
    """Where that would gain nothing, `keys` are the cells' own, and tables pass through unchanged."""

    def __init__(self, sample: Sample, slot_keys: Sequence[str]) -> None:
        self._sample, self._slot_keys, self._names = sample, slot_keys, [*sample.group_keys, *slot_keys]
        self._are_numbered = strategy.numbers_lanes(sample.dialect) and len(self._names) > 1
        self.keys = ["lane_id"] if self._are_numbered else self._names

    @cached_property
    def all(self) -> Table:
        """A row per lane, with the cells' keys."""
        sample = self._sample
        assert sample.slots is not None
        lanes = sample.slots.table.select(*self._slot_keys)
        return lanes.cross_join(sample.groups.select(*sample.group_keys)) if sample.group_keys else lanes

    def with_numbers(self, rows: Table) -> Table:
        return join(rows, self._table, self._names, self._sample.dialect) if self._are_numbered else rows

    def numbered(self, rows: Table) -> Table:
        """`rows`, with `keys` in place of the cells' keys."""
        return self.with_numbers(rows).drop(*self._names) if self._are_numbered else rows

    def named(self, rows: Table) -> Table:
        """`rows`, with the cells' keys again."""
        return join(rows, self._table, self.keys, self._sample.dialect) if self._are_numbered else rows

    @cached_property
    def _table(self) -> Table:
        lanes = self.all.mutate(lane_id=ibis.row_number().over(order_by=self._names).cast("int32"))
        return as_lookup(lanes, self._sample.dialect)
