"""Subjects at horizons, with their weights. A metric states its terms for one such cell, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import as_lookup, join
from survsql.engine.series import Series, carry, listed, spread
from survsql.engine.steps import aggregate, branch, columns, stack, step, where
from survsql.engine.values import Flag, all_of, any_of, double, only_if
from survsql.engine.windows import row_numbers
from survsql.estimators.aalen_johansen import incidence
from survsql.estimators.censoring import at_horizons, censoring_curve
from survsql.estimators.conventions import Rule
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.inputs.study import Study
from survsql.inputs.target import CASE, CENSORED

# Up to here a column per horizon is faster than unnesting; beyond it, planning the query costs more.
MOST_COLUMNS = 64


@dataclass(frozen=True)
class Cell:
    """One subject at one horizon."""

    rule: Rule | None
    time: Value
    code: Value
    v: Value
    t: Value
    # The prediction, or one per cause.
    p: Series | Value | None = None
    exit_weight: Value | None = None
    survivor_weight: Value | None = None
    # The marginal model's prediction.
    marginal: Value | None = None

    @property
    def survives(self) -> Value:
        is_lost_at_t = (self.time == self.t) & (self.code == CENSORED)
        return any_of(
            self.time > self.t, all_of(self.rule is not None and self.rule.censored_at_horizon_survive, is_lost_at_t)
        )

    @property
    def is_case(self) -> Value:
        return (self.code == CASE) & (self.time <= self.t)

    @property
    def weight(self) -> Value:
        """The inverse probability of having been followed for long enough to know the outcome at t."""
        return ibis.ifelse(self.survives, self.survivor_weight, self.exit_weight)

    @property
    def masses(self) -> dict[str, Value]:
        """Its whole weight, as a `case` or as a `control`."""
        mass = only_if(self.v > 0, self.v * self.weight)
        return {"case": only_if(self.is_case, mass), "control": only_if(~self.is_case, mass)}


Terms = Callable[[Cell], Mapping[str, Value]]


class Cells:
    """Without a `rule` there are no weights, and no censoring curve is computed."""

    def __init__(
        self,
        study: Study,
        rule: Rule | None,
        *,
        needs_marginal: bool = False,
        marginal_as_model: Flag = False,
        is_shared: bool = False,
        numbered: Flag = False,
        share_case_times: Flag = False,
    ) -> None:
        self.study, self.rule = study, rule
        self._marginal_as_model, self._numbered, self.shares_case_times = (
            marginal_as_model,
            numbered,
            share_case_times,
        )
        # Shared cells are unnested once for several metrics, so sums read them too.
        self._needs_marginal, self._is_shared = needs_marginal, is_shared
        predictions = study.predictions
        self._is_one_model = predictions is None or (predictions.has_one_model and marginal_as_model is False)
        self.slot_keys = ["horizon"] if self._is_one_model else ["model", "horizon"]
        self.keys = study.group_keys + self.slot_keys

    @cached_property
    def curve(self) -> Table:
        assert self.rule is not None
        return censoring_curve(self.study, self.rule, share_case_times=self.shares_case_times)

    @cached_property
    def at_horizons(self) -> Table:
        assert self.rule is not None
        at = at_horizons(self.study, self.curve, self.rule)
        if self._needs_marginal:
            at = step(
                "marginal_at_horizons", join(at, self._marginal, [*self.study.group_keys, "t"], self.study.dialect)
            )
        return at

    @cached_property
    def slots(self) -> Table:
        """The study's models and horizons, and the marginal model's if it is scored."""
        assert self.study.slots is not None
        slots = self.study.slots.table
        if self._marginal_as_model is False:
            return slots
        marginal = self.study.horizons.mutate(model=ibis.literal(MARGINAL_MODEL))
        return step("slots_with_marginal", stack([slots, where(marginal, self._marginal_as_model)]))

    @cached_property
    def table(self) -> Table:
        """A row per cell. If `numbered`, `subject` tells subjects apart within any one pass over it."""
        rows = self._unnested(screened=True, numbered=self._numbered)
        return step("cells", rows if self._marginal_as_model is False else self._with_marginal_model(rows))

    def cell(self, rows: Table, **given: Series | Value) -> Cell:
        """The cell that each row of `rows` is."""
        predictions = self.study.predictions
        names = [] if predictions is None else predictions.value_names
        found = {name: rows[name] for name in (*_CELL_COLUMNS, *names) if name in rows.columns} | given
        values = [found.pop(name) for name in names]
        return Cell(self.rule, p=values[0] if names == ["p"] else values, **found)

    def sums(self, terms: Terms) -> Table:
        """The sums of a cell's `terms`, times its sampling weight, per group, model and horizon."""
        if self._has_few_columns:
            return self._sums_by_column(terms)
        rows = self.table if self._is_shared else self._unnested(self._must_screen, False)
        sums = {name: self._sum(rows, term) for name, term in terms(self.cell(rows)).items()}
        return step("sums", aggregate(rows, self.keys, **sums))

    def lanes(self) -> list[tuple[Table, Cell, dict[str, Value]]]:
        """The cells, each with its `keys`, in as many tables as are quickest to sort."""
        study = self.study
        if not study.dialect.streams_windows or study.group_keys or not self._has_few_columns:
            return [(self.table, self.cell(self.table), columns(self.table, self.keys))]
        rows, by_horizon = self._by_column(screened=self._must_screen)
        return [(rows, cell, {"horizon": horizon}) for horizon, cell in by_horizon]

    def of_outcomes(self, subjects: Table) -> Table:
        """A row per subject and horizon, where there are no predictions."""
        return step("cells", join(self._weigh(subjects), self.at_horizons, self.study.stratum_keys, self.study.dialect))

    def _weigh(self, subjects: Table) -> Table:
        """The valid `subjects`, with the `exit_weight` that each has at horizons from its own time on."""
        study = self.study
        rows = study.valid(subjects)
        if self.rule is None:
            return rows
        keys = [*study.stratum_keys, "time"]
        rows = join(rows, self.curve.select(*keys, "event_weight", "censored_weight"), keys, study.dialect)
        weight = ibis.ifelse(rows.code == CENSORED, rows.censored_weight, rows.event_weight)
        return rows.mutate(exit_weight=weight).drop("event_weight", "censored_weight")

    def _sum(self, rows: Table, term: Value) -> Value:
        if self.study.cohort.is_weighted is False:
            return double(term.sum())
        # A row of weight 0 may lie where G is 0, and 0 times infinity is NaN.
        return only_if(rows.v > 0, rows.v * term).sum()

    @property
    def _must_screen(self) -> Flag:
        """A sum needs no second look at the predictions: a bad one refuses its group, unless it is dropped."""
        return self.study.cohort.drop_missing

    @property
    def _per_horizon(self) -> list[str]:
        return ["survivor_weight", *(["marginal"] if self._needs_marginal else [])]

    @property
    def _has_few_columns(self) -> bool:
        predictions = self.study.predictions
        if predictions is None or predictions.beside is None or predictions.keyed:
            return False
        if self._is_shared or not self._is_one_model:
            return False
        block = predictions.beside
        return all(isinstance(x, list) and len(x) <= MOST_COLUMNS for x in (block.horizons, *block.values.values()))

    def _unnested(self, screened: Flag, numbered: Flag) -> Table:
        study, predictions = self.study, self.study.predictions
        assert predictions is not None

        def subjects(rows: Table) -> Table:
            rows = self._weigh(rows)
            if numbered is False:
                return step("weighted_subjects", rows)
            rows = branch(
                numbered, lambda: rows.mutate(subject=row_numbers(study.dialect)), lambda: rows.mutate(subject=0)
            )
            return step("weighted_subjects", rows)

        kept = [*study.stratum_keys, "time", "code", "v"]
        kept += [*(["exit_weight"] if self.rule else []), *([] if numbered is False else ["subject"])]
        parts = []
        if (block := predictions.beside) is not None:
            parallel = {"horizon": block.horizons, **block.values}
            models = {} if self._is_one_model else {"model": block.models}
            carried, read = carry(parallel | models)
            rows = subjects(study.beside(carried, screened=screened))
            parallel, fixed = read(rows), columns(rows, kept)
            if models and not block.has_model_series:
                fixed["model"] = parallel.pop("model")
            parts.append(spread(rows, fixed, parallel, study.dialect))
        if study.matching is not None:
            rows = study.matching.cells(subjects(study.matching.subjects))
            parts.append(rows.select(*kept, *self.slot_keys, *predictions.value_names))
        rows = step("subjects_by_horizon", stack(parts))
        if self.rule is None:
            return join(rows, study.horizons, ["horizon"], study.dialect)
        # A stratum's id is unique across the groups, and each further key slows this, the largest join.
        keys = [*study.stratum_keys[-1:], "horizon"]
        at = as_lookup(self.at_horizons.select(*keys, "t", *self._per_horizon), study.dialect)
        return join(rows, at, keys, study.dialect)

    def _by_column(self, *, screened: Flag) -> tuple[Table, list[tuple[Value, Cell]]]:
        """A row per subject, and its cell at each horizon."""
        study = self.study
        assert study.predictions is not None and study.predictions.beside is not None
        block = study.predictions.beside
        carried, read = carry(block.values)
        rows = self._weigh(study.beside(carried, screened=screened))
        per_horizon = self._per_horizon if self.rule else []
        if per_horizon:
            at = self.at_horizons
            side_by_side = {
                f"{name}_{j}": at[name].max(where=at.horizon == horizon)
                for j, horizon in enumerate(block.horizons)
                for name in per_horizon
            }
            at = step("horizons_side_by_side", aggregate(at, study.stratum_keys, **side_by_side))
            rows = join(rows, at, study.stratum_keys, study.dialect)
        rows = step("weighted_subjects", rows)

        values, by_horizon = read(rows), []
        for j, horizon in enumerate(block.horizons):
            given = {name: series[j] for name, series in values.items()}
            given |= {name: rows[f"{name}_{j}"] for name in per_horizon}
            by_horizon.append((horizon, self.cell(rows, t=study.cohort.on_time_scale(horizon), **given)))
        return rows, by_horizon

    def _sums_by_column(self, terms: Terms) -> Table:
        study = self.study
        rows, by_horizon = self._by_column(screened=self._must_screen)
        each = [terms(cell) for _, cell in by_horizon]
        sums = {f"{name}_{j}": self._sum(rows, term) for j, at in enumerate(each) for name, term in at.items()}
        wide = step("sums_side_by_side", aggregate(rows, study.group_keys, **sums))
        parallel = {"horizon": [horizon for horizon, _ in by_horizon]}
        parallel |= {name: [wide[f"{name}_{j}"] for j in range(len(each))] for name in each[0]}
        long = spread(wide, columns(wide, study.group_keys), parallel, study.dialect)
        return step("sums", long)

    @cached_property
    def _marginal(self) -> Table:
        """The Aalen-Johansen estimate of each group's scored rows, as `marginal`."""
        study = self.study
        counts = study.valid(study.counts)
        tallies = counts.select(
            *study.stratum_keys, "time", "n_cases", "cases", "censored", others=counts.events - counts.cases
        )
        at = study.horizons.select(time="t").distinct()
        found = incidence(
            step("life_table", tallies), at, study.group_keys, study.pooled_keys, study.dialect, with_error=False
        )
        return found.select(*study.group_keys, t=found.time, marginal=found.estimate)

    def _with_marginal_model(self, rows: Table) -> Table:
        """Copy one model's cells, so that a subject's number is the same under the marginal model."""
        assert self.study.slots is not None
        slots = self.study.slots.table
        copies = listed("is_copy", ibis.literal([False, True])).cross_join(slots.aggregate(copied=slots.model.min()))
        rows = step("models_cells", rows).cross_join(step("copies", copies))
        rows = rows.filter(~rows.is_copy | all_of(self._marginal_as_model, rows.model == rows.copied))
        rows = rows.mutate(
            model=ibis.ifelse(rows.is_copy, MARGINAL_MODEL, rows.model),
            p=ibis.ifelse(rows.is_copy, rows.marginal, rows.p),
        )
        return rows.drop("is_copy", "copied")


_CELL_COLUMNS = ("time", "code", "v", "t", "exit_weight", "survivor_weight", "marginal")
