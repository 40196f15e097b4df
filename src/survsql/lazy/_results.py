"""The columns shared by every metric that gives one number per horizon, so that results stack."""

from collections.abc import Sequence
from typing import Any

import ibis
from ibis import Table

from survsql.engine.joins import join
from survsql.engine.normal import two_sided_p
from survsql.engine.steps import branch, stack, step
from survsql.engine.values import Text, is_given, null, ratio, text
from survsql.estimators.cells import Cells
from survsql.estimators.estimate import Estimate, Scale
from survsql.estimators.influence import slots_of, standard_errors
from survsql.estimators.intervals import INTERVAL_COLUMNS, with_intervals, without_intervals
from survsql.lazy._report import in_order, report

KEYS = ("model", "metric", "cause", "horizon")
MEASURED = ("estimate", *INTERVAL_COLUMNS)

_NOTHING_TO_SCORE = "no_evaluable_rows: No row's outcome is known at this horizon. Use an earlier one."


def metric_table(cells: Cells, estimate: Estimate, conf_level: Any) -> Table:
    return in_order(cells.study.cohort, metric_rows(cells, [estimate], conf_level), cells.slot_keys)


def metric_rows(
    cells: Cells,
    estimates: Sequence[Estimate],
    conf_level: Any,
    *,
    reference: Text | None = None,
    extras: Sequence[str] = (),
    diagnostics: Sequence[str] = (),
) -> Table:
    study = cells.study
    values = step("estimates", stack([_values(cells, estimate, estimates) for estimate in estimates]))

    def with_errors() -> Table:
        rows = join(values, standard_errors(cells, estimates), [*cells.keys, "metric"], study.dialect, how="left")
        return with_intervals(rows, conf_level, _scales(estimates))

    values = branch(is_given(conf_level), with_errors, lambda: without_intervals(values))
    slots = stack([_slots(cells, estimate, may_omit=len(estimates) > 1) for estimate in estimates])
    if reference is not None:
        values = step("test_statistics", values.mutate(z=ratio(values.estimate.abs(), values.std_error)))
        values = values.mutate(p_value=two_sided_p(values.z))
        slots, extras = slots.filter(slots.model != text(reference)), ["p_value"]
    rows = report(
        study,
        values,
        slots=slots,
        on=[*cells.slot_keys, "metric"],
        keys=KEYS,
        measured=MEASURED,
        extras=extras,
        diagnostics=diagnostics,
    )
    if len(estimates) == 1:
        rows = rows.mutate(metric=ibis.literal(estimates[0].metric))
    return rows


def _values(cells: Cells, estimate: Estimate, together: Sequence[Estimate]) -> Table:
    values = estimate.values.mutate(metric=ibis.literal(estimate.metric))
    if len(together) == 1:
        return values
    return values.select(
        *cells.keys, "metric", "estimate", gap=values.gap if "gap" in values.columns else null("string")
    )


def _slots(cells: Cells, estimate: Estimate, *, may_omit: bool) -> Table:
    slots = slots_of(cells, estimate)
    if estimate.spans_horizons and may_omit:
        slots = slots.filter(slots.n_spanned > 1)
    return slots.drop("n_spanned").mutate(
        spans_horizons=estimate.spans_horizons, when_absent=ibis.literal(estimate.when_absent or _NOTHING_TO_SCORE)
    )


def _scales(estimates: Sequence[Estimate]) -> dict[Scale, list[str]]:
    return {one.scale: [each.metric for each in estimates if each.scale == one.scale] for one in estimates}
