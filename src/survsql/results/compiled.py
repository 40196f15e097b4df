"""Calls that differ only in their tables share one compiled query."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import fields, replace
from functools import wraps
from typing import Any, cast

import numpy as np
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.graphs import duckdb_connections, identity, moved_to
from survsql.engine.templates import cached_template, stand_in
from survsql.errors import InputError
from survsql.inputs.cohort import Cohort, Outcomes, checked_cohort
from survsql.inputs.curves import Curves
from survsql.inputs.labels import FixedLabels, Status


def compiled[Function: Callable[..., Table]](metric: Function) -> Function:
    @wraps(metric)
    def on_its_tables(cohort: Cohort, *arguments: Any, **options: Any) -> Table:
        stand_ins = _StandIns()
        given, shape = stand_ins.detach([checked_cohort(cohort), arguments, options])
        template = cached_template((metric, shape), lambda: metric(given[0], *given[1], **given[2]), cohort.dialect)
        return template.on([table for table, _ in stand_ins.of_table.values()])

    return cast(Function, on_its_tables)


class _StandIns:
    def __init__(self) -> None:
        # Each real table, and its stand-in.
        self.of_table: dict[Hashable, tuple[Table, Table]] = {}
        self._connections: set[int] = set()

    def _stand_in(self, table: Table) -> Table:
        # ibis takes any two in-memory DuckDB databases for the same one.
        self._connections |= duckdb_connections(table)
        if len(self._connections) > 1:
            raise InputError("The tables belong to different DuckDB connections. Open them on one.")
        if identity(table) not in self.of_table:
            self.of_table[identity(table)] = table, stand_in(table.schema(), len(self.of_table))
        return self.of_table[identity(table)][1]

    def detach(self, given: Any) -> tuple[Any, Hashable]:
        """`given` with a stand-in for each table, and a key that is equal only for the same query."""
        if given is None or isinstance(given, str | int | float | Dialect | np.generic):
            return given, f"{type(given)} {given!r}"
        if isinstance(given, Table | Value):
            own = self._stand_in(given) if isinstance(given, Table) else moved_to(given, self._stand_in)
            return own, identity(own)
        if isinstance(given, FixedLabels):
            return given, self.detach(given.labels)[1]
        if isinstance(given, Cohort):
            own, (attributes, key) = copy.copy(given), self.detach(vars(given))
            vars(own).update(attributes)
            return own, key
        if isinstance(given, Curves | Outcomes | Status):
            parts, key = self.detach({part.name: getattr(given, part.name) for part in fields(given)})
            return replace(given, **parts), key
        if isinstance(given, Mapping):
            items, key = self.detach(list(given.items()))
            return dict(items), (Mapping, key)
        if isinstance(given, list | tuple):
            pairs = [self.detach(item) for item in given]
            own = [item for item, _ in pairs]
            return (own if isinstance(given, list) else tuple(own)), tuple(key for _, key in pairs)
        if isinstance(given, np.ndarray):
            return given, self.detach(given.tolist())[1]
        # Such as a deferred expression, which can't be compared: the query is compiled afresh.
        return given, object()
