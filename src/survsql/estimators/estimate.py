"""A number per group, model and horizon, as a formula in sums over the subjects.

Arithmetic carries the formula's derivatives along, so that every estimate knows each subject's influence on it.
Nothing here builds a table: the planner finds out which sums are needed, and then evaluates the formulas.
"""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from ibis.expr.types import Value

from survsql.engine.values import ONE, ZERO, double, ratio
from survsql.inputs.problems import Check

# A statistic of `estimators.cells`, and one of its fields.
type Total = tuple[Hashable, str]
type Totals = Mapping[Total, Value]
type Gradient = dict[Total, Value]

_INTEGRAL_LAST = "The integral is taken last, so integrals can only be added to each other, or scaled by a constant."


@dataclass(frozen=True, eq=False)
class Note:
    """A problem if it has a `code`, and else a warning. In the message, {count} stands for `count`."""

    applies: Estimate
    code: str | None
    message: str
    count: Estimate | None = None


@dataclass(frozen=True, eq=False)
class Estimate:
    value: Callable[[Totals], Value]
    # The derivative of the value by each of the totals that move with the subjects.
    gradient: Callable[[Totals], Gradient] = lambda totals: {}
    needs: tuple[Total, ...] = ()
    notes: tuple[Note, ...] = ()
    checks: tuple[Check, ...] = ()
    # Further result columns; None stands for 1 where there is an estimate, else 0. They are shown even where there
    # is no estimate, unless they `need_an_estimate`.
    columns: Mapping[str, Estimate | None] = field(default_factory=dict)
    need_an_estimate: tuple[str, ...] = ()
    is_integrated: bool = False

    @classmethod
    def of(cls, total: Total, *, is_fixed: bool = False) -> Estimate:
        return cls(lambda totals: totals[total], lambda _: {} if is_fixed else {total: ONE}, (total,))

    def __add__(self, other: Any) -> Estimate:
        return _combined(self, other, lambda a, b: a + b, lambda a, b, da: da, lambda a, b, db: db)

    def __sub__(self, other: Any) -> Estimate:
        return _combined(self, other, lambda a, b: a - b, lambda a, b, da: da, lambda a, b, db: -db)

    def __rsub__(self, other: Any) -> Estimate:
        return _lifted(other) - self

    def __mul__(self, other: Any) -> Estimate:
        return _combined(
            self, other, lambda a, b: a * b, lambda a, b, da: _times(da, b), lambda a, b, db: _times(db, a)
        )

    __rmul__ = __mul__

    def __truediv__(self, other: Any) -> Estimate:
        """NULL where the divisor is 0."""
        assert not _lifted(other).is_integrated, _INTEGRAL_LAST
        return _combined(
            self, other, ratio, lambda a, b, da: ratio(da, b), lambda a, b, db: -ratio(a, b) * ratio(db, b)
        )

    def sqrt(self) -> Estimate:
        assert not self.is_integrated, _INTEGRAL_LAST

        def gradient(totals: Totals) -> Gradient:
            # The root of a mean of squares is 0 only if every square is, and then no subject moves it.
            twice = 2 * self.value(totals).sqrt()
            return {x: ratio(slope, twice).coalesce(ZERO) for x, slope in self.gradient(totals).items()}

        return replace(self, value=lambda totals: self.value(totals).sqrt(), gradient=gradient)

    def clipped(self, low: float, high: float) -> Estimate:
        """For a value that only rounding can take out of its range."""
        return replace(self, value=lambda totals: self.value(totals).clip(low, high))

    def integrated(self) -> Estimate:
        """The trapezoid over the horizons, divided by their span."""
        return replace(self, is_integrated=True)

    def fixed_at(self, value: float) -> Estimate:
        """A constant with no error, which is not estimable wherever this is not."""
        return replace(self, value=lambda _: double(value), gradient=lambda _: {})

    def unless(self, applies: Estimate, code: str, message: str, count: Estimate | None = None) -> Estimate:
        """Not estimable where `applies` is true."""
        return replace(self, notes=(*self.notes, Note(applies, code, message, count)))

    def warning(self, applies: Estimate, message: str, count: Estimate | None = None) -> Estimate:
        return replace(self, notes=(*self.notes, Note(applies, None, message, count)))

    def requiring(self, check: Check) -> Estimate:
        return replace(self, checks=(*self.checks, check))

    def with_columns(self, columns: Mapping[str, Estimate | None], need_an_estimate: tuple[str, ...]) -> Estimate:
        return replace(self, columns=columns, need_an_estimate=need_an_estimate)

    def __gt__(self, bound: float) -> Estimate:
        return computed(lambda value: value > double(bound), self)

    def __lt__(self, bound: float) -> Estimate:
        return computed(lambda value: value < double(bound), self)

    @property
    def is_zero(self) -> Estimate:
        return computed(lambda value: value == 0, self)

    @property
    def all_needs(self) -> list[Total]:
        """Those of the notes and the further columns too."""
        noted = (part for note in self.notes for part in (note.applies, note.count) if part is not None)
        parts = (self, *noted, *(part for part in self.columns.values() if part is not None))
        return list(dict.fromkeys(total for part in parts for total in part.needs))


def computed(function: Callable[..., Value], *arguments: Estimate) -> Estimate:
    """Any ibis expression in the values of `arguments`. It counts as fixed, so no subject has an influence on it."""
    needs = tuple(total for argument in arguments for total in argument.needs)
    return Estimate(lambda totals: function(*(argument.value(totals) for argument in arguments)), needs=needs)


def _lifted(number: Any) -> Estimate:
    return number if isinstance(number, Estimate) else Estimate(lambda _: double(number))


def _times(slope: Value, factor: Value) -> Value:
    return factor if slope is ONE else slope * factor


def _combined(
    left: Estimate,
    other: Any,
    value: Callable[..., Value],
    by_left: Callable[..., Value],
    by_right: Callable[..., Value],
) -> Estimate:
    """The chain rule, for an operation whose derivatives by its two sides are `by_left` and `by_right`."""
    right = _lifted(other)
    assert left.is_integrated == right.is_integrated or not (left.needs and right.needs), _INTEGRAL_LAST

    def gradient(totals: Totals) -> Gradient:
        a, b = left.value(totals), right.value(totals)
        slopes = {total: by_left(a, b, slope) for total, slope in left.gradient(totals).items()}
        for total, slope in right.gradient(totals).items():
            slopes[total] = slopes[total] + by_right(a, b, slope) if total in slopes else by_right(a, b, slope)
        return slopes

    return Estimate(
        lambda totals: value(left.value(totals), right.value(totals)),
        gradient,
        left.needs + right.needs,
        tuple(dict.fromkeys(left.notes + right.notes)),
        left.checks + right.checks,
        is_integrated=left.is_integrated or right.is_integrated,
    )
