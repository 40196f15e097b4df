"""The time-dependent area under the ROC curve."""

from survsql.declaration import metric
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate


@metric("AUC", takes="marker", better="higher", bounds=(0, 1), chance=0.5, family="rank")
def time_dependent_auc(cells: Cells) -> Estimate:
    """Does a subject with the event by t score higher than one without? 0.5 is chance, and 1 is perfect.

    Cases have `cause` by t. Controls are all others whose outcome at t is known, competing events included.
    Both carry the censoring weights. `marker` is curves, or a risk score with `horizons`.
    Uno et al. (2007); Blanche, Dartigues and Jacqmin-Gadda (2013).
    """
    cases, controls, wins = cells.placements()
    return (
        (wins / (cases * controls))
        .clipped(0, 1)
        .unless(cases.is_zero, "no_cases", "No row has the event by this horizon. Use a later one, or larger groups.")
        .unless(controls.is_zero, "no_controls", "Every row has the event by this horizon. Use an earlier one.")
    )
