"""The Brier score sorts its subjects one by one, or merged by time. Both give what a join to the curve gives."""

from dataclasses import replace

import duckdb_plans
import ibis
import numpy as np
import pyarrow as pa
import pytest
from harness import build, close
from oracle import assert_is_brute_force
from samples import job_for, tied_job, tied_rows

import survsql
from survsql import Cohort, Curves, lazy
from survsql.facade import embedded
from survsql.inputs import ties
from survsql.lazy import _compiled, _studies

pytestmark = pytest.mark.on("duckdb", "postgres")

SIZES = [40, 30, 1, 2, 3, 5, 8, 13, 21, 4, 6, 9, 12, 2, 7, 25] * 4


@pytest.fixture(params=[0, 10**6], ids=["merged", "alone"])
def swept(request, monkeypatch, engine):
    """Score a job in one of the two ways, whatever its ties."""
    monkeypatch.setattr(ties, "_SUBJECTS_PER_TIME", request.param)
    monkeypatch.setattr(_compiled, "_template", _compiled._template.__wrapped__)

    def score(job):
        result = build(job, engine.table)
        assert "survsql_swept" in result.op().query
        return result.to_pyarrow().to_pylist()

    return score


@pytest.fixture
def joined(monkeypatch, engine):
    def score(job):
        with monkeypatch.context() as patch:
            patch.setattr(_studies, "can_sweep", lambda *_: False)
            result = build(job, engine.table)
        assert "survsql_swept" not in result.op().query
        return result.to_pyarrow().to_pylist()

    return score


def assert_same(found, expected):
    assert any(row["estimate"] for row in expected)
    assert found == [row | {"estimate": row["estimate"] and close(row["estimate"])} for row in expected]


@pytest.mark.parametrize("options", [{"by": "group"}, {"by": "group", "censoring_by": "stratum"}, {}], ids=str)
@pytest.mark.parametrize("name", ["brier_score_incidence", "integrated_brier_score"])
def test_it_equals_brute_force(swept, name, options):
    job = tied_job(name, 11, SIZES if options else [90], **options)
    assert assert_is_brute_force(swept(job), job) > 0


@pytest.mark.parametrize("convention", ["standard", "greenwood"])
def test_horizons_on_the_first_and_the_closing_day(swept, joined, convention):
    """Times are tenths as float32, and a few lie just after the last horizon."""
    rows = tied_rows(5, SIZES)
    time = rows["time"].to_numpy() / 10 + (rows["id"].to_numpy() % 23 == 0) * 3e-7
    job = job_for("brier_score_incidence", rows, by="group", convention=convention).on(time=time.astype("float32"))
    job = replace(job, horizons=[0.8, 0.0, 0.7])
    assert_same(swept(job), joined(job))


@pytest.mark.parametrize("drop_missing", [False, True])
def test_faulty_rows_are_reported_alike_and_spoil_no_other_group(swept, joined, drop_missing):
    job = tied_job("brier_score_incidence", 2, SIZES, by="group", censoring_by="stratum", drop_missing=drop_missing)
    rng, damaged = np.random.default_rng(0), {}
    for name, wrong in {"time": [-3, -np.inf, np.inf], "status": [-1, 0.5], "a1": [1e300, -np.inf, 40]}.items():
        values = job.rows[name].to_pylist()
        for place, value in zip(rng.choice(len(values), 12), [None, np.nan, *wrong] * 3, strict=False):
            values[place] = value
        damaged[name] = pa.array(values, pa.float64())
    job = job.on(**damaged)
    expected = joined(job)
    assert {"invalid_time", "invalid_status", "invalid_probability"} <= {row["problem_code"] for row in expected}
    assert_same(swept(job), expected)


def rows_through(kind, result, con):
    """How many rows each operator of this kind gave."""
    return list(map(duckdb_plans.rows, duckdb_plans.operators(con, survsql.to_sql(result), kind)))


@pytest.mark.on("duckdb")
@pytest.mark.parametrize(
    ("time", "group", "is_merged"),
    [
        ("hash(i) % 300 / 30.4375", "i % 4", True),
        ("hash(i) % 300000 / 30000", "i % 4", False),
        ("hash(i) % 300 / 30.4375", "i % 1000", False),
        ("hash(i) % 300 / 30.4375", "i // 50", False),
    ],
)
def test_subjects_are_merged_only_where_many_share_a_time_in_their_group(time, group, is_merged):
    backend, n = ibis.duckdb.connect(), 50_000
    backend.con.execute(
        f"CREATE TABLE rows AS SELECT {time} AS time, i % 3 = 0 AS status, 0.3 AS p, {group} AS g FROM range({n}) t(i)"
    )
    cohort = Cohort(backend.table("rows"), time="time", status="status", by="g")
    result = lazy.brier_score_incidence(cohort, Curves.wide({10: "p"})).limit(3)
    assert (max(rows_through("STREAMING_WINDOW", result, backend.con)) < n / 10) == is_merged
    # A second sample could give another answer, and subjects would then count twice or not at all.
    assert rows_through("LIMIT", result, backend.con).count(ties._ROWS_SAMPLED) == 1


@pytest.mark.on("postgres")
def test_postgres_samples_the_times_once(engine):
    query = engine.backend.compile(build(tied_job("brier_score_incidence", 1, [30]), engine.table))
    plan = [row["QUERY PLAN"].strip() for row in engine.sql(f"EXPLAIN {query}")]
    assert plan.count("CTE survsql_ties") == 1


def test_to_sql_says_which_steps_to_store():
    def query(name):
        return survsql.to_sql(build(tied_job(name, 1, [30]), ibis.memtable))

    assert '"survsql_ties" AS MATERIALIZED' in query("brier_score_incidence")
    assert '"survsql_censoring_curve" AS NOT MATERIALIZED' in query("ipa")


@pytest.mark.parametrize(("shape", "is_swept"), [((50, 10), False), ((30_000, 10), True), ((30_000, 11), False)])
def test_a_matrix_is_swept_unless_it_is_small_or_wide(shape, is_swept, monkeypatch):
    queries, run = [], embedded.run
    monkeypatch.setattr(embedded, "run", lambda sql, tables: queries.append(sql) or run(sql, tables))
    surv = survsql.Surv(np.arange(shape[0]), np.ones(shape[0]))
    found = survsql.brier_score_incidence(surv, np.full(shape, 0.5), np.arange(shape[1]), cause=1)
    assert found.tolist() == [0.25] * shape[1] and ("survsql_swept" in queries[-1]) == is_swept


@pytest.mark.on("duckdb")
def test_subjects_that_do_not_fit_in_memory_are_sorted_on_disk(tmp_path):
    backend = ibis.duckdb.connect(memory_limit="200MB", threads=2, temp_directory=str(tmp_path))
    backend.con.execute(
        "CREATE VIEW rows AS SELECT hash(i) / 2 ** 64 AS time, i % 3 > 0 AS status, 0.5 AS p FROM range(4000000) t(i)"
    )
    cohort = Cohort(backend.table("rows"), time="time", status="status")
    result = lazy.brier_score_incidence(cohort, Curves.wide(dict.fromkeys([0.1, 0.3, 0.5, 0.7, 0.9], "p")))
    # Every loss is a quarter, and the weights average 1.
    assert result.to_pyarrow()["estimate"].to_pylist() == close([0.25] * 5)
