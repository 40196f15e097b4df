"""Where predictions over time are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ibis import Table

from survsql.errors import InputError
from survsql.inputs.columns import Column, as_table, describe
from survsql.inputs.horizons import checked_horizons


@dataclass(frozen=True, eq=False)
class Curves:
    """Predicted incidence (or survival, if so marked) by horizon. Build one with `wide`, `array` or `long`.

    Each takes the same options. `table` holds the predictions if the cohort's table doesn't, and is joined on
    the cohort's `id`. `model` and `cause` name columns that say whose prediction a row is, and for what.
    """

    layout: Literal["wide", "array", "long"]
    columns: tuple[Column, ...]
    # The horizons, or the column that has them in long rows.
    times: Any
    table: Table | None = None
    cause: Column | None = None
    model: Column | None = None
    survival: bool = False
    # Only the facade knows that there are so few predictions that a query takes longer to plan than to run.
    are_few: bool = False

    @classmethod
    def wide(
        cls,
        columns: Mapping[float, Column],
        *,
        table: Any = None,
        cause: Column | None = None,
        model: Column | None = None,
        survival: bool = False,
    ) -> Curves:
        """A column per horizon, as in `{12: "p12", 24: "p24"}`."""
        if not isinstance(columns, Mapping):
            raise InputError(f"Curves.wide takes {{horizon: column}}, not {type(columns).__name__}.")
        times = checked_horizons(list(columns))
        return cls("wide", tuple(columns.values()), times, _own(table), cause, model, survival)

    @classmethod
    def array(
        cls,
        column: Column,
        times: Sequence[float],
        *,
        table: Any = None,
        cause: Column | None = None,
        model: Column | None = None,
        survival: bool = False,
    ) -> Curves:
        """One list column, with an element for each of `times`."""
        return cls("array", (column,), checked_horizons(times, "times"), _own(table), cause, model, survival)

    @classmethod
    def long(
        cls,
        column: Column,
        time: Column,
        table: Any = None,
        cause: Column | None = None,
        model: Column | None = None,
        *,
        survival: bool = False,
    ) -> Curves:
        """A row per subject and horizon, with the horizon in the column `time`."""
        return cls("long", (column,), time, _own(table), cause, model, survival)

    @property
    def needs_id(self) -> bool:
        return self.layout == "long" or any(part is not None for part in (self.table, self.cause, self.model))

    @property
    def fixed_times(self) -> tuple[float, ...] | None:
        return None if self.layout == "long" else self.times

    @property
    def name(self) -> str:
        names = list(dict.fromkeys(map(describe, self.columns)))
        return ", ".join(names) if len(names) <= 4 else f"{names[0]} to {names[-1]}"


# One model's curves, or several models' by name.
type Models = Curves | Mapping[str, Curves]


def _own(table: Any) -> Table | None:
    return None if table is None else as_table(table, "The predictions' table")
