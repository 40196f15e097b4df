"""Check the times at which to score."""

import datetime
import math
from collections import Counter
from typing import Any

import numpy as np
from ibis.expr.types import Value
from numpy.typing import NDArray

from survsql.engine.values import doubles, is_expression
from survsql.errors import InputError
from survsql.inputs.columns import DURATIONS

MOST_HORIZONS = 10_000


def horizon_series(horizons: Any) -> Value:
    """Horizons as an array. A macro's are one already, and the query checks them."""
    return horizons if is_expression(horizons) else doubles(checked_horizons(horizons))


def decimals(numbers: Any) -> NDArray[np.float64]:
    """The numbers that the user meant: float32's 2.3 is 2.3, not the 2.2999999523 that it holds."""
    listed = numbers if isinstance(numbers, list | tuple) else np.atleast_1d(numbers)

    def meant(number: Any) -> Any:
        if isinstance(number, np.timedelta64 | np.datetime64 | datetime.timedelta | datetime.date):
            raise TypeError(DURATIONS)
        return str(number) if isinstance(number, np.float32 | np.float16) else number

    return np.array([meant(number) for number in listed], dtype=float)


def checked_horizons(horizons: Any, argument: str = "horizons", *, may_repeat: bool = False) -> tuple[float, ...]:
    try:
        array = decimals(horizons)
    except (TypeError, ValueError) as error:
        raise InputError(f"{argument} must be numbers, not {horizons!r}. {error}", "invalid_horizon") from None
    if array.ndim != 1 or not array.size:
        raise InputError(f"{argument} must be one or more times, not shape {array.shape}.", "invalid_horizon")
    if array.size > MOST_HORIZONS:
        raise InputError(f"{argument} has {array.size} times; the limit is {MOST_HORIZONS}.", "invalid_horizon")
    values = tuple(array.tolist())
    for value in values:
        if not 0 <= value < math.inf:
            raise InputError(f"{argument} must be finite and not negative, but has {value}.", "invalid_horizon")
    repeated, times = Counter(values).most_common(1)[0]
    if times > 1 and not may_repeat:
        raise InputError(f"{argument} has {repeated:g} {times} times. Give each once.", "invalid_horizon")
    return values
