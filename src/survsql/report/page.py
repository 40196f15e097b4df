"""Findings as HTML. Charts are drawn here, as SVG, so the page has no script and makes no request."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2
import pyarrow as pa
import pyarrow.compute as pc
import vl_convert
from markupsafe import Markup

from survsql import plot
from survsql.catalogue import METRICS
from survsql.errors import INVALID_INPUT
from survsql.inputs.predictions import MARGINAL_MODEL
from survsql.plot._data import Chart, Row, distinct, group_columns, group_label, horizon_label, metric_title
from survsql.report.findings import Findings

_METRIC_ORDER = (
    "brier_score_incidence",
    "ipa",
    "time_dependent_auc",
    "concordance_index_incidence",
    "integrated_brier_score_incidence",
)
_CHARTED = _METRIC_ORDER[:3]
_MOST_HORIZONS_CHARTED = 6


def render(findings: Findings, about: Mapping[str, str]) -> str:
    """`about` is shown under the title, to say what was scored."""
    tables = findings.tables
    scores = tables["Scores"].to_pylist()
    horizons = sorted({row["horizon"] for row in scores if row["estimate"] is not None} - {None})
    shown = _spread_out(horizons)
    comparison = tables["Comparison"].to_pylist() if "Comparison" in tables else []
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("survsql.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["number"] = _number
    return environment.get_template("page.html").render(
        about=about,
        first=scores[0],
        level=f"{findings.conf_level * 100:g}%",
        notes=_notes(tables),
        scores=_by_model(scores),
        comparison=_by_model(comparison),
        reference=comparison[0]["reference"] if comparison else None,
        ratios=list({(row["horizon"], row["model"]): row for row in _rows_at(tables, "Calibration", shown)}.values()),
        follow_up=_rows_at(tables, "Follow-up", horizons),
        groups=group_columns(tables["Groups"].column_names) if "Groups" in tables else [],
        charts={name: _svg(name, chart) for name, chart in _charts(tables, shown).items()},
        is_selection=len(shown) < len(horizons),
        queries=findings.queries,
    )


def _spread_out(horizons: Sequence[float]) -> list[float]:
    count = min(len(horizons), _MOST_HORIZONS_CHARTED)
    return [horizons[(k + 1) * len(horizons) // count - 1] for k in range(count)]


def _at(table: pa.Table, horizons: Sequence[float]) -> pa.Table:
    return table.filter(pc.is_in(table["horizon"], pa.array([*horizons, None], pa.float64())))


def _rows_at(tables: Mapping[str, pa.Table], title: str, horizons: Sequence[float]) -> list[Row]:
    rows: list[Row] = _at(tables[title], horizons).to_pylist() if title in tables else []
    return sorted(rows, key=lambda row: row["horizon"])


def _charts(tables: Mapping[str, pa.Table], horizons: Sequence[float]) -> dict[str, Chart]:
    charts = {}
    if "Groups" in tables:
        groups = tables["Groups"]
        estimated = groups.filter(pc.is_valid(groups["estimate"]))["horizon"].drop_null().to_pylist()
        for k, horizon in enumerate(_spread_out(sorted(set(estimated)))):
            charts[f"forest_{k}"] = plot.forest(groups, _CHARTED, horizon)
    if "Comparison" in tables:
        thresholds = _at(tables["Thresholds"], horizons)
        charts |= {
            "over_time": plot.over_time(tables["Scores"], _CHARTED),
            "differences": plot.differences(_at(tables["Comparison"], horizons), _CHARTED),
            "calibration": plot.calibration(_at(tables["Calibration"], horizons)),
            "roc": plot.roc(thresholds),
            "decision_curve": plot.decision_curve(thresholds),
            "follow_up": plot.follow_up(tables["Follow-up"]),
        }
    return charts


def _svg(name: str, chart: Chart) -> Markup:
    """Vega escapes the labels. Its ids restart in each chart, so they get the chart's name."""
    svg = vl_convert.vegalite_to_svg(chart.to_dict(validate=False), allowed_base_urls=[])
    return Markup(re.sub(r'( id="|"url\(#)', rf"\g<1>{name}_", svg))


def _by_model(rows: list[Row]) -> dict[str, Any]:
    """A line per metric and horizon, and a column per model."""
    rows = [row for row in rows if row["metric"] in _METRIC_ORDER]
    models = sorted(distinct(rows, "model"), key=lambda name: (name == MARGINAL_MODEL, name))
    lines: dict[str, dict[Any, dict[str, Row]]] = {name: defaultdict(dict) for name in _METRIC_ORDER}
    for row in rows:
        lines[row["metric"]][row["horizon"]][row["model"]] = row
    return {"models": models, "metrics": [(METRICS[name], at) for name, at in lines.items() if at]}


def _notes(tables: Mapping[str, pa.Table]) -> list[dict[str, Any]]:
    """Each problem and warning once, with where it arose."""
    places: dict[tuple[str, str], dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    for title, table in tables.items():
        groups = group_columns(table.column_names)
        for row in table.to_pylist():
            if row["problem"]:
                note = ("Invalid input" if row["problem_code"] in INVALID_INPUT else "Not estimable", row["problem"])
            elif row["warning"] and title != "Thresholds":
                note = ("Warning", row["warning"])
            else:
                continue
            if title != "Follow-up":
                where = places[note]
                where["groups"][group_label(row, groups) or "everyone together"] = None
                where["what"][metric_title(row["metric"]) if "metric" in row else title] = None
                if row["horizon"] is not None:
                    where["horizons"][horizon_label(row["horizon"])] = None
    return [{"kind": kind, "text": text, "where": where} for (kind, text), where in sorted(places.items())]


def _number(value: float | None, digits: int = 4) -> str:
    return "" if value is None else f"{value + 0.0:,.{digits}f}".replace("-", "\N{MINUS SIGN}")
