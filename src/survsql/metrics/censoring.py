"""The censoring curve and the weights, for inspection."""

from collections.abc import Sequence

lazy from ibis import Table

from survsql.declaration import table
lazy from survsql.censoring.conventions import rule_of
lazy from survsql.censoring.kaplan_meier import KaplanMeier
lazy from survsql.engine.joins import join
lazy from survsql.engine.steps import aggregate, step
lazy from survsql.engine.values import only_if, ratio
lazy from survsql.estimators.cell_table import CellTable
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.sample import Sample
lazy from survsql.inputs.target import ANY_EVENT, CENSORED
lazy from survsql.results.rows import in_order, report

_ROW_COUNTS = ("n", "n_dropped")


@table("Kaplan-Meier curve of censoring", takes="nothing")
def censoring_curve(cohort: Cohort) -> Table:
    """G, the Kaplan-Meier probability of not yet being censored, at each time of the rows it is fitted on.

    `estimate` is G(t) and `estimate_before` is G(t-). `n_risk`, `n_events` and `n_censored` sum sampling weights.
    """
    sample = Sample(cohort, ANY_EVENT)
    curve = _kaplan_meier(sample).curve
    curve = _with_strata(sample, curve.filter(curve.fit_events + curve.fit_censored > 0))
    measured = {
        "n_risk": curve.later + curve.fit_events + curve.fit_censored,
        "n_events": curve.fit_events,
        "n_censored": curve.fit_censored,
        "estimate_before": curve.g_before,
        "estimate": curve.g_at,
    }
    values = curve.select(*sample.group_keys, *sample.subjects.strata_keys, "time", **measured)
    rows = report(
        sample,
        values,
        slots=None,
        keys=["time"],
        measured=list(measured),
        counts=_ROW_COUNTS,
        with_strata=True,
        is_long=True,
    )
    return in_order(cohort, rows, ["time"], with_strata=True)


@table("Each subject's censoring weights", takes="horizons")
def ipcw_weights(cohort: Cohort, horizons: Sequence[float]) -> Table:
    """Each subject's inverse probability of censoring weight at each horizon, in the column `weight`.

    An event by t weighs 1/G(T-), a survivor 1/G(t), and a row censored earlier 0. The sampling weight is not
    multiplied in. Give the cohort an `id` to join the weights back to its rows.
    """
    sample = Sample(cohort, ANY_EVENT, horizons=horizons)
    cells, source = CellTable(sample, _kaplan_meier(sample)), cohort.scored
    own = ({} if source.id is None else {"id": source.id}) | {"status": source.status.shown}
    rows = cells.of_outcomes(sample.subjects.outcomes(source, **own))
    keys = [*own.keys() - {"status"}, "time", "status"]
    values = rows.select(
        *sample.group_keys,
        *sample.subjects.strata_keys,
        "horizon",
        *keys,
        sampling_weight=rows.v,
        weight=cells.cell(rows).weight,
    )
    result = report(
        sample,
        values,
        slots=sample.horizons,
        on=["horizon"],
        keys=[*keys, "sampling_weight", "horizon"],
        measured=["weight"],
        counts=_ROW_COUNTS,
        with_strata=True,
        is_long=True,
    )
    return in_order(cohort, result, [*keys, "horizon"])


@table("Follow-up and weight diagnostics", takes="horizons")
def weight_summary(cohort: Cohort, horizons: Sequence[float]) -> Table:
    """How much follow-up is there at each horizon, and how uneven are the weights?

    `n_risk` (T >= t), `n_events` and `n_censored` (by t) sum sampling weights. `g` is the G that survivors use, in
    the stratum where it is least. `effective_sample_size` is Kish's, of the censoring times the sampling weights.
    """
    sample = Sample(cohort, ANY_EVENT, horizons=horizons)
    cells = CellTable(sample, _kaplan_meier(sample))
    rows = cells.of_outcomes(sample.subjects.outcomes(cohort.scored))
    rows = step(
        "weights: Each subject's weight at each horizon.",
        rows.filter(rows.v > 0).mutate(weight=cells.cell(rows).weight),
    )
    has_left, mass = rows.time <= rows.t, rows.v * rows.weight
    counts = {
        "n_risk": only_if(rows.time >= rows.t, rows.v).sum(),
        "n_events": only_if(has_left & (rows.code != CENSORED), rows.v).sum(),
        "n_censored": only_if(has_left & (rows.code == CENSORED), rows.v).sum(),
    }
    measured = {
        "g": 1 / rows.survivor_weight.max(),
        "max_weight": rows.weight.max(),
        "effective_sample_size": ratio(mass.sum() * mass.sum(), (mass * mass).sum()).coalesce(0),
    }
    values = step(
        "weight_summary: Counts and weights per horizon.",
        aggregate(rows, [*sample.group_keys, "horizon"], **counts, **measured),
    )
    result = report(
        sample,
        values,
        slots=sample.horizons,
        on=["horizon"],
        keys=["horizon"],
        measured=list(measured),
        counts=_ROW_COUNTS,
        diagnostics=list(counts),
    )
    return in_order(cohort, result.relocate(*counts, after="horizon"), ["horizon"])


def _kaplan_meier(sample: Sample) -> KaplanMeier:
    return KaplanMeier(sample, rule_of(sample.cohort.convention, "weights"))


def _with_strata(sample: Sample, rows: Table) -> Table:
    if not sample.pooled_keys:
        return rows
    names = sample.strata.select(*sample.stratum_keys, *sample.subjects.strata_keys)
    return join(rows, names, sample.stratum_keys, sample.dialect)
