"""Weighted sums with no join on time: each subject's terms go through the sort that gives the censoring curve.

A row at T weighs 1/G(T-), which is exp(whole hazard) x exp(-hazard from T on). The second factor is known as the row
goes by, last time first, and the first is applied to the sum. So one aggregate ends the work.
"""

from functools import cached_property

from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, columns, fence, settle, stack, step
from survsql.engine.values import ONE, double, masked, masked_sum
from survsql.estimators.cells import Cells, Terms
from survsql.estimators.censoring import step_hazard, with_later_hazard
from survsql.estimators.columns import Columns
from survsql.estimators.conventions import differs_only_for_survivors, rule_for
from survsql.inputs.cohort import Cohort
from survsql.inputs.exit_tally import ExitTally
from survsql.inputs.predictions import Predictions
from survsql.inputs.study import Study
from survsql.inputs.target import CENSORED, Target
from survsql.inputs.ties import are_mostly_tied

# With more, a vectorised engine joins one curve to the subjects sooner than it sorts their terms.
_MOST_HORIZONS_OF_ONE_CURVE = 10
_STREAMS = 2


def can_sweep(cohort: Cohort, predictions: Predictions) -> bool:
    # Very uneven weights would take the two factors out of a double's range, and with `train` G has other rows.
    if cohort.is_weighted is not False or cohort.has_train is not False:
        return False
    # The query holds a way for tied times and one for distinct times, and should pay only for one.
    if not cohort.dialect.skips_idle_scans:
        return False
    if not predictions.are_few_columns or not differs_only_for_survivors(cohort.convention, "brier"):
        return False
    has_one_curve = not cohort.scored.by and not cohort.scored.strata
    is_wide = len(predictions.fixed_times or ()) > _MOST_HORIZONS_OF_ONE_CURVE
    return not (cohort.dialect.is_vectorised and has_one_curve and is_wide)


class Sweep(Study):
    """A study for a metric that needs only the `sums` of its `terms`."""

    def __init__(self, cohort: Cohort, target: Target, predictions: Predictions, terms: Terms) -> None:
        super().__init__(cohort, target, predictions)
        assert predictions.last_horizon is not None
        self.terms, self._rule = terms, rule_for(self, "brier")
        self._columns = Columns(Cells(self, self._rule))
        self._last_t = cohort.on_time_scale(predictions.last_horizon)
        self._are_tied = are_mostly_tied(self)

    @cached_property
    def counts(self) -> Table:
        raise AssertionError("A sweep does not count by time, so it has no curves.")

    @cached_property
    def _tallies(self) -> Table:
        rows = self.beside(self._columns.carried | {"rise": self.block.screen.rise})
        tally = ExitTally(self.subjects, self.buckets, needs_squares=False)
        return tally.by_exit(rows, self._are_merged, self._terms_of)

    @cached_property
    def sums(self) -> Table:
        """A row per group and horizon, with the weighted sum of each term, and `n_events`."""
        exits, keys = self._exits(), self.finest_keys
        # A stream runs on one thread, so the strata are dealt out to several.
        shares = range(_STREAMS) if keys and self.dialect.streams_windows else ()
        parts = [exits.filter(exits[keys[0]] % _STREAMS == k) for k in shares] or [exits]
        strata = step("swept", stack([self._swept(part) for part in parts]))
        each = [
            {
                name: strata[f"left_{name}_{j}"] * strata.whole_hazard.exp()
                + strata[f"stayed_{name}_{j}"] * strata[f"hazard_{j}"].exp()
                for name in self._term_names
            }
            | {"n_events": strata[f"n_events_{j}"]}
            for j in range(len(self._columns.horizons))
        ]
        rows = self._columns.as_rows(strata, each)
        if self.pooled_keys:
            rows = step("sums_by_stratum", rows)
            rows = aggregate(rows, [*self.group_keys, "horizon"], **{name: rows[name].sum() for name in each[0]})
        return step("sums", rows)

    def with_cases(self, rows: Table) -> Table:
        keys = [*self.group_keys, "horizon"]
        return join(rows, self.sums.select(*keys, "n_events"), keys, self.dialect, how="left")

    def _are_merged(self, time: Value) -> Value:
        """Whether subjects who left at `time` are sorted as rows of the tallies, and not one by one."""
        return self._are_tied | (time > self._last_t)

    @cached_property
    def _term_names(self) -> list[str]:
        return list(self.terms(self._columns.cells(self._columns.subjects)[0]))

    def _terms_of(self, subjects: Table) -> dict[str, Value]:
        each = map(self.terms, self._columns.cells(subjects))
        return {f"{name}_{j}": term for j, terms in enumerate(each) for name, term in terms.items()}

    def _exits(self) -> Table:
        """A row per subject, or per `n` who left alike. Events are `is_seen`, and so is all of the closing day."""

        def exits(rows: Table, is_censored: Value, is_case: Value, **sums: Value) -> Table:
            # Narrow keys sort sooner. PostgreSQL sorts twice unless they are columns.
            keys = {key: rows[key].cast("int32") for key in self.stratum_keys}
            return rows.select(
                **keys, minus_time=-rows.time, is_seen=~is_censored | (rows.time >= rows.end), is_case=is_case, **sums
            )

        # The same test as `_are_merged`, in two parts, so that an engine can skip the scan.
        alone = self._columns.subjects
        alone = alone.filter(~self._are_tied, alone.time <= self._last_t)
        alone = self.valid(fence(alone, self.dialect, cheap="code"), "end")
        merged = self.valid(self._tallies.filter(self._are_merged(self._tallies.time)), "end")
        terms = self._terms_of(alone)
        sums = columns(merged, terms)
        parts = [
            exits(merged, merged.is_censored, merged.is_case, n=double(merged.n), **sums),
            exits(alone, alone.code == CENSORED, alone.code > CENSORED, n=ONE, **terms),
        ]
        # DuckDB 2.0 runs out of memory, instead of spilling, if this union feeds its sort directly.
        return (settle if self.dialect.streams_windows else step)("exits", stack(parts))

    def _swept(self, exits: Table) -> Table:
        """A row per stratum. For each horizon, G's hazard and the terms of those who `left` by then, or `stayed`."""
        dialect = self.dialect

        def hazard(rows: Table) -> Value:
            return step_hazard(rows.later, masked(~rows.is_seen, rows.n, dialect))

        # A censoring comes after the events at its time. Split into rows, its step of G keeps its size.
        rows = with_later_hazard(self, exits, [exits.minus_time, exits.is_seen], exits.n, hazard)
        weight = masked(rows.is_seen, (-rows.later_hazard).exp(), dialect)
        rows = step("censoring_curve", rows.mutate(time=-rows.minus_time, weight=weight))
        rows = fence(rows, dialect, cheap="n")

        sums = {"whole_hazard": rows.hazard.sum()}
        for j, t in enumerate(map(self.cohort.on_time_scale, self._columns.horizons)):
            has_left = rows.time <= t
            lowers_g = has_left if self._rule.survivors_use_g_at else rows.time < t
            sums[f"hazard_{j}"] = masked_sum(lowers_g, rows.hazard, dialect)
            sums[f"n_events_{j}"] = masked_sum(has_left, masked(rows.is_case, rows.n, dialect), dialect)
            for name in (f"{name}_{j}" for name in self._term_names):
                sums[f"left_{name}"] = masked_sum(has_left, rows.weight * rows[name], dialect)
                sums[f"stayed_{name}"] = masked_sum(~has_left, rows[name], dialect)
        return aggregate(rows, self.stratum_keys, **sums)
