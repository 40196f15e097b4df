"""Predictions of any layout, as series on the rows of a table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from ibis import Table
from ibis.expr.types import Value

from survsql.engine import series
from survsql.engine.dialects import Dialect
from survsql.engine.graphs import identity
from survsql.engine.series import MOST_CARRIED, Series
from survsql.engine.values import ZERO, Flag, all_of, any_of, double, negate
from survsql.inputs.faults import Fault
from survsql.inputs.labels import NO_LABELS, Labels
from survsql.inputs.problems import Check

DEFAULT_MODEL = "model"
MARGINAL_MODEL = "marginal"
PROBABILITY_TOLERANCE = 1e-6
# Up to here a column per horizon is faster than unnesting; beyond it, planning the query costs more.
MOST_COLUMNS = 64

type Kind = Literal["probability", "score", "mean_time"]


@dataclass(frozen=True)
class Screen:
    """What the checks need to know of one row's predictions."""

    missing: Flag = False
    lowest: Value = ZERO
    highest: Value = ZERO
    wrong_length: Flag = False
    # The last prediction less the first. Incidence can't fall.
    rise: Value = ZERO
    # True where none of the above can show a fault, so that most rows need only this one test.
    is_plain: Flag = False


@dataclass(frozen=True)
class Block:
    """Predictions that share a table: each row has aligned series of horizons, values and maybe models."""

    table: Table
    horizons: Series
    values: dict[str, Series]
    screen: Screen
    models: Series | Value
    id: Value | None = None
    # For one curve among several causes: which cause, counting from 1.
    cause: Value | None = None

    @property
    def has_model_series(self) -> bool:
        return isinstance(self.models, list) or bool(self.models.type().is_array())


@dataclass(frozen=True)
class Predictions:
    """Everything that a metric scores.

    `beside` is on the subjects' own rows, and `keyed` is joined to them on the id. A macro has both, and
    learns which applies only when it is called.
    """

    kind: Kind
    beside: Block | None
    keyed: list[Block]
    name: Any
    # The models' names, unless they come from the data.
    model_names: list[str] | None
    # The horizons, if every row has the same, and a time that none of them exceeds.
    horizons: Series | None
    last_horizon: Value | None
    # The same horizons as numbers, if they are known when the query is built.
    fixed_times: tuple[float, ...] | None = None
    are_checked: bool = True
    # An infinite horizon stands for "no tau".
    may_be_infinite: bool = False
    is_survival: Flag = False
    is_all_survival: Flag = False
    # Whether keyed rows are the cohort's own, and so repeat each subject's outcome.
    share_table: bool = False
    # With a curve per cause, the causes in the order of `value_names`.
    causes: Labels = NO_LABELS
    checks: Sequence[Check] = ()
    value_names: list[str] = field(default_factory=lambda: ["p"])

    @property
    def has_one_model(self) -> bool:
        return self.model_names is not None and len(self.model_names) == 1

    @property
    def are_few_columns(self) -> bool:
        """Whether there is one model, with a column for each horizon beside the outcomes, and not too many."""
        block = self.beside
        if block is None or self.keyed or not self.has_one_model:
            return False
        parts = (block.horizons, *block.values.values())
        return all(isinstance(x, list) and len(x) <= min(MOST_COLUMNS, MOST_CARRIED // len(parts)) for x in parts)

    def faults(self, screen: Screen, drop_missing: Flag) -> dict[Fault, Flag]:
        # A missing mean time matters only on a row that is evaluated, and the metric reports it there.
        must_be_there = any_of(self.kind != "mean_time", drop_missing)
        found = {
            Fault.MISSING_PREDICTION: all_of(must_be_there, screen.missing, negate(screen.wrong_length)),
            Fault.WRONG_LENGTH: screen.wrong_length,
        }
        if self.kind == "probability":
            too_low = screen.lowest < double(-PROBABILITY_TOLERANCE)
            # Survival arrives as 1 - S, so which end it overshoots is not known here.
            is_incidence = negate(self.is_survival)
            found |= {
                Fault.NEGATIVE_PROBABILITY: all_of(is_incidence, too_low),
                Fault.HUGE_PROBABILITY: all_of(is_incidence, screen.highest > 100),
                Fault.PERCENTAGE: any_of(
                    all_of(self.is_survival, too_low), screen.highest > double(1 + PROBABILITY_TOLERANCE)
                ),
            }
        return found


def screen(values: Series, wrong_length: Flag, times: tuple[float, ...] | None, kind: Kind, dialect: Dialect) -> Screen:
    """`times` is None for long rows, which have one value each."""
    rise = ZERO
    if times is not None and len(times) > 1:
        last, first = (series.element(values, times.index(end(times)), dialect) for end in (max, min))
        rise = last - first
    if isinstance(values, list):
        values = list({identity(value): value for value in values}.values())
    return screen_of(values, wrong_length, rise, kind, dialect)


def screen_of(values: Series, wrong_length: Flag, rise: Value, kind: Kind, dialect: Dialect) -> Screen:
    missing = series.has_missing(values, dialect)
    is_plain = kind == "probability" and all_of(negate(wrong_length), series.look_like_probabilities(values, dialect))
    return Screen(missing, series.lowest(values), series.highest(values), wrong_length, rise, is_plain)
