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
RECURSIVE, LOOP_START = "recursive_", "loop_start"
# What the steps of each name hold.
COMMENTS = {
    f"{STEP_PREFIX}shared": "Rows that the next step reads more than once.",
    f"{STEP_PREFIX}rows": "The columns that are read from the input.",
}
_serial = itertools.count()
_definitions: WeakKeyDictionary[ops.UnboundTable, Table] = WeakKeyDictionary()


def step_name(name: str) -> str:
    return f"{STEP_PREFIX}{name}_{next(_serial)}"


def step(title: str, table: Table, *, is_stored: bool = True) -> Table:
    """Make `table` a named CTE. Unless it `is_stored`, each reader computes it, where that costs less than a copy.

    `title` is "name: What it holds.", and that sentence becomes the step's comment in the SQL.

    Later steps see only its name and schema. ibis rebuilds everything downstream of each node that it
    rewrites, so it compiles many small graphs several times faster than one deep one.
    """
    name, holds = title.split(": ", 1)
    reference = ibis.table(table.schema(), name=step_name(name if is_stored else UNSTORED + name))
    _definitions[reference.op()] = table
    COMMENTS[STEP_PREFIX + name.removeprefix(SETTLED)] = holds
    return reference


def settle(title: str, table: Table) -> Table:
    """A step that is computed once and stored, whatever the planner would choose."""
    return step(SETTLED + title, table)


def iterate(title: str, start: Table, advance: Callable[[Table], Table]) -> Table:
    """A recursive step: `start`, then `advance` of that, and so on until no rows are left. `advance` makes no steps."""
    previous = step(f"{LOOP_START}: The rows that the next step starts from.", start)
    return step(RECURSIVE + title, advance(previous))


def comment_on(name: str) -> str | None:
    """For a step's name in the SQL, which may end in a number or a tag that keeps it unique."""
    while name and name not in COMMENTS:
        name = name.rpartition("_")[0]
    return COMMENTS.get(name)


def fence(table: Table, dialect: Dialect, *, cheap: str) -> Table:
    """The same rows, each computed once, for an aggregate to read. Only the `cheap` column is computed twice."""
    if not dialect.aggregates_first:
        return table
    # This keeps every row, but the planner expects 0.5% for each value. It counts every branch of a CASE as if it
    # ran, and would otherwise spend longer on optimising machine code than on a million rows.
    return step(
        f"{FENCE}: The same rows, each computed once.", table.filter(indicator(table[cheap].isnull()).isin(range(8)))
    )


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


def branch(flag: Flag, yes: Callable[[], Table], no: Callable[[], Table], *, is_stored: bool = True) -> Table:
    """One of two tables, by an option. A macro holds both, and DuckDB binds only the chosen one."""
    if isinstance(flag, bool):
        return yes() if flag else no()
    chosen, other = step("if: With the option.", yes(), is_stored=is_stored), no()
    other = other.select(**{name: other[name].cast(t) for name, t in chosen.schema().items()})
    other = step("else: Without it.", other, is_stored=is_stored)
    return step(
        "branch: One of those two.",
        ibis.union(chosen.filter(flag), other.filter(~flag), distinct=False),
        is_stored=is_stored,
    )


def fork(table: Table, flag: Flag, yes: Callable[[Table], Table], no: Callable[[Table], Table]) -> Table:
    """Like `branch`, for a flag that depends on a column's type: the other side gets no rows."""
    if isinstance(flag, bool):
        return yes(table) if flag else no(table)
    return stack([yes(table.filter(flag)), no(table.filter(~flag))])
