"""Standard errors from each subject's influence. Both functions return `std_error` per lane and `request`."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.censoring.kaplan_meier import FITTED, KaplanMeier
from survsql.engine.joins import join
from survsql.engine.series import spread
from survsql.engine.steps import aggregate, branch, columns, stack, step
from survsql.engine.values import ZERO, all_of, choose, negate, only_if, ratio, root
from survsql.estimators.cell_table import CellTable
from survsql.inputs.target import CENSORED


def errors_of_pairs(cells: CellTable, influence: Table, requests: Sequence[int]) -> Table:
    """`influence` has a row per subject and lane, with `r_k` for request k. G is taken as known."""
    squares = {f"r_{k}": (influence[f"r_{k}"] * influence[f"r_{k}"]).sum().sqrt() for k in requests}
    sums = step("pair_errors: The root of the sum of squared influences.", aggregate(influence, cells.keys, **squares))
    each = {"request": list(map(ibis.literal, requests)), "std_error": [sums[name] for name in squares]}
    return spread(sums, columns(sums, cells.keys), each, cells.sample.dialect)


def errors_of_means(cells: CellTable, influence: Table, pointwise: Sequence[int], integrated: Sequence[int]) -> Table:
    """`influence` has a row per cell, with `r_k` for request k: the part that takes the censoring weights as known.

    Subject i's whole influence is v (r - mean + c), where c depends only on when and how it left. So the sum of squares
    needs only sums per time, and nothing is joined back to the subjects.
    """
    sample, censoring, lanes = cells.sample, cells.censoring, cells.lanes
    assert isinstance(censoring, KaplanMeier)
    width = max(len(pointwise), len(integrated))
    parts = [_entries(cells, influence, pointwise, width)] if pointwise else []
    if integrated:
        parts += _integral_entries(cells, influence, integrated, width)
    scored = stack(parts)
    kinds = [False] * bool(pointwise) + [True] * bool(integrated)
    entries = branch(sample.has_train, lambda: _with_train(cells, scored, kinds), lambda: scored)

    keys = [*lanes.keys, "is_integral"]
    entries, curves = lanes.numbered(entries), [*keys, *sample.pooled_keys]
    summed = [name for name in entries.columns if name not in (*curves, "time", "outlasts")]
    times = aggregate(entries, [*curves, "time", "outlasts"], **{name: entries[name].sum() for name in summed})
    times = step("influence_by_time: Sums of the influences of those who left at each time.", times)
    times, terms = censoring.influence(times, curves, width)

    terms |= {name: times[name] for name in summed if name not in FITTED}
    sums = aggregate(times, keys, **{name: term.sum() for name, term in terms.items()})
    sums = step("influence_sums: The sums of squares and products that make up a variance.", lanes.named(sums))
    sums = sample.with_totals(sums, "n", "fit_n", "total")

    def variance(j: int) -> Value:
        mean = ratio(sums[f"vr_{j}"], sums.total)
        direct = sums[f"vvrr_{j}"] - 2 * mean * sums[f"vvr_{j}"] + mean * mean * sums.vv
        # Training rows are other subjects, so their censoring terms don't covary with r.
        covariance = choose(sample.has_train, ZERO, 2 * (sums[f"vvrc_{j}"] - mean * sums[f"vvc_{j}"]))
        scored = (direct + covariance) * ratio(sums.n, sums.n - 1)
        return scored + sums[f"vvcc_{j}"] * ratio(sums.fit_n, sums.fit_n - 1)

    def request(j: int) -> Value:
        own, other = (ibis.literal(each[j] if j < len(each) else None, "int8") for each in (pointwise, integrated))
        return ibis.ifelse(sums.is_integral, other, own)

    each = {"request": list(map(request, range(width))), "variance": list(map(variance, range(width)))}
    rows = step(
        "variances: A row per estimate.", spread(sums, columns(sums, [*cells.keys, "total"]), each, sample.dialect)
    )
    return rows.select(*cells.keys, "request", std_error=ratio(root(rows.variance), rows.total))


def _entries(
    cells: CellTable,
    rows: Table,
    requests: Sequence[int],
    width: int,
    *,
    is_integral: bool = False,
    are_subjects: bool = True,
    are_weighted: bool = True,
) -> Table:
    """Each row at the earlier of its time and its horizon, with its terms for the j-th request.

    Rows that `are_subjects` count towards the squares. Those that `are_weighted` have a censoring weight in their r,
    which earlier censorings raise.
    """
    sample, rule, v = cells.sample, cells.censoring.rule, rows.v
    assert rule is not None
    is_censored = (rows.code == CENSORED) & (rows.time <= rows.t)
    terms = {"vv": only_if(are_subjects, v * v)}
    is_fitted = all_of(are_subjects, negate(sample.has_train))
    for name, is_kind in (("censored", is_censored), ("events", ~is_censored)):
        terms[f"fit_{name}"] = only_if(all_of(is_fitted, is_kind), v)
        terms[f"fit_{name}_squared"] = only_if(all_of(is_fitted, is_kind), v * v)
    for j in range(width):
        r, is_used = rows[f"r_{requests[min(j, len(requests) - 1)]}"], j < len(requests)
        terms[f"vr_{j}"] = only_if(is_used and are_weighted, v * r)
        terms[f"vvr_{j}"] = only_if(is_used and are_subjects, v * v * r)
        terms[f"vvrr_{j}"] = only_if(is_used and are_subjects, v * v * r * r)
        # At one horizon, a censored row has an r only where nobody outlasts it.
        terms[f"vvr_censored_{j}"] = only_if(all_of(is_used and is_integral and are_subjects, is_censored), v * v * r)
    return rows.select(
        *cells.keys,
        *sample.pooled_keys,
        is_integral=is_integral,
        time=ibis.least(rows.time, rows.t),
        # If survivors weigh 1/G(t-), the censorings at t don't raise their weight.
        outlasts=all_of(rows.time > rows.t, negate(rule.censored_at_horizon_survive)),
        **terms,
    )


def _integral_entries(cells: CellTable, rows: Table, requests: Sequence[int], width: int) -> list[Table]:
    """Each horizon of an integral has its own weights, but a subject has one influence on the whole."""
    sample = cells.sample
    rows = join(rows, cells.trapezoid, ["horizon"], sample.dialect)
    rows = rows.mutate(horizon=rows.last_horizon, **{f"r_{k}": rows[f"r_{k}"] * rows.share for k in requests})
    own = {name: rows[name].max() for name in (*sample.pooled_keys, "time", "code", "v", "t")}
    subjects = aggregate(rows, [*cells.keys, "subject"], **own, **{f"r_{k}": rows[f"r_{k}"].sum() for k in requests})
    subjects = step("integrated_influence: Each subject's influence on the integrals.", subjects)
    return [
        _entries(cells, rows, requests, width, is_integral=True, are_subjects=False),
        _entries(cells, subjects, requests, width, is_integral=True, are_weighted=False),
    ]


def _with_train(cells: CellTable, scored: Table, kinds: Sequence[bool]) -> Table:
    """Add the rows that G is fitted on, once for each lane."""
    sample = cells.sample
    counts = sample.valid(sample.counts)
    slots = spread(
        cells.slots,
        columns(cells.slots, [*cells.slot_keys, "t"]),
        {"is_integral": list(map(ibis.literal, kinds))},
        sample.dialect,
    )
    rows = counts.filter(counts.fit_n > 0).cross_join(step("influence_slots: The lanes of one group.", slots))
    rows = rows.mutate(time=ibis.least(rows.time, rows.t), outlasts=rows.time > rows.t)
    kept = [*cells.keys, *sample.pooled_keys, "is_integral", "time", "outlasts", *FITTED]
    return stack([scored, rows.select(**{name: rows[name] if name in kept else ZERO for name in scored.columns})])
