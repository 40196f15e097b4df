"""Results are ordinary lazy ibis tables."""

import pickle

import duckdb
import ibis
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from engines import DuckDB
from harness import assert_refused, build, close, estimates
from ibis import _
from samples import tied_job, tied_rows

import survsql
from survsql import Cohort, Curves, InputError, lazy
from survsql.catalogue import METRICS

ROWS = tied_rows(5, [60], causes=1)
CURVES = Curves.wide({4: "a0"})


def brier(table, curves=CURVES, **options):
    return lazy.brier_score_incidence(Cohort(table, **{"time": "time", "status": "status"} | options), curves)


def value(result):
    return result.to_pyarrow()["estimate"][0].as_py()


@pytest.mark.parametrize("name", METRICS)
def test_building_runs_no_query(engine, name, monkeypatch):
    job = tied_job(name, 1, [9], conf_level=None)
    table = engine.table(job.rows)
    # Without its connection the backend can't run anything.
    monkeypatch.delattr(engine.backend, "_session" if engine.name == "pyspark" else "con")
    assert "problem" in build(job, lambda _: table).columns


def test_the_functions_can_go_to_another_process():
    assert all(pickle.loads(pickle.dumps(getattr(lazy, name))) is getattr(lazy, name) for name in METRICS)


def test_results_stack_filter_and_join(engine):
    table = engine.table(ROWS)
    cohort = Cohort(table, time="time", status="status")
    stacked = brier(table).union(lazy.concordance_index(cohort, "a0"), brier(table.filter(_.id < 30)))
    best = stacked.filter(_.n == 60).cross_join(table.aggregate(rows=_.count())).select("metric", "rows")
    assert sorted(best.to_pyarrow()["metric"].to_pylist()) == ["brier_score_incidence", "concordance_index"]
    assert len(engine.sql(survsql.to_sql(stacked))) == 3


@pytest.mark.on("duckdb")
def test_a_compiled_query_is_never_reused_for_another_call(engine):
    table, expected = engine.table(ROWS), value(brier(ROWS))
    same = [
        brier(table),
        brier(table, status=_.status > 0),
        brier(table, status=table.status == 1),
        brier(table, Curves.wide({4: table.a0 * 1})),
        brier(table, Curves.wide({4: _.a0})),
        brier(table, train=table),
        brier(ROWS.to_pandas()),
        brier(pl.from_arrow(ROWS).lazy()),
        brier(engine.table(ROWS, "survsql_counts")),
    ]
    assert list(map(value, same)) == close([expected] * len(same))
    different = [
        brier(engine.table(ROWS[:30])),
        brier(table, status=_.status == 0),
        brier(table, status=table.status == 0, weight="w"),
        brier(table, Curves.wide({4: table.a0 / 2})),
        brier(table, Curves.wide({4: _.a0 / 3})),
        brier(table, Curves.wide({5: "a0"})),
        brier(table, Curves.wide({4: "a0"}, survival=True)),
        brier(table, train=table.filter(_.id > 9)),
    ]
    assert len({round(each, 9) for each in [expected, *map(value, different)]}) == 1 + len(different)


@pytest.mark.on("duckdb")
def test_parameters_and_windows_in_the_inputs(engine):
    table, limit = engine.table(ROWS), ibis.param("int64")
    assert brier(table.filter(_.id < limit)).to_pyarrow(params={limit: 30})["n"].to_pylist() == [30]
    assert value(brier(table, Curves.wide({4: _.a0 / _.a0.max()}))) == close(value(brier(table)))


def test_rows_that_differ_from_read_to_read_are_refused(macros):
    view = "CREATE VIEW sampled AS SELECT i / 7 AS time, i % 2 AS status, 0.5 AS a0 "
    view += "FROM range(9000) t(i) WHERE random() < 0.5"
    backend = ibis.duckdb.connect()
    for con in (backend.con, macros):
        con.execute(view)
    assert_refused(brier(backend.table("sampled")).to_pyarrow().to_pylist(), "Store it first")
    found = macros.sql("FROM brier_score_incidence('sampled', time, status, a0, 4)")
    assert_refused(found.to_arrow_table().to_pylist(), "Store it first")
    # An ibis expression is a step of the query, which is read once.
    assert value(brier(backend.table("sampled").filter(_.time > 0))) == close(0.25)


def test_a_query_built_for_another_engine_is_refused():
    result = brier(ROWS, dialect="postgres")
    assert_refused(result.to_pyarrow().to_pylist(), "built for postgres")
    with pytest.raises(InputError, match="built for postgres"):
        survsql.to_sql(result, "spark")


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
def test_to_sql_needs_only_a_schema(dialect):
    table = ibis.table(ibis.Schema.from_pyarrow(ROWS.schema), name="loans", database="risk")
    query = survsql.to_sql(brier(table, dialect=dialect))
    assert query.startswith("WITH") and "survsql_censoring_curve" in query and "risk" in query


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: brier(duckdb.from_arrow(ROWS)), "macros"),
        (lambda: brier(ROWS, time="tmie"), "Did you mean 'time'"),
        (lambda: brier(ROWS, time="group"), "must be numeric"),
        (lambda: brier(ROWS, dialect="oracel"), "not been run on 'oracel'"),
        (lambda: brier(ROWS, ["a0"]), "Expected Curves"),
        (lambda: brier(pd.DataFrame({"time": [1], "status": [1], "a0": ["x"]})), "must be numeric"),
        (lambda: lazy.brier_score(Cohort(ROWS, time="time", status="status"), CURVES), "survival=True"),
        (lambda: brier(DuckDB().table(ROWS, "x"), train=DuckDB().table(ROWS, "x")), "different DuckDB connections"),
        (lambda: brier(ROWS, status=_.status.isin(ibis.memtable({"k": [1]}).k)), "subquery"),
        (lambda: brier(ROWS, Curves.wide({4: "a0"}, table=pa.table({"id": ["1"], "a0": [0]})), id="id"), "Cast one"),
        (lambda: lazy.censoring_curve(ROWS), "Expected a Cohort"),
    ],
)
def test_mistakes_in_the_arguments_raise_at_once(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_plain_errors_skip_pairs_that_are_not_finite(engine):
    pairs = engine.table(pa.table({"y": [1.0, 2, float("nan"), 4, None], "z": [2.0, 5, 1, float("inf"), 1]}))
    found = pairs.aggregate(estimate=lazy.normalized_rmse(pairs.y, pairs.z, 2)).to_pyarrow().to_pylist()
    assert estimates(found) == [close(5**0.5 / 2)]
