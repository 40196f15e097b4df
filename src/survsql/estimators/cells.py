"""Subjects at horizons, with their weights. A metric states its terms for one such cell, once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import as_lookup, join
from survsql.engine.series import Series, carry, listed, spread
from survsql.engine.steps import aggregate, branch, columns, stack, step, where
from survsql.engine.values import Flag, all_of, any_of, only_if
from survsql.engine.windows import row_numbers
from survsql.estimators.aalen_johansen import incidence
from survsql.estimators.censoring import at_horizons, censoring_curve
from survsql.estimators.conventions import Rule
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.inputs.study import Study
from survsql.inputs.target import CASE, CENSORED


@dataclass(frozen=True)
class Cell:
    """One subject at one horizon."""

    dialect: Dialect
    rule: Rule | None
    time: Value
    code: Value
    v: Value
    t: Value
    # The prediction, or one per cause.
    p: Series | Value | None = None
    exit_weight: Value | None = None
    survivor_weight: Value | None = None

    @property
    def survives(self) -> Value:
        is_lost_at_t = (self.time == self.t) & (self.code == CENSORED)
        return any_of(
            self.time > self.t, all_of(self.rule is not None and self.rule.censored_at_horizon_survive, is_lost_at_t)
        )

    @property
    def has_left(self) -> Value:
        return (
            ~self.survives if self.rule is not None and self.rule.censored_at_horizon_survive else self.time <= self.t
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


# What one subject adds at one horizon, before any weight. A term must not read the cell's weights.
type Terms = Callable[[Cell], Mapping[str, Value]]


class Cells:
    """Without a `rule` there are no weights, and no censoring curve is computed."""

    def __init__(
        self,
        study: Study,
        rule: Rule | None,
        *,
        marginal_as_model: Flag = False,
        is_shared: bool = False,
        numbered: Flag = False,
        share_case_times: Flag = False,
        counts_later: bool = False,
        is_only_summed: bool = False,
    ) -> None:
        self.study, self.rule = study, rule
        self._marginal_as_model, self._numbered, self.shares_case_times = (
            marginal_as_model,
            numbered,
            share_case_times,
        )
        # Shared cells are unnested once for several metrics, so sums read them too.
        self.is_shared = is_shared
        self._is_checked = study.sums_need_checks if is_only_summed else True
        # Whether subjects get `later`: how many outlast them, or are censored at the time of their event.
        self.counts_later = counts_later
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
        return at_horizons(self.study, self.curve, self.rule)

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
        rows = self._unnested()
        return self.step("cells", rows if self._marginal_as_model is False else self._with_marginal_model(rows))

    def step(self, name: str, rows: Table) -> Table:
        """Counted pairs read their rows twice, and scanning again is quicker than spilling a copy to disk."""
        return step(name, rows, is_stored=not self.counts_later)

    def cell(self, rows: Table, **given: Series | Value) -> Cell:
        """The cell that each row of `rows` is."""
        predictions = self.study.predictions
        names = [] if predictions is None else predictions.value_names
        found = {name: rows[name] for name in (*_CELL_COLUMNS, *names) if name in rows.columns} | given
        values = [found.pop(name, None) for name in names]
        return Cell(self.study.dialect, self.rule, p=values[0] if names == ["p"] else values, **found)

    @property
    def have_one_slot(self) -> bool:
        """If so, sorting and grouping are quicker without it, and `with_the_horizon` puts it back."""
        return self.study.has_one_horizon and self._is_one_model

    def with_the_horizon(self, rows: Table) -> Table:
        return rows.cross_join(self.study.horizons.select("horizon"))

    def aggregate(self, rows: Table, **metrics: Value) -> Table:
        if self.have_one_slot:
            return self.with_the_horizon(aggregate(rows, self.study.group_keys, **metrics))
        return aggregate(rows, self.keys, **metrics)

    def of_outcomes(self, subjects: Table) -> Table:
        """A row per subject and horizon, where there are no predictions."""
        return step("cells", join(self.weigh(subjects), self.at_horizons, self.study.stratum_keys, self.study.dialect))

    def weigh(self, subjects: Table) -> Table:
        """The valid `subjects`, with the `exit_weight` that each has at horizons from its own time on."""
        study = self.study
        if self.rule is None:
            return study.valid(subjects)
        curve = self.curve
        either = {"exit_weight": (curve.censored_weight, curve.event_weight)}
        if self.counts_later:
            either["later"] = (curve.later.cast("int32"), (curve.later + curve.fit_censored).cast("int32"))
        both = {f"{name}_{k}": value for name, pair in either.items() for k, value in enumerate(pair)}
        rows = study.valid_with(subjects, curve.select(*study.finest_keys, "time", **both))
        own = {name: ibis.ifelse(rows.code == CENSORED, rows[f"{name}_0"], rows[f"{name}_1"]) for name in either}
        return rows.mutate(**own).drop(*both)

    def keyed(self, numbered: Flag = False) -> Table:
        """The cells whose predictions are matched on an id, without the columns that depend on the horizon."""
        matching, predictions = self.study.matching, self.study.predictions
        assert matching is not None and predictions is not None
        rows = matching.cells(self._numbered_subjects(matching.subjects, numbered))
        return rows.select(*self._kept(numbered), *self.slot_keys, *predictions.value_names)

    def with_horizons(self, rows: Table) -> Table:
        """Add `t`, and what else depends on the stratum and the horizon alone."""
        study = self.study
        if self.rule is None:
            return join(rows, study.horizons, ["horizon"], study.dialect)
        keys = [*study.finest_keys, "horizon"]
        at = self.at_horizons
        own = ["t", "survivor_weight"]
        if self._marginal_as_model is not False:
            at, own = join(at, self.marginal, [*study.group_keys, "t"], study.dialect), [*own, "marginal"]
        at = at.select(*keys, *own)
        return join(rows, as_lookup(at, study.dialect), keys, study.dialect)

    def _numbered_subjects(self, subjects: Table, numbered: Flag) -> Table:
        rows = self.weigh(subjects)
        if numbered is False:
            return self.step("weighted_subjects", rows)
        numbers = row_numbers(self.study.dialect)
        return step(
            "weighted_subjects", branch(numbered, lambda: rows.mutate(subject=numbers), lambda: rows.mutate(subject=0))
        )

    def _kept(self, numbered: Flag) -> list[str]:
        own = [*(["exit_weight"] if self.rule else []), *([] if numbered is False else ["subject"])]
        return [*self.study.stratum_keys, "time", "code", "v", *own, *(["later"] if self.counts_later else [])]

    def _unnested(self) -> Table:
        study, predictions = self.study, self.study.predictions
        assert predictions is not None
        parts = [] if study.matching is None else [self.keyed(self._numbered)]
        if (block := predictions.beside) is not None:
            models = {} if self._is_one_model else {"model": block.models}
            carried, read = carry({"horizon": block.horizons, **block.values, **models})
            rows = self._numbered_subjects(study.beside(carried, checked=self._is_checked), self._numbered)
            parallel, fixed = read(rows), columns(rows, self._kept(self._numbered))
            if models and not block.has_model_series:
                fixed["model"] = parallel.pop("model")
            parts.insert(0, spread(rows, fixed, parallel, study.dialect))
        return self.with_horizons(self.step("subjects_by_horizon", stack(parts)))

    @cached_property
    def marginal(self) -> Table:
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
        return step("marginal", found.select(*study.group_keys, t=found.time, marginal=found.estimate))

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


_CELL_COLUMNS = ("time", "code", "v", "t", "exit_weight", "survivor_weight")
