"""The time-dependent area under the ROC curve."""

from collections.abc import Sequence
from functools import cache
from typing import Any

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, branch, columns, stack, step
from survsql.engine.values import Flag, is_given, ratio
from survsql.engine.windows import outranked, rank_sums
from survsql.errors import InputError
from survsql.estimators.cells import Cell, Cells
from survsql.estimators.columns import Columns
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.estimators.lanes import Lanes
from survsql.inputs.binding import at_times
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Column, is_column
from survsql.inputs.curves import Curves
from survsql.inputs.problems import Check, first_problem
from survsql.lazy._compiled import compiled
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study


@compiled
def time_dependent_auc(
    cohort: Cohort,
    marker: Column | Curves,
    horizons: Sequence[float] | None = None,
    *,
    cause: Any = None,
    conf_level: float | None = None,
) -> Table:
    """Does a subject with the event by t score higher than one without? 0.5 is chance, and 1 is perfect.

    Cases have `cause` by t. Controls are all others whose outcome at t is known, competing events included.
    Both carry the censoring weights. `marker` is curves, or a risk score with `horizons`.
    Uno et al. (2007); Blanche, Dartigues and Jacqmin-Gadda (2013).
    """
    if horizons is None and is_column(marker):
        raise InputError("A fixed risk score needs the `horizons` at which to score it.", "invalid_horizon")
    study = curves_study(cohort, at_times(marker, horizons), cause, conf_level, kind="score")
    cells = Cells(study, rule_for(study, "rank"))
    return metric_table(cells, auc(cells, with_errors=is_given(conf_level)), conf_level)


def _beaten(placed: Table) -> Value:
    return placed.control_below + placed.control_tied / 2


def auc(cells: Cells, *, with_errors: Flag) -> Estimate:
    study, dialect = cells.study, cells.study.dialect

    lanes = Lanes(cells)

    def classes(rows: Table, cell: Cell, kept: Sequence[str]) -> Table:
        rows = rows.select(**columns(rows, kept) | {"p": cell.p}, **cell.masses)
        return rows.filter(rows.case + rows.control > 0)

    def totals(rows: Table, keys: Sequence[str], beaten: Value) -> Table:
        wins = (rows.case * beaten).sum()
        return aggregate(rows, keys, wins=wins, cases=rows.case.sum(), controls=rows.control.sum())

    def wins(rows: Table, cell: Cell, keys: Sequence[str]) -> Table:
        rows = outranked(classes(rows, cell, keys), dialect, partition=keys, by="p", of="control")
        return totals(rows, keys, rows.outranked)

    def without_errors() -> Table:
        assert study.predictions is not None
        if (
            dialect.streams_windows
            and study.predictions.are_few_columns
            and cells.keys == ["horizon"]
            and not cells.is_shared
        ):
            # A stream for each horizon.
            by_column = Columns(cells)
            rows = by_column.weigh(by_column.subjects)
            each = zip(by_column.horizons, by_column.cells(rows), strict=True)
            return stack([wins(rows, cell, []).mutate(horizon=horizon) for horizon, cell in each])
        rows = lanes.numbered(cells.table)
        return wins(rows, cells.cell(rows), lanes.keys)

    @cache
    def placements() -> Table:
        rows = lanes.numbered(cells.table)
        rows = classes(rows, cells.cell(rows), rows.columns)
        return step("placements", rank_sums(rows, dialect, partition=lanes.keys, by="p", of=["control", "case"]))

    sums = lanes.named(
        branch(with_errors, lambda: totals(placements(), lanes.keys, _beaten(placements())), without_errors)
    )
    sums = step("auc", sums.mutate(estimate=ratio(sums.wins, sums.cases * sums.controls).clip(0, 1)))
    gaps = [
        Check(sums.cases == 0, "no_cases", "No row has the event by this horizon. Use a later one, or larger groups."),
        Check(sums.controls == 0, "no_controls", "Every row has the event by this horizon. Use an earlier one."),
    ]

    def influence() -> Table:
        rows = study.with_totals(join(placements(), sums, lanes.keys, study.dialect), "total")
        beaten_by = rows.cases - rows.case_below - rows.case_tied / 2
        excess = rows.case * (_beaten(rows) - rows.estimate * rows.controls) + rows.control * (
            beaten_by - rows.estimate * rows.cases
        )
        return rows.mutate(r=ratio(rows.total * excess, rows.v * rows.cases * rows.controls))

    values = sums.select(*cells.keys, "estimate", gap=first_problem(gaps, {}))
    return Estimate("time_dependent_auc", values, influence)
