"""G, the Kaplan-Meier curve of the censoring times, and the weights that follow from it."""

from collections.abc import Sequence
from functools import cached_property

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.conventions import Rule
from survsql.engine.joins import as_lookup, join
from survsql.engine.running import running_sums
from survsql.engine.steps import aggregate, branch, stack, step
from survsql.engine.values import ONE, ZERO, Flag, all_of, any_of, choose, negate, only_if, reciprocal
from survsql.inputs.sample import Sample
from survsql.inputs.tally import LANDMARKS
from survsql.inputs.target import CENSORED

# The weight, and the squared weight, of the rows that G is fitted on and that leave at one time.
FITTED = ("fit_censored", "fit_events", "fit_censored_squared", "fit_events_squared")
# A step's hazard is the logarithm of a ratio of weights, so below 2^10. That leaves 53 of an integer's 63 bits.
_HAZARD_SCALE = 2.0**53


class KaplanMeier:
    """With `shares_case_times`, each stratum's curve also has a row at the case times of the rest of its group.

    With `counts_later`, subjects get `later`: how many outlast them, or are censored at the time of their event.
    """

    def __init__(
        self, sample: Sample, rule: Rule, *, shares_case_times: Flag = False, counts_later: bool = False
    ) -> None:
        self._sample, self.rule = sample, rule
        self._shares_case_times, self._counts_later = shares_case_times, counts_later

    @cached_property
    def curve(self) -> Table:
        """A row per stratum and time, with G just before it and at it, and the weight of a row that leaves then."""
        return _curve(self._sample, self.rule, self._shares_case_times)

    @cached_property
    def at_horizons(self) -> Table:
        """A row per stratum and horizon, with the weight of its survivors."""
        return _at_horizons(self._sample, self.curve, self.rule)

    def weigh(self, subjects: Table) -> Table:
        sample, curve = self._sample, self.curve
        either = {"exit_weight": (curve.censored_weight, curve.event_weight)}
        if self._counts_later:
            either["later"] = (curve.later.cast("int32"), (curve.later + curve.fit_censored).cast("int32"))
        both = {f"{name}_{k}": value for name, pair in either.items() for k, value in enumerate(pair)}
        rows = sample.valid_with(subjects, curve.select(*sample.finest_keys, "time", **both))
        own = {name: ibis.ifelse(rows.code == CENSORED, rows[f"{name}_0"], rows[f"{name}_1"]) for name in either}
        return rows.mutate(**own).drop(*both)

    def at_horizon(self, cells: Table) -> Table:
        keys, dialect = [*self._sample.finest_keys, "horizon"], self._sample.dialect
        return join(cells, as_lookup(self.at_horizons.select(*keys, "t", "survivor_weight"), dialect), keys, dialect)

    def influence(self, times: Table, curves: Sequence[str], width: int) -> tuple[Table, dict[str, Value]]:
        """What estimating G adds to a variance: per time, terms that add up to the sums of v^2 times c, r c and c^2.

        `times` has `FITTED`, and for j below `width`, sums of the j-th influence r. A censoring at u raises the weights
        of those who outlast it. So with `inflated` for their r per row at risk, subject i has

            c = inflated(T) if it was censored, less the sum over u <= T of `expected`(u),

        which is inflated(u) times the share that is censored at u. Summing by u instead of by subject leaves only sums
        over later times, so one sort is enough.
        """
        before = {"later": times.fit_censored + times.fit_events}
        before["later_squared"] = times.fit_censored_squared + times.fit_events_squared
        before |= {f"later_{name}_{j}": times[f"{name}_{j}"] for name in ("vr", "vvr") for j in range(width)}

        def parts(rows: Table, j: int) -> tuple[Value, Value, Value]:
            """`inflated`, `expected`, and the sum of v^2 times this time's part of c."""
            at_risk = rows.later + rows.fit_censored + rows.fit_events
            inflated = only_if(rows.fit_censored > 0, rows[f"later_vr_{j}"] / at_risk)
            expected = only_if(rows.fit_censored > 0, rows[f"later_vr_{j}"] / at_risk * (rows.fit_censored / at_risk))
            return inflated, expected, rows.fit_censored_squared * inflated - squares_at_risk(rows) * expected

        def squares_at_risk(rows: Table) -> Value:
            return rows.later_squared + rows.fit_censored_squared + rows.fit_events_squared

        rows = running_sums(
            times,
            self._sample.dialect,
            partition=curves,
            order=[-times.time, ~times.outlasts],
            before=before,
            then=lambda rows: {f"later_vvc_{j}": parts(rows, j)[2] for j in range(width)},
        )
        named = ("inflated", "expected", "vvc")
        rows = rows.mutate(
            **{f"{name}_{j}": x for j in range(width) for name, x in zip(named, parts(rows, j), strict=True)}
        )
        rows = step("censoring_terms: Each time, with its effect on the weights of those who outlast it.", rows)
        terms = {}
        for j in range(width):
            inflated, expected, vvc = (rows[f"{name}_{j}"] for name in named)
            at_risk = rows[f"later_vvr_{j}"] + rows[f"vvr_{j}"]
            terms[f"vvc_{j}"] = vvc
            terms[f"vvrc_{j}"] = rows[f"vvr_censored_{j}"] * inflated - at_risk * expected
            own = rows.fit_censored_squared * inflated * (inflated - expected)
            terms[f"vvcc_{j}"] = own - expected * (vvc + 2 * rows[f"later_vvc_{j}"])
        return rows, terms


def _curve(sample: Sample, rule: Rule, shares_case_times: Flag) -> Table:
    keys = sample.stratum_keys
    kept = [*keys, "time", "fit_events", "fit_censored"]
    times = sample.valid(sample.counts)
    times = branch(shares_case_times, lambda: _with_shared_times(sample, times, kept), lambda: times.select(kept))

    def hazard(rows: Table) -> Value:
        """Minus the logarithm of G's step. The last step may go to 0, and is left out."""
        staying, censored = choose(rule.events_leave_first, rows.later, rows.later + rows.fit_events), rows.fit_censored
        return only_if((censored > 0) & (staying > 0), (-(staying / (staying + censored)).ln()))

    # Risk sets add up from the last time, so the hazard does too, and one sort serves both.
    rows = running_sums(
        times,
        sample.dialect,
        partition=keys,
        order=[-times.time],
        before={"later": times.fit_events + times.fit_censored},
        then=lambda rows: {"later_hazard": hazard(rows)},
        kept={"hazard": "later_hazard"},
        totals={"whole_hazard": "later_hazard"},
        scales={"later_hazard": _HAZARD_SCALE} | ({"later": 1} if sample.cohort.is_weighted is False else {}),
        is_one_partition=sample.cohort.is_whole,
    )
    rows = step(
        "hazards: The hazard of censoring at each time, and after it.",
        sample.with_strata(rows, *LANDMARKS),
        is_stored=False,
    )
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
    curve = step(
        "censoring_steps: G, the chance of being uncensored, just before and at each time.", curve, is_stored=False
    )

    event_g = choose(all_of(rule.events_use_g_at, curve.g_at > 0), curve.g_at, curve.g_before)
    curve = curve.mutate(
        event_weight=reciprocal(event_g),
        # Those censored on the closing day stand for everyone who is event-free then.
        censored_weight=only_if(curve.time == curve.end, reciprocal(curve.g_before)),
    )
    return step("censoring_curve: The weight of a subject who leaves at each time.", curve, is_stored=False)


def _with_shared_times(sample: Sample, times: Table, kept: list[str]) -> Table:
    case_times = times.filter(times.n_cases > 0).select(*sample.group_keys, "time").distinct()
    strata = sample.strata.select(*sample.stratum_keys)
    shared = join(case_times, strata, sample.group_keys, sample.dialect).mutate(fit_events=ZERO, fit_censored=ZERO)
    both = stack([times.select(kept), shared])
    sums = {name: both[name].sum() for name in ("fit_events", "fit_censored")}
    return step(
        "shared_times: Each stratum's times, and the case times of the other strata.",
        aggregate(both, [name for name in kept if name not in sums], **sums),
    )


def _at_horizons(sample: Sample, curve: Table, rule: Rule) -> Table:
    # G never rises, so its value at t is its least up to t. Every stratum keeps at least its last row.
    drops = curve.filter((curve.fit_censored > 0) | (curve.time == curve["last"]))
    drops = sample.buckets.merged(drops, sample.stratum_keys, least=["end", "g_before", "g_at"])
    drops = drops.cross_join(sample.horizons)
    at = aggregate(
        drops,
        [*sample.stratum_keys, "horizon"],
        t=drops.t.max(),
        end=drops.end.max(),
        g_before=ibis.cases(
            (drops.time < drops.t, drops.g_at), (drops.time == drops.t, drops.g_before), else_=ONE
        ).min(),
        g_at=ibis.ifelse(drops.time <= drops.t, drops.g_at, ONE).min(),
    )
    is_closing = all_of(rule.has_closing_day, at.t == at.end)
    g = choose(all_of(rule.survivors_use_g_at, negate(is_closing)), at.g_at, at.g_before)
    return step("g_at_horizons: The weight of a survivor at each horizon.", at.mutate(survivor_weight=reciprocal(g)))
