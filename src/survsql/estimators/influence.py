"""Standard errors from per-row influence values, with the effect of having estimated G."""

from collections.abc import Sequence

import ibis
from ibis import Table

from survsql.engine.running import running_sums
from survsql.engine.steps import aggregate, columns, stack, step
from survsql.engine.values import INFINITY, ZERO, all_of, choose, first_match, only_if, ratio, root
from survsql.estimators.cells import Cells
from survsql.estimators.estimate import Estimate
from survsql.estimators.lanes import Lanes
from survsql.inputs.target import CENSORED

# Sums over the scored cells, and over the rows that G is fitted on, that meet on one timeline.
_SCORED = ("owed_before", "owed_at", "vvr_censored", "vvr_others", "vr", "vvrr", "vv")
_FITTED = ("censored", "others", "vv_censored", "vv_others")


def standard_errors(cells: Cells, estimates: Sequence[Estimate]) -> Table:
    """`std_error` per group, metric, model and horizon."""
    keys = [*cells.keys, "metric"]
    parts = []
    if means := [estimate for estimate in estimates if estimate.is_ipcw_mean]:
        parts.append(_of_ipcw_means(cells, means))
    for estimate in estimates:
        if not estimate.is_ipcw_mean:
            assert estimate.influence is not None
            rows = estimate.influence()
            errors = aggregate(rows, cells.keys, std_error=(rows.r * rows.r).sum().sqrt())
            parts.append(errors.mutate(metric=ibis.literal(estimate.metric)))
    return step("standard_errors", stack([part.select(*keys, "std_error") for part in parts]))


def _of_ipcw_means(cells: Cells, estimates: Sequence[Estimate]) -> Table:
    """Subject i's influence is v (r - mean + c), where c depends only on when and how it left.

    So the sum of squares needs only sums per time, and nothing is joined back to the subjects.
    """
    study = cells.study
    lanes = Lanes(cells)
    # Metrics go by number too.
    keys = [*lanes.keys, *(["which"] if len(estimates) > 1 else [])]
    curves = keys + study.pooled_keys
    scored = stack([_scored_terms(cells, estimate).mutate(which=k) for k, estimate in enumerate(estimates)])
    both = lanes.numbered(stack([scored.mutate(**dict.fromkeys(_FITTED, ZERO)), _fitted_terms(cells, estimates)]))
    times = aggregate(both, [*curves, "time"], **{name: both[name].sum() for name in _SCORED + _FITTED})
    times = step("influence_timeline", times)

    later = {"later": times.censored + times.others, "owed_later": times.owed_before + times.owed_at}
    times = step("owed", running_sums(times, study.dialect, partition=curves, order=[-times.time], before=later))
    at_risk = times.later + times.censored + times.others
    # L(u) / Y(u): the terms that a censoring at u inflates, per row at risk.
    owed = only_if(at_risk > 0, (times.owed_later + times.owed_at) / at_risk)
    times = times.mutate(owed=owed, expected=only_if(times.censored > 0, owed * times.censored / at_risk))
    earlier = {"earlier": times.expected}
    times = running_sums(times, study.dialect, partition=curves, order=[times.time], before=earlier)
    times = step("censoring_terms", times)

    c_other = -(times.earlier + times.expected)
    c_censored = c_other + times.owed
    sums = aggregate(
        times,
        keys,
        **{name: times[name].sum() for name in ("vr", "vvrr", "vv")},
        vvr=(times.vvr_censored + times.vvr_others).sum(),
        vvrc=(times.vvr_censored * c_censored + times.vvr_others * c_other).sum(),
        vvc=(times.vv_censored * c_censored + times.vv_others * c_other).sum(),
        vvcc=(times.vv_censored * c_censored * c_censored + times.vv_others * c_other * c_other).sum(),
    )
    sums = study.with_totals(step("influence_sums", lanes.named(sums)), "n", "fit_n", "total")
    mean = ratio(sums.vr, sums.total)
    direct = sums.vvrr - 2 * mean * sums.vvr + mean * mean * sums.vv
    # Training rows are other subjects, so their censoring terms don't covary with r.
    covariance = choose(study.has_train, ZERO, 2 * (sums.vvrc - mean * sums.vvc))
    variance = (direct + covariance) * ratio(sums.n, sums.n - 1) + sums.vvcc * ratio(sums.fit_n, sums.fit_n - 1)
    names = [(len(estimates) == 1 or sums.which == k, estimate.metric) for k, estimate in enumerate(estimates)]
    return sums.select(*cells.keys, metric=first_match(names, None), std_error=ratio(root(variance), sums.total))


def _scored_terms(cells: Cells, estimate: Estimate) -> Table:
    """Each cell, at the earlier of its time and its horizon."""
    assert estimate.influence is not None
    rows, study = estimate.influence(), cells.study
    counts_subject, whole = True, rows.r
    if estimate.spans_horizons:
        subject = [*cells.keys, "subject"]
        rows = step("integrated_influence", rows.mutate(whole=rows.r.sum().over(group_by=subject)))
        counts_subject = rows.own_horizon == rows.horizon
        whole = only_if(counts_subject, rows.whole)
    v, outlasts = rows.v, rows.time > rows.t
    is_censored = (rows.code == CENSORED) & ~outlasts
    owed_at = only_if(all_of(estimate.uses_g_at_horizon, outlasts), v * rows.r)
    return rows.select(
        **columns(rows, study.stratum_keys + cells.slot_keys),
        time=ibis.least(rows.time, rows.t),
        owed_before=v * rows.r - owed_at,
        owed_at=owed_at,
        vvr_censored=only_if(is_censored, v * v * whole),
        vvr_others=only_if(~is_censored, v * v * whole),
        vr=v * whole,
        vvrr=v * v * whole * whole,
        vv=only_if(counts_subject, v * v),
    )


def _fitted_terms(cells: Cells, estimates: Sequence[Estimate]) -> Table:
    """The rows that G is fitted on, once for each metric, model and horizon."""
    study = cells.study
    counts = study.valid(study.counts)
    slots = stack([slots_of(cells, estimate).mutate(which=k) for k, estimate in enumerate(estimates)])
    rows = counts.filter(counts.fit_n > 0).cross_join(step("influence_slots", slots))
    return rows.select(
        *study.stratum_keys,
        *cells.slot_keys,
        "which",
        time=ibis.ifelse(rows.time > rows.t, INFINITY, rows.time),
        **dict.fromkeys(_SCORED, ZERO),
        censored=rows.fit_censored,
        others=rows.fit_events,
        vv_censored=rows.fit_censored_squared,
        vv_others=rows.fit_events_squared,
    )


def slots_of(cells: Cells, estimate: Estimate) -> Table:
    """The rows that `estimate` has in each group: `metric`, `model`, `horizon`, `t` and `n_spanned`."""
    slots = cells.slots
    if estimate.spans_horizons:
        slots = aggregate(slots, ["model"], horizon=slots.horizon.max(), t=slots.t.max(), n_spanned=slots.count())
    else:
        slots = slots.select("model", "horizon", "t", n_spanned=1)
    return slots.mutate(metric=ibis.literal(estimate.metric))
