"""Users' arrays and frames as columns that DuckDB can scan."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from survsql.errors import InputError
from survsql.inputs.columns import DURATIONS
from survsql.inputs.frames import arrow_column, library_of

_MEANS_CENSORED = re.compile(r"cens|(alive|false|0|0\.0)$", re.IGNORECASE)


def as_column(values: Any, argument: str) -> pa.Array | pa.ChunkedArray:
    """One value a row. A categorical stays a dictionary only if the order of its levels was declared."""
    library = library_of(values)
    try:
        is_series = library in ("pandas", "polars") and hasattr(values, "dtype")
        if is_series or isinstance(values, pa.Array | pa.ChunkedArray):
            return arrow_column(values)
        array = np.asanyarray(values)
        if array.dtype.kind == "T" or (array.dtype.kind in "US" and not isinstance(values, np.ndarray)):
            array = np.asarray(values, dtype=object)  # NumPy would have turned a NaN among labels into "nan".
        if array.ndim != 1 and array.shape[1:] != (1,):
            raise InputError(f"{argument} must have shape (n,), but has shape {array.shape}.", "wrong_length")
        array = array.reshape(-1)
        if array.dtype.kind == "m":
            raise TypeError(DURATIONS)
        native = np.float32 if array.dtype == np.float16 else array.dtype.newbyteorder("=")
        return pa.array(
            array.astype(native, copy=False), from_pandas=array.dtype == object and np.ma.isMA(array) is False
        )
    except (pa.ArrowException, ValueError, TypeError) as error:
        if isinstance(error, InputError):
            raise
        raise InputError(f"{argument} can't be read as one column: {error}") from error


def levels_of(column: pa.Array | pa.ChunkedArray) -> list[Any]:
    if not pa.types.is_dictionary(column.type):
        return []
    chunks = column.unify_dictionaries().chunks if isinstance(column, pa.ChunkedArray) else [column]
    return list(chunks[0].dictionary.to_pylist()) if chunks else []


def check_first_level(column: pa.Array | pa.ChunkedArray, argument: str) -> None:
    """`astype("category")` sorts the labels and Arrow lists them as they come, so the first may be any."""
    levels = [str(level) for level in levels_of(column)]
    looks_censored = [bool(_MEANS_CENSORED.match(level)) for level in levels]
    if levels and not looks_censored[0] and (not column.type.ordered or any(looks_censored)):
        raise InputError(
            f"The levels of {argument} ({', '.join(levels[:10])}) may be merely in alphabetical order, or in order of "
            "appearance. Say which is censored, with censored=.",
            "censored_not_given",
        )


def as_numbers(values: Any, argument: str) -> NDArray[np.floating]:
    """An array of any shape, without a copy if it is of floats already."""
    try:
        if np.ma.isMaskedArray(values) and values.dtype.kind not in "mM":
            values = np.ma.filled(values.astype(float), np.nan)
        elif library_of(values) == "pandas":
            if any(dtype.kind in "mM" for dtype in (values.dtypes if values.ndim == 2 else [values.dtype])):
                raise TypeError(DURATIONS)
            values = values.to_numpy(dtype=float, na_value=np.nan)
        array = np.asarray(values)
        if array.dtype.kind in "cmM":
            raise TypeError(f"it is {array.dtype}. {DURATIONS if array.dtype.kind == 'm' else ''}")
        return array if array.dtype in (np.float32, np.float64) else array.astype(float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{argument} must be an array of numbers: {error}") from error


def check_shape(array: NDArray[Any], expected: Sequence[int], axes: str, argument: str) -> None:
    if array.shape != tuple(expected):
        hint = " It looks transposed." if array.shape[::-1] == tuple(expected) else ""
        message = f"{argument} must have shape {tuple(expected)}, that is ({axes}), but has shape {array.shape}.{hint}"
        raise InputError(message, "wrong_length")


def pandas_index(values: Any) -> Any:
    return getattr(values, "index", None) if library_of(values) == "pandas" else None


def check_same_order(indexes: Iterable[Any]) -> None:
    """Rows are matched by position, which a user of pandas may not expect."""
    given = [index for index in indexes if index is not None]
    for position, index in enumerate(given):
        for other in given[:position]:
            if len(index) == len(other) and not index.equals(other) and index.isin(other).all():
                raise InputError(
                    "The pandas inputs have the same index labels in different orders, and rows are matched by "
                    "position. Align them with .reindex(), or pass .to_numpy() if the positions are right."
                )
