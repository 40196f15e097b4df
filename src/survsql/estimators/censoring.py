"""G, the Kaplan-Meier curve of the censoring times, and the weights that follow from it."""

from collections.abc import Callable, Mapping, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.joins import join
from survsql.engine.running import running_sums
from survsql.engine.steps import aggregate, branch, stack, step
from survsql.engine.values import ONE, ZERO, Flag, all_of, any_of, choose, negate, only_if, reciprocal
from survsql.estimators.conventions import Rule
from survsql.inputs.study import Study
from survsql.inputs.tally import LANDMARKS

# A step's hazard is the logarithm of a ratio of weights, so below 2^10. That leaves 53 of an integer's 63 bits.
_HAZARD_SCALE = 2.0**53


def step_hazard(staying: Value, censored: Value) -> Value:
    """Minus the logarithm of G's step. The last step may go to 0, and is left out."""
    return only_if((censored > 0) & (staying > 0), (-(staying / (staying + censored)).ln()))


def with_later_hazard(
    study: Study,
    exits: Table,
    last_first: Sequence[Value],
    leaving: Value,
    hazard: Callable[[Table], Value],
    *,
    totals: Mapping[str, str] | None = None,
) -> Table:
    """Add the weight that leaves `later` in each stratum, the `hazard` that depends on that, and `later_hazard`."""
    # Risk sets add up from the last time, so the hazard does too, and one sort serves both.
    return running_sums(
        exits,
        study.dialect,
        partition=study.stratum_keys,
        order=last_first,
        before={"later": leaving},
        then=lambda rows: {"later_hazard": hazard(rows)},
        kept={"hazard": "later_hazard"},
        totals=totals,
        scales={"later_hazard": _HAZARD_SCALE} | ({"later": 1} if study.cohort.is_weighted is False else {}),
        is_one_partition=study.cohort.is_whole,
    )


def censoring_curve(study: Study, rule: Rule, *, share_case_times: Flag = False) -> Table:
    """A row per stratum and time, with G just before it and at it, and the weight of a row that leaves then.

    With `share_case_times`, each stratum also has a row at the case times of the rest of its group.
    """
    keys = study.stratum_keys
    kept = [*keys, "time", "fit_events", "fit_censored"]
    times = study.valid(study.counts)
    times = branch(share_case_times, lambda: _with_shared_times(study, times, kept), lambda: times.select(kept))

    def hazard(rows: Table) -> Value:
        return step_hazard(choose(rule.events_leave_first, rows.later, rows.later + rows.fit_events), rows.fit_censored)

    leaving, totals = times.fit_events + times.fit_censored, {"whole_hazard": "later_hazard"}
    rows = with_later_hazard(study, times, [-times.time], leaving, hazard, totals=totals)
    rows = step("hazards", study.with_strata(rows, *LANDMARKS), is_stored=False)
    reaches_zero = any_of(rule.events_leave_first, rows.fit_last_event < rows.fit_end)
    log_g_at = rows.later_hazard - rows.whole_hazard

    def g(is_before_first: Value, is_past_end: Value, logarithm: Value) -> Value:
        return ibis.cases((is_before_first, ONE), (all_of(reaches_zero, is_past_end), ZERO), else_=logarithm.exp())

    curve = rows.select(
        *kept,
        "end",
        "last",
        "later",
        g_before=g(rows.time <= rows.fit_first_censored, rows.time > rows.fit_end, log_g_at + rows.hazard),
        g_at=g(rows.time < rows.fit_first_censored, rows.time >= rows.fit_end, log_g_at),
    )
    curve = step("censoring_steps", curve, is_stored=False)

    event_g = choose(all_of(rule.events_use_g_at, curve.g_at > 0), curve.g_at, curve.g_before)
    curve = curve.mutate(
        event_weight=reciprocal(event_g),
        # Those censored on the closing day stand for everyone who is event-free then.
        censored_weight=only_if(curve.time == curve.end, reciprocal(curve.g_before)),
    )
    return step("censoring_curve", curve, is_stored=False)


def _with_shared_times(study: Study, times: Table, kept: list[str]) -> Table:
    case_times = times.filter(times.n_cases > 0).select(*study.group_keys, "time").distinct()
    strata = study.strata.select(*study.stratum_keys)
    shared = join(case_times, strata, study.group_keys, study.dialect).mutate(fit_events=ZERO, fit_censored=ZERO)
    both = stack([times.select(kept), shared])
    sums = {name: both[name].sum() for name in ("fit_events", "fit_censored")}
    return step("shared_times", aggregate(both, [name for name in kept if name not in sums], **sums))


def at_horizons(study: Study, curve: Table, rule: Rule) -> Table:
    """A row per stratum and horizon, with the G that survivors use and their weight."""
    # G never rises, so its value at t is its least up to t. Every stratum keeps at least its last row.
    drops = curve.filter((curve.fit_censored > 0) | (curve.time == curve["last"]))
    drops = study.buckets.merged(drops, study.stratum_keys, least=["end", "g_before", "g_at"])
    drops = drops.cross_join(study.horizons)
    at = aggregate(
        drops,
        [*study.stratum_keys, "horizon"],
        t=drops.t.max(),
        end=drops.end.max(),
        g_before=ibis.cases(
            (drops.time < drops.t, drops.g_at), (drops.time == drops.t, drops.g_before), else_=ONE
        ).min(),
        g_at=ibis.ifelse(drops.time <= drops.t, drops.g_at, ONE).min(),
    )
    is_closing = all_of(rule.has_closing_day, at.t == at.end)
    g = choose(all_of(rule.survivors_use_g_at, negate(is_closing)), at.g_at, at.g_before)
    return step("g_at_horizons", at.mutate(survivor_g=g, survivor_weight=reciprocal(g)))
