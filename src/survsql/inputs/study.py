"""A cohort and what is scored on it, counted and checked. Every estimator starts here."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import as_lookup, join
from survsql.engine.steps import aggregate, branch, fence, stack, step, where
from survsql.engine.values import (
    INFINITY,
    ONE,
    ZERO,
    Flag,
    all_of,
    choose,
    count_if,
    double,
    first_match,
    is_between,
    negate,
    only_if,
    round_up,
)
from survsql.errors import InputError
from survsql.inputs.cohort import Cohort, checked_cohort
from survsql.inputs.faults import IN_TRAIN, LAST_DROPPABLE, Suspects, with_count
from survsql.inputs.label_checks import statuses_found
from survsql.inputs.matching import Matching
from survsql.inputs.predictions import Block, Predictions
from survsql.inputs.problems import Check
from survsql.inputs.slots import Slots, horizon_slots, prediction_slots
from survsql.inputs.subjects import Subjects
from survsql.inputs.target import CENSORED, Target

DROPPED = -1
# The times at which a stratum's censoring curve starts and ends.
LANDMARKS = ("end", "last", "fit_end", "fit_last_event", "fit_first_censored")
_MOST_SPELLED_HORIZONS = 256


def without_faults(subjects: Table) -> Table:
    return subjects.filter(subjects.fault == 0) if "fault" in subjects.columns else subjects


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
        times = sorted(predictions.fixed_times or ()) if predictions else []
        self._known_horizons = times if len(times) <= _MOST_SPELLED_HORIZONS else []
        # Without a censoring curve, all times between two horizons are alike, and are counted together.
        self._grid = needs_curve is False and bool(self._known_horizons)
        self.has_train = all_of(uses_train, cohort.has_train)
        self.subjects = Subjects(cohort, target, None if predictions is None else predictions.last_horizon)
        self.group_keys = ["group_id"] if cohort.scored.by else []
        self.stratum_keys = self.group_keys + (["stratum_id"] if cohort.scored.strata else [])
        # A stratum's id is unique across the groups, and each further key slows a join.
        self.stratum_key = self.stratum_keys[-1:]
        self.table_checks: list[tuple[Table, str]] = []
        # `late_fault` per group, if a pass that scores the predictions screens them too. `counts` then doesn't.
        self.screens_while_scoring = False
        self.late_faults: Table | None = None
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
        """Subjects whose predictions are on their own row, `checked` for faults, those of predictions if `screened`.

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

    def valid(self, subjects: Table) -> Table:
        """The rows that have no fault, with their group's and stratum's ids."""
        rows = without_faults(subjects)
        if not self.stratum_keys:
            return rows
        keys = self.subjects.by_keys + self.subjects.strata_keys
        return join(rows, self._lookup.select(*keys, *self.stratum_keys), [], self.dialect, nullable=keys)

    def with_strata(self, table: Table, *names: str) -> Table:
        """`table`, with these columns of its rows' strata."""
        return join(table, self._lookup.select(*self.stratum_key, *names), self.stratum_key, self.dialect)

    @cached_property
    def _lookup(self) -> Table:
        keys = self.subjects.by_keys + self.subjects.strata_keys
        strata = self.strata.select(*keys, *self.stratum_keys, *LANDMARKS)
        return as_lookup(strata, self.dialect) if keys else strata

    @cached_property
    def counts(self) -> Table:
        """A row per stratum and time, and a row per group and fault. `fit_*` is what G is fitted on."""
        scored = fence(self._scored(), self.dialect)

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

        def last(prefix: str, name: str) -> Value:
            if self._grid:
                return counts[f"{prefix}last_{name}"].max(where=ok)
            return counts.time.max(where=counts[prefix + name] > 0)

        def end(prefix: str) -> Value:
            last_censored = last(prefix, "censored")
            return ibis.ifelse(last_censored >= last(prefix, "events").coalesce(ZERO), last_censored, INFINITY)

        faulty_rows = ibis.greatest(counts.n, counts.fit_n)
        strata = aggregate(
            counts,
            keys,
            n_given=counts.n.sum(),
            n=counts.n.sum(where=ok).coalesce(0),
            n_dropped=counts.n.sum(where=counts.fault == DROPPED).coalesce(0),
            fit_n=counts.fit_n.sum(where=ok).coalesce(0),
            first_fault=with_count(counts.fault, faulty_rows).min(where=counts.fault > 0),
            total=(counts.events + counts.censored).sum(where=ok).coalesce(ZERO),
            fit_total=(counts.fit_events + counts.fit_censored).sum(where=ok).coalesce(ZERO),
            rise=counts.rise.sum(where=ok),
            last=counts.time.max(),
            end=end("") if self.has_train is False else ibis.least(end(""), end("fit_")),
            fit_end=end("fit_"),
            fit_last_event=last("fit_", "events").coalesce(-ONE),
            fit_first_censored=counts.time.min(where=counts.fit_censored > 0),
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

    def between_horizons(
        self, rows: Table, keys: Sequence[str], *, summed: Sequence[str] = (), least: Sequence[str] = ()
    ) -> Table:
        """Merge the times that no horizon tells apart into their last, so that few rows meet every horizon."""
        if self._grid or len(self._known_horizons) < 3:
            return rows
        merged = rows.aggregate(
            by=[*(rows[key] for key in keys), self._next_horizon(rows.time).name("next_horizon")],
            time=rows.time.max(),
            **{name: rows[name].sum() for name in summed},
            **{name: rows[name].min() for name in least},
        )
        return step("between_horizons", merged)

    def cases_by_horizon(self) -> Table:
        counts = self.counts
        cases = self.between_horizons(counts.filter(counts.n_cases > 0), self.subjects.by_keys, summed=["n_cases"])
        cases = cases.cross_join(self.horizons)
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
            parts = [] if self.matching is None else [self.matching.subjects.drop("id")]
            if predictions.beside is not None:
                parts.insert(0, self.beside({"rise": self.block.screen.rise}, screened=not self.screens_while_scoring))
            rows = stack(parts)
        if self.cohort.drop_missing is False:
            return rows
        return rows.mutate(fault=ibis.ifelse(self._is_dropped(rows), DROPPED, rows.fault))

    def _is_dropped(self, rows: Table) -> Flag:
        return all_of(self.cohort.drop_missing, rows.fault.between(1, LAST_DROPPABLE))

    def _count(self, rows: Table, is_scored: Flag, fit: Mapping[str, Value]) -> Table:
        ok = rows.fault == 0
        keys = {key: rows[key] for key in self.subjects.by_keys}
        keys |= {key: first_match([(ok, rows[key])], None) for key in self.subjects.strata_keys}
        keys["time"] = first_match([(ok, self._next_horizon(rows.time) if self._grid else rows.time)], None)
        return rows.aggregate(
            by=[value.name(key) for key, value in keys.items()] + [rows.fault],
            n_cases=count_if(all_of(is_scored, rows.code > CENSORED)),
            rise=rows.rise.sum(),
            cases=self._mass(rows, all_of(is_scored, rows.code > CENSORED)),
            **self._tallies(rows, "", is_scored),
            **fit,
        )

    def _next_horizon(self, time: Value) -> Value:
        """The first horizon from `time` on, or infinity."""
        return round_up(time, [*(self.cohort.on_time_scale(double(x)) for x in self._known_horizons), INFINITY])

    def _tallies(self, rows: Table, prefix: str, counted: Flag) -> dict[str, Value]:
        sums = {"n": rows.count() if isinstance(counted, bool) else count_if(counted)}
        for name, left_so in (("events", rows.code != CENSORED), ("censored", rows.code == CENSORED)):
            sums[name] = self._mass(rows, all_of(counted, left_so))
            if self._grid:
                sums[f"last_{name}"] = rows.time.max(where=all_of(counted, left_so, rows.v > 0))
            if self._needs_squares:
                sums[f"{name}_squared"] = self._mass(rows, all_of(counted, left_so), squared=True)
        return {prefix + name: total for name, total in sums.items()}

    def _mass(self, rows: Table, counted: Value, *, squared: bool = False) -> Value:
        if self.cohort.is_weighted is False:
            return double(count_if(counted))
        return only_if(counted, rows.v * rows.v if squared else rows.v).sum()
