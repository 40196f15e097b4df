"""Cells as rows: one per subject, model and horizon, with its weights."""

from functools import cached_property

from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.model import CensoringModel
from survsql.engine.series import Series, carry, spread
from survsql.engine.steps import aggregate, branch, columns, settle, stack, step
from survsql.engine.values import Flag, ratio
from survsql.engine.windows import row_numbers
from survsql.estimators.cell import Cell
from survsql.estimators.lanes import Lanes
from survsql.inputs.sample import Sample

_CELL_COLUMNS = ("time", "code", "v", "t", "exit_weight", "survivor_weight")


class CellTable:
    """If it `is_numbered`, `subject` tells subjects apart within any one pass over it.

    Unless it `is_checked`, it keeps the faulty rows of the groups that are refused anyway.
    """

    def __init__(
        self, sample: Sample, censoring: CensoringModel, *, is_numbered: Flag = False, is_checked: Flag = True
    ) -> None:
        self.sample, self.censoring, self._is_numbered, self._is_checked = sample, censoring, is_numbered, is_checked
        predictions = sample.predictions
        self._is_one_model = predictions is None or predictions.has_one_model
        self.are_few_columns = predictions is not None and predictions.are_few_columns
        self.slot_keys = ["horizon"] if self._is_one_model else ["model", "horizon"]
        # These pick out a lane: the cells that share one value of a metric.
        self.keys = sample.group_keys + self.slot_keys
        self.lanes = Lanes(sample, self.slot_keys)
        # If so, sorting and grouping are quicker without it, and `with_the_horizon` puts it back.
        self.have_one_slot = sample.has_one_horizon and self._is_one_model

    @property
    def slots(self) -> Table:
        """The models and horizons."""
        assert self.sample.slots is not None
        return self.sample.slots.table

    @cached_property
    def table(self) -> Table:
        """Each reader unnests the subjects again, which is quicker than storing a row for every cell."""
        sample, predictions = self.sample, self.sample.predictions
        assert predictions is not None
        parts = [] if sample.matching is None else [self.keyed()]
        if (block := predictions.beside) is not None:
            models = {} if self._is_one_model else {"model": block.models}
            carried, read = carry({"horizon": block.horizons, **block.values, **models})
            rows = self._weighed(sample.beside(carried, checked=self._is_checked))
            parallel, fixed = read(rows), self._of_subject(rows)
            if models and not block.has_model_series:
                fixed["model"] = parallel.pop("model")
            parts.insert(0, spread(rows, fixed, parallel, sample.dialect))
        rows = self.censoring.at_horizon(
            step("subjects_by_horizon: A row per subject, model and horizon.", stack(parts), is_stored=False)
        )
        return step("cells: The same, with the weight of a survivor.", rows, is_stored=False)

    @cached_property
    def trapezoid(self) -> Table:
        """Each horizon's `share` of an integral, and the `last_horizon`, under which integrals are filed."""
        horizons = self.sample.horizons
        at = horizons.horizon
        width = at.lead().over(order_by=at).coalesce(at) - at.lag().over(order_by=at).coalesce(at)
        span = at.max().over() - at.min().over()
        return step(
            "trapezoid: Each horizon's share of an integral.",
            horizons.select("horizon", share=ratio(width / 2, span), last_horizon=at.max().over()),
        )

    def cell(self, rows: Table, **given: Series | Value) -> Cell:
        """The cell that each row of `rows` is."""
        predictions = self.sample.predictions
        names = [] if predictions is None else predictions.value_names
        found = {name: rows[name] for name in (*_CELL_COLUMNS, *names) if name in rows.columns} | given
        values = [found.pop(name, None) for name in names]
        return Cell(
            self.sample.dialect, self.censoring.rule, prediction=values[0] if names == ["p"] else values, **found
        )

    def with_the_horizon(self, rows: Table) -> Table:
        return rows.cross_join(self.sample.horizons.select("horizon"))

    def by_lane(self, rows: Table, **metrics: Value) -> Table:
        """Aggregate `rows`, which have the lanes' keys. The result has the cells' keys."""
        if self.have_one_slot and self.lanes.keys == self.keys:
            return self.with_the_horizon(aggregate(rows, self.sample.group_keys, **metrics))
        return self.lanes.named(aggregate(rows, self.lanes.keys, **metrics)).select(*self.keys, *metrics)

    def of_outcomes(self, subjects: Table) -> Table:
        """A row per subject and horizon, where there are no predictions."""
        rows = self.censoring.weigh(subjects).cross_join(self.sample.horizons.select("horizon"))
        return step("cells: The same, with the weight of a survivor.", self.censoring.at_horizon(rows))

    def keyed(self) -> Table:
        """The cells whose predictions are matched on an id, without the columns that depend on the horizon."""
        matching, predictions = self.sample.matching, self.sample.predictions
        assert matching is not None and predictions is not None
        subjects = self._weighed(matching.subjects)
        return matching.cells(subjects).select(*self._of_subject(subjects), *self.slot_keys, *predictions.value_names)

    def _weighed(self, subjects: Table) -> Table:
        rows = self.censoring.weigh(subjects)

        def numbered() -> Table:
            return settle(
                "numbered_subjects: The same, with a number for each.",
                rows.mutate(subject=row_numbers(self.sample.dialect)),
            )

        if self._is_numbered is not False:
            rows = branch(self._is_numbered, numbered, lambda: rows.mutate(subject=0), is_stored=False)
        return step("weighted_subjects: Each subject, with its censoring weight.", rows, is_stored=False)

    def _of_subject(self, subjects: Table) -> dict[str, Value]:
        own = ("time", "code", "v", "exit_weight", "subject", "later")
        return columns(subjects, [*self.sample.stratum_keys, *(name for name in own if name in subjects.columns)])
