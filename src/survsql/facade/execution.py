"""Run a query where its data is."""

import math
import re
import uuid
from contextlib import suppress
from functools import lru_cache
from typing import Any

import duckdb
import ibis
import pyarrow as pa
from ibis import Table

from survsql.engine.dialects import DUCKDB
from survsql.engine.sql import fill_parameters, render, syntax_tree
from survsql.engine.values import Placeholder
from survsql.facade import embedded, sources
from survsql.facade.query import Query
from survsql.facade.sample import Sample

_SCORED, _TRAIN, _IS_TRAIN = "survsql_scored_rows", "survsql_train_rows", "survsql_is_train"
# SQL can't hold this character, so nothing of the user's is mistaken for a hole.
_HOLE = "\0"


def stays_lazy(sample: Sample, train: Sample | None) -> bool:
    """A relation's connection is out of reach, so it can't be given a training set from memory."""
    if not sources.is_relation(sample.source) or train is None:
        return sample.stays_lazy
    return sample.stays_lazy and train.stays_lazy and sources.is_relation(train.source)


def execute(
    query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None
) -> pa.Table:
    if not stays_lazy(sample, train):
        inputs = [side.in_memory() for side in (sample, train) if side is not None]
        tables, schemas = zip(*inputs, strict=True)
        return embedded.run(
            _sql(query, schemas, False, horizons), dict(zip((_SCORED, _TRAIN), tables, strict=False))
        )
    if isinstance(sample.source, Table):
        fitted = None
        if train is not None:
            is_there = train.stays_lazy and isinstance(train.source, Table)
            fitted = train.source.view() if is_there else ibis.memtable(pa.table(train.in_memory()[0]))
        return query.build(sample.source, fitted, horizons).to_pyarrow()
    return _on_relation(query, sample, train, horizons)


def _on_relation(
    query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None
) -> pa.Table:
    relation = sources.only(sample.source, sample.names)
    if train is not None:
        # A relation can lend its name to only one table of a query, so the two travel as one.
        names = list(dict.fromkeys(sample.names + train.names))

        def padded(side: Sample) -> Any:
            columns = [name if name in side.names else None for name in names]
            selected = [
                f"{sources.quoted(x) if x else 'NULL'} AS {sources.quoted(n)}"
                for x, n in zip(columns, names, strict=True)
            ]
            return side.source.project(", ".join([*selected, f"{side is train} AS {_IS_TRAIN}"]))

        relation = padded(sample).union(padded(train))
    schema = relation.limit(0).to_arrow_table().schema
    view = f"{_SCORED}_{uuid.uuid4().hex}"
    sql = _sql(query, (schema,), train is not None, horizons).replace(f'"{_SCORED}"', view)
    try:
        return relation.query(view, sql).to_arrow_table()
    finally:
        # DuckDB 1.5 leaves the view behind. An aborted transaction drops it on rollback.
        with suppress(duckdb.TransactionException):
            relation.query(view, f"DROP VIEW IF EXISTS {view}")


def _sql(
    query: Query, schemas: tuple[pa.Schema, ...], is_stacked: bool, horizons: tuple[float, ...] | None
) -> str:
    fields = tuple(tuple((field.name, field.type) for field in schema) for schema in schemas)
    if not query.curves or horizons is None or math.inf in horizons or list(horizons) != sorted(horizons):
        return _compiled(query, fields, is_stacked, horizons, False)
    template = _compiled(
        query, fields, is_stacked, tuple(map(Placeholder, range(1, len(horizons) + 1))), True
    )
    spelled = [f"'{horizon!r}'::DOUBLE" for horizon in horizons]
    whole = f"[{', '.join(spelled)}]"
    return re.sub(
        f"{_HOLE}(\\w+){_HOLE}",
        lambda hole: whole if hole[1] == "all" else spelled[int(hole[1]) - 1],
        template,
    )


@lru_cache(maxsize=128)
def _compiled(query: Query, fields: tuple[Any, ...], is_stacked: bool, horizons: Any, has_holes: bool) -> str:
    """`has_holes` is here for the cache, to which a placeholder equals the number that it holds."""
    schemas = [ibis.Schema.from_pyarrow(pa.schema(columns)) for columns in fields]
    table, *rest = (
        ibis.table(schema, name=name) for schema, name in zip(schemas, (_SCORED, _TRAIN), strict=False)
    )
    train = rest[0] if rest else None
    if is_stacked:
        table, train = table.filter(~table[_IS_TRAIN]), table.filter(table[_IS_TRAIN])
    tree = syntax_tree(query.build(table, train, horizons), DUCKDB)
    fill_parameters(tree, lambda name: f"{_HOLE}{name}{_HOLE}")
    return render(tree, DUCKDB)
