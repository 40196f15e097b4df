"""Shorten the SQL that ibis writes, without changing its result.

ibis carries every column through every step and wraps each rename in a subquery. Engines spend their
planning time on that, and people can't read it.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sqlglot import exp

from survsql.engine.dialects import Dialect
from survsql.engine.steps import RECURSIVE

_DOUBLE = re.compile(r"-?\d+(\.\d+)?(e[-+]\d+)?")
_ROW_SOURCES = (exp.Table, exp.Subquery)
_SET_RETURNING = (exp.Explode, exp.Unnest)
# ibis parses the result again, and deeper nesting would overflow Python's stack.
_MOST_NESTED_SELECTS = 10


def tidy(tree: exp.Select, tables: Mapping[str, Sequence[str]], dialect: Dialect) -> dict[str, set[str]]:
    """Edit `tree`, which reads `tables` with these columns. Return the columns that it really reads."""
    columns = {name: list(names) for name, names in tables.items()}
    for cte in tree.ctes:
        columns[cte.alias] = _expand_stars(cte.this, columns)
    read: defaultdict[str, set[str]] = defaultdict(set)
    _keep_only(tree, set(_expand_stars(tree, columns)), read)
    for cte in reversed(list(tree.ctes)):
        # A loop reads all of its own columns in its next round.
        _keep_only(cte.this, set(columns[cte.alias]) if RECURSIVE in cte.alias else read[cte.alias], read)
    if dialect.limits_steps:
        _nest_steps(tree)
    for select in reversed(list(tree.find_all(exp.Select))):
        _absorb_subqueries(select)
    for select in list(tree.find_all(exp.Select)):
        _drop_qualifiers(select)
    if dialect.has_double_literals:
        _spell_doubles(tree)
    return {name: read[name] for name in tables}


def _sources(select: exp.Select) -> list[Any]:
    clauses = [select.args.get("from_"), *(select.args.get("joins") or ())]
    return [clause.this for clause in clauses if clause]


def _own(node: exp.Expression) -> Iterator[Any]:
    """The nodes of a select's own expressions, and of the subqueries among them, but not of what it reads."""
    for child in node.iter_expressions():
        is_source = isinstance(node, exp.From | exp.Join) and child.arg_key == "this"
        if not isinstance(child, exp.With) and not (is_source and isinstance(child, _ROW_SOURCES)):
            yield child
            if not isinstance(child, exp.Column):
                yield from [*child.walk()][1:] if isinstance(child, exp.Select) else _own(child)


def _column(name: str, table: str) -> exp.Column:
    return exp.column(name, table=table, quoted=True, copy=False)


def _expand_stars(query: Any, columns: Mapping[str, list[str]]) -> list[str]:
    """Name every selected column, and return the names."""
    query = query.unnest()
    if isinstance(query, exp.Table):
        return columns[query.name]
    if isinstance(query, exp.Union):
        _expand_stars(query.expression, columns)
        return _expand_stars(query.this, columns)
    available = {
        source.alias: _expand_stars(source.this if isinstance(source, exp.Subquery) else source, columns)
        for source in _sources(query)
        if isinstance(source, _ROW_SOURCES)
    }
    if query.expressions[0].is_star:
        ((alias, names),) = available.items()
        left_out = {name.name for name in query.expressions[0].find(exp.Star).args.get("except_") or ()}
        query.set("expressions", [_column(name, alias) for name in names if name not in left_out])
    return [selected.alias_or_name for selected in query.expressions]


def _keep_only(query: Any, wanted: set[str], read: dict[str, set[str]]) -> None:
    """Drop the selected columns that nothing reads. `read` gathers what is read from each table and step."""
    query = query.unnest()
    if isinstance(query, exp.Union):
        # The sides must keep the same columns, so what one can't drop stays in all.
        sides = _sides(query)
        assert not query.args.get("distinct")
        wanted = wanted.union(*(_indispensable(side) for side in sides)) or {sides[0].named_selects[0]}
        for side in sides:
            _keep_only(side, wanted, read)
        return
    needed = wanted | _indispensable(query)
    kept = [selected for selected in query.expressions if selected.alias_or_name in needed]
    query.set("expressions", kept or query.expressions[:1])
    used = defaultdict(set)
    for node in _own(query):
        if isinstance(node, exp.Column):
            used[node.table].add(node.name)
        elif isinstance(node, exp.Table):
            used[node.alias] = read[node.name]
    for source in _sources(query):
        if isinstance(source, exp.Subquery):
            _keep_only(source.this, used[source.alias], read)
        elif isinstance(source, exp.Table):
            read[source.name] |= used[source.alias]


def _sides(query: Any) -> list[exp.Select]:
    query = query.unnest()
    return [*_sides(query.this), *_sides(query.expression)] if isinstance(query, exp.Union) else [query]


def _indispensable(select: exp.Select) -> set[str]:
    """The columns that decide which rows there are."""
    selected = select.expressions
    if select.args.get("distinct"):
        return {each.alias_or_name for each in selected}
    # ibis selects the keys first, and groups by their positions.
    keys = selected[: len(group.expressions)] if (group := select.args.get("group")) else []
    unnests = [each for each in selected if each.find(*_SET_RETURNING)]
    return {each.alias_or_name for each in (*keys, *unnests[:1])}


def _nest_steps(tree: exp.Select) -> None:
    """Turn steps that are read once into subqueries."""
    readers = defaultdict(list)
    for table in tree.find_all(exp.Table):
        readers[table.name].append(table)
    for cte in list(tree.ctes):
        reader, *others = readers[cte.alias]
        if not others and reader.find_ancestor(exp.CTE) and _depth(cte.this) < _MOST_NESTED_SELECTS:
            reader.replace(exp.Subquery(this=cte.pop().this, alias=reader.args.get("alias")))


def _depth(query: Any) -> int:
    inner = (source.this for side in _sides(query) for source in _sources(side) if isinstance(source, exp.Subquery))
    return 1 + max(map(_depth, inner), default=0)


def _has_only(select: Any, *clauses: str) -> bool:
    allowed = ("expressions", "from_", *clauses)
    return isinstance(select, exp.Select) and all(key in allowed for key, arg in select.args.items() if arg)


def _absorb_subqueries(select: exp.Select) -> None:
    sources = _sources(select)
    if len(sources) == 1 and isinstance(sources[0], exp.Subquery) and _has_only(select):
        inner = sources[0].this
        if isinstance(inner, exp.Select) and _shown(select) == [(name, name) for name in inner.named_selects]:
            select.replace(inner)
            return
    if any(isinstance(node, exp.Select) for node in _own(select)):
        return
    for source in sources:
        inner = source.this
        # A filter can move up only where no outer join would turn it into another one.
        clauses = ("where", "joins") if len(sources) == 1 else ()
        if isinstance(source, exp.Subquery) and _has_only(inner, *clauses) and _shown(inner):
            _merge(select, source, alone=len(sources) == 1)


def _shown(select: exp.Select) -> list[tuple[str, str]] | None:
    """Each column's name outside and inside, if the select computes nothing."""
    if not all(isinstance(selected.unalias(), exp.Column) for selected in select.expressions):
        return None
    return [(selected.alias_or_name, selected.unalias().name) for selected in select.expressions]


def _merge(select: exp.Select, source: exp.Subquery, *, alone: bool) -> None:
    inner, alias = source.this, source.alias
    behind = {selected.alias_or_name: selected.unalias() for selected in inner.expressions}
    for column in [node for node in _own(select) if isinstance(node, exp.Column) and node.table == alias]:
        name, own = column.name, behind[column.name]
        found = _column(own.name, own.table if alone else alias)
        is_renamed = column.parent is select and own.name != name
        column.replace(exp.alias_(found, name, quoted=True, copy=False) if is_renamed else found)
    first = _sources(inner)[0]
    if not alone:
        first.set("alias", source.args["alias"])
    source.replace(first)
    if joins := inner.args.get("joins"):
        select.set("joins", joins)
    if where := inner.args.get("where"):
        select.where(where.this, copy=False)


def _drop_qualifiers(select: exp.Select) -> None:
    sources, own = _sources(select), list(_own(select))
    if len(sources) != 1 or select.find_ancestor(exp.Alias, exp.Where) or select.args.get("qualify"):
        return
    if any(isinstance(node, exp.Select) for node in own):
        return
    for node in own:
        if isinstance(node, exp.Column) and node.table == sources[0].alias:
            node.set("table", None)
    if isinstance(sources[0], exp.Table):
        sources[0].set("alias", None)


def _spell_doubles(tree: exp.Expression) -> None:
    for cast in list(tree.find_all(exp.Cast)):
        if cast.this.is_string and cast.to.is_type("double") and _DOUBLE.fullmatch(cast.this.name):
            digits = cast.this.name.removesuffix(".0")
            number = exp.Literal(this=digits if "e" in digits else f"{digits}e0", is_string=False)
            cast.replace(exp.Paren(this=number) if digits.startswith("-") else number)
