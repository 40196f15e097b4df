"""Where each case's prediction stands among the controls', from one sort per lane."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import aggregate, columns, stack
from survsql.engine.strategy import streams_each_horizon
from survsql.engine.values import only_if
from survsql.engine.windows import outranked, rank_sums
from survsql.estimators.cell import Cell
from survsql.estimators.cell_table import CellTable
from survsql.estimators.columns import Columns


def masses(cell: Cell) -> dict[str, Value]:
    """A cell's whole weight, as a `case` or as a `control`."""
    mass = only_if(cell.v > 0, cell.v * cell.weight)
    return {"case": only_if(cell.is_case, mass), "control": only_if(~cell.is_case, mass)}


def placed(cells: CellTable, rows: Table) -> Table:
    """`rows` with `placement`: the weight of the other class that has a lower prediction, and half of the equal."""
    ranked = rows.mutate(**masses(cells.cell(rows)))
    ranked = rank_sums(ranked, cells.sample.dialect, partition=cells.lanes.keys, by="p", of=["control", "case"])
    controls, cases = (ranked[f"{name}_below"] + ranked[f"{name}_tied"] / 2 for name in ("control", "case"))
    return ranked.select(*rows.columns, placement=ibis.ifelse(cells.cell(ranked).is_case, controls, cases))


def totals(cell: Cell, placement: Value) -> dict[str, Value]:
    mass = masses(cell)
    return {"cases": mass["case"].sum(), "controls": mass["control"].sum(), "wins": (mass["case"] * placement).sum()}


def shares(cell: Cell, placement: Value, all_cases: Value) -> dict[str, Value]:
    """How much each total grows with a cell's sampling weight."""
    return {
        "cases": only_if(cell.is_case, cell.weight),
        "controls": only_if(~cell.is_case, cell.weight),
        "wins": cell.weight * ibis.ifelse(cell.is_case, placement, all_cases - placement),
    }


def totals_alone(cells: CellTable) -> Table:
    """Without standard errors only the cases need a placement, which takes one running sum instead of four."""
    dialect = cells.sample.dialect

    def of(rows: Table, cell: Cell, keys: Sequence[str]) -> Table:
        rows = rows.select(**columns(rows, keys), p=cell.prediction, **masses(cell))
        rows = outranked(rows.filter(rows.case + rows.control > 0), dialect, partition=keys, by="p", of="control")
        return aggregate(
            rows, keys, cases=rows.case.sum(), controls=rows.control.sum(), wins=(rows.case * rows.outranked).sum()
        )

    if streams_each_horizon(dialect) and cells.are_few_columns and cells.keys == ["horizon"]:
        by_column = Columns(cells)
        rows = by_column.weigh(by_column.subjects)
        each = zip(by_column.horizons, by_column.cells(rows), strict=True)
        return stack([of(rows, cell, []).mutate(horizon=horizon) for horizon, cell in each])
    rows = cells.lanes.numbered(cells.table)
    return cells.lanes.named(of(rows, cells.cell(rows), cells.lanes.keys))
