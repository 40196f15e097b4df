"""Charts of the outcomes alone."""

from typing import Any

import altair as alt

from survsql.plot._data import PALETTE, Chart, base, colour, panels, rows_of

_DIAGNOSTICS = {
    "n_risk": "Still at risk",
    "g": "Not yet censored, G(t)",
    "effective_sample_size": "Effective sample size",
}


def follow_up(summary: Any) -> Chart:
    """The number at risk, G and the effective sample size over time, from `weight_summary`."""
    found = rows_of(summary, "weight_summary", *_DIAGNOSTICS)
    rows = [
        {"panel": title, "group": row["group"], "horizon": row["horizon"], "value": row[name]}
        for name, title in _DIAGNOSTICS.items()
        for row in found
    ]
    has_groups = any(row["group"] for row in rows)
    line = (
        base(rows)
        .mark_line()
        .encode(
            x=alt.X("horizon:Q", title="Time"),
            y=alt.Y("value:Q", title=None),
            color=colour(rows, "group") if has_groups else alt.value(PALETTE[0]),
        )
    )
    return panels(line, rows, free=["y"])


def incidence(observed: Any) -> Chart:
    """The cumulative incidence of each cause, with its band, from `aalen_johansen`."""
    rows = [
        row | {"group": row["group"] or "Observed incidence"} for row in rows_of(observed, "aalen_johansen", "estimate")
    ]
    chart = base(rows).encode(x=alt.X("horizon:Q", title="Time"), color=colour(rows, "cause"))
    band = chart.mark_area(opacity=0.2, interpolate="step-after").encode(y="conf_low:Q", y2="conf_high:Q")
    return panels(
        band + chart.mark_line(interpolate="step-after").encode(y=alt.Y("estimate:Q", title=None)), rows, "group"
    )
