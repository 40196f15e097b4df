"""What each engine needs that the portable forms don't give."""

from dataclasses import dataclass

import ibis
from ibis import Table
from ibis.backends.sql import compilers
from ibis.expr import operations as ops
from ibis.expr.types import BooleanValue

from survsql.errors import InputError


@dataclass(frozen=True)
class Dialect:
    name: str
    # What `typeof` calls text, which lets a query tell whether it runs where it was built for.
    text_type: str | None = None
    zips_unnests: bool = False
    has_framed_rank: bool = False
    has_list_count: bool = False
    # PostgreSQL has no statistics on a CTE, guesses one row, and then picks a nested loop.
    needs_forced_hash_joins: bool = False
    raises_on_underflow: bool = False
    raises_past_array_end: bool = False
    # A window's partition goes to one task.
    is_distributed: bool = False


DUCKDB = Dialect("duckdb", "VARCHAR", zips_unnests=True, has_framed_rank=True, has_list_count=True)
POSTGRES = Dialect(
    "postgres", "character varying", zips_unnests=True, needs_forced_hash_joins=True, raises_on_underflow=True
)
SPARK = Dialect("pyspark", "string", raises_past_array_end=True, is_distributed=True)

_BY_NAME = {"duckdb": DUCKDB, "postgres": POSTGRES, "postgresql": POSTGRES, "pyspark": SPARK, "spark": SPARK}


def dialect_named(name: str) -> Dialect:
    if name.lower() in _BY_NAME:
        return _BY_NAME[name.lower()]
    if not hasattr(getattr(compilers, name.lower(), None), "compiler"):
        raise InputError(f"Unknown dialect {name!r}. Use duckdb, postgres, spark or another ibis SQL backend.")
    return Dialect(name.lower())


def dialect_of(table: Table) -> Dialect:
    """The engine that holds `table`. Frames and bare schemas are DuckDB's."""
    stored = table.op().find((ops.DatabaseTable, ops.SQLQueryResult))
    return dialect_named(stored[0].source.name) if stored else DUCKDB


def runs_elsewhere(dialect: Dialect) -> BooleanValue | bool:
    if dialect.text_type is None:
        return False
    return ibis.literal(0).cast("string").typeof().cast("string") != dialect.text_type
