"""Expressions as SQL text."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any

from ibis import Table
from ibis.backends.sql import compilers
from ibis.backends.sql.compilers.base import SQLGlotCompiler
from ibis.expr import operations as ops
from sqlglot import exp

from survsql.engine.dialects import SPARK, Dialect, dialect_named, dialect_of
from survsql.engine.steps import STEP_PREFIX, step
from survsql.engine.values import PARAMETER
from survsql.errors import InputError

_STEP_NAME = re.compile(rf"({STEP_PREFIX}\w+)_\d+")
_BUILT_FOR = re.compile(rf"{STEP_PREFIX}result_for_(\w+)_\d+")


class _SparkCompiler(compilers.PySparkCompiler):  # type: ignore[misc]
    """ibis's own reads an option that exists only once PySpark has been imported."""

    __slots__ = ()
    visit_Field = SQLGlotCompiler.visit_Field


def _compiler(dialect: Dialect) -> SQLGlotCompiler:
    return _SparkCompiler() if dialect == SPARK else getattr(compilers, dialect.name).compiler


def built_for(dialect: Dialect, result: Table) -> Table:
    """Record the dialect in the name of the last step, where `to_sql` finds it."""
    return step(f"result_for_{dialect.name}", result)


def to_sql(expr: Table, dialect: str | None = None) -> str:
    """A self-contained SELECT for a result of `survsql.lazy`, in the dialect it was built for.

    It needs no driver and no connection, so the cohort's table may be a bare `ibis.table(schema, name=)`.
    """
    names = (_BUILT_FOR.fullmatch(node.name) for node in expr.op().find(ops.AliasedRelation))
    built = {match[1] for match in names if match} or {dialect or dialect_of(expr).name}
    target = dialect_named(dialect or min(built))
    if {dialect_named(name) for name in built} != {target}:
        raise InputError(
            f"This result was built for {' and '.join(sorted(built))}, not for {target.name}. "
            f"Build it from Cohort(..., dialect={target.name!r}).",
            "wrong_engine",
        )
    return render(syntax_tree(expr, target), target, pretty=True)


def syntax_tree(expr: Table, dialect: Dialect) -> exp.Expression:
    """Compile `expr`, with step names that are short and the same on every run."""
    tree = _editable(_compiler(dialect).to_sqlglot(expr))
    steps = {node.name for node in expr.op().find(ops.AliasedRelation)}
    seen: Counter[str] = Counter()
    renamed = {}
    for cte in tree.ctes:
        if cte.alias in steps and (match := _STEP_NAME.fullmatch(cte.alias)):
            seen[match[1]] += 1
            renamed[cte.alias] = match[1] + (f"_{seen[match[1]]}" if seen[match[1]] > 1 else "")
    for identifier in tree.find_all(exp.Identifier):
        if identifier.name in renamed:
            identifier.set("this", renamed[identifier.name])
    return tree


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
    return str(tree.sql(dialect=_compiler(dialect).dialect, pretty=pretty, copy=False))
