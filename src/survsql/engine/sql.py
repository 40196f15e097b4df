"""Expressions as SQL text."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

import sqlglot
from ibis.backends.sql import compilers
from ibis.backends.sql.compilers.base import SQLGlotCompiler
from ibis.expr import datatypes as dt
from ibis.expr import operations as ops
from ibis.expr.types import Expr
from sqlglot import exp

from survsql.engine.dialects import POSTGRES, Dialect
from survsql.engine.spellings import is_spelled, spell
from survsql.engine.steps import FENCE, LOOP_START, RECURSIVE, SETTLED, STEP_PREFIX, UNSTORED, sources_of
from survsql.engine.tidy import tidy
from survsql.engine.values import FROM_START, LAST_KNOWN, PARAMETER, RANK_BY

_SERIAL = re.compile(r"_\d+$")


class _DuckDBCompiler(compilers.DuckDBCompiler):  # type: ignore[misc]
    __slots__ = ()

    def visit_Divide(self, op: ops.Divide, *, left: exp.Expression, right: exp.Expression) -> exp.Expression:
        """With the setting `integer_division`, DuckDB would round the quotient of two integers."""
        are_whole = op.left.dtype.is_integer() and op.right.dtype.is_integer()
        return super().visit_Divide(op, left=self.cast(left, dt.float64) if are_whole else left, right=right)

    def visit_Cast(self, op: ops.Cast, *, arg: exp.Expression, to: dt.DataType) -> exp.Expression:
        """PostgreSQL casts a boolean to a double only by way of an integer. DuckDB can skip that."""
        is_indicator = isinstance(op.arg, ops.Cast) and op.arg.arg.dtype.is_boolean() and isinstance(arg, exp.Cast)
        return super().visit_Cast(op, arg=arg.this if is_indicator and to.is_floating() else arg, to=to)

    def visit_FloorDivide(self, op: ops.FloorDivide, *, left: exp.Expression, right: exp.Expression) -> exp.Expression:
        return super().visit_FloorDivide(op, left=self.cast(left, dt.float64), right=right)


class _SparkCompiler(compilers.PySparkCompiler):  # type: ignore[misc]
    """ibis's own reads an option that exists only once PySpark has been imported."""

    __slots__ = ()
    visit_Field = SQLGlotCompiler.visit_Field


def _compiler(dialect: Dialect) -> SQLGlotCompiler:
    if dialect.name == "duckdb":
        return _DuckDBCompiler()
    # Databricks runs Spark's SQL, whose compiler is the one that is tested.
    is_spark = dialect.name in ("pyspark", "databricks")
    return _SparkCompiler() if is_spark else getattr(compilers, dialect.name).compiler


def syntax_tree(expr: Expr, dialect: Dialect) -> exp.Expression:
    return _editable(_compiler(dialect).to_sqlglot(expr), dialect)


def tidy_tree(expr: Expr, dialect: Dialect) -> tuple[exp.Expression, dict[str, set[str]]]:
    """Compile an expression over unbound tables, with its steps. Also return the columns it reads from each table."""
    ctes: list[exp.CTE] = []
    seen: Counter[str] = Counter()
    renamed: dict[str, str] = {}

    def declare(name: str, query: exp.Expression) -> str:
        """Under a name that is the same on every run."""
        is_hinted = dialect.streams_windows and (SETTLED in name or UNSTORED in name)
        materialized = SETTLED in name if is_hinted else None
        name = name.replace(UNSTORED, "").replace(SETTLED, "")
        seen[name] += 1
        name += f"_{seen[name]}" if seen[name] > 1 else ""
        alias = exp.TableAlias(this=exp.to_identifier(name, quoted=True))
        ctes.append(exp.CTE(this=query, alias=alias, materialized=materialized))
        return name

    def flattened(expr: Expr) -> exp.Expression:
        query = syntax_tree(expr, dialect)
        if dialect == POSTGRES:
            # ibis has already made indexes count from 1, and sqlglot would do it again on an array that is cast.
            for subscript in query.find_all(exp.Bracket):
                subscript.set("offset", 1)
        tables, own = list(query.find_all(exp.Table)), list(query.ctes)
        query.set("with_", None)
        names = renamed | {cte.alias: declare(f"{STEP_PREFIX}shared", cte.this) for cte in own}
        for table in tables:
            table.this.set("this", names.get(table.name, table.name))
        return query

    sources = sources_of(expr)
    for table, definition in sources.items():
        if definition is not None:
            renamed[table.name] = declare(_SERIAL.sub("", table.name), flattened(definition))
    tree = flattened(expr)
    tree.set("with_", exp.With(expressions=ctes))
    inputs = {table.name: table.schema.names for table, definition in sources.items() if definition is None}
    read = tidy(tree, inputs, dialect)
    for cte in tree.ctes:
        if cte.alias.startswith(STEP_PREFIX + RECURSIVE):
            _close_loop(cte)
        if cte.alias.startswith(STEP_PREFIX + FENCE):
            # A plain 0 would be cast, and the planner would no longer share the step among workers.
            cte.this.set("offset", exp.Offset(expression=exp.Literal.string(0)))
    return tree, read


def _close_loop(cte: exp.CTE) -> None:
    """So far the step reads the rows that it starts from. Make it read its own last rows instead."""
    readers = [table for table in cte.this.find_all(exp.Table) if table.name.startswith(STEP_PREFIX + LOOP_START)]
    start, loop = (exp.to_identifier(name, quoted=True) for name in (readers[0].name, f"{STEP_PREFIX}loop"))
    for table in readers:
        table.set("this", loop.copy())
    first, later = (exp.select("*").from_(rows) for rows in (exp.Table(this=start), exp.Subquery(this=cte.this)))
    rounds = exp.Union(this=first, expression=later, distinct=False)
    whole = exp.select("*").from_(exp.Table(this=loop.copy()))
    whole.set("with_", exp.With(expressions=[exp.CTE(this=rounds, alias=exp.TableAlias(this=loop))], recursive=True))
    cte.set("this", whole)


def _editable(node: Any, dialect: Dialect) -> Any:
    """A copy that sqlglot can walk and edit. ibis shares nodes between parents, and puts some in tuples."""
    if isinstance(node, list | tuple):
        return [_editable(item, dialect) for item in node]
    if not isinstance(node, exp.Expression):
        return node
    parts = {key: _editable(argument, dialect) for key, argument in node.args.items()}
    if isinstance(node, exp.Anonymous) and node.name.lower() == LAST_KNOWN:
        return exp.IgnoreNulls(this=exp.LastValue(this=parts["expressions"][0]))
    if isinstance(node, exp.Anonymous) and node.name.lower() == FROM_START:
        array, steps = parts["expressions"]
        first = exp.Anonymous(this="ARRAY_LOWER", expressions=[array.copy(), exp.Literal.number(1)])
        return exp.Bracket(this=exp.Paren(this=array), expressions=[exp.Add(this=first, expression=steps)])
    if isinstance(node, exp.Anonymous) and node.name.lower() == RANK_BY:
        ascending = exp.Ordered(this=parts["expressions"][0], desc=False, nulls_first=False)
        return exp.Anonymous(this="RANK", expressions=[exp.Order(expressions=[ascending])])
    if isinstance(node, exp.Anonymous) and is_spelled(node):
        return spell(node, parts["expressions"], dialect)
    if isinstance(node, exp.Lambda) and dialect.name == "duckdb":
        # Before 30.21, sqlglot would write `x -> ...`, which DuckDB 2.0 rejects.
        parts["colon"] = True
    if node.key in ("arraysort", "sortarray") and dialect.name == "duckdb":
        # Left out, the direction is the connection's setting.
        return exp.Anonymous(this="LIST_SORT", expressions=[parts["this"], exp.Literal.string("ASC")])
    return type(node)(**parts)


def fill_parameters(tree: exp.Expression, sql_for: Callable[[str], str]) -> None:
    for node in list(tree.find_all(exp.Anonymous)):
        if node.name.lower() == PARAMETER:
            node.replace(exp.Var(this=sql_for(node.expressions[0].name)))


def render(tree: exp.Expression, dialect: Dialect, *, pretty: bool = False) -> str:
    writer = sqlglot.Dialect.get_or_raise(_compiler(dialect).dialect)
    if dialect.name == "duckdb":
        # A setting decides where DuckDB sorts NULL. Told that it comes first, sqlglot writes NULLS LAST out.
        writer.NULL_ORDERING = "nulls_are_small"
    return str(tree.sql(dialect=writer, pretty=pretty, copy=False, max_text_width=120))
