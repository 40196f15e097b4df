"""The Brier score."""

from survsql.declaration import metric
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate


@metric("Brier score", takes="incidence", better="lower", bounds=(0, 1))
def brier_score_incidence(cells: Cells) -> Estimate:
    """How far is the predicted incidence of `cause` from what happened, at each horizon? Lower is better.

    The mean of w (1[T <= t, cause] - F(t))^2, where w is the inverse probability of censoring weight. It assumes
    that censoring is independent of outcome and prediction within a `censoring_by` stratum.
    Graf et al. (1999); Schoop et al. (2011).
    """
    return cells.mean(lambda cell: cell.squared_error)


@metric("Brier score of survival", takes="survival", better="lower", bounds=(0, 1))
def brier_score(cells: Cells) -> Estimate:
    """The Brier score of survival curves, marked `survival=True`. Any event counts. Lower is better."""
    return brier_score_incidence(cells)
