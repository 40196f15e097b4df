"""One subject at one horizon, as a metric's terms see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import ibis
from ibis.expr.types import Value

from survsql.censoring.conventions import Rule
from survsql.engine.dialects import Dialect
from survsql.engine.values import Flag, all_of, any_of, square, squared_error
from survsql.inputs.target import CASE, CENSORED


@dataclass(frozen=True)
class Cell:
    dialect: Dialect
    # The rule for tied times, if the cell is weighted for censoring.
    rule: Rule | None
    time: Value = None
    code: Value = None
    # The sampling weight.
    v: Value = None
    # The horizon, on the time column's scale.
    t: Value = None
    # One value, or one per cause.
    prediction: Any = None
    exit_weight: Value = None
    survivor_weight: Value = None

    @property
    def weight(self) -> Value:
        """The inverse probability of having been followed for long enough to know the outcome at t."""
        return ibis.ifelse(self.survives, self.survivor_weight, self.exit_weight)

    @property
    def is_case(self) -> Value:
        """It has had the cause that is scored, by the horizon."""
        return (self.code == CASE) & (self.time <= self.t)

    @property
    def is_censored(self) -> Value:
        """At any time, also after the horizon."""
        return self.code == CENSORED

    @property
    def survives(self) -> Value:
        """It is known to be event-free at the horizon."""
        return any_of(self.time > self.t, all_of(self._censored_at_t_survive, (self.time == self.t) & self.is_censored))

    @property
    def has_left(self) -> Value:
        return self.time <= self.t if self._censored_at_t_survive is False else ~self.survives

    @property
    def is_weighted(self) -> bool:
        return self.rule is not None

    @property
    def squared_error(self) -> Value:
        """(is_case - prediction)^2."""
        return squared_error(self.is_case, self.prediction, self.dialect)

    def square(self, value: Value) -> Value:
        """Unlike `value * value`, this can't underflow, which is an error on some engines."""
        return square(value, self.dialect)

    @property
    def _censored_at_t_survive(self) -> Flag:
        return self.rule is not None and self.rule.censored_at_horizon_survive


# What one subject adds at one horizon, before any weight.
type Term = Callable[[Cell], Value]
type Terms = Mapping[str, Term]
