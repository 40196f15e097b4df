"""A query compiled once for tables of some schemas, and then used on any tables that have them.

ibis takes longer to compile a metric than DuckDB takes to score a million rows. So a metric is built over
stand-ins, and the user gets its SQL back as one node of an ordinary ibis table.
"""

import itertools
import re
import zlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

import ibis
from ibis import Table
from ibis.expr import operations as ops
from sqlglot import exp

from survsql.engine.dialects import PORTABLE, Dialect, dialect_for, dialect_named, portable
from survsql.engine.sql import fill_parameters, render, syntax_tree, tidy_tree
from survsql.engine.steps import STEP_PREFIX, comment_on, step_name
from survsql.errors import InputError

# SQL can't hold this character, so nothing of the user's is mistaken for a hole.
_HOLE = re.compile("\0(\\w+)\0")
_STAND_IN = f"{STEP_PREFIX}input_"
_BUILT_FOR = re.compile(rf"/\* {STEP_PREFIX}for_(\w+) \*/")
_STORAGE_HINT = re.compile(rf'"({STEP_PREFIX}\w+)" AS (NOT )?MATERIALIZED')
_STEP_START = re.compile(rf'^( *)(WITH |\), )(["`]?({STEP_PREFIX}\w+)["`]? AS )', re.MULTILINE)
_IN_QUERY = re.compile(r"SELECT \* FROM query\(replace\('([^']*)', '(.)', ''''\)\)")


def stand_in(schema: ibis.Schema, number: int) -> Table:
    return ibis.table(schema, name=f"{_STAND_IN}{number}")


def _as_string(sql: str) -> str:
    """ibis parses the text of a view on every use, but skips over a string that has no quotes in it."""
    quote = next(mark for mark in map(chr, itertools.count(ord("^"))) if mark not in sql)
    return "SELECT * FROM query(replace('{}', '{}', ''''))".format(sql.replace("'", quote), quote)


@dataclass(frozen=True)
class Template:
    """SQL with holes for its tables and for the values of `engine.values.parameter`."""

    sql: str
    dialect: Dialect
    schema: ibis.Schema
    # The columns that it reads from each stand-in.
    read: dict[str, set[str]]

    @classmethod
    def of(cls, expr: Table, dialect: Dialect) -> Template:
        tree, read = tidy_tree(expr, dialect)
        fill_parameters(tree, lambda name: f"\0{name}\0")
        steps = set() if dialect.keeps_steps_nested else {cte.alias for cte in tree.ctes}
        for node in list(tree.find_all(exp.Table, exp.TableAlias)):
            if node.name in read:
                node.set("this", exp.Var(this=f"\0{node.name}\0"))
            elif node.name in steps:
                node.set("this", exp.Var(this=f"{node.name}_\0tag\0"))
        return cls(render(tree, dialect), dialect, expr.schema(), read)

    def filled(self, tables: Sequence[str], parameter: Callable[[str], str] = str) -> str:
        named = {f"{_STAND_IN}{number}": sql for number, sql in enumerate(tables)}
        return _HOLE.sub(lambda hole: named.get(hole[1]) or parameter(hole[1]), self.sql)

    def on(self, tables: Sequence[Table]) -> Table:
        names, inputs = zip(*(self._named(table, number) for number, table in enumerate(tables)), strict=True)
        tag = f"{zlib.crc32(self.filled(names).encode()):08x}"
        sql = self.filled(names, lambda _: tag)
        if self.dialect.has_query_function:
            sql = _as_string(sql)
        # The parent is never written out. Through it ibis finds the backend, and the tables to declare.
        parent = ibis.union(*(table.aggregate(n=table.count()) for table in inputs)) if inputs[1:] else inputs[0]
        sql = f"{sql} /* {STEP_PREFIX}for_{self.dialect.name} */"
        view = ops.SQLStringView(parent=parent, query=sql, schema=self.schema).to_expr()
        return view if self.dialect.keeps_steps_nested else view.alias(f"{STEP_PREFIX}{tag}").view()

    def _named(self, table: Table, number: int) -> tuple[str, Table]:
        """A stored table is read where it is. Anything else is a step, which may be costly or random."""
        if isinstance(table.op(), ops.PhysicalTable) and not table.op().name.lower().startswith(STEP_PREFIX):
            stored = syntax_tree(table, self.dialect).find(exp.Table)
            return render(stored, self.dialect), table
        read = self.read.get(f"{_STAND_IN}{number}", ())
        rows = table.select([name for name in table.columns if name in read] or table.columns).alias(step_name("rows"))
        return rows.op().name, rows


def to_sql(expr: Table, dialect: str | None = None) -> str:
    """A self-contained SELECT for a result of `survsql.lazy`, in the dialect it was built for.

    It needs no driver and no connection, so the cohort's table may be a bare `ibis.table(schema, name=)`.
    """
    marks = {view: _BUILT_FOR.search(view.query[-50:]) for view in expr.op().find(ops.SQLStringView)}
    built = {mark[1] for mark in marks.values() if mark} or {dialect_for(expr, dialect).name}
    # Only the engine's name matters from here on, since the forms of the query have been chosen.
    target = portable(min(built)) if dialect is None or dialect in (PORTABLE, *built) else dialect_named(dialect)
    if built != {target.name}:
        raise InputError(
            f"This result was built for {' and '.join(sorted(built))}, not for {target.name}. "
            f"Build it from Cohort(..., dialect={target.name!r}).",
            "wrong_engine",
        )

    is_stored: dict[str, bool] = {}

    def readable(node: ops.Node, children: dict[str, object] | None) -> ops.Node:
        changes = dict(children or {})
        if mark := marks.get(node):
            sql = node.query.removesuffix(mark[0]).rstrip()
            quoted = _IN_QUERY.fullmatch(sql)
            changes["query"] = quoted[1].replace(quoted[2], "'") if quoted else sql
            is_stored.update((name, not negation) for name, negation in _STORAGE_HINT.findall(str(changes["query"])))
        return node.copy(**changes) if changes else node

    tree = syntax_tree(expr.op().replace(readable).to_expr(), target)
    # ibis drops these hints from the outermost steps.
    for cte in tree.ctes:
        cte.set("materialized", is_stored.get(cte.alias))
    return _STEP_START.sub(_commented, render(tree, target, pretty=True))


def _commented(start: re.Match[str]) -> str:
    indent, before, quoted, name = start.groups()
    comment = f"{indent}-- {comment}\n" if (comment := comment_on(name)) else ""
    return f"{indent}{before.rstrip()}\n{comment}{indent}{quoted}" if comment else start[0]


def cached_template(key: Hashable, build: Callable[[], Table], dialect: Dialect) -> Template:
    """The one cache of SQL. Calls with an equal `key` must build the same query. Results are never kept."""
    return _template(_Call(key, build), dialect)


@dataclass(frozen=True)
class _Call:
    key: Hashable
    build: Callable[[], Table] = field(compare=False)


@lru_cache(maxsize=256)
def _template(call: _Call, dialect: Dialect) -> Template:
    return Template.of(call.build(), dialect)
