"""What each engine needs that the portable forms don't give."""

from dataclasses import dataclass

from ibis import Table
from ibis.backends.sql import compilers
from ibis.expr import operations as ops

from survsql.errors import InputError


@dataclass(frozen=True)
class Dialect:
    name: str
    # Its `typeof`, and what that calls text. They let a query tell whether it runs where it was built for.
    fingerprint: tuple[str, str] | None = None
    has_hash: bool = False
    zips_unnests: bool = False
    has_framed_rank: bool = False
    # It works on whole columns, so arithmetic beats a CASE, a narrow key a wide one, and one scan two.
    is_vectorised: bool = False
    # It reads 1e0 as a double, not as a decimal.
    has_double_literals: bool = False
    has_query_function: bool = False
    # Elsewhere sqlglot may lift a subquery's steps to the top, where stacked results' names would clash.
    keeps_steps_nested: bool = False
    # A window with an empty OVER follows the order of its input, and sums in a fraction of the time.
    streams_windows: bool = False
    # It guesses that an aggregate is about as large as its input, and so hashes the wrong side of a join.
    overestimates_groups: bool = False
    # Where an inner join's keys come from two tables, it may match one first. On time, every group meets every other.
    splits_joins: bool = False
    # PostgreSQL has no statistics on a CTE, guesses one row, and then picks a nested loop.
    needs_forced_hash_joins: bool = False
    # Its workers can share an aggregate of a table, but not a join with a step. It also pastes a subquery's
    # expressions into every use of them, and then takes each to have as many values as the table has rows.
    aggregates_first: bool = False
    # It runs a shared step once, and skips a scan whose filter such a step makes false.
    skips_idle_scans: bool = False
    raises_on_underflow: bool = False
    raises_past_array_end: bool = False
    # Whatever its type says, each array has its own first index and number of dimensions.
    has_free_form_arrays: bool = False
    # A window's partition goes to one task.
    is_distributed: bool = False
    # Its analyser resolves one named step a pass, and by default gives up after 100 passes.
    limits_steps: bool = False


DUCKDB = Dialect(
    "duckdb",
    ("typeof", "VARCHAR"),
    has_hash=True,
    zips_unnests=True,
    has_framed_rank=True,
    is_vectorised=True,
    has_double_literals=True,
    has_query_function=True,
    keeps_steps_nested=True,
    streams_windows=True,
    overestimates_groups=True,
    splits_joins=True,
    skips_idle_scans=True,
)
POSTGRES = Dialect(
    "postgres",
    ("pg_typeof", "character varying"),
    zips_unnests=True,
    needs_forced_hash_joins=True,
    aggregates_first=True,
    skips_idle_scans=True,
    raises_on_underflow=True,
    has_free_form_arrays=True,
    keeps_steps_nested=True,
)
SPARK = Dialect(
    "pyspark",
    ("typeof", "string"),
    has_hash=True,
    has_double_literals=True,
    raises_past_array_end=True,
    is_distributed=True,
    limits_steps=True,
)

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
