"""Data frames of any library as Arrow columns of types that the engines know."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

# Stands after the name of a column that occurs several times, so that none of them is found by that name.
REPEATED = " (repeated)"


def library_of(data: object) -> str:
    return type(data).__module__.lstrip("_").split(".")[0]


def is_frame(data: object) -> bool:
    return library_of(data) in ("pandas", "polars", "pyarrow")


def as_arrow(frame: Any) -> pa.Table:
    """Every column converts, so that an odd one that is never used can't stop the rest from being scored."""
    if library_of(frame) == "pandas":
        named = [(str(name), column) for name, column in frame.items()]
    elif library_of(frame) == "polars":
        named = [(column.name, column) for column in frame.lazy().collect()]
    else:
        table = pa.table(frame)
        named = list(zip(table.column_names, table.columns, strict=True))
    names = marking_repeats([name for name, _ in named])
    return pa.table(dict(zip(names, (arrow_column(column) for _, column in named), strict=True)))


def marking_repeats(names: Sequence[str]) -> list[str]:
    counts = Counter(names)
    return [name + REPEATED * (counts[name] > 1) for name in names]


def arrow_column(column: Any) -> pa.Array | pa.ChunkedArray:
    """A pandas, Polars or Arrow column. A categorical is an ordered dictionary if someone chose its order."""
    if library_of(column) == "pandas":
        column = _from_pandas(column)
    elif library_of(column) == "polars":
        # The levels of a Categorical belong to the whole process, and Arrow has no integers of 128 bits.
        kind = str(column.dtype)
        if kind.startswith("Categorical"):
            column = column.cast(str)
        elif kind in ("Int128", "UInt128"):
            column = _without_128_bits(column)
        column = (
            _as_text(column, column.is_null()) if re.search("Object|Int128", str(column.dtype)) else column.to_arrow()
        )
    if pa.types.is_float16(column.type):
        return column.cast(pa.float32())
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def _without_128_bits(column: Any) -> Any:
    """As text if need be, since a float would merge long ids."""
    narrow = column.cast(int, strict=False)
    return narrow if narrow.null_count() == column.null_count() else column.cast(str)


def _from_pandas(column: Any) -> pa.Array:
    is_categorical = column.dtype == "category"
    # No engine has a type for the bands of `pd.cut`, for periods, or for a mix of text and numbers.
    if not str(column.dtype.categories.dtype if is_categorical else column.dtype).startswith(("interval", "period")):
        try:
            array = pa.array(column, from_pandas=True)
        except pa.ArrowException, OverflowError, TypeError:
            pass
        else:
            is_chosen = is_categorical and not column.dtype.categories.is_monotonic_increasing
            return pa.DictionaryArray.from_arrays(array.indices, array.dictionary, ordered=True) if is_chosen else array
    return _as_text(column.map(str, na_action="ignore"), column.isna())


def _as_text(column: Any, is_missing: Any) -> pa.Array:
    return pa.array([None if gone else str(value) for value, gone in zip(column, is_missing, strict=True)], "string")
