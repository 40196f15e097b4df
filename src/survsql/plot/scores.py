"""Charts of the metrics that give one number per horizon."""

from collections.abc import Sequence
from typing import Any

import altair as alt

from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.plot._data import (
    GREY,
    WIDTH,
    Chart,
    Row,
    base,
    colour,
    distinct,
    horizon_label,
    metric_title,
    panels,
    rows_of,
)

_TOOLTIP = ["model:N", "estimate:Q", "conf_low:Q", "conf_high:Q"]


def _chosen(result: Any, source: str, metrics: str | Sequence[str] | None, *needed: str) -> list[Row]:
    rows = [
        row | {"title": metric_title(row["metric"])} for row in rows_of(result, source, "metric", "estimate", *needed)
    ]
    if metrics is None:
        return rows
    wanted = [metrics] if isinstance(metrics, str) else list(metrics)
    return sorted((row for row in rows if row["metric"] in wanted), key=lambda row: wanted.index(row["metric"]))


def over_time(scores: Any, metrics: str | Sequence[str] | None = None) -> Chart:
    """Each metric against the horizon, with its intervals: a panel per metric and group."""
    rows = _chosen(scores, "score", metrics, "horizon")
    horizons, models = sorted(distinct(rows, "horizon")), sorted(distinct(rows, "model"))
    # Side by side, so that one model's interval doesn't hide another's.
    nudge = min(0.012, 0.3 / len(horizons) / len(models)) * ((horizons[-1] - horizons[0]) or 1) if rows else 0
    for row in rows:
        row["panel"] = f"{row['group']}: {row['title']}" if row["group"] else row["title"]
        row["x"] = row["horizon"] + nudge * (models.index(row["model"]) - (len(models) - 1) / 2)
    ticks = alt.Axis(values=horizons, format=".6~g") if len(horizons) <= 8 else alt.Axis()
    chart = base(rows).encode(
        x=alt.X("x:Q", title="Horizon", axis=ticks, scale=alt.Scale(zero=False, nice=False, padding=16)),
        color=colour(rows),
    )
    y = alt.Y("estimate:Q", title=None, scale=alt.Scale(zero=False))
    layers = chart.mark_rule().encode(y="conf_low:Q", y2="conf_high:Q") + chart.mark_line(point=True).encode(
        y=y, tooltip=_TOOLTIP
    )
    return panels(layers, rows, free=["y"])


def _intervals(rows: list[Row], line: str, *, at_zero: bool, all_models: Sequence[str] = ()) -> Chart:
    models = sorted(distinct(rows, "model"))
    data = base(rows)
    height = max(len(distinct(rows, line)), 1) * (12 + 7 * len(models))
    chart = data.encode(
        y=alt.Y(f"{line}:N", title=None, axis=alt.Axis(grid=True, tickBand="extent"), sort=distinct(rows, line)),
        yOffset=alt.YOffset("model:N", sort=models),
        color=colour(rows, among=all_models),
    )
    x = alt.X(
        "estimate:Q",
        title=None,
        scale=alt.Scale(zero=at_zero),
        axis=alt.Axis(orient="top" if height > 500 else "bottom", tickCount=4, format=".6~g"),
    )
    layers = [
        chart.mark_rule(strokeWidth=1.5).encode(x="conf_low:Q", x2="conf_high:Q"),
        chart.mark_circle(size=36, opacity=1).encode(x=x, tooltip=_TOOLTIP),
    ]
    if at_zero:
        layers.insert(0, data.mark_rule(color=GREY).encode(x=alt.datum(0)))
    return panels(alt.layer(*layers).properties(width=WIDTH - 20, height=height), rows, free=["x"])


def forest(scores: Any, metrics: str | Sequence[str] | None = None, horizon: float | None = None) -> Chart:
    """Each group's estimate and interval: a panel per metric and horizon. The marginal model is left out."""
    rows = [
        row | {"panel": row["title"] if horizon else f"{row['title']}, {row['at']}", "group": row["group"] or "all"}
        for row in _chosen(scores, "score", metrics)
        if row["model"] != MARGINAL_MODEL and horizon in (None, row["horizon"])
    ]
    chart = _intervals(rows, "group", at_zero=False)
    return chart.properties(title=horizon_label(horizon).capitalize()) if horizon else chart


def differences(comparison: Any, metrics: str | Sequence[str] | None = None) -> Chart:
    """Each model's difference from the reference: a panel per metric. An interval that crosses 0 is inconclusive."""
    rows = [
        row | {"line": row["panel"], "panel": row["title"]}
        for row in _chosen(comparison, "compare", metrics, "reference")
    ]
    return _intervals(rows, "line", at_zero=True, all_models=distinct(rows, "reference"))
