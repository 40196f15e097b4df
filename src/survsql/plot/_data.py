"""Result tables as chart data, and the look that the charts share."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import altair as alt
from ibis import Table

from survsql.catalogue import METRICS
from survsql.errors import InputError
from survsql.inputs.frames import as_arrow
from survsql.inputs.predictions import MARGINAL_MODEL

type Row = dict[str, Any]
type Chart = Any

WIDTH, HEIGHT = 250, 210
GREY = "#8a8f98"
# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_FIRST_RESULT_COLUMNS = ("model", "horizon", "time")


def group_columns(names: Sequence[str]) -> list[str]:
    """The `by` columns, which come first."""
    return list(names[: next((k for k, name in enumerate(names) if name in _FIRST_RESULT_COLUMNS), 0)])


def group_label(row: Row, columns: Sequence[str]) -> str:
    return ", ".join("(missing)" if row[name] is None else str(row[name]) for name in columns)


def rows_of(result: Any, source: str, *needed: str) -> list[Row]:
    """The rows that have `needed`, with the keys as `group` and `panel`, since Vega reads syntax into field names."""
    table = result.to_pyarrow() if isinstance(result, Table) else as_arrow(result)
    if absent := [name for name in needed if name not in table.column_names]:
        raise InputError(f"This chart needs the result of `{source}`, which has the column {absent[0]!r}.")
    groups, rows = group_columns(table.column_names), []
    for row in table.to_pylist():
        values = {name: None if _is_nan(value) else value for name, value in row.items() if name not in groups}
        if all(values[name] is not None for name in needed):
            group, at = group_label(row, groups), horizon_label(values.get("horizon"))
            rows.append(values | {"group": group, "at": at, "panel": f"{group}: {at}" if groups else at})
    return rows


def _is_nan(value: Any) -> bool:
    return isinstance(value, float) and not math.isfinite(value)


def horizon_label(horizon: float | None) -> str:
    return "all horizons" if horizon is None else f"horizon {horizon:g}"


def metric_title(name: str) -> str:
    return METRICS[name].title if name in METRICS else name


def distinct(rows: Iterable[Row], name: str) -> list[Any]:
    return list(dict.fromkeys(row[name] for row in rows))


def base(rows: list[Row]) -> Chart:
    return alt.Chart(alt.InlineData(values=rows))


def colour(
    rows: list[Row], field: str = "model", greys: Sequence[str] = (MARGINAL_MODEL,), among: Sequence[str] = ()
) -> Any:
    """Colours go in sorted order, `among` any models that a chart leaves out, so that each keeps its own."""
    names = distinct(rows, field)
    own, neutral = (sorted(name for name in names if name not in greys), [name for name in greys if name in names])
    order = sorted({*own, *among} - set(greys))
    colours = [PALETTE[order.index(name) % len(PALETTE)] for name in own] + [GREY] * len(neutral)
    legend = alt.Legend(title=None, orient="top", labelLimit=260, columns=5, symbolOpacity=1)
    return alt.Color(f"{field}:N", scale=alt.Scale(domain=own + neutral, range=colours), legend=legend)


def panels(
    layers: Chart, rows: list[Row], field: str = "panel", *, free: Sequence[str] = (), columns: int = 3
) -> Chart:
    header = alt.Header(title=None, labelFontSize=13, labelFontWeight="bold", labelLimit=WIDTH + 30)
    chart = layers.facet(facet=alt.Facet(f"{field}:N", sort=distinct(rows, field), header=header), columns=columns)
    chart = chart.resolve_scale(**dict.fromkeys(free, "independent"))
    return (
        # The margin allows for a browser's font being wider than the one that was measured.
        chart.configure(
            font="Arial, Liberation Sans, sans-serif", padding={"left": 30, "top": 5, "right": 10, "bottom": 5}
        )
        .configure_axis(
            labelFontSize=11, titleFontSize=12, titleFontWeight="normal", gridColor="#eceef1", labelLimit=200
        )
        .configure_legend(labelFontSize=12)
        .configure_view(stroke=None, continuousWidth=WIDTH, continuousHeight=HEIGHT)
    )
