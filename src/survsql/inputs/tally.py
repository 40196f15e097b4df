"""Subjects counted by time and by fault, and those counts summed up per stratum."""

from collections.abc import Mapping

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import aggregate, branch, fence, stack, step, where
from survsql.engine.values import INFINITY, ONE, ZERO, Flag, all_of, count_if, double, first_match, negate, only_if
from survsql.inputs.buckets import Buckets
from survsql.inputs.faults import IN_TRAIN, LAST_DROPPABLE, with_count
from survsql.inputs.subjects import Subjects
from survsql.inputs.target import CENSORED

# The times at which a stratum's censoring curve starts and ends.
LANDMARKS = ("end", "last", "fit_end", "fit_last_event", "fit_first_censored")
_DROPPED = -1


class Tally:
    def __init__(self, subjects: Subjects, buckets: Buckets) -> None:
        self._subjects, self._buckets = subjects, buckets
        self._cohort = subjects.cohort

    def by_time(self, scored: Table, has_train: Flag) -> Table:
        cohort = self._cohort
        scored = fence(self._marked(scored), cohort.dialect, cheap="code")

        def with_train() -> Table:
            assert cohort.train is not None
            train = self._subjects.outcomes(cohort.train, rise=ZERO)
            train = where(train, negate(self._is_dropped(train)))
            train = train.mutate(fault=ibis.ifelse(train.fault > 0, train.fault + IN_TRAIN, 0), is_train=True)
            rows = step(
                "with_train: The scored rows and the training rows.", stack([scored.mutate(is_train=False), train])
            )
            return self._count(rows, ~rows.is_train, fit=self._sums(rows, "fit_", rows.is_train))

        def alone() -> Table:
            counts = step(
                "tallies: The subjects, checked and counted by time and by fault.", self._count(scored, True, fit={})
            )
            # Only training rows need their squares, so these are there to give both branches the same columns.
            fitted = self._sums(scored, "fit_", True)
            return counts.mutate(
                **{x: ZERO if x.endswith("_squared") else counts[x.removeprefix("fit_")] for x in fitted}
            )

        return step(
            "counts: The same, with the counts that the censoring curve is fitted on.",
            branch(has_train, with_train, alone),
        )

    def by_stratum(self, counts: Table, has_train: Flag) -> Table:
        ok = counts.fault == 0

        def last(prefix: str, name: str) -> Value:
            if self._buckets.are_counted:
                return counts[f"{prefix}last_{name}"].max(where=ok)
            return counts.time.max(where=counts[prefix + name] > 0)

        def end(prefix: str) -> Value:
            last_censored = last(prefix, "censored")
            return ibis.ifelse(last_censored >= last(prefix, "events").coalesce(ZERO), last_censored, INFINITY)

        return aggregate(
            counts,
            self._subjects.by_keys + self._subjects.strata_keys,
            n_given=counts.n.sum(),
            n=counts.n.sum(where=ok).coalesce(0),
            n_dropped=counts.n.sum(where=counts.fault == _DROPPED).coalesce(0),
            fit_n=counts.fit_n.sum(where=ok).coalesce(0),
            first_fault=with_count(counts.fault, ibis.greatest(counts.n, counts.fit_n)).min(where=counts.fault > 0),
            total=(counts.events + counts.censored).sum(where=ok).coalesce(ZERO),
            fit_total=(counts.fit_events + counts.fit_censored).sum(where=ok).coalesce(ZERO),
            rise=counts.rise.sum(where=ok),
            last=counts.time.max(),
            end=end("") if has_train is False else ibis.least(end(""), end("fit_")),
            fit_end=end("fit_"),
            fit_last_event=last("fit_", "events").coalesce(-ONE),
            fit_first_censored=counts.time.min(where=counts.fit_censored > 0),
        )

    def _marked(self, scored: Table) -> Table:
        if self._cohort.drop_missing is False:
            return scored
        return scored.mutate(fault=ibis.ifelse(self._is_dropped(scored), _DROPPED, scored.fault))

    def _keys(self, rows: Table, ok: Value) -> dict[str, Value]:
        """Faulty rows are counted per group."""
        by = {key: rows[key] for key in self._subjects.by_keys}
        return by | {key: first_match([(ok, rows[key])], None) for key in self._subjects.strata_keys}

    def _is_dropped(self, rows: Table) -> Flag:
        return all_of(self._cohort.drop_missing, rows.fault.between(1, LAST_DROPPABLE))

    def _count(self, rows: Table, is_scored: Flag, fit: Mapping[str, Value]) -> Table:
        ok, is_case = rows.fault == 0, all_of(is_scored, rows.code > CENSORED)
        time = self._buckets.end_of(rows.time) if self._buckets.are_counted else rows.time
        keys = self._keys(rows, ok) | {"time": first_match([(ok, time)], None)}
        return rows.aggregate(
            by=[value.name(key) for key, value in keys.items()] + [rows.fault],
            n_cases=count_if(is_case),
            rise=rows.rise.sum(),
            cases=self._mass(rows, is_case),
            **self._sums(rows, "", is_scored),
            **fit,
        )

    def _sums(self, rows: Table, prefix: str, counted: Flag) -> dict[str, Value]:
        sums = {"n": rows.count() if isinstance(counted, bool) else count_if(counted)}
        for name, left_so in (("events", rows.code != CENSORED), ("censored", rows.code == CENSORED)):
            sums[name] = self._mass(rows, all_of(counted, left_so))
            if self._buckets.are_counted:
                sums[f"last_{name}"] = rows.time.max(where=all_of(counted, left_so, rows.v > 0))
            elif prefix:
                sums[f"{name}_squared"] = self._mass(rows, all_of(counted, left_so), squared=True)
        return {prefix + name: total for name, total in sums.items()}

    def _mass(self, rows: Table, counted: Value, *, squared: bool = False) -> Value:
        if self._cohort.is_weighted is False:
            return double(count_if(counted))
        return only_if(counted, rows.v * rows.v if squared else rows.v).sum()
