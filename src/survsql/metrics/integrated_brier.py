"""The Brier score, averaged over time."""

from survsql.declaration import metric
from survsql.metrics.brier import brier_score, brier_score_incidence
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate


@metric("Integrated Brier score", takes="incidence", better="lower", bounds=(0, 1))
def integrated_brier_score_incidence(cells: Cells) -> Estimate:
    """The trapezoid of `brier_score_incidence` over the horizons, divided by their span. Lower is better."""
    return brier_score_incidence(cells).integrated()


@metric("Integrated Brier score of survival", takes="survival", better="lower", bounds=(0, 1))
def integrated_brier_score(cells: Cells) -> Estimate:
    """The trapezoid of `brier_score` over the horizons, divided by their span. Lower is better."""
    return brier_score(cells).integrated()
