"""What happens when subjects are flagged at a threshold: the points of an ROC curve and of a decision curve."""

from collections.abc import Sequence
from typing import Any

lazy import ibis
lazy from ibis import Table
lazy from ibis.expr.types import Value

from survsql.declaration import table
lazy from survsql.censoring.conventions import convention_check, rule_of
lazy from survsql.censoring.kaplan_meier import KaplanMeier
lazy from survsql.engine.running import running_sums
lazy from survsql.engine.series import listed
lazy from survsql.engine.steps import aggregate, stack, step
lazy from survsql.engine.values import ONE, ZERO, doubles, first_match, is_expression, null, only_if, ratio
lazy from survsql.errors import InputError
lazy from survsql.estimators.cell_table import CellTable
lazy from survsql.estimators.placements import masses
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.curves import Models
lazy from survsql.inputs.horizons import decimals
lazy from survsql.inputs.problems import Check, required
lazy from survsql.inputs.sample import Sample
lazy from survsql.results.calls import curves_for
lazy from survsql.results.rows import in_order, report

MOST_THRESHOLDS = 1000
DEFAULT_THRESHOLDS = tuple(percent / 100 for percent in range(1, 100))
_KEYS = ("model", "cause", "horizon", "threshold")
_MASSES = ("case", "control", "v")


@table("ROC and decision curves", takes="incidence")
def threshold_metrics(
    cohort: Cohort, curves: Models, *, cause: Any = None, thresholds: Sequence[float] | None = None
) -> Table:
    """If subjects are flagged when their prediction is at least the threshold, how good is that rule?

    Cases and controls are those of `time_dependent_auc`. `net_benefit` is the share of true positives less that of
    false positives times threshold / (1 - threshold); `net_benefit_all` is the same for flagging everyone.
    The thresholds default to 0.01, 0.02, ..., 0.99. Vickers et al. (2008).
    """
    sample = Sample(cohort, *curves_for(cohort, curves, cause))
    valid, check = _checked(thresholds)
    checks = [check, convention_check(cohort.convention, "rank")]
    cutoffs = step("distinct_thresholds: Each threshold once.", listed("threshold", valid).distinct())
    cells = CellTable(sample, KaplanMeier(sample, rule_of(cohort.convention, "rank")))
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
    values = step(
        "threshold_metrics: The ratios at each threshold.", rows.select(*cells.keys, threshold=rows.p, **measured)
    )
    undefined = [
        (values.sensitivity.isnull(), "No row has the event by this horizon, so sensitivity is undefined."),
        (values.specificity.isnull(), "Every row has the event by this horizon, so specificity is undefined."),
        (values.net_benefit.isnull(), "Net benefit is undefined at a threshold of 1."),
        (values.ppv.isnull(), "No row with a known outcome is flagged, so ppv is undefined."),
        (values.npv.isnull(), "Every row with a known outcome is flagged, so npv is undefined."),
    ]
    values = values.mutate(warning=first_match(undefined, null("string")))
    result = report(
        sample, values, slots=cells.slots, on=cells.slot_keys, keys=_KEYS, measured=list(measured), checks=checks
    )
    return in_order(cohort, result, _KEYS)


def _checked(thresholds: Any) -> tuple[Value, Check]:
    message = f"thresholds must be 1 to {MOST_THRESHOLDS} probabilities from 0 to 1."
    if is_expression(thresholds):
        listed = thresholds.coalesce(doubles(DEFAULT_THRESHOLDS))
        valid = listed.filter(lambda threshold: threshold.between(0, 1))
        check = required(listed.length().between(1, MOST_THRESHOLDS) & (valid.length() == listed.length()), message)
        return valid[:MOST_THRESHOLDS], check
    try:
        array = decimals(DEFAULT_THRESHOLDS if thresholds is None else thresholds)
    except TypeError, ValueError:
        raise InputError(message) from None
    are_valid = array.ndim == 1 and 1 <= array.size <= MOST_THRESHOLDS and all((array >= 0) & (array <= 1))
    check = required(are_valid, message)
    return doubles(array.tolist()), check


def _split_at(cells: CellTable, cutoffs: Table) -> Table:
    """The weight on each side of every threshold, from one running sum in which the thresholds take part."""
    sample, rows = cells.sample, cells.table
    rows = rows.select(*cells.keys, "p", "v", **masses(cells.cell(rows)), is_threshold=False)
    markers = cells.slots.select(*cells.slot_keys).cross_join(cutoffs.rename(p="threshold"))
    if sample.group_keys:
        markers = markers.cross_join(sample.groups.select(*sample.group_keys))
    rows = step(
        "with_thresholds: The cells, and a marker for each threshold.",
        stack([rows, markers.mutate(**dict.fromkeys(_MASSES, ZERO), is_threshold=True)]),
    )
    rows = aggregate(
        rows, [*cells.keys, "p"], is_threshold=rows.is_threshold.any(), **{x: rows[x].sum() for x in _MASSES}
    )
    rows = step("by_prediction: The weight at each distinct prediction.", rows)

    # Counting the rows that have weight tells an empty side from one that rounding left near 0.
    terms = {x: rows[x] for x in _MASSES} | {f"any_{x}": only_if(rows[x] > 0, ONE) for x in _MASSES}
    rows = running_sums(
        rows,
        sample.dialect,
        partition=cells.keys,
        order=[rows.p],
        before={f"{name}_below": term for name, term in terms.items()},
        totals={f"{name}_total": f"{name}_below" for name in terms},
    )
    rows = step("split: The same, with the weight below it.", rows)
    flagged = {
        f"{x}_flagged": only_if(
            rows[f"any_{x}_total"] > rows[f"any_{x}_below"], rows[f"{x}_total"] - rows[f"{x}_below"]
        )
        for x in _MASSES
    }
    return step(
        "at_thresholds: The weight on each side of each threshold.", rows.mutate(**flagged).filter(ibis._.is_threshold)
    )
