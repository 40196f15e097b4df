"""One small number for a group, model and horizon. Sorting on it takes half the time of sorting on the three."""

from functools import cached_property

import ibis
from ibis import Table

from survsql.engine.joins import as_lookup, join
from survsql.estimators.cells import Cells


class Lanes:
    """Where that would gain nothing, `keys` are the cells' own, and tables pass through unchanged."""

    def __init__(self, cells: Cells) -> None:
        self._cells, self._dialect = cells, cells.study.dialect
        self._are_numbered = self._dialect.is_vectorised and len(cells.keys) > 1
        self.keys = ["lane_id"] if self._are_numbered else cells.keys

    def numbered(self, rows: Table) -> Table:
        """`rows`, with `keys` in place of the cells' keys."""
        if not self._are_numbered:
            return rows
        return join(rows, self._table, self._cells.keys, self._dialect).drop(*self._cells.keys)

    def named(self, rows: Table) -> Table:
        """`rows`, with the cells' keys again."""
        return join(rows, self._table, self.keys, self._dialect) if self._are_numbered else rows

    @cached_property
    def _table(self) -> Table:
        cells, study = self._cells, self._cells.study
        lanes = cells.slots.select(*cells.slot_keys)
        if study.group_keys:
            lanes = lanes.cross_join(study.groups.select(*study.group_keys))
        lanes = lanes.mutate(lane_id=ibis.row_number().over(order_by=cells.keys).cast("int32"))
        return as_lookup(lanes, self._dialect)
