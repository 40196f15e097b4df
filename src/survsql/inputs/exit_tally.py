"""Subjects counted by how and when they left, with sums of a metric's terms."""

from collections.abc import Callable, Mapping

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import fence, step
from survsql.engine.values import INFINITY, double, first_match, only_if
from survsql.inputs.tally import Tally
from survsql.inputs.target import CENSORED

_FAULTS_BELOW = -2


class ExitTally(Tally):
    """For a cohort without weights or training rows."""

    def by_exit(
        self, scored: Table, has_own_rows: Callable[[Value], Value], terms: Callable[[Table], Mapping[str, Value]]
    ) -> Table:
        """Rows that `by_stratum` can read, with `is_censored` and `is_case` apart.

        Unless a time `has_own_rows`, it is counted with the last such time, and the sums there may be missing.
        """
        dialect, rows = self._cohort.dialect, self._marked(scored)
        # A fault goes in as a negative time. One key is quicker than two, and PostgreSQL then expects few groups.
        rows = rows.mutate(time=ibis.coalesce(double(_FAULTS_BELOW - rows.fault.nullif(0)), rows.time))
        rows = fence(rows.drop("fault"), dialect, cheap="code")
        ok = rows.time >= 0
        # How a subject left after the last horizon makes no difference.
        is_told_apart = ok & (rows.time < INFINITY)
        keys = self._keys(rows, ok) | {
            "time_or_fault": only_if(~ok | has_own_rows(rows.time), rows.time),
            "is_censored": is_told_apart & (rows.code == CENSORED),
            "is_case": is_told_apart & (rows.code > CENSORED),
        }
        # Skipping rows pays only on an engine that takes them one at a time.
        is_needed = None if dialect.is_vectorised else has_own_rows(rows.time)
        counts = rows.aggregate(
            by=[value.name(key) for key, value in keys.items()],
            time=rows.time.max(),
            n=rows.count(),
            rise=rows.rise.sum(),
            **{name: term.sum(where=is_needed) for name, term in terms(rows).items()},
        )
        return step("counts", _decoded(step("tallies", counts)))


def _decoded(counts: Table) -> Table:
    ok, n = counts.time >= 0, double(counts.n)
    sums = {"n": counts.n, "events": only_if(ok & ~counts.is_censored, n), "censored": only_if(counts.is_censored, n)}
    return counts.mutate(
        time=first_match([(ok, counts.time)], None),
        fault=ibis.ifelse(ok, 0, (_FAULTS_BELOW - counts.time).cast("int32")),
        **sums,
        **{f"fit_{name}": total for name, total in sums.items()},
    )
