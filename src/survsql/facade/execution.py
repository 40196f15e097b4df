"""Run a query where its data is."""

import math
import uuid
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import ibis
import pyarrow as pa
from ibis import Table

from survsql.engine.dialects import DUCKDB
from survsql.engine.templates import Template, cached_template, stand_in
from survsql.engine.values import Placeholder
from survsql.facade import embedded, sources
from survsql.facade.query import Query
from survsql.facade.sample import Sample
from survsql.results.compiled import compiled

_SCORED, _TRAIN = "survsql_scored_rows", "survsql_train_rows"


def stays_lazy(sample: Sample, train: Sample | None) -> bool:
    """A relation's connection is out of reach, so it can't be given a training set from memory."""
    if not sources.is_relation(sample.source) or train is None:
        return sample.stays_lazy
    return sample.stays_lazy and train.stays_lazy and sources.is_relation(train.source)


def execute(query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None) -> pa.Table:
    try:
        return _execute(query, sample, train, horizons)
    except RuntimeError as error:
        # DuckDB turns Ctrl-C into an error that `except Exception` would swallow.
        if str(error) == "Query interrupted":
            raise KeyboardInterrupt from None
        raise


def _execute(query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None) -> pa.Table:
    if not stays_lazy(sample, train):
        inputs = [side.in_memory() for side in (sample, train) if side is not None]
        tables, schemas = zip(*inputs, strict=True)
        sql = _sql(replace(query, is_in_memory=True), schemas, (_SCORED, _TRAIN), horizons)
        return embedded.run(sql, dict(zip((_SCORED, _TRAIN), tables, strict=False)))
    if isinstance(sample.source, Table):
        fitted = None
        if train is not None:
            is_there = train.stays_lazy and isinstance(train.source, Table)
            fitted = train.source.view() if is_there else ibis.memtable(pa.table(train.in_memory()[0]))
        return replace(query, apply=compiled(query.apply)).build(sample.source, fitted, horizons).to_pyarrow()
    return _on_relation(query, sample, train, horizons)


def _on_relation(query: Query, sample: Sample, train: Sample | None, horizons: tuple[float, ...] | None) -> pa.Table:
    view, sides = f"{_SCORED}_{uuid.uuid4().hex}", [side for side in (sample, train) if side is not None]
    relation, tables = sources.only(sample.source, sample.names), [view]
    if train is not None:
        # A relation can lend its name to only one table of a query. So the two travel as one, each in its own column.
        scored, fitted = (f"struct_pack({', '.join(map(sources.quoted, side.names))})" for side in sides)
        relation = sample.source.project(f"{scored} AS scored, NULL AS train").union(
            train.source.project(f"NULL AS scored, {fitted} AS train")
        )
        tables = [f"(SELECT unnest({side}) FROM {view} WHERE {side} IS NOT NULL)" for side in ("scored", "train")]
    sql = _sql(query, [side.schema() for side in sides], tables, horizons)
    return relation.query(view, sql).to_arrow_table()


def _sql(query: Query, schemas: Sequence[pa.Schema], tables: Sequence[str], horizons: tuple[float, ...] | None) -> str:
    fields = tuple(tuple((field.name, field.type) for field in schema) for schema in schemas)
    if not query.curves or horizons is None or math.inf in horizons or list(horizons) != sorted(horizons):
        return _template(query, fields, horizons, repr(query)).filled(tables)
    spelled = [f"{horizon:.17e}" for horizon in horizons]
    template = _template(query, fields, tuple(map(Placeholder, range(1, len(horizons) + 1))), f"{query} with holes")
    return template.filled(tables, lambda hole: f"[{', '.join(spelled)}]" if hole == "all" else spelled[int(hole) - 1])


def _template(query: Query, fields: tuple[Any, ...], horizons: Any, spelling: str) -> Template:
    """`spelling` is here for the cache, to which 1, 1.0, True and the first placeholder are all equal."""

    def build() -> Table:
        table, *train = (stand_in(ibis.Schema.from_pyarrow(pa.schema(x)), k) for k, x in enumerate(fields))
        return query.build(table, train[0] if train else None, horizons)

    return cached_template((query, fields, horizons, spelling), build, DUCKDB)
