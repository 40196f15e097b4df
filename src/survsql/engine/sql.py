"""Expressions as SQL text."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ibis.backends.sql import compilers
from ibis.backends.sql.compilers.base import SQLGlotCompiler
from ibis.expr.types import Expr
from sqlglot import exp

from survsql.engine.dialects import POSTGRES, SPARK, Dialect
from survsql.engine.steps import FENCE, SETTLED, STEP_PREFIX, UNSTORED, sources_of
from survsql.engine.tidy import tidy
from survsql.engine.values import FROM_START, LAST_KNOWN, PARAMETER

_SERIAL = re.compile(r"_\d+$")


class _SparkCompiler(compilers.PySparkCompiler):  # type: ignore[misc]
    """ibis's own reads an option that exists only once PySpark has been imported."""

    __slots__ = ()
    visit_Field = SQLGlotCompiler.visit_Field


def _compiler(dialect: Dialect) -> SQLGlotCompiler:
    return _SparkCompiler() if dialect == SPARK else getattr(compilers, dialect.name).compiler


def syntax_tree(expr: Expr, dialect: Dialect) -> exp.Expression:
    return _editable(_compiler(dialect).to_sqlglot(expr))


def tidy_tree(expr: Expr, dialect: Dialect) -> tuple[exp.Expression, dict[str, set[str]]]:
    """Compile an expression over unbound tables, with its steps. Also return the columns it reads from each table."""
    ctes: list[exp.CTE] = []
    seen: Counter[str] = Counter()
    renamed: dict[str, str] = {}

    def declare(name: str, query: exp.Expression) -> str:
        """Under a name that is the same on every run."""
        materialized = True if SETTLED in name else False if UNSTORED in name and dialect.streams_windows else None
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
        if cte.alias.startswith(STEP_PREFIX + FENCE):
            # A plain 0 would be cast, and the planner would no longer share the step among workers.
            cte.this.set("offset", exp.Offset(expression=exp.Literal.string(0)))
    return tree, read


def _editable(node: Any) -> Any:
    """A copy that sqlglot can walk and edit. ibis shares nodes between parents, and puts some in tuples."""
    if isinstance(node, exp.Anonymous) and node.name.lower() == LAST_KNOWN:
        return exp.IgnoreNulls(this=exp.LastValue(this=_editable(node.expressions[0])))
    if isinstance(node, exp.Anonymous) and node.name.lower() == FROM_START:
        array, steps = _editable(node.expressions)
        first = exp.Anonymous(this="ARRAY_LOWER", expressions=[array.copy(), exp.Literal.number(1)])
        return exp.Bracket(this=exp.Paren(this=array), expressions=[exp.Add(this=first, expression=steps)])
    if isinstance(node, exp.Expression):
        return type(node)(**{key: _editable(argument) for key, argument in node.args.items()})
    return [_editable(item) for item in node] if isinstance(node, list | tuple) else node


def fill_parameters(tree: exp.Expression, sql_for: Callable[[str], str]) -> None:
    for node in list(tree.find_all(exp.Anonymous)):
        if node.name.lower() == PARAMETER:
            node.replace(exp.Var(this=sql_for(node.expressions[0].name)))


def render(tree: exp.Expression, dialect: Dialect, *, pretty: bool = False) -> str:
    return str(tree.sql(dialect=_compiler(dialect).dialect, pretty=pretty, copy=False, max_text_width=120))
