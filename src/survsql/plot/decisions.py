"""Charts of calibration and of thresholds."""

from typing import Any

import altair as alt

from survsql.plot._data import GREY, Chart, Row, base, colour, distinct, panels, rows_of

_FLAG_ALL = "flag everyone"


def _diagonal(rows: list[Row], top: float | None = None) -> list[Row]:
    """Two points for each panel, which also give its two axes one range."""
    ends = {
        panel: top
        or max(max(row["predicted"], row["conf_high"] or row["estimate"]) for row in rows if row["panel"] == panel)
        for panel in distinct(rows, "panel")
    }
    return [{"panel": panel, "ideal": ideal} for panel, end in ends.items() for ideal in (0, end)]


def _with_diagonal(rows: list[Row], top: float | None, x_title: str, y_title: str) -> tuple[Chart, Chart]:
    chart = base(rows + _diagonal(rows, top))
    ticks = alt.Axis(tickCount=5, format=".6~g")
    ideal = chart.transform_filter("isValid(datum.ideal)").mark_line(color=GREY, strokeDash=[4, 3], strokeWidth=1)
    ideal = ideal.encode(x=alt.X("ideal:Q", title=x_title, axis=ticks), y=alt.Y("ideal:Q", title=y_title, axis=ticks))
    return ideal, chart.transform_filter("isValid(datum.model)").encode(color=colour(rows))


def calibration(bins: Any) -> Chart:
    """Observed against predicted incidence, from `calibration`. A calibrated model lies on the diagonal."""
    rows = rows_of(bins, "calibration", "predicted", "estimate")
    ideal, chart = _with_diagonal(rows, None, "Predicted", "Observed")
    chart = chart.encode(x="predicted:Q")
    errors = chart.mark_rule(opacity=0.45).encode(y="conf_low:Q", y2="conf_high:Q")
    line = chart.mark_line(point=True, strokeWidth=1.5).encode(
        y="estimate:Q", tooltip=["model:N", "predicted:Q", "estimate:Q", "n:Q"]
    )
    return panels(ideal + errors + line, rows, free=["x", "y"])


def roc(thresholds: Any) -> Chart:
    """Sensitivity against the false positive rate, from `threshold_metrics`."""
    rows = [
        {name: row[name] for name in ("panel", "model", "threshold", "sensitivity")} | {"false": 1 - row["specificity"]}
        for row in rows_of(thresholds, "threshold_metrics", "sensitivity", "specificity")
    ]
    ideal, chart = _with_diagonal(rows, 1, "1 - specificity", "Sensitivity")
    return panels(
        ideal
        + chart.mark_line().encode(x=alt.X(field="false", type="quantitative"), y="sensitivity:Q", order="threshold:Q"),
        rows,
    )


def decision_curve(thresholds: Any) -> Chart:
    """Net benefit against the threshold, beside flagging everyone and no one (0), from `threshold_metrics`."""
    found = rows_of(thresholds, "threshold_metrics", "net_benefit")
    rows: list[Row] = []
    for panel in distinct(found, "panel"):
        own = [row for row in found if row["panel"] == panel]
        # The view is where decisions differ: up to the last threshold that flags anyone, and not far below 0.
        last = max((row["threshold"] for row in own if row["flagged"] >= 0.005), default=1)
        floor = -0.2 * max(max(row["net_benefit"], row["net_benefit_all"]) for row in own)
        points = {
            (model, row["threshold"]): row[column]
            for row in own
            for model, column in ((row["model"], "net_benefit"), (_FLAG_ALL, "net_benefit_all"))
            if row["threshold"] <= last
        }
        rows += [
            {"panel": panel, "model": model, "threshold": threshold, "benefit": benefit if benefit >= floor else None}
            for (model, threshold), benefit in points.items()
        ]
    data = base(rows)
    line = data.mark_line().encode(
        x=alt.X("threshold:Q", title="Threshold", axis=alt.Axis(tickCount=5, format=".6~g")),
        y=alt.Y("benefit:Q", title="Net benefit", axis=alt.Axis(format=".6~g")),
        color=colour(rows, greys=[_FLAG_ALL]),
    )
    return panels(data.mark_rule(color="#333").encode(y=alt.datum(0)) + line, rows, free=["x", "y"])
