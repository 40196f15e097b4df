"""Calls that differ only in their tables share one compiled query."""

import copy
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache, wraps
from typing import Any, cast

import numpy as np
from ibis import Table
from ibis.expr import operations as ops
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect
from survsql.engine.templates import Template, stand_in
from survsql.errors import InputError
from survsql.inputs.cohort import Cohort, Outcomes, checked_cohort
from survsql.inputs.curves import Curves
from survsql.inputs.labels import FixedLabels, Status


def compiled[Function: Callable[..., Table]](metric: Function) -> Function:
    @wraps(metric)
    def on_its_tables(cohort: Cohort, *arguments: Any, **options: Any) -> Table:
        stand_ins = _StandIns()
        given, shape = stand_ins.detach([checked_cohort(cohort), arguments, options])
        call = _Call((metric, shape), lambda: metric(given[0], *given[1], **given[2]))
        return _template(call, cohort.dialect).on([table.to_expr() for table in stand_ins.of_table])

    return cast(Function, on_its_tables)


@dataclass(frozen=True)
class _Call:
    shape: Hashable
    build: Callable[[], Table] = field(compare=False)


@lru_cache(maxsize=128)
def _template(call: _Call, dialect: Dialect) -> Template:
    return Template.of(call.build(), dialect)


class _StandIns:
    def __init__(self) -> None:
        self.of_table: dict[ops.Relation, Table] = {}
        self._connections: set[int] = set()

    def _check_one_database(self, table: Table) -> None:
        """ibis takes any two in-memory DuckDB databases for the same one."""
        stored = table.op().find(ops.DatabaseTable)
        self._connections |= {id(each.source) for each in stored if each.source.name == "duckdb"}
        if len(self._connections) > 1:
            raise InputError("The tables belong to different DuckDB connections. Open them on one.")

    def detach(self, given: Any) -> tuple[Any, Hashable]:
        """`given` with a stand-in for each table, and a key that is equal only for the same query."""
        if given is None or isinstance(given, str | int | float | Dialect | np.generic):
            return given, f"{type(given)} {given!r}"
        if isinstance(given, Table):
            self._check_one_database(given)
            own = self.of_table.get(given.op())
            if own is None:
                own = self.of_table[given.op()] = stand_in(given.schema(), len(self.of_table))
            return own, own.op()
        if isinstance(given, Value):
            tables = {table: self.detach(table.to_expr())[1] for table in given.op().relations}
            node = given.op().replace(tables, filter=lambda node: isinstance(node, ops.Value) or node in tables)
            return node.to_expr(), node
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
