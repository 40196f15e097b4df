"""Altair charts of result tables, from any interface. They need the extra `survsql[report]`."""

try:
    import altair  # noqa: F401
except ImportError as error:
    raise ImportError("Charts need Altair. Install survsql with its `report` extra.") from error

from survsql.plot.decisions import calibration, decision_curve, roc
from survsql.plot.follow_up import follow_up, incidence
from survsql.plot.scores import differences, forest, over_time

__all__ = ["calibration", "decision_curve", "differences", "follow_up", "forest", "incidence", "over_time", "roc"]
