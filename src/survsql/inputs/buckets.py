"""Times between the same two horizons, which are alike to everything but the censoring curve."""

from collections.abc import Sequence

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import step
from survsql.engine.values import INFINITY, double, round_up
from survsql.inputs.cohort import Cohort
from survsql.inputs.predictions import Predictions

# Each horizon is written into the query.
_MOST_HORIZONS = 256


class Buckets:
    """`are_counted` asks for counts per bucket instead of per time, which is granted if the horizons are known."""

    def __init__(self, cohort: Cohort, predictions: Predictions | None, *, are_counted: bool) -> None:
        times = sorted(predictions.fixed_times or ()) if predictions else []
        self._ends = [cohort.on_time_scale(double(time)) for time in times] if len(times) <= _MOST_HORIZONS else []
        self.are_counted = are_counted and bool(self._ends)

    def end_of(self, time: Value) -> Value:
        """The first horizon from `time` on, or infinity."""
        return round_up(time, [*self._ends, INFINITY])

    def merged(
        self, rows: Table, keys: Sequence[str], *, summed: Sequence[str] = (), least: Sequence[str] = ()
    ) -> Table:
        """Each bucket's rows as one, at their last time, so that few rows have to meet every horizon."""
        if self.are_counted or len(self._ends) < 3:
            return rows
        merged = rows.aggregate(
            by=[*(rows[key] for key in keys), self.end_of(rows.time).name("next_horizon")],
            time=rows.time.max(),
            **{name: rows[name].sum() for name in summed},
            **{name: rows[name].min() for name in least},
        )
        return step("between_horizons: Counts per gap between two horizons.", merged)
