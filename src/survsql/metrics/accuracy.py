"""Accuracy of the most likely outcome."""

lazy from ibis.expr.types import Value

from survsql.declaration import metric
lazy from survsql.engine import series
lazy from survsql.engine.values import Flag, all_of, any_of, double, indicator, is_expression, negate
lazy from survsql.estimators.cell import Cell
lazy from survsql.estimators.cells import Cells
lazy from survsql.estimators.estimate import Estimate, computed
lazy from survsql.inputs.predictions import PROBABILITY_TOLERANCE

_CLOSING_DAY = (
    "Follow-up ends at this horizon, so everyone still event-free is censored and left out. "
    "Use weighted, or an earlier horizon."
)
_ABOVE_ONE = (
    "For some rows the incidences of the causes sum to more than 1. They are scored as they are. "
    "Check that each is a cumulative incidence, and not one minus a survival curve for that cause."
)


@metric("Accuracy", takes="causes", better="higher", bounds=(0, 1), family="accuracy", has_intervals=False)
def accuracy_in_time(cells: Cells, *, weighted: Flag = False) -> Estimate:
    """How often is the most likely outcome, among the causes and no event, the one observed? Higher is better.

    `curves` has an incidence curve for every cause: by label, or listed for the causes 1..K, or as one `Curves`
    with a `cause` column. Ties go to no event, then to the earlier cause. Rows censored by the horizon are left
    out, which over-represents early events; `weighted=True` corrects that with the censoring weights.
    Alberge et al. (2025).
    """
    weighted = weighted if is_expression(weighted) else bool(weighted)
    right, counted, above_one = (cells.sum(term, weighted=weighted) for term in (_is_right, _is_counted, _is_above_one))
    loses_survivors = computed(lambda is_closing: all_of(negate(weighted), is_closing), cells.is_closing_day)
    return (right / counted).warning(loses_survivors, _CLOSING_DAY).warning(above_one > 0, _ABOVE_ONE)


def _is_event_free(cell: Cell) -> Value:
    """A censored row has weight only on the closing day, when it stands for the event-free."""
    return any_of(cell.survives, cell.is_weighted and cell.is_censored)


def _is_right(cell: Cell) -> Value:
    expects_none = series.none_exceeds(cell.prediction, 1 - series.total(cell.prediction))
    has_its_cause = series.position_of_highest(cell.prediction) == cell.code
    return double(indicator((expects_none == _is_event_free(cell)) & (_is_event_free(cell) | has_its_cause)))


def _is_counted(cell: Cell) -> Value:
    return double(indicator(_is_event_free(cell) | ~cell.is_censored))


def _is_above_one(cell: Cell) -> Value:
    return double(indicator(series.total(cell.prediction) > double(1 + PROBABILITY_TOLERANCE)))
