"""What each engine needs that the portable forms don't give."""

from dataclasses import dataclass, replace

from ibis import Table
from ibis.expr import operations as ops

from survsql.errors import InputError


@dataclass(frozen=True)
class Dialect:
    # ibis's name for the engine.
    name: str
    # Whose forms of SQL it gets: "duckdb", "postgres", "spark" or "portable".
    family: str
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
    raises_on_underflow: bool = False
    raises_past_array_end: bool = False
    # Whatever its type says, each array has its own first index and number of dimensions.
    has_free_form_arrays: bool = False
    # char(n), varchar, text and each ENUM are all text to ibis, but don't mix in a union or an array.
    has_many_text_types: bool = False
    # A window's partition goes to one task.
    is_distributed: bool = False
    # Its analyser resolves one named step a pass, and by default gives up after 100 passes.
    limits_steps: bool = False


DUCKDB = Dialect(
    "duckdb",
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
)
POSTGRES = Dialect(
    "postgres",
    "postgres",
    ("pg_typeof", "character varying"),
    zips_unnests=True,
    needs_forced_hash_joins=True,
    aggregates_first=True,
    raises_on_underflow=True,
    has_free_form_arrays=True,
    has_many_text_types=True,
    keeps_steps_nested=True,
)
SPARK = Dialect(
    "pyspark",
    "spark",
    ("typeof", "string"),
    has_hash=True,
    has_double_literals=True,
    raises_past_array_end=True,
    is_distributed=True,
    limits_steps=True,
)

PORTABLE = "portable"
_BY_NAME = {
    "duckdb": DUCKDB,
    "postgres": POSTGRES,
    "postgresql": POSTGRES,
    "pyspark": SPARK,
    "spark": SPARK,
    "databricks": replace(SPARK, name="databricks"),
}


def dialect_named(name: str) -> Dialect:
    """An engine that survsql's queries have been run on. Others are refused, since SQL differs in small ways."""
    if name.lower() not in _BY_NAME:
        raise InputError(
            f"survsql has not been run on {name!r}. It supports duckdb, postgres and spark (or databricks). "
            "Export the columns to Parquet, or fetch them with .to_pyarrow(), and score that. "
            'To try the query there anyway, give dialect="portable" (--dialect portable on the command line).',
            "wrong_engine",
        )
    return _BY_NAME[name.lower()]


def portable(engine: str) -> Dialect:
    """The plainest form of every query, for any engine that ibis can write SQL for."""
    return Dialect(engine, engine if engine in ("duckdb", "postgres") else PORTABLE)


def engine_of(table: Table) -> str:
    """The engine that holds `table`. Frames and bare schemas are DuckDB's."""
    stored = table.op().find((ops.DatabaseTable, ops.SQLQueryResult))
    return str(stored[0].source.name) if stored else DUCKDB.name


def dialect_for(table: Table, name: str | None = None) -> Dialect:
    """The dialect that the user named, or else the table's own."""
    if name is not None and name.lower() == PORTABLE:
        return portable(engine_of(table))
    return dialect_named(name or engine_of(table))
