"""A response that holds its own arrays."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from survsql.errors import InputError
from survsql.facade.arrays import as_column, check_same_order, levels_of, pandas_index
from survsql.facade.formula import DELAYED_ENTRY


class Surv:
    """Follow-up times, and what ended them.

    `event` is boolean or 0/1 for one event; integer codes 0..K, with 0 for censored; or a categorical, whose first
    level is censored and whose others are the causes 1..K. Text needs `censored`, and `causes` to give them codes.
    """

    def __init__(
        self, time: Any, event: Any, *more: Any, censored: Any = None, causes: Sequence[Any] | None = None
    ) -> None:
        if more:
            raise InputError(DELAYED_ENTRY)
        if isinstance(time, str) or isinstance(event, str):
            raise InputError("Surv takes arrays. For column names, use the formula 'Surv(time, event)' with data=.")
        self.indexes = [pandas_index(time), pandas_index(event)]
        check_same_order(self.indexes)
        self.columns: dict[str, pa.Array] = {"time": as_column(time, "time"), "event": as_column(event, "event")}
        if len(self.columns["time"]) != len(self.columns["event"]):
            lengths = " and ".join(str(len(column)) for column in self.columns.values())
            raise InputError(f"time and event must have the same length, but have {lengths}.", "wrong_length")
        self.censored, self.causes = censored, causes

    @property
    def time(self) -> NDArray[Any]:
        return np.asarray(self.columns["time"])

    @property
    def event(self) -> NDArray[Any]:
        return np.asarray(self.columns["event"])

    def __len__(self) -> int:
        return len(self.columns["time"])

    def __repr__(self) -> str:
        levels = levels_of(self.columns["event"])
        return f"Surv({len(self)} rows{f', levels {levels}' if levels else ''})"
