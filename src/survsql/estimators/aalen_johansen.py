"""Cumulative incidence, with the infinitesimal jackknife's variance, in running sums."""

from collections.abc import Callable, Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.joins import join
from survsql.engine.running import running_sums
from survsql.engine.steps import aggregate, stack, step
from survsql.engine.values import indicator, log_or_minus_infinity, only_if, ratio, root
from survsql.inputs.sample import Sample

_KINDS = ("cases", "others", "censored")
_MOMENTS: dict[str, Callable[[Value, Value], Value]] = {
    "a": lambda a, b: a,
    "b": lambda a, b: b,
    "aa": lambda a, b: a * a,
    "ab": lambda a, b: a * b,
    "bb": lambda a, b: b * b,
}


def tally(rows: Table, keys: Sequence[str], is_case: Value, is_censored: Value) -> Table:
    """What `incidence` reads: per `keys` and time, the sums of v and v squared for each way of leaving."""
    kinds = dict(zip(_KINDS, (is_case, ~is_case & ~is_censored, is_censored), strict=True))
    sums = {kind: only_if(is_kind, rows.v).sum() for kind, is_kind in kinds.items()}
    sums |= {f"{kind}_squared": only_if(is_kind, rows.v * rows.v).sum() for kind, is_kind in kinds.items()}
    return step(
        "life_table: The weight that leaves at each time, by cause.",
        aggregate(rows, [*keys, "time"], **sums, n_cases=indicator(is_case).sum()),
    )


def incidence(
    tallies: Table, at: Table, keys: Sequence[str], strata: Sequence[str], dialect: Dialect, *, with_error: bool
) -> Table:
    """The estimate for each of `keys`, at the times in `at`, which may depend on some of the keys.

    Each of the `strata` has a curve of its own, and they are pooled by their share of the weight.
    """
    curves = [*keys, *strata]
    rows = _with_wanted_times(tallies, at, curves, dialect)

    later = {"later": rows.cases + rows.others + rows.censored}
    totals = {"total": "later"}
    if with_error:
        later["later_squared"] = sum(rows[f"{kind}_squared"] for kind in _KINDS)
        totals["total_squared"] = "later_squared"
    rows = step(
        "risk_sets: The weight still at risk at each time.",
        running_sums(rows, dialect, partition=curves, order=[-rows.time], before=later, totals=totals),
    )

    def accumulate(title: str, rows: Table, **terms: Value) -> Table:
        return step(title, running_sums(rows, dialect, partition=curves, order=[rows.time], before=terms))

    events, staying = rows.cases + rows.others, rows.later + rows.censored
    rows = rows.mutate(
        n_risk=staying + events,
        log_step=only_if(events > 0, log_or_minus_infinity(staying / (staying + events))),
        # How much one event then takes from the survival of the rest, and that times the hazard.
        q=only_if(staying > 0, 1 / staying),
        q_hazard=only_if(staying > 0, events / (staying + events) / staying),
    )
    rows = accumulate(
        "event_free: The logarithm of the chance of being event-free.",
        rows,
        log_free=rows.log_step,
        earlier_q=rows.q_hazard,
        earlier_cases=rows.n_cases.cast("float64"),
    )
    rows = rows.mutate(per_case=only_if(rows.n_risk > 0, rows.log_free.exp() / rows.n_risk))
    jump = rows.per_case * rows.cases
    rows = rows.mutate(jump=jump, drift=jump * rows.earlier_q - only_if(rows.n_risk > 0, jump / rows.n_risk))
    rows = accumulate(
        "incidence: The incidence just before each time.",
        rows,
        earlier_f=rows.jump,
        **({"earlier_drift": rows.drift} if with_error else {}),
    )
    rows = rows.mutate(f=rows.earlier_f + rows.jump)
    if with_error:
        rows = _with_moments(rows)
        rows = accumulate(
            "jackknife: Running sums for the variance.", rows, **{f"earlier_{name}": rows[name] for name in _MOMENTS}
        )
    return _pooled(rows.filter(rows.is_wanted, rows.total > 0), keys, with_error=with_error)


def _with_wanted_times(tallies: Table, at: Table, curves: Sequence[str], dialect: Dialect) -> Table:
    sums = [name for name in tallies.columns if name not in (*curves, "time")]
    wanted = at
    if curves:
        shared = [key for key in curves if key in at.columns]
        wanted = join(tallies.select(*curves).distinct(), at, shared, dialect)
    wanted = wanted.mutate(is_wanted=True, **{name: ibis.literal(0).cast(tallies[name].type()) for name in sums})
    rows = stack([tallies.mutate(is_wanted=False), wanted])
    merged = aggregate(rows, [*curves, "time"], is_wanted=rows.is_wanted.any(), **{x: rows[x].sum() for x in sums})
    return step("life_table_at_times: The life table, with a row at each time that is asked for.", merged)


def _with_moments(rows: Table) -> Table:
    """A subject who left at this time has dF(t)/dv = a + b F(t) at every later t. Sum v^2 times their moments."""
    b = rows.earlier_q + rows.q_hazard
    rows = step(
        "derivatives: How the incidence moves with the weight of a subject who leaves at each time.",
        rows.mutate(stayer_a=rows.earlier_drift + rows.drift - rows.f * b, stayer_b=b),
    )
    event_a, event_b = rows.stayer_a + rows.f * rows.q, rows.stayer_b - rows.q
    derivatives = {
        "cases": (event_a + rows.per_case, event_b),
        "others": (event_a, event_b),
        "censored": (rows.stayer_a, rows.stayer_b),
    }
    moments = {
        name: sum(rows[f"{kind}_squared"] * moment(a, b) for kind, (a, b) in derivatives.items())
        for name, moment in _MOMENTS.items()
    }
    return rows.mutate(**moments)


def _pooled(rows: Table, keys: Sequence[str], *, with_error: bool) -> Table:
    point = [*keys, "time"]
    share = rows.total / rows.total.sum().over(group_by=point)
    rows = step("strata_shares: Each stratum's share of its group.", rows.mutate(share=share))
    rows = step(
        "pooled_incidence: The incidence, pooled over the strata.",
        rows.mutate(pooled=(rows.share * rows.f).sum().over(group_by=point)),
    )
    error = {}
    if with_error:
        a, b, aa, ab, bb = (rows[f"earlier_{name}"] + rows[name] for name in _MOMENTS)
        stayer = rows.stayer_a + rows.stayer_b * rows.f
        first = a + b * rows.f + rows.later_squared * stayer
        second = aa + 2 * ab * rows.f + bb * rows.f * rows.f + rows.later_squared * stayer * stayer
        # A subject also moves the pooled estimate by adding to its stratum's share.
        pull = ratio((rows.f - rows.pooled) * rows.share, rows.total)
        variance = rows.share * rows.share * second + 2 * rows.share * first * pull + rows.total_squared * pull * pull
        error["std_error"] = root(variance.sum())
    pooled = aggregate(
        rows,
        point,
        estimate=rows.pooled.max().clip(upper=1),
        n_risk=rows.n_risk.sum(),
        n_events=(rows.earlier_cases + rows.n_cases).sum().cast("int64"),
        ends_early=((rows.n_risk == 0) & (rows.log_free.exp() > 0)).any(),
        **error,
    )
    return step("aalen_johansen: The Aalen-Johansen estimate.", pooled)


def marginal_incidence(sample: Sample) -> Table:
    """The estimate of each group's scored rows at each horizon's `t`, as `marginal`, from the life table."""
    counts = sample.valid(sample.counts)
    tallies = counts.select(
        *sample.stratum_keys, "time", "n_cases", "cases", "censored", others=counts.events - counts.cases
    )
    at = sample.horizons.select(time="t").distinct()
    found = incidence(
        step("life_table: The weight that leaves at each time, by cause.", tallies),
        at,
        sample.group_keys,
        sample.pooled_keys,
        sample.dialect,
        with_error=False,
    )
    return step(
        "marginal: What the marginal model predicts.",
        found.select(*sample.group_keys, t=found.time, marginal=found.estimate),
    )
