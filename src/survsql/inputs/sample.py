"""The canonical rows of a cohort and its predictions, counted and checked. It knows nothing of metrics."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine import strategy
from survsql.engine.joins import as_lookup, join
from survsql.engine.steps import aggregate, stack, step, where
from survsql.engine.values import (
    ZERO,
    Flag,
    all_of,
    any_of,
    choose,
    negate,
)
from survsql.inputs.buckets import Buckets
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.faults import Suspects
from survsql.inputs.label_checks import statuses_found
from survsql.inputs.matching import Matching
from survsql.inputs.predictions import Block, Predictions
from survsql.inputs.slots import Slots, horizon_slots, prediction_slots
from survsql.inputs.subjects import Subjects
from survsql.inputs.tally import LANDMARKS, Tally
from survsql.inputs.target import Target

_NO_STRATUM = -1


def without_faults(subjects: Table) -> Table:
    return subjects.filter(subjects.fault == 0) if "fault" in subjects.columns else subjects


def sums_need_checks(cohort: Cohort) -> Flag:
    """A bad row refuses its group, so a sum need not look for faults again, unless it must leave such rows out."""
    return any_of(cohort.drop_missing, all_of(strategy.needs_clean_weights(cohort.dialect), cohort.is_weighted))


class Sample:
    """Groups and strata get dense integer ids, so only the first join has to cope with users' key types."""

    def __init__(
        self,
        cohort: Cohort,
        target: Target,
        predictions: Predictions | None = None,
        *,
        horizons: Any = None,
        uses_train: bool = True,
        needs_curve: Flag = True,
        screens: bool = True,
    ) -> None:
        """Unless it `screens` the predictions for faults, the pass that scores them must."""
        self.cohort, self.target, self.predictions = checked_cohort(cohort), target, predictions
        self.dialect = cohort.dialect
        self.has_train = all_of(uses_train, cohort.has_train)
        self.subjects = Subjects(cohort, target, None if predictions is None else predictions.last_horizon)
        self.buckets = Buckets(cohort, predictions, are_counted=needs_curve is False)
        self._tally = Tally(self.subjects, self.buckets)
        self.group_keys = ["group_id"] if cohort.scored.by else []
        self.stratum_keys = self.group_keys + (["stratum_id"] if cohort.scored.strata else [])
        # A stratum's id is unique across the groups, and each further key slows a join.
        self.finest_keys = self.stratum_keys[-1:]
        self.screens, self.sums_need_checks = screens, sums_need_checks(cohort)
        self.matching = Matching(self.subjects, predictions) if predictions and predictions.keyed else None
        self.slots: Slots | None = None
        if predictions is not None:
            self.slots = prediction_slots(cohort, predictions, self.matching)
        elif horizons is not None:
            self.slots = horizon_slots(cohort, horizons)

    @cached_property
    def statuses(self) -> Table:
        return statuses_found(self.cohort)

    @cached_property
    def horizons(self) -> Table:
        """`horizon` and `t`, once each."""
        assert self.slots is not None
        if self.predictions is None or self.predictions.has_one_model:
            return self.slots.table.select("horizon", "t")
        return step("distinct_horizons: Each horizon once.", self.slots.table.select("horizon", "t").distinct())

    @property
    def block(self) -> Block:
        """The predictions that are on the subjects' own rows."""
        assert self.predictions is not None and self.predictions.beside is not None
        return self.predictions.beside

    @property
    def prediction_suspects(self) -> Suspects:
        assert self.predictions is not None
        return Suspects(
            self.predictions.faults(self.block.screen, self.cohort.drop_missing), self.block.screen.is_plain
        )

    def beside(self, carried: Mapping[str, Value], *, checked: Flag = True, screened: bool = True) -> Table:
        """Subjects whose predictions are on their own row.

        They have a `fault` only if `checked`, and it covers the predictions only if `screened` too.
        Each call is a scan of its own, so that no engine copies the predictions into a shared step.
        """
        source = self.cohort.scored
        columns = self.subjects.columns(source, *([self.prediction_suspects] if screened else [])) | dict(carried)
        columns["fault"] = choose(checked, columns["fault"], 0)
        if checked is False:
            del columns["fault"]
        elif source.has_id is True:
            return self.subjects.by_id(source, columns, merge=False, within=self.subjects.by_keys).select(*columns)
        return where(source.table, source.has_id is True or negate(source.has_id)).select(**columns)

    def valid(self, subjects: Table, *landmarks: str) -> Table:
        """The rows that have no fault, with their group's and stratum's ids, and these `landmarks` of its."""
        rows = without_faults(subjects)
        if not self.stratum_keys and not landmarks:
            return rows
        keys = self.subjects.by_keys + self.subjects.strata_keys
        return join(rows, self._lookup.select(*keys, *self.stratum_keys, *landmarks), [], self.dialect, nullable=keys)

    def valid_with(self, subjects: Table, by_time: Table) -> Table:
        """As `valid`, and with the columns that `by_time` has at each row's stratum and time."""
        keys = self.subjects.by_keys + self.subjects.strata_keys
        if not keys or not strategy.joins_on_own_keys(self.dialect):
            return join(self.valid(subjects), by_time, [*self.finest_keys, "time"], self.dialect)
        # A planner can't take an outer join apart. Only rows of a refused group lack a match.
        by_time = self.with_strata(by_time, *keys, *self.stratum_keys[:-1])
        rows = join(without_faults(subjects), by_time, ["time"], self.dialect, how="left", nullable=keys)
        # With NULL for their ids, a later join on those would let it make this one inner.
        return rows.mutate(**{key: rows[key].coalesce(_NO_STRATUM) for key in self.stratum_keys})

    def with_strata(self, table: Table, *names: str) -> Table:
        """`table`, with these columns of its rows' strata."""
        return join(table, self._lookup.select(*self.finest_keys, *names), self.finest_keys, self.dialect)

    @cached_property
    def _lookup(self) -> Table:
        keys = self.subjects.by_keys + self.subjects.strata_keys
        strata = self.strata.select(*keys, *self.stratum_keys, *LANDMARKS)
        return as_lookup(strata, self.dialect) if keys else strata

    @cached_property
    def counts(self) -> Table:
        """A row per stratum and time, and a row per group and fault. `fit_*` is what G is fitted on."""
        return self._tally.by_time(self._scored(), self.has_train)

    @cached_property
    def strata(self) -> Table:
        """A row per stratum. `end` is the time at which G reaches 0, on the training or the scored rows."""
        by = self.subjects.by_keys
        strata = self._tally.by_stratum(self.counts, self.has_train)
        ids = {
            name: ibis.dense_rank().over(order_by=order)
            for name, order in (("group_id", by), ("stratum_id", by + self.subjects.strata_keys))
            if name in self.stratum_keys
        }
        return step(
            "strata: Counts, the first fault and the end of follow-up, per censoring curve.",
            strata.mutate(**ids) if ids else strata,
        )

    @cached_property
    def groups(self) -> Table:
        """A row per group of the scored rows."""
        strata = self.strata
        is_scored = strata.total > 0
        lacks_train = is_scored & (strata.fit_total == 0)
        if self.cohort.scored.strata:
            sums = {name: strata[name].sum() for name in ("n_given", "n", "n_dropped", "fit_n", "total", "rise")}
            groups = aggregate(
                strata,
                self.group_keys + self.subjects.by_keys,
                **sums,
                first_fault=strata.first_fault.min(),
                end=strata.end.min(where=is_scored),
                lacks_train=lacks_train.any(),
            )
            groups = step("pooled_strata: The same per group.", groups)
        else:
            groups = strata.mutate(lacks_train=lacks_train)
        return step("groups: The groups that have rows to score.", groups.filter(groups.n_given > 0))

    def with_totals(self, table: Table, *names: str) -> Table:
        """`table`, with these columns of its rows' groups."""
        return join(table, self.groups.select(*self.group_keys, *names), self.group_keys, self.dialect)

    def with_cases(self, rows: Table) -> Table:
        """`rows`, with the `n_events` of each one's group by its horizon. It is NULL for none."""
        counts, by = self.counts, self.subjects.by_keys
        cases = self.buckets.merged(counts.filter(counts.n_cases > 0), by, summed=["n_cases"])
        cases = cases.cross_join(self.horizons)
        cases = cases.filter(cases.time <= cases.t)
        cases = step(
            "cases: The number of cases by each horizon.",
            aggregate(cases, [*by, "horizon"], n_events=cases.n_cases.sum()),
        )
        return join(rows, cases, ["horizon"], self.dialect, how="left", nullable=by)

    @property
    def has_one_horizon(self) -> bool:
        return self.predictions is not None and len(self.predictions.fixed_times or ()) == 1

    @property
    def pooled_keys(self) -> list[str]:
        """What tells the strata of one group apart."""
        return self.stratum_keys[len(self.group_keys) :]

    def _scored(self) -> Table:
        predictions = self.predictions
        if predictions is None:
            rows = self.subjects.outcomes(self.cohort.scored, rise=ZERO)
        else:
            parts = [] if self.matching is None else [self.matching.subjects.drop("id")]
            if predictions.beside is not None:
                parts.insert(0, self.beside({"rise": self.block.screen.rise}, screened=self.screens))
            rows = stack(parts)
        return rows
