"""The time-dependent area under the ROC curve."""

from collections.abc import Sequence
from typing import Any

from ibis import Table

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, step
from survsql.engine.values import only_if, ratio
from survsql.engine.windows import rank_sums
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.estimators.estimate import Estimate
from survsql.inputs.binding import at_times
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Column
from survsql.inputs.curves import Curves
from survsql.inputs.problems import Check, first_problem
from survsql.lazy._results import metric_table
from survsql.lazy._studies import curves_study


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
    if horizons is None and isinstance(marker, Column):
        raise InputError("A fixed risk score needs the `horizons` at which to score it.", "invalid_horizon")
    study = curves_study(cohort, at_times(marker, horizons), cause, conf_level, kind="score")
    cells = Cells(study, rule_for(study, "rank"))
    return metric_table(cells, auc(cells, with_errors=conf_level is not None), conf_level)


def auc(cells: Cells, *, with_errors: bool) -> Estimate:
    study, rows = cells.study, cells.table
    cell = cells.cell(rows)
    mass = only_if(rows.v > 0, rows.v * cell.weight)
    kept = rows.columns if with_errors else [*cells.keys, "p"]
    rows = rows.select(*kept, case=only_if(cell.is_case, mass), control=only_if(~cell.is_case, mass))
    rows = step("cases_and_controls", rows.filter(rows.case + rows.control > 0))
    classes = ["control", "case"] if with_errors else ["control"]
    ranked = step("placements", rank_sums(rows, study.dialect, partition=cells.keys, by="p", of=classes))
    beaten = ranked.control_below + ranked.control_tied / 2

    sums = aggregate(
        ranked,
        cells.keys,
        wins=(ranked.case * beaten).sum(),
        cases=ranked.case.sum(),
        controls=ranked.control.sum(),
    )
    sums = step("auc", sums.mutate(estimate=ratio(sums.wins, sums.cases * sums.controls).clip(0, 1)))
    gaps = [
        Check(
            sums.cases == 0,
            "no_cases",
            "No row has the event by this horizon. Use a later one, or larger groups.",
        ),
        Check(
            sums.controls == 0, "no_controls", "Every row has the event by this horizon. Use an earlier one."
        ),
    ]

    def influence() -> Table:
        rows = study.with_totals(join(ranked, sums, cells.keys, study.dialect), "total")
        beaten = rows.control_below + rows.control_tied / 2
        beaten_by = rows.cases - rows.case_below - rows.case_tied / 2
        excess = rows.case * (beaten - rows.estimate * rows.controls) + rows.control * (
            beaten_by - rows.estimate * rows.cases
        )
        return rows.mutate(r=ratio(rows.total * excess, rows.v * rows.cases * rows.controls))

    values = sums.select(*cells.keys, "estimate", gap=first_problem(gaps, {}))
    return Estimate("time_dependent_auc", values, influence)
