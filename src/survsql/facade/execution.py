"""Run a query where its data is."""

import math
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

import duckdb
import ibis
import pyarrow as pa
from ibis import Table

from survsql.engine.dialects import DUCKDB
from survsql.engine.templates import Template, stand_in
from survsql.engine.values import Placeholder
from survsql.facade import embedded, sources
from survsql.facade.query import Query
from survsql.facade.sample import Sample
from survsql.lazy._compiled import compiled

_SCORED, _TRAIN, _IS_TRAIN = "survsql_scored_rows", "survsql_train_rows", "survsql_is_train"


def stays_lazy(sample: Sample, train: Sample | None) -> bool:
    """A relation's connection is out of reach, so it can't be given a training set from memory."""
    if not sources.is_relation(sample.source) or train is None:
        return sample.stays_lazy
    return sample.stays_lazy and train.stays_lazy and sources.is_relation(train.source)


def execute(query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None) -> pa.Table:
    if not stays_lazy(sample, train):
        inputs = [side.in_memory() for side in (sample, train) if side is not None]
        tables, schemas = zip(*inputs, strict=True)
        return embedded.run(
            _sql(query, schemas, (_SCORED, _TRAIN), horizons), dict(zip((_SCORED, _TRAIN), tables, strict=False))
        )
    if isinstance(sample.source, Table):
        fitted = None
        if train is not None:
            is_there = train.stays_lazy and isinstance(train.source, Table)
            fitted = train.source.view() if is_there else ibis.memtable(pa.table(train.in_memory()[0]))
        return replace(query, apply=compiled(query.apply)).build(sample.source, fitted, horizons).to_pyarrow()
    return _on_relation(query, sample, train, horizons)


def _on_relation(query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None) -> pa.Table:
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
    sides = [view] if train is None else [f"(FROM {view} WHERE {x}{_IS_TRAIN})" for x in ("NOT ", "")]
    sql = _sql(query, [schema] * len(sides), sides, horizons)
    try:
        return relation.query(view, sql).to_arrow_table()
    finally:
        # DuckDB 1.5 leaves the view behind. An aborted transaction drops it on rollback.
        with suppress(duckdb.TransactionException):
            relation.query(view, f"DROP VIEW IF EXISTS {view}")


def _sql(query: Query, schemas: Sequence[pa.Schema], tables: Sequence[str], horizons: tuple[float, ...] | None) -> str:
    fields = tuple(tuple((field.name, field.type) for field in schema) for schema in schemas)
    if not query.curves or horizons is None or math.inf in horizons or list(horizons) != sorted(horizons):
        return _template(query, fields, horizons, False).filled(tables)
    spelled = [f"{horizon:.17e}" for horizon in horizons]
    template = _template(query, fields, tuple(map(Placeholder, range(1, len(horizons) + 1))), True)
    return template.filled(tables, lambda hole: f"[{', '.join(spelled)}]" if hole == "all" else spelled[int(hole) - 1])


@lru_cache(maxsize=128)
def _template(query: Query, fields: tuple[Any, ...], horizons: Any, has_holes: bool) -> Template:
    """`has_holes` is here for the cache, to which a placeholder equals the number that it holds."""
    table, *train = (stand_in(ibis.Schema.from_pyarrow(pa.schema(x)), k) for k, x in enumerate(fields))
    return Template.of(query.build(table, train[0] if train else None, horizons), DUCKDB)
