"""Cells side by side: a row per subject, and a column per horizon."""

from collections.abc import Mapping, Sequence

from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.kaplan_meier import KaplanMeier
from survsql.engine.joins import join
from survsql.engine.series import Series, carry, spread
from survsql.engine.steps import aggregate, columns, step
from survsql.estimators.cell import Cell
from survsql.estimators.cell_table import CellTable


class Columns:
    """For predictions that `are_few_columns`. `subjects` have the `extra` columns too."""

    def __init__(self, cells: CellTable, **extra: Value) -> None:
        self._cells, self._sample = cells, cells.sample
        self.horizons = self._sample.block.horizons
        carried, self._read = carry(self._sample.block.values)
        self.subjects = self._sample.beside(carried | extra, checked=self._sample.sums_need_checks)

    def weigh(self, subjects: Table) -> Table:
        """As `CensoringModel.weigh`, and with `survivor_weight_j` for the j-th horizon."""
        sample, rows = self._sample, self._cells.censoring.weigh(subjects)
        if isinstance(self._cells.censoring, KaplanMeier):
            at = self._cells.censoring.at_horizons
            weights = {
                f"survivor_weight_{j}": at.survivor_weight.max(where=at.horizon == horizon)
                for j, horizon in enumerate(self.horizons)
            }
            at = step(
                "horizons_side_by_side: The survivors' weights, with a column per horizon.",
                aggregate(at, sample.finest_keys, **weights),
            )
            rows = join(rows, at, sample.finest_keys, sample.dialect)
        return step("weighted_subjects: Each subject, with its censoring weight.", rows)

    def cells(self, rows: Table, *, with_predictions: bool = True) -> list[Cell]:
        """The cell that a row of `rows` has at each horizon."""
        values: Mapping[str, Series] = self._read(rows) if with_predictions else {}
        cells = []
        for j, horizon in enumerate(self.horizons):
            given = {name: series[j] for name, series in values.items()}
            if f"survivor_weight_{j}" in rows.columns:
                given["survivor_weight"] = rows[f"survivor_weight_{j}"]
            cells.append(self._cells.cell(rows, t=self._sample.cohort.on_time_scale(horizon), **given))
        return cells

    def as_rows(self, wide: Table, each: Sequence[Mapping[str, Value]]) -> Table:
        """A row for each row of `wide` and horizon, with its group and the values that `each` horizon has."""
        sample, parallel = self._sample, {name: [at[name] for at in each] for name in each[0]}
        return spread(wide, columns(wide, sample.group_keys), {"horizon": self.horizons, **parallel}, sample.dialect)
