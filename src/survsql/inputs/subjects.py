"""One row per subject, in canonical columns, with its first fault.

The columns are the keys `by_0`, ... and `stratum_0`, ..., then `time`, `code`, `v` (the sampling weight)
and `fault`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import is_missing, is_negative_or_infinite
from survsql.engine.steps import stack, step, where
from survsql.engine.values import INFINITY, all_of, double, first_match, negate
from survsql.inputs.cohort import Cohort, Outcomes
from survsql.inputs.faults import Fault, Suspects, first_fault
from survsql.inputs.target import Target, event_code, status_faults


@dataclass(frozen=True)
class Subjects:
    cohort: Cohort
    target: Target
    # Times after this are all alike to the metric, and sorting is cheaper once they are merged.
    last_horizon: Value | None

    @property
    def by_keys(self) -> list[str]:
        return [f"by_{k}" for k in range(len(self.cohort.scored.by))]

    @property
    def strata_keys(self) -> list[str]:
        return [f"stratum_{k}" for k in range(len(self.cohort.scored.strata))]

    def outcomes(self, source: Outcomes, **extra: Value) -> Table:
        """Subjects without predictions. With an id, rows that repeat a subject's outcome count once."""
        columns = self.columns(source) | extra
        parts = []
        if source.has_id is not True:
            parts.append(where(source.table, negate(source.has_id)).select(**columns))
        if source.has_id is not False:
            parts.append(self.by_id(source, columns, merge=True, within=self.by_keys).select(*columns))
        return stack(parts)

    def columns(self, source: Outcomes, *others: Suspects) -> dict[str, Value]:
        """`others` are faults that the rest of the row may have."""
        time, weight = source.time, source.weight
        found = {
            Fault.MISSING_TIME: is_missing(time),
            Fault.INVALID_TIME: is_negative_or_infinite(time),
            **status_faults(self.cohort, source.status),
        }
        if self.cohort.is_weighted is not False:
            found[Fault.MISSING_WEIGHT] = is_missing(weight)
            # Beyond these bounds, a square or a ratio of weights is no longer a double.
            found[Fault.INVALID_WEIGHT] = (weight != 0) & ~weight.between(double(1e-150), double(1e150))
        if source.id is not None:
            found[Fault.MISSING_ID] = all_of(source.has_id, source.id.isnull())
        if self.last_horizon is not None and source is self.cohort.scored:
            # The margin covers a horizon that is rounded up to a float32.
            time = ibis.ifelse(time > self.last_horizon * double(1 + 1e-6), INFINITY, time)
        return {
            **dict(zip(self.by_keys, source.by, strict=True)),
            **dict(zip(self.strata_keys, source.strata, strict=True)),
            "time": time,
            "code": event_code(self.cohort, self.target, source.status),
            "v": weight,
            "fault": first_fault(Suspects(found), *others),
        }

    def by_id(self, source: Outcomes, columns: Mapping[str, Value], *, merge: bool, within: Sequence[str]) -> Table:
        """`columns` and `id`, with a fault where an id repeats `within` those keys, after merging equal rows."""
        # `time` and `code` may have lost what tells two outcomes apart.
        exact = {"exact_time": source.time, **source.status.columns()}
        rows = where(source.table, source.has_id).select(**{**exact, **columns, "id": source.id})
        rows = step("outcomes: The outcomes, with their ids.", rows.distinct() if merge else rows)
        copies = rows.count().over(group_by=[*within, "id"])
        fault = first_match([(rows.fault > 0, rows.fault), (copies > 1, Fault.REPEATED_ID.number)], 0)
        return step(
            "outcomes_by_id: The same, with a fault where an id repeats.",
            rows.mutate(fault=fault).select(*dict.fromkeys([*columns, "id"])),
        )
