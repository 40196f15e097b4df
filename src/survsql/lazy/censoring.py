"""The censoring curve and the weights, for inspection."""

from collections.abc import Sequence

from ibis import Table

from survsql.engine.joins import join
from survsql.engine.steps import aggregate, step
from survsql.engine.values import only_if, ratio
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.inputs.cohort import Cohort
from survsql.inputs.study import Study
from survsql.inputs.target import ANY_EVENT, CENSORED
from survsql.lazy._compiled import compiled
from survsql.lazy._report import in_order, report

_ROW_COUNTS = ("n", "n_dropped")


@compiled
def censoring_curve(cohort: Cohort) -> Table:
    """G, the Kaplan-Meier probability of not yet being censored, at each time of the rows it is fitted on.

    `estimate` is G(t) and `estimate_before` is G(t-). `n_risk`, `n_events` and `n_censored` sum sampling weights.
    """
    study = Study(cohort, ANY_EVENT)
    curve = Cells(study, rule_for(study, "weights")).curve
    curve = _with_strata(study, curve.filter(curve.fit_events + curve.fit_censored > 0))
    measured = {
        "n_risk": curve.later + curve.fit_events + curve.fit_censored,
        "n_events": curve.fit_events,
        "n_censored": curve.fit_censored,
        "estimate_before": curve.g_before,
        "estimate": curve.g_at,
    }
    values = curve.select(*study.group_keys, *study.subjects.strata_keys, "time", **measured)
    rows = report(
        study,
        values,
        slots=None,
        keys=["time"],
        measured=list(measured),
        counts=_ROW_COUNTS,
        with_strata=True,
        is_long=True,
    )
    return in_order(cohort, rows, ["time"], with_strata=True)


@compiled
def ipcw_weights(cohort: Cohort, horizons: Sequence[float]) -> Table:
    """Each subject's inverse probability of censoring weight at each horizon, in the column `weight`.

    An event by t weighs 1/G(T-), a survivor 1/G(t), and a row censored earlier 0. The sampling weight is not
    multiplied in. Give the cohort an `id` to join the weights back to its rows.
    """
    study = Study(cohort, ANY_EVENT, horizons=horizons)
    cells, source = Cells(study, rule_for(study, "weights")), cohort.scored
    own = ({} if source.id is None else {"id": source.id}) | {"status": source.status.shown}
    rows = cells.of_outcomes(study.subjects.outcomes(source, **own))
    keys = [*own.keys() - {"status"}, "time", "status"]
    values = rows.select(
        *study.group_keys,
        *study.subjects.strata_keys,
        "horizon",
        *keys,
        sampling_weight=rows.v,
        weight=cells.cell(rows).weight,
    )
    result = report(
        study,
        values,
        slots=study.horizons,
        on=["horizon"],
        keys=[*keys, "sampling_weight", "horizon"],
        measured=["weight"],
        counts=_ROW_COUNTS,
        with_strata=True,
        is_long=True,
    )
    return in_order(cohort, result, [*keys, "horizon"])


@compiled
def weight_summary(cohort: Cohort, horizons: Sequence[float]) -> Table:
    """How much follow-up is there at each horizon, and how uneven are the weights?

    `n_risk` (T >= t), `n_events` and `n_censored` (by t) sum sampling weights. `g` is the G that survivors use, in
    the stratum where it is least. `effective_sample_size` is Kish's, of the censoring times the sampling weights.
    """
    study = Study(cohort, ANY_EVENT, horizons=horizons)
    cells = Cells(study, rule_for(study, "weights"))
    rows = cells.of_outcomes(study.subjects.outcomes(cohort.scored))
    rows = step("weights", rows.filter(rows.v > 0).mutate(weight=cells.cell(rows).weight))
    has_left, mass = rows.time <= rows.t, rows.v * rows.weight
    counts = {
        "n_risk": only_if(rows.time >= rows.t, rows.v).sum(),
        "n_events": only_if(has_left & (rows.code != CENSORED), rows.v).sum(),
        "n_censored": only_if(has_left & (rows.code == CENSORED), rows.v).sum(),
    }
    measured = {
        "g": rows.survivor_g.min(),
        "max_weight": rows.weight.max(),
        "effective_sample_size": ratio(mass.sum() * mass.sum(), (mass * mass).sum()).coalesce(0),
    }
    values = step("weight_summary", aggregate(rows, [*study.group_keys, "horizon"], **counts, **measured))
    result = report(
        study,
        values,
        slots=study.horizons,
        on=["horizon"],
        keys=["horizon"],
        measured=list(measured),
        counts=_ROW_COUNTS,
        diagnostics=list(counts),
    )
    return in_order(cohort, result.relocate(*counts, after="horizon"), ["horizon"])


def _with_strata(study: Study, rows: Table) -> Table:
    if not study.pooled_keys:
        return rows
    names = study.strata.select(*study.stratum_keys, *study.subjects.strata_keys)
    return join(rows, names, study.stratum_keys, study.dialect)
