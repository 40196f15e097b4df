"""Expressions as SQL text."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ibis.backends.sql import compilers
from ibis.backends.sql.compilers.base import SQLGlotCompiler
from ibis.expr import operations as ops
from ibis.expr.types import Expr
from sqlglot import exp

from survsql.engine.dialects import SPARK, Dialect
from survsql.engine.steps import STEP_PREFIX
from survsql.engine.tidy import tidy
from survsql.engine.values import PARAMETER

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
    """Compile an expression over unbound tables. Also return the columns that it reads from each."""
    tree = syntax_tree(expr, dialect)
    tables = {table.name: table.schema.names for table in expr.op().find(ops.UnboundTable)}
    read = tidy(tree, tables, dialect)
    _number_steps(tree)
    return tree, read


def _number_steps(tree: exp.Expression) -> None:
    """Give the steps names that are the same on every run."""
    seen: Counter[str] = Counter()
    renamed = {}
    for cte in tree.ctes:
        name = _SERIAL.sub("", cte.alias) if cte.alias.startswith(STEP_PREFIX) else f"{STEP_PREFIX}shared"
        seen[name] += 1
        renamed[cte.alias] = name + (f"_{seen[name]}" if seen[name] > 1 else "")
        cte.args["alias"].find(exp.Identifier).set("this", renamed[cte.alias])
    for table in tree.find_all(exp.Table):
        table.this.set("this", renamed.get(table.name, table.name))


def _editable(node: Any) -> Any:
    """A copy that sqlglot can walk and edit. ibis shares nodes between parents, and puts some in tuples."""
    if isinstance(node, exp.Expression):
        return type(node)(**{key: _editable(argument) for key, argument in node.args.items()})
    return [_editable(item) for item in node] if isinstance(node, list | tuple) else node


def fill_parameters(tree: exp.Expression, sql_for: Callable[[str], str]) -> None:
    for node in list(tree.find_all(exp.Anonymous)):
        if node.name.lower() == PARAMETER:
            node.replace(exp.Var(this=sql_for(node.expressions[0].name)))


def render(tree: exp.Expression, dialect: Dialect, *, pretty: bool = False) -> str:
    return str(tree.sql(dialect=_compiler(dialect).dialect, pretty=pretty, copy=False, max_text_width=120))
