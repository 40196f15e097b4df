"""Harrell's, Uno's and Wolbers' concordance."""

import sys
from functools import partial

from survsql.declaration import metric
lazy from survsql.estimators.cells import Cells, PairTotals
lazy from survsql.estimators.estimate import Estimate

_concordance = partial(metric, better="higher", bounds=(0, 1), chance=0.5, family="rank")


@_concordance("Harrell's C", takes="score")
def concordance_index(cells: Cells) -> Estimate:
    """Harrell's C: of two subjects, does the one whose event is first have the higher risk? 0.5 is chance.

    An event by `tau` is compared with the rows that outlast it, and every pair weighs the same, so the result
    depends on the censoring. Harrell, Lee and Mark (1996).
    """
    return _share_concordant(cells.pairs(weighted=False))


@_concordance("Uno's C", takes="score")
def concordance_index_ipcw(cells: Cells) -> Estimate:
    """Uno's C: Harrell's, with each pair weighted by 1/G(T-)^2 so that censoring doesn't bias it.

    Give a `tau` at which G is not small: without one, a few late pairs can dominate. Uno et al. (2011).
    """
    return _share_concordant(cells.pairs(weighted=True))


@_concordance("Uno's C of predicted RMST", takes="score", takes_times=True)
def uno_c_from_predicted_rmst(cells: Cells) -> Estimate:
    """Uno's C for predicted restricted mean times, where a shorter time is a higher risk."""
    return _share_concordant(cells.pairs(weighted=True, lower_is_riskier=True))


@_concordance("Wolbers' C", takes="value_at_tau")
def concordance_index_incidence(cells: Cells) -> Estimate:
    """Wolbers' C: Uno's under competing risks, where a case is also compared with earlier competing events.

    `incidence` is the prediction at `tau`, or curves, which are scored with tau at each of their horizons.
    Wolbers et al. (2014).
    """
    return _share_concordant(cells.pairs(weighted=True, competing=True))


def _share_concordant(pairs: PairTotals) -> Estimate:
    return (
        (pairs.concordant / pairs.comparable)
        .clipped(0, 1)
        .unless(
            pairs.comparable.is_zero,
            "no_comparable_pairs",
            "No event can be compared with a row that outlasts it. Use a later tau, or more rows.",
        )
        .unless(
            pairs.comparable > sys.float_info.max,
            "beyond_follow_up",
            "An event comes after the training rows' follow-up has ended. Give a tau of at most {end}.",
        )
    )
