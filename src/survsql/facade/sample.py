"""The columns of one call: some named in `data=`, some passed as arrays."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survsql.errors import InputError
from survsql.facade import sources
from survsql.facade.arrays import as_column, check_first_level, check_same_order, levels_of, pandas_index
from survsql.facade.formula import Term
from survsql.facade.outcome import Outcome
from survsql.facade.surv import Surv
from survsql.inputs.columns import column_named

# DuckDB gives each batch to one thread.
_BATCH_ROWS = 122_880


class Sample:
    def __init__(self, response: Any, data: Any, argument: str = "data") -> None:
        self.source: Any = None if data is None else sources.as_source(data, argument)
        self._available = [] if self.source is None else sources.column_names(self.source)
        self._argument = argument
        # Named columns, and whether a missing value in one drops its row.
        self._named: dict[str, bool] = {}
        self._arrays: dict[str, Any] = {}
        self._read: dict[str, pa.Array] = {}
        self._indexes = [pandas_index(data)]
        self.drops_missing = not isinstance(response, Surv)
        self.n_dropped = 0
        self.outcome = self._outcome(response)

    def _outcome(self, response: Any) -> Outcome:
        if isinstance(response, Surv):
            self._indexes += response.indexes
            time, event = (self._keep(name, column) for name, column in response.columns.items())
            return Outcome(((time, Term(event)),)).declaring(response.censored, response.causes)
        if isinstance(response, str):
            response = Outcome.from_formula(response)
        if not isinstance(response, Outcome):
            raise InputError(f"The response must be a Surv, an Outcome or a formula, not {type(response).__name__}.")
        for name in response.column_names:
            self.add(name, "The response")
        return response

    @property
    def names(self) -> list[str]:
        return list(self._named)

    @property
    def stays_lazy(self) -> bool:
        return sources.is_lazy(self.source) and not self._arrays

    @property
    def n_rows(self) -> int:
        return len(next(iter((self._arrays or self._columns()).values())))

    def add(self, value: Any, argument: str, *, may_be_null: bool = False) -> str:
        """Take a column's name or an array, and return the name that the query knows it by."""
        if not isinstance(value, str):
            self.note_order_of(value)
            column = as_column(value, argument)
            if len(column) != self.n_rows:
                raise InputError(
                    f"{argument} must have shape ({self.n_rows},), but has shape ({len(column)},).", "wrong_length"
                )
            return self._keep(argument, column)
        if self.source is None:
            raise InputError(f"{argument} names the column {value!r}, so pass the table as {self._argument}=.")
        name = column_named(value, self._available, argument, self._argument)
        self._named[name] = self._named.get(name, False) or not may_be_null
        return name

    def add_numbers(self, numbers: NDArray[np.floating], argument: str) -> str:
        """A column, or a matrix that becomes a column of lists."""
        return self._keep(argument, numbers)

    def note_order_of(self, array: Any) -> None:
        sources.check_has_row_order(self.source)
        self._indexes.append(pandas_index(array))

    def column(self, name: str) -> Any:
        return self._arrays[name] if name in self._arrays else self._columns()[column_named(name, self.names, "status")]

    def levels(self, *, first_is_censored: bool = False) -> list[Any]:
        """The status's declared levels, if it is categorical."""
        name = self.outcome.plain_status
        if name is None:
            return []
        if name not in self._arrays and sources.is_lazy(self.source):
            return sources.enum_levels(self.source, column_named(name, self.names, "status"))
        if first_is_censored:
            check_first_level(self.column(name), name)
        return levels_of(self.column(name))

    @property
    def has_ordered_levels(self) -> bool:
        name = self.outcome.plain_status
        is_enum = name not in self._arrays and sources.is_lazy(self.source)
        return name is not None and (is_enum or getattr(self.column(name).type, "ordered", False))

    def labels_in(self, name: str) -> list[Any]:
        """Those that a column of text has or declares."""
        name = column_named(name, self.names, "status")
        if "string" not in str(self.schema().field(name).type):
            return []
        if sources.is_lazy(self.source):
            return sources.enum_levels(self.source, name) or sources.distinct_values(self.source, name)
        return levels_of(self.column(name)) or pc.unique(self.column(name)).to_pylist()

    def is_list(self, name: str) -> bool:
        return any(word in str(self.schema().field(name).type) for word in ("list<", "list_view<"))

    def schema(self) -> pa.Schema:
        """Of the named columns."""
        if sources.is_relation(self.source):
            return sources.only(self.source, self.names).limit(0).to_arrow_table().schema
        if sources.is_lazy(self.source):
            return self.source.select(*self.names).schema().to_pyarrow()
        return pa.schema({name: column.type for name, column in self._columns().items()})

    def in_memory(self) -> tuple[Any, pa.Schema]:
        """Something for DuckDB to scan, and its schema."""
        check_same_order(self._indexes)
        columns = self._columns() | self._arrays
        if len(lengths := {len(column) for column in columns.values()}) > 1:
            raise InputError(
                f"The arrays and {self._argument} must have the same rows, but have {sorted(lengths)}.", "wrong_length"
            )
        columns = {name: _decoded(column) for name, column in columns.items()}
        if self.drops_missing:
            columns = self._without_missing(columns)
        if any(_is_strided(column) for column in columns.values()) and all(map(_is_plain, columns.values())):
            # Arrow would have to copy a matrix's columns; DuckDB reads NumPy's strides as they are.
            views = {name: np.asarray(column) for name, column in columns.items()}
            return views, pa.schema({name: pa.from_numpy_dtype(view.dtype) for name, view in views.items()})
        table = pa.table({name: _as_arrow(column) for name, column in columns.items()})
        return pa.Table.from_batches(table.to_batches(_BATCH_ROWS), table.schema), table.schema

    def _without_missing(self, columns: dict[str, Any]) -> dict[str, Any]:
        named = [columns[name] for name, drops in self._named.items() if drops]
        missing = np.asarray(reduce(pc.or_, (pc.is_null(column, nan_is_null=True) for column in named)))
        self.n_dropped = int(missing.sum())
        if not self.n_dropped:
            return columns
        return {name: x[~missing] if isinstance(x, np.ndarray) else x.filter(~missing) for name, x in columns.items()}

    def _keep(self, name: str, column: Any) -> str:
        taken = {known.lower() for known in (*self._available, *self._arrays)}
        while name.lower() in taken:
            name += "'"
        self._arrays[name] = column
        return name

    def _columns(self) -> dict[str, pa.Array]:
        if any(name not in self._read for name in self._named):
            # All in one read, so that the rows of a lazy table line up.
            self._read = sources.read_columns(self.source, self.names)
        return self._read


def _decoded(column: Any) -> Any:
    is_dictionary = not isinstance(column, np.ndarray) and pa.types.is_dictionary(column.type)
    return column.cast(column.type.value_type) if is_dictionary else column


def _is_strided(column: Any) -> bool:
    return isinstance(column, np.ndarray) and column.ndim == 1 and not column.flags.c_contiguous


def _is_plain(column: Any) -> bool:
    if isinstance(column, np.ndarray):
        return column.ndim == 1 and column.strides[0] > 0
    kinds: Sequence[Any] = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    return bool(any(is_kind(column.type) for is_kind in kinds) and not column.null_count)


def _as_arrow(column: Any) -> pa.Array:
    if isinstance(column, np.ndarray) and column.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(pa.array(column.reshape(-1)), column.shape[1])
    return pa.array(column) if isinstance(column, np.ndarray) else column
