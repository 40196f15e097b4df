"""Subjects at horizons, and the few things that a metric can ask of them.

Each verb returns estimates whose sums are still to be computed. `estimators.planner` chooses how.
"""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, NoReturn

import ibis
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.values import Flag, indicator
from survsql.estimators.cell import Cell, Term
from survsql.estimators.estimate import Estimate, computed


@dataclass(frozen=True)
class Sum:
    """Of a term, times the sampling weight and perhaps the censoring weight. Equal sums are computed once."""

    identity: Hashable
    term: Term = field(compare=False)
    is_weighted: Flag = field(compare=False)


@dataclass(frozen=True)
class Summary:
    """Any aggregate of the cells, such as a count or a maximum."""

    aggregate: Term


@dataclass(frozen=True)
class Placements:
    """Where each case's prediction stands among those of the controls."""


@dataclass(frozen=True)
class Pairs:
    """Each case against the subjects that outlast it, and perhaps against earlier competing events."""

    is_weighted: bool
    has_competing: bool
    lower_is_riskier: bool


# The statistics that are known for a whole group and horizon.
GROUP, HORIZON, MARGINAL = "group", "horizon", "marginal"


class Ranking(NamedTuple):
    """The weight of the cases, of the controls, and of their pairs in which the case has the higher prediction."""

    cases: Estimate
    controls: Estimate
    wins: Estimate


class PairTotals(NamedTuple):
    concordant: Estimate
    comparable: Estimate


class Cells:
    def __init__(self, dialect: Dialect) -> None:
        self._dialect = dialect

    # The group's whole sampling weight.
    total = Estimate.of((GROUP, "total"), is_fixed=True)
    horizon = Estimate.of((HORIZON, "horizon"), is_fixed=True)
    # Everyone who is left is censored exactly at the horizon.
    is_closing_day = computed(lambda t, end: t == end, Estimate.of((HORIZON, "t")), Estimate.of((GROUP, "end")))

    def sum(self, term: Term, *, weighted: Flag = True) -> Estimate:
        """The sum over all subjects. If it is `weighted`, those whose outcome is known stand in for the rest.

        A term may read the cell's `weight` only in a metric that also asks for a `summary`.
        """
        is_pure = not (term.__closure__ or term.__defaults__) and weighted is True
        return Estimate.of((Sum(term.__code__ if is_pure else term, term, weighted), "sum"))

    def mean(self, term: Term, *, weighted: Flag = True) -> Estimate:
        return self.sum(term, weighted=weighted) / self.total

    def placements(self) -> Ranking:
        """Cases have had the cause by the horizon. Controls are all others whose outcome is known."""
        return Ranking(*(Estimate.of((Placements(), name)) for name in Ranking._fields))

    def pairs(self, *, weighted: bool, competing: bool = False, lower_is_riskier: bool = False) -> PairTotals:
        """If `weighted`, a pair weighs the inverse of its chance of being seen, and otherwise 1."""
        pairs = Pairs(weighted, competing, lower_is_riskier)
        return PairTotals(*(Estimate.of((pairs, name)) for name in PairTotals._fields))

    def summary(self, aggregate: Term) -> Estimate:
        return Estimate.of((Summary(aggregate), "summary"), is_fixed=True)

    @property
    def marginal(self) -> Cells:
        """The same cells under the model that predicts the group's Aalen-Johansen estimate for everyone."""
        return _MarginalCells(self._dialect)


def case_indicator(cell: Cell) -> Value:
    return indicator(cell.is_case)


class _MarginalCells(Cells):
    """All cases have the same term, and so have all others. So a sum needs only the weight of each."""

    def sum(self, term: Term, *, weighted: Flag = True) -> Estimate:
        def of(kind: type[Cell]) -> Estimate:
            incidence = Estimate.of((MARGINAL, "marginal"))
            return computed(lambda prediction: term(kind(self._dialect, None, prediction=prediction)), incidence)

        cases = super().sum(case_indicator, weighted=weighted)
        return cases * of(_Case) + super().sum(lambda cell: indicator(~cell.is_case), weighted=weighted) * of(_Other)

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError("Only sums are defined under the marginal model. Declare the metric's `chance`.")

    placements = pairs = summary = _refuse


class _Case(Cell):
    is_case = ibis.literal(True)


class _Other(Cell):
    is_case = ibis.literal(False)
