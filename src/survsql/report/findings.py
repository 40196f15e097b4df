"""The queries behind a report. Only aggregates come back."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
from ibis import Table

from survsql import lazy
from survsql.engine.templates import to_sql
from survsql.inputs.cohort import Cohort
from survsql.inputs.curves import Models
from survsql.inputs.predictions import MARGINAL_MODEL

# Finer at the low end, where the predictions of a rare event are.
_THRESHOLDS = [k / 1000 for k in (*range(100), *range(100, 1001, 5))]
_GRID_STEPS = 20


@dataclass
class Findings:
    """Result tables by section title, and the SQL that made them."""

    conf_level: float
    tables: dict[str, pa.Table] = field(default_factory=dict)
    queries: dict[str, str] = field(default_factory=dict)


def gather(
    cohort: Cohort,
    models: Models,
    *,
    cause: Any = None,
    reference: str | None = None,
    conf_level: float = 0.95,
    bins: int = 10,
    thresholds: Sequence[float] | None = None,
    run: Callable[[str, Table], pa.Table] = lambda title, result: result.to_pyarrow(),
) -> Findings:
    """Score the cohort as a whole, and each of its groups. `reference` is by default the first of several models."""
    findings, whole = Findings(conf_level), cohort.without_groups()

    def find(title: str, result: Table) -> pa.Table:
        findings.queries[title], findings.tables[title] = to_sql(result), run(title, result)
        return findings.tables[title]

    scores = find("Scores", lazy.score(whole, models, cause=cause, conf_level=conf_level))
    if cohort.by_names:
        find("Groups", lazy.score(cohort, models, cause=cause, conf_level=conf_level))
    if scores["estimate"].null_count == scores.num_rows:
        return findings

    names = list(models) if isinstance(models, Mapping) else sorted(set(scores["model"].to_pylist()) - {MARGINAL_MODEL})
    reference = reference or (names[0] if len(names) > 1 else MARGINAL_MODEL)
    find("Comparison", lazy.compare(whole, models, cause=cause, reference=reference, conf_level=conf_level))
    find("Calibration", lazy.calibration(whole, models, cause=cause, bins=bins, conf_level=conf_level))
    find("Thresholds", lazy.threshold_metrics(whole, models, cause=cause, thresholds=thresholds or _THRESHOLDS))
    horizons = sorted(set(scores["horizon"].drop_null().to_pylist()))
    grid = {horizons[-1] * k / _GRID_STEPS for k in range(_GRID_STEPS)}
    find("Follow-up", lazy.weight_summary(whole, sorted(grid | set(horizons))))
    return findings
