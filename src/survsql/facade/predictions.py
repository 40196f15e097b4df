"""The prediction arguments: matrices, or the names of columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survsql.errors import InputError
from survsql.facade.arrays import as_numbers, check_shape
from survsql.facade.query import Layout
from survsql.facade.sample import Sample
from survsql.inputs.labels import MOST_CAUSES
from survsql.inputs.predictions import MOST_COLUMNS

# Below this many predictions, planning a column per horizon costs more than it saves.
_FEW_CELLS = 200_000


@dataclass(frozen=True)
class Curve:
    """One of: a matrix, a name for each horizon, or the name of a column of lists."""

    argument: str
    matrix: NDArray[np.floating] | None = None
    names: tuple[str, ...] = ()
    is_list: bool = False

    @property
    def can_reorder(self) -> bool:
        return not self.is_list

    def at(self, positions: Sequence[int]) -> Curve:
        """The curve at some of its horizons."""
        if self.is_list:
            return self
        if self.matrix is None:
            return replace(self, names=tuple(self.names[j] for j in positions))
        return replace(self, matrix=_columns_at(self.matrix, positions))

    def layout(self, sample: Sample, order: Sequence[int]) -> Layout:
        if self.matrix is None:
            return Layout("array" if self.is_list else "wide", self.at(order).names)
        if len(order) == 1:
            return Layout("wide", (sample.add_numbers(self.matrix[:, 0], self.argument),))
        if self.matrix.size < _FEW_CELLS or len(order) > MOST_COLUMNS:
            lists = sample.add_numbers(_columns_at(self.matrix, order), self.argument)
            return Layout("array", (lists,), are_few=self.matrix.size < _FEW_CELLS)
        columns = (sample.add_numbers(self.matrix[:, j], f"{self.argument}[:, {j}]") for j in order)
        return Layout("wide", tuple(columns))


def _columns_at(matrix: NDArray[np.floating], positions: Sequence[int]) -> NDArray[np.floating]:
    return matrix if list(positions) == list(range(matrix.shape[1])) else matrix[:, positions]


def _are_names(value: Any) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and bool(value) and isinstance(value[0], str))


def curve(sample: Sample, value: Any, times: Sequence[float], argument: str, *, may_be_fixed: bool = False) -> Curve:
    """With `may_be_fixed`, one value a row stands for every horizon."""
    width = len(times)
    if _are_names(value):
        names = tuple(sample.add(name, argument) for name in ([value] if isinstance(value, str) else value))
        if len(names) == 1 and sample.is_list(names[0]):
            if len(set(times)) < width:
                raise InputError("A column of lists can't have a horizon twice.", "invalid_horizon")
            return Curve(argument, names=names, is_list=True)
        if len(names) != width and not (may_be_fixed and len(names) == 1):
            raise InputError(f"{argument} names {len(names)} columns, but there are {width} times.", "wrong_length")
        return Curve(argument, names=names if len(names) == width else names * width)
    sample.note_order_of(value)
    matrix = as_numbers(value, argument)
    if matrix.ndim == 1 and (width == 1 or may_be_fixed):
        check_shape(matrix, (sample.n_rows,), "subjects", argument)
        return Curve(argument, names=(sample.add_numbers(matrix, argument),) * width)
    check_shape(matrix, (sample.n_rows, width), "subjects, times", argument)
    return Curve(argument, matrix)


def by_model(sample: Sample, models: Any, times: Sequence[float]) -> dict[Any, Curve]:
    if not isinstance(models, Mapping):
        return {None: curve(sample, models, times, "models")}
    if not models:
        raise InputError("There are no models to score.")
    if len(set(map(str, models))) < len(models):
        raise InputError(f"Models need different names, but they are {list(models)}.")
    return {str(name): curve(sample, value, times, str(name)) for name, value in models.items()}


def by_cause(sample: Sample, value: Any, times: Sequence[float], causes: Sequence[Any] | None) -> dict[Any, Curve]:
    """From an array of shape (subjects, causes, times), a list of names for each cause, or curves by label."""
    argument = "incidence_probs"
    if isinstance(value, list | tuple) and value and _are_names(value[0]):
        value = dict(
            zip(causes if causes and len(causes) == len(value) else range(1, len(value) + 1), value, strict=True)
        )
    if isinstance(value, Mapping):
        return {label: curve(sample, each, times, f"{argument}[{label!r}]") for label, each in value.items()}
    if _are_names(value):
        raise InputError(
            f"{argument} needs a list of column names for each cause, as in [['a12', 'a24'], ['b12', 'b24']]."
        )
    sample.note_order_of(value)
    cube = as_numbers(value, argument)
    labels = causes or range(1, (highest_code(sample) or (cube.shape[1] if cube.ndim == 3 else 1)) + 1)
    check_shape(cube, (sample.n_rows, len(labels), len(times)), "subjects, causes, times", argument)
    return {label: Curve(f"{argument}[:, {k}]", cube[:, k]) for k, label in enumerate(labels)}


def highest_code(sample: Sample) -> int | None:
    """K, if the status holds the codes 0..K, with none absent. Anything else is for the query to judge."""
    name = sample.outcome.plain_status
    if name is None:
        return 1
    column = sample.column(name)
    if not any(is_type(column.type) for is_type in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)):
        return None
    codes = set(pc.unique(column).to_pylist())
    return len(codes) - 1 if 1 < len(codes) <= MOST_CAUSES + 1 and codes == set(range(len(codes))) else None
