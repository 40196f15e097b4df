"""Everything about a call but its data and its horizons, so that calls of one shape share one compiled query."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from ibis import Table

from survsql.engine.values import ONE
from survsql.facade.outcome import Outcome
from survsql.inputs.cohort import Cohort
from survsql.inputs.columns import Derived, resolve
from survsql.inputs.curves import Curves


@dataclass(frozen=True)
class Side:
    """The outcome and the weight of the scored rows, or of the training rows."""

    outcome: Outcome
    weight: str | None


@dataclass(frozen=True)
class Layout:
    """One curve's columns: one per horizon, or a single column of lists."""

    form: Literal["wide", "array"]
    columns: tuple[str, ...]
    are_few: bool = False


@dataclass(frozen=True)
class Query:
    # Called as `results.calls.by_position` is.
    apply: Callable[..., Table]
    scored: Side
    train: Side | None
    # One unnamed curve, or curves by model or by cause.
    curves: tuple[tuple[Any, Layout], ...]
    survival: bool
    cohort_options: tuple[tuple[str, Any], ...]
    options: tuple[tuple[str, Any], ...]
    is_in_memory: bool = False

    def build(self, table: Table, train: Table | None, horizons: tuple[float, ...] | None) -> Table:
        def side(source: Table) -> Side:
            return self.scored if source is table or self.train is None else self.train

        def weight(source: Table) -> Any:
            name = side(source).weight
            return ONE if name is None else resolve(source, name, "weight")

        outcome = self.scored.outcome
        times, statuses = (
            ", ".join(names) for names in zip(*((t, s.column) for t, s in outcome.endpoints), strict=True)
        )
        is_weighted = self.scored.weight is not None or (self.train is not None and self.train.weight is not None)
        cohort = Cohort(
            table,
            time=Derived(times, lambda source: side(source).outcome.time(source)),
            status=Derived(statuses, lambda source: side(source).outcome.status(source)),
            censored=outcome.censored,
            causes=outcome.causes,
            weight=Derived(self.scored.weight or "train_weight", weight) if is_weighted else None,
            train=train,
            **dict(self.cohort_options),
        )
        cohort.may_vary = not self.is_in_memory
        curves = {
            key: Curves(x.form, x.columns, horizons, survival=self.survival, are_few=x.are_few)
            for key, x in self.curves
        }
        tau = horizons[0] if curves and horizons else horizons
        return self.apply(cohort, curves.get(None, curves), tau, **dict(self.options))
