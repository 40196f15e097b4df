"""Whether it pays to merge the subjects who left at the same time. Either answer gives the same result."""

import ibis
from ibis.expr.types import Value

from survsql.engine.steps import aggregate, settle, step
from survsql.engine.values import double, ratio
from survsql.inputs.study import Study

_ROWS_SAMPLED = 8192
# With fewer subjects for each time, grouping them costs more than it saves in sorting.
_SUBJECTS_PER_TIME = 4


def are_mostly_tied(study: Study) -> Value:
    """A subquery. The first rows tell how many distinct times there are, and no stratum has more."""
    subjects, source = study.subjects, study.cohort.scored
    rows = source.table.select(**subjects.columns(source))
    first = step("first_rows", rows.select("time").limit(_ROWS_SAMPLED))
    first = first.filter(first.time <= subjects.last_horizon)
    sample = step("sampled_times", first.aggregate(seen=first.time.nunique(), drawn=first.count()))
    # Taking the share of repeats for the share of times seen gives up to twice too many. With no repeats it is NULL.
    estimate = sample.select(n_times=ratio(double(sample.seen) * sample.drawn, sample.drawn - sample.seen))

    keys = subjects.by_keys + subjects.strata_keys
    # The pass that lists the statuses counts the rows too, which saves a scan.
    sizes = aggregate(rows, keys, n=rows.count()) if keys else study.statuses.aggregate(n=study.statuses.n.sum())
    strata = step("stratum_sizes", sizes).cross_join(estimate)
    n = double(strata.n)
    n_merged = ibis.least(n, strata.n_times.coalesce(n)).sum()
    found = strata.aggregate(are_common=(n_merged * _SUBJECTS_PER_TIME < n.sum()).coalesce(False))
    # If another sample gave a reader another answer, subjects would count twice or not at all.
    return settle("ties", found).are_common.as_scalar()
