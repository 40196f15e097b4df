"""What happens when subjects are flagged at a threshold: the points of an ROC curve and of a decision curve."""

from collections.abc import Sequence
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.running import running_sums
from survsql.engine.series import listed
from survsql.engine.steps import aggregate, stack, step
from survsql.engine.values import ONE, ZERO, doubles, first_match, is_expression, null, only_if, ratio
from survsql.errors import InputError
from survsql.estimators.cells import Cells
from survsql.estimators.conventions import rule_for
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.horizons import decimals
from survsql.inputs.study import Study
from survsql.lazy._compiled import compiled
from survsql.lazy._report import in_order, report
from survsql.lazy._studies import curves_study

MOST_THRESHOLDS = 1000
DEFAULT_THRESHOLDS = tuple(percent / 100 for percent in range(1, 100))
_KEYS = ("model", "cause", "horizon", "threshold")
_MASSES = ("case", "control", "v")


@compiled
def threshold_metrics(
    cohort: Cohort, curves: Models, *, cause: Any = None, thresholds: Sequence[float] | None = None
) -> Table:
    """If subjects are flagged when their prediction is at least the threshold, how good is that rule?

    Cases and controls are those of `time_dependent_auc`. `net_benefit` is the share of true positives less that of
    false positives times threshold / (1 - threshold); `net_benefit_all` is the same for flagging everyone.
    The thresholds default to 0.01, 0.02, ..., 0.99. Vickers et al. (2008).
    """
    study = curves_study(cohort, curves, cause)
    cutoffs = step("distinct_thresholds", listed("threshold", _checked(study, thresholds)).distinct())
    cells = Cells(study, rule_for(study, "rank"))
    rows = _split_at(cells, cutoffs)

    true_positive, false_positive = rows.case_flagged, rows.control_flagged
    cases, controls = true_positive + rows.case_below, false_positive + rows.control_below
    odds = ratio(rows.p, 1 - rows.p)
    measured = {
        "sensitivity": ratio(true_positive, cases),
        "specificity": ratio(rows.control_below, controls),
        "ppv": ratio(true_positive, true_positive + false_positive),
        "npv": ratio(rows.control_below, rows.control_below + rows.case_below),
        "flagged": ratio(rows.v_flagged, rows.v_flagged + rows.v_below),
        "net_benefit": ratio(true_positive - false_positive * odds, cases + controls),
        "net_benefit_all": ratio(cases - controls * odds, cases + controls),
    }
    values = step("threshold_metrics", rows.select(*cells.keys, threshold=rows.p, **measured))
    undefined = [
        (values.sensitivity.isnull(), "No row has the event by this horizon, so sensitivity is undefined."),
        (values.specificity.isnull(), "Every row has the event by this horizon, so specificity is undefined."),
        (values.net_benefit.isnull(), "Net benefit is undefined at a threshold of 1."),
        (values.ppv.isnull(), "No row with a known outcome is flagged, so ppv is undefined."),
        (values.npv.isnull(), "Every row with a known outcome is flagged, so npv is undefined."),
    ]
    values = values.mutate(warning=first_match(undefined, null("string")))
    result = report(study, values, slots=cells.slots, on=cells.slot_keys, keys=_KEYS, measured=list(measured))
    return in_order(cohort, result, _KEYS)


def _checked(study: Study, thresholds: Any) -> Value:
    message = f"thresholds must be 1 to {MOST_THRESHOLDS} probabilities from 0 to 1."
    if is_expression(thresholds):
        listed = thresholds.coalesce(doubles(DEFAULT_THRESHOLDS))
        valid = listed.filter(lambda threshold: threshold.between(0, 1))
        study.require(listed.length().between(1, MOST_THRESHOLDS) & (valid.length() == listed.length()), message)
        return valid[:MOST_THRESHOLDS]
    try:
        array = decimals(DEFAULT_THRESHOLDS if thresholds is None else thresholds)
    except TypeError, ValueError:
        raise InputError(message) from None
    study.require(array.ndim == 1 and 1 <= array.size <= MOST_THRESHOLDS and all((array >= 0) & (array <= 1)), message)
    return doubles(array.tolist())


def _split_at(cells: Cells, cutoffs: Table) -> Table:
    """The weight on each side of every threshold, from one running sum in which the thresholds take part."""
    study, rows = cells.study, cells.table
    rows = rows.select(*cells.keys, "p", "v", **cells.cell(rows).masses, is_threshold=False)
    markers = cells.slots.select(*cells.slot_keys).cross_join(cutoffs.rename(p="threshold"))
    if study.group_keys:
        markers = markers.cross_join(study.groups.select(*study.group_keys))
    rows = step("with_thresholds", stack([rows, markers.mutate(**dict.fromkeys(_MASSES, ZERO), is_threshold=True)]))
    rows = aggregate(
        rows, [*cells.keys, "p"], is_threshold=rows.is_threshold.any(), **{x: rows[x].sum() for x in _MASSES}
    )
    rows = step("by_prediction", rows)

    # Counting the rows that have weight tells an empty side from one that rounding left near 0.
    terms = {x: rows[x] for x in _MASSES} | {f"any_{x}": only_if(rows[x] > 0, ONE) for x in _MASSES}
    rows = running_sums(
        rows,
        study.dialect,
        partition=cells.keys,
        order=[rows.p],
        before={f"{name}_below": term for name, term in terms.items()},
        totals={f"{name}_total": f"{name}_below" for name in terms},
    )
    rows = step("split", rows)
    flagged = {
        f"{x}_flagged": only_if(
            rows[f"any_{x}_total"] > rows[f"any_{x}_below"], rows[f"{x}_total"] - rows[f"{x}_below"]
        )
        for x in _MASSES
    }
    return step("at_thresholds", rows.mutate(**flagged).filter(ibis._.is_threshold))
