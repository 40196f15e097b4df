"""What an ibis expression is made of. Its operation graph is internal to ibis, so only `engine` reads it."""

from collections.abc import Callable, Hashable
from typing import Any

from ibis import Table
from ibis.expr import operations as ops
from ibis.expr.types import Value


def identity(expression: Table | Value) -> Hashable:
    """Equal only for the same expression."""
    node: Hashable = expression.op()
    return node


def reads_only(value: Value, table: Table) -> bool:
    return bool(value.op().relations <= {table.op()})


def has_subquery(value: Value) -> bool:
    return bool(value.op().find(ops.Subquery, filter=ops.Value))


def plain_column(value: Any) -> str | None:
    """The column's name, if `value` is a column as it stands."""
    return value.op().name if isinstance(value, Value) and isinstance(value.op(), ops.Field) else None


def moved_to(value: Value, table_for: Callable[[Table], Table]) -> Value:
    """The same expression on other tables."""
    tables = {table: table_for(table.to_expr()).op() for table in value.op().relations}
    return value.op().replace(tables, filter=lambda node: isinstance(node, ops.Value) or node in tables).to_expr()


def duckdb_connections(table: Table) -> set[int]:
    return {id(each.source) for each in table.op().find(ops.DatabaseTable) if each.source.name == "duckdb"}


def has_row_order(table: Table) -> bool:
    """Whether every read gives its rows in the same order."""
    node = table.op()
    while isinstance(node, ops.Project | ops.Filter | ops.DropColumns | ops.Limit):
        if any(value.find(ops.WindowFunction, filter=ops.Value) for value in node.values.values()):
            break
        node = node.parent
    in_duckdb = isinstance(node, ops.DatabaseTable) and node.source.name == "duckdb"
    return in_duckdb or isinstance(node, ops.Sort | ops.InMemoryTable)
