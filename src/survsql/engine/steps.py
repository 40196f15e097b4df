"""Named steps of a query, and the ways to combine them."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from weakref import WeakKeyDictionary

import ibis
from ibis import Table
from ibis.expr import operations as ops
from ibis.expr.datatypes import highest_precedence
from ibis.expr.types import Expr, Value

from survsql.engine.dialects import Dialect
from survsql.engine.values import Flag, indicator

STEP_PREFIX = "survsql_"
# `engine.sql` ends the steps of this name with OFFSET 0.
FENCE = "fenced_rows"
# And it declares those that start with these NOT MATERIALIZED and MATERIALIZED.
UNSTORED, SETTLED = "unstored_", "settled_"
_serial = itertools.count()
_definitions: WeakKeyDictionary[ops.UnboundTable, Table] = WeakKeyDictionary()


def step_name(name: str) -> str:
    return f"{STEP_PREFIX}{name}_{next(_serial)}"


def step(name: str, table: Table, *, is_stored: bool = True) -> Table:
    """Make `table` a named CTE. Unless it `is_stored`, each reader computes it, where that costs less than a copy.

    Later steps see only its name and schema. ibis rebuilds everything downstream of each node that it
    rewrites, so it compiles many small graphs several times faster than one deep one.
    """
    reference = ibis.table(table.schema(), name=step_name(name if is_stored else UNSTORED + name))
    _definitions[reference.op()] = table
    return reference


def settle(name: str, table: Table) -> Table:
    """A step that is computed once and stored, whatever the planner would choose."""
    return step(SETTLED + name, table)


def fence(table: Table, dialect: Dialect, *, cheap: str) -> Table:
    """The same rows, each computed once, for an aggregate to read. Only the `cheap` column is computed twice."""
    if not dialect.aggregates_first:
        return table
    # This keeps every row, but the planner expects 0.5% for each value. It counts every branch of a CASE as if it
    # ran, and would otherwise spend longer on optimising machine code than on a million rows.
    return step(FENCE, table.filter(indicator(table[cheap].isnull()).isin(range(8))))


def sources_of(expr: Expr) -> dict[ops.UnboundTable, Table | None]:
    """The steps behind `expr` with their definitions, each after those it reads; and its inputs, with None."""
    found: dict[ops.UnboundTable, Table | None] = {}

    def visit(expr: Expr) -> None:
        for table in expr.op().find(ops.UnboundTable):
            if table not in found:
                if (definition := _definitions.get(table)) is not None:
                    visit(definition)
                found[table] = definition

    visit(expr)
    return found


def aggregate(table: Table, keys: Sequence[str], **metrics: Value) -> Table:
    return table.aggregate(by=[table[key] for key in keys], **metrics)


def columns(table: Table, names: Iterable[str]) -> dict[str, Value]:
    return {name: table[name] for name in names}


def stack(tables: Sequence[Table]) -> Table:
    """UNION ALL by name, in the first table's column order and the widest of each column's types."""
    schema = ibis.schema(
        {name: highest_precedence(table.schema()[name] for table in tables) for name in tables[0].columns}
    )
    aligned = [
        table
        if table.schema() == schema
        else table.select(**{name: table[name].cast(dtype) for name, dtype in schema.items()})
        for table in tables
    ]
    return ibis.union(*aligned, distinct=False) if len(aligned) > 1 else aligned[0]


def where(table: Table, condition: Flag) -> Table:
    if condition is True:
        return table
    return table.filter(ibis.literal(False) if condition is False else condition)


def branch(flag: Flag, yes: Callable[[], Table], no: Callable[[], Table]) -> Table:
    """One of two tables, by an option. A macro holds both, and DuckDB binds only the chosen one."""
    if isinstance(flag, bool):
        return yes() if flag else no()
    chosen, other = step("if", yes()), no()
    other = step("else", other.select(**{name: other[name].cast(t) for name, t in chosen.schema().items()}))
    return step("branch", ibis.union(chosen.filter(flag), other.filter(~flag), distinct=False))


def fork(table: Table, flag: Flag, yes: Callable[[Table], Table], no: Callable[[Table], Table]) -> Table:
    """Like `branch`, for a flag that depends on a column's type: the other side gets no rows."""
    if isinstance(flag, bool):
        return yes(table) if flag else no(table)
    return stack([yes(table.filter(flag)), no(table.filter(~flag))])
