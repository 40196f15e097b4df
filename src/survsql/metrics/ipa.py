"""The index of prediction accuracy."""

import math

from survsql.declaration import metric
from survsql.metrics.brier import brier_score_incidence
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate


@metric("Index of prediction accuracy", takes="incidence", better="higher", bounds=(-math.inf, 1), chance=0)
def ipa(cells: Cells) -> Estimate:
    """How much of the marginal model's Brier score does the model remove? 1 is perfect; 0 or less, useless.

    1 - B/B0, where the marginal model predicts the group's Aalen-Johansen estimate for everyone.
    Kattan and Gerds (2018).
    """
    model, marginal = brier_score_incidence(cells), brier_score_incidence(cells.marginal)
    return (1 - model / marginal).unless(
        # An incidence of 1 is reached only to rounding, which leaves B0 near 1e-32 instead of 0.
        marginal < 1e-24,
        "no_variation",
        "No row or every row has the event by this horizon, so the marginal model is perfect. "
        "Use another horizon, or larger groups.",
    )
