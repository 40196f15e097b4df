"""A cohort and what is scored on it, counted and checked. Every estimator starts here."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import as_lookup, join
from survsql.engine.steps import aggregate, branch, stack, step, where
from survsql.engine.values import (
    INFINITY,
    ZERO,
    Flag,
    all_of,
    any_of,
    double,
    first_match,
    indicator,
    is_between,
    negate,
    only_if,
)
from survsql.errors import InputError
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.faults import LAST_DROPPABLE
from survsql.inputs.label_checks import statuses_found
from survsql.inputs.matching import Matching
from survsql.inputs.predictions import Predictions
from survsql.inputs.problems import Check
from survsql.inputs.slots import Slots, horizon_slots, prediction_slots
from survsql.inputs.subjects import Subjects
from survsql.inputs.target import CENSORED, Target

DROPPED = -1
IN_TRAIN = 64
# `fault * FAULT_UNIT + rows` orders faults by priority, so one MIN finds the first and its count.
FAULT_UNIT = 2**48
_MOST_GRID_TIMES = 64


class Study:
    """Groups and strata get dense integer ids, so only the first join has to cope with users' key types."""

    def __init__(
        self,
        cohort: Cohort,
        target: Target,
        predictions: Predictions | None = None,
        *,
        horizons: Any = None,
        uses_train: bool = True,
        needs_squares: bool = False,
        needs_curve: Flag = True,
    ) -> None:
        self.cohort, self.target, self.predictions = checked_cohort(cohort), target, predictions
        self.dialect, self._needs_squares = cohort.dialect, needs_squares
        # Without a censoring curve, all times between two horizons are alike, and are counted together.
        times = predictions.fixed_times if predictions and needs_curve is False else None
        self._grid = sorted(times) if times and len(times) <= _MOST_GRID_TIMES else None
        self.has_train = all_of(uses_train, cohort.has_train)
        self.subjects = Subjects(cohort, target, None if predictions is None else predictions.last_horizon)
        self.group_keys = ["group_id"] if cohort.scored.by else []
        self.stratum_keys = self.group_keys + (["stratum_id"] if cohort.scored.strata else [])
        self.table_checks: list[tuple[Table, str]] = []
        self.names = dict(cohort.names)
        self.argument_checks = [*cohort.argument_checks, *(predictions.checks if predictions else ())]
        self.matching = Matching(self.subjects, predictions) if predictions and predictions.keyed else None
        self.slots: Slots | None = None
        if predictions is not None:
            self.slots = prediction_slots(cohort, predictions, self.matching)
        elif horizons is not None:
            self.slots = horizon_slots(cohort, horizons)

    def require(self, holds: Flag, message: str, code: str = "invalid_argument") -> None:
        """Raise now if the mistake is already visible; otherwise leave the check to the query."""
        if holds is False:
            raise InputError(message, code)
        self.argument_checks.append(Check(negate(holds), code, message))

    def require_of(self, row: Table, holds: Callable[[Table], Flag], message: str) -> None:
        """A check on a table of one row, which joins the results."""
        name = f"holds_{len(self.table_checks)}"
        self.table_checks.append((row.select(**{name: holds(row)}), message))

    def require_level(self, conf_level: Any) -> None:
        if conf_level is not None:
            self.require(is_between(conf_level, 0, 1, ends=False), "conf_level must be between 0 and 1, as 0.95 is.")

    @cached_property
    def statuses(self) -> Table:
        return statuses_found(self.cohort)

    @cached_property
    def horizons(self) -> Table:
        """`horizon` and `t`, once each."""
        assert self.slots is not None
        if self.predictions is None or self.predictions.has_one_model:
            return self.slots.table.select("horizon", "t")
        return step("distinct_horizons", self.slots.table.select("horizon", "t").distinct())

    def beside(self, carried: Mapping[str, Value], *, screened: Flag = True) -> Table:
        """Subjects whose predictions are on their own row.

        Each call is a scan of its own, so that no engine copies the predictions into a shared step.
        """
        assert self.predictions is not None and self.predictions.beside is not None
        source = self.cohort.scored
        screen = self.predictions.beside.screen
        found = {} if screened is False else self.predictions.faults(screen, self.cohort.drop_missing)
        columns = self.subjects.columns(
            source,
            {fault: all_of(screened, flag) for fault, flag in found.items()},
            has_none=any_of(negate(screened), screen.is_plain),
        )
        columns |= carried
        if source.has_id is True:
            return self.subjects.by_id(source, columns, merge=False, within=self.subjects.by_keys).select(*columns)
        return where(source.table, negate(source.has_id)).select(**columns)

    def valid(self, subjects: Table, *stratum_columns: str) -> Table:
        """The rows that have no fault, with their group's and stratum's ids."""
        rows = subjects.filter(subjects.fault == 0)
        added = [*self.stratum_keys, *stratum_columns]
        if not added:
            return rows
        keys = self.subjects.by_keys + self.subjects.strata_keys
        return join(rows, self._lookup.select(*keys, *added), [], self.dialect, nullable=keys)

    @cached_property
    def _lookup(self) -> Table:
        keys = self.subjects.by_keys + self.subjects.strata_keys
        strata = self.strata.select(*keys, *self.stratum_keys, "end", "last")
        return as_lookup(strata, self.dialect) if keys else strata

    @cached_property
    def counts(self) -> Table:
        """A row per stratum and time, and a row per group and fault. `fit_*` is what G is fitted on."""
        scored = self._scored()

        def with_train() -> Table:
            assert self.cohort.train is not None
            train = self.subjects.outcomes(self.cohort.train, rise=ZERO)
            train = where(train, negate(self._is_dropped(train)))
            train = train.mutate(fault=ibis.ifelse(train.fault > 0, train.fault + IN_TRAIN, 0), is_train=True)
            rows = step("with_train", stack([scored.mutate(is_train=False), train]))
            return self._count(rows, ~rows.is_train, fit=self._tallies(rows, "fit_", rows.is_train))

        def alone() -> Table:
            counts = step("tallies", self._count(scored, True, fit={}))
            return counts.mutate(**{f"fit_{name}": counts[name] for name in self._tallies(scored, "", True)})

        return step("counts", branch(self.has_train, with_train, alone))

    @cached_property
    def strata(self) -> Table:
        """A row per stratum. `end` is the time at which G reaches 0, on the training or the scored rows."""
        counts, by = self.counts, self.subjects.by_keys
        keys, ok = by + self.subjects.strata_keys, counts.fault == 0

        def end(prefix: str) -> Value:
            last_event, last_censored = (
                counts[f"{prefix}last_{name}"].max(where=ok)
                if self._grid
                else counts.time.max(where=counts[prefix + name] > 0)
                for name in ("events", "censored")
            )
            return ibis.ifelse(last_censored >= last_event.coalesce(ZERO), last_censored, INFINITY)

        faulty_rows = ibis.greatest(counts.n, counts.fit_n)
        strata = aggregate(
            counts,
            keys,
            n_given=counts.n.sum(),
            n=counts.n.sum(where=ok).coalesce(0),
            n_dropped=counts.n.sum(where=counts.fault == DROPPED).coalesce(0),
            fit_n=counts.fit_n.sum(where=ok).coalesce(0),
            first_fault=(counts.fault.cast("int64") * FAULT_UNIT + faulty_rows).min(where=counts.fault > 0),
            total=(counts.events + counts.censored).sum(where=ok).coalesce(ZERO),
            fit_total=(counts.fit_events + counts.fit_censored).sum(where=ok).coalesce(ZERO),
            rise=counts.rise.sum(where=ok),
            last=counts.time.max(),
            end=end("") if self.has_train is False else ibis.least(end(""), end("fit_")),
        )
        ids = {
            name: ibis.dense_rank().over(order_by=order)
            for name, order in (("group_id", by), ("stratum_id", keys))
            if name in self.stratum_keys
        }
        return step("strata", strata.mutate(**ids) if ids else strata)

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
            groups = step("pooled_strata", groups)
        else:
            groups = strata.mutate(lacks_train=lacks_train)
        return step("groups", groups.filter(groups.n_given > 0))

    def with_totals(self, table: Table, *names: str) -> Table:
        """`table`, with these columns of its rows' groups."""
        return join(table, self.groups.select(*self.group_keys, *names), self.group_keys, self.dialect)

    def cases_by_horizon(self) -> Table:
        counts = self.counts
        cases = counts.filter(counts.n_cases > 0).cross_join(self.horizons)
        cases = cases.filter(cases.time <= cases.t)
        return step("cases", aggregate(cases, [*self.subjects.by_keys, "horizon"], n_events=cases.n_cases.sum()))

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
            parts = [] if predictions.beside is None else [self.beside({"rise": predictions.beside.screen.rise})]
            rows = stack(parts + ([] if self.matching is None else [self.matching.subjects.drop("id")]))
        if self.cohort.drop_missing is False:
            return rows
        return rows.mutate(fault=ibis.ifelse(self._is_dropped(rows), DROPPED, rows.fault))

    def _is_dropped(self, rows: Table) -> Flag:
        return all_of(self.cohort.drop_missing, rows.fault.between(1, LAST_DROPPABLE))

    def _count(self, rows: Table, is_scored: Flag, fit: Mapping[str, Value]) -> Table:
        ok = rows.fault == 0
        keys = {key: rows[key] for key in self.subjects.by_keys}
        keys |= {key: first_match([(ok, rows[key])], None) for key in self.subjects.strata_keys}
        keys["time"] = first_match([(ok, self._on_grid(rows.time))], None)
        return rows.aggregate(
            by=[value.name(key) for key, value in keys.items()] + [rows.fault],
            n_cases=indicator(all_of(is_scored, rows.code > CENSORED)).sum(),
            rise=rows.rise.sum(),
            cases=only_if(all_of(is_scored, rows.code > CENSORED), rows.v).sum(),
            **self._tallies(rows, "", is_scored),
            **fit,
        )

    def _on_grid(self, time: Value) -> Value:
        """The first horizon from `time` on, or `time` itself if every time is counted."""
        if self._grid is None:
            return time
        ends = [self.cohort.on_time_scale(double(horizon)) for horizon in self._grid]
        return ibis.cases(*((time <= end, end) for end in ends), else_=INFINITY)

    def _tallies(self, rows: Table, prefix: str, counted: Flag) -> dict[str, Value]:
        sums = {"n": rows.count() if isinstance(counted, bool) else indicator(counted).sum()}
        for name, left_so in (("events", rows.code != CENSORED), ("censored", rows.code == CENSORED)):
            sums[name] = only_if(all_of(counted, left_so), rows.v).sum()
            if self._grid:
                sums[f"last_{name}"] = rows.time.max(where=all_of(counted, left_so, rows.v > 0))
            if self._needs_squares:
                sums[f"{name}_squared"] = only_if(all_of(counted, left_so), rows.v * rows.v).sum()
        return {prefix + name: total for name, total in sums.items()}
