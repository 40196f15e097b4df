"""G, the Kaplan-Meier curve of the censoring times, and the weights that follow from it."""

from functools import partial

import ibis
from ibis import Table

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, branch, stack, step
from survsql.engine.values import ONE, ZERO, Flag, all_of, choose, log_or_minus_infinity, negate, only_if, reciprocal
from survsql.engine.windows import running_sums
from survsql.estimators.conventions import Rule
from survsql.inputs.study import Study


def censoring_curve(study: Study, rule: Rule, *, share_case_times: Flag = False) -> Table:
    """A row per stratum and time, with G just before it and at it, and the weight of a row that leaves then.

    With `share_case_times`, each stratum also has a row at the case times of the rest of its group.
    """
    keys, dialect = study.stratum_keys, study.dialect
    kept = [*keys, "time", "end", "last", "fit_events", "fit_censored"]
    times = study.valid(study.counts, "end", "last")
    times = branch(share_case_times, lambda: _with_shared_times(study, times, kept), lambda: times.select(kept))

    leaving = times.fit_events + times.fit_censored
    along_time = partial(running_sums, dialect=dialect, partition=keys, is_one_partition=study.cohort.is_whole)
    risk = along_time(times, order=[-times.time], before={"later": leaving})
    risk = step("risk_sets", risk)
    staying = choose(rule.events_leave_first, risk.later, risk.later + risk.fit_events)
    log_step = only_if(risk.fit_censored > 0, log_or_minus_infinity(staying / (staying + risk.fit_censored)))
    steps = step("censoring_steps", risk.mutate(log_step=log_step))
    logs = along_time(steps, order=[steps.time], before={"log_g": steps.log_step})
    curve = step("log_censoring_curve", logs)
    curve = curve.select(*kept, "later", g_before=curve.log_g.exp(), g_at=(curve.log_g + curve.log_step).exp())

    event_g = choose(all_of(rule.events_use_g_at, curve.g_at > 0), curve.g_at, curve.g_before)
    curve = curve.mutate(
        event_weight=reciprocal(event_g),
        # Those censored on the closing day stand for everyone who is event-free then.
        censored_weight=only_if(curve.time == curve.end, reciprocal(curve.g_before)),
    )
    return step("censoring_curve", curve)


def _with_shared_times(study: Study, times: Table, kept: list[str]) -> Table:
    case_times = times.filter(times.n_cases > 0).select(*study.group_keys, "time").distinct()
    strata = study.strata.select(*study.stratum_keys, "end", "last")
    shared = join(case_times, strata, study.group_keys, study.dialect).mutate(fit_events=ZERO, fit_censored=ZERO)
    both = stack([times.select(kept), shared])
    sums = {name: both[name].sum() for name in ("fit_events", "fit_censored")}
    return step("shared_times", aggregate(both, [name for name in kept if name not in sums], **sums))


def at_horizons(study: Study, curve: Table, rule: Rule) -> Table:
    """A row per stratum and horizon, with the G that survivors use and their weight."""
    # G never rises, so its value at t is its least up to t. Every stratum keeps at least its last row.
    drops = curve.filter((curve.fit_censored > 0) | (curve.time == curve["last"])).cross_join(study.horizons)
    at = aggregate(
        drops,
        [*study.stratum_keys, "horizon"],
        t=drops.t.max(),
        end=drops.end.max(),
        g_before=ibis.ifelse(drops.time < drops.t, drops.g_at, ONE).min(),
        g_at=ibis.ifelse(drops.time <= drops.t, drops.g_at, ONE).min(),
    )
    is_closing = all_of(rule.has_closing_day, at.t == at.end)
    g = choose(all_of(rule.survivors_use_g_at, negate(is_closing)), at.g_at, at.g_before)
    return step("g_at_horizons", at.mutate(survivor_g=g, survivor_weight=reciprocal(g)))
