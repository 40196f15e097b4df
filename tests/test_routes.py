"""Where the planner has two layouts for a sum, they give the same rows."""

from dataclasses import replace

import ibis
import numpy as np
import pyarrow as pa
import pytest
from harness import build, close
from oracle import assert_is_brute_force
from samples import job_for, tied_job, tied_rows

import survsql
from survsql import Cohort, Curves, lazy

pytestmark = [pytest.mark.on("duckdb", "postgres"), pytest.mark.through("ibis")]

SIZES = [40, 30, 1, 2, 3, 5, 8, 13, 21, 4, 6, 9, 12, 2, 7, 25] * 4
BRIER = "brier_score_incidence"


def by_column_and_by_row(run, job):
    """Beside the AUC, a Brier score is summed over a row per cell."""
    both = replace(job, metric="score").given(metrics=[BRIER, "time_dependent_auc"], conf_level=None)
    return run(job), [row for row in run(both) if (row["model"], row["metric"]) == ("model", BRIER)]


def assert_same(found, expected):
    assert any(row["estimate"] for row in expected)
    assert found == [row | {"estimate": row["estimate"] and close(row["estimate"])} for row in expected]


@pytest.mark.parametrize("options", [{"by": "group"}, {"by": "group", "censoring_by": "stratum"}, {}], ids=str)
@pytest.mark.parametrize("name", [BRIER, "integrated_brier_score"])
def test_a_column_per_horizon_equals_brute_force(run, name, options):
    job = tied_job(name, 11, SIZES if options else [90], **options)
    assert assert_is_brute_force(run(job), job) > 0


def test_horizons_on_the_first_and_the_closing_day(run):
    """Times are tenths as float32, and a few lie just after the last horizon."""
    rows = tied_rows(5, SIZES)
    time = rows["time"].to_numpy() / 10 + (rows["id"].to_numpy() % 23 == 0) * 3e-7
    job = job_for(BRIER, rows, by="group").on(time=time.astype("float32"))
    assert_same(*by_column_and_by_row(run, replace(job, horizons=[0.8, 0.0, 0.7])))


@pytest.mark.parametrize("drop_missing", [False, True])
def test_faulty_rows_are_reported_alike_and_spoil_no_other_group(run, drop_missing):
    job = tied_job(BRIER, 2, SIZES, by="group", censoring_by="stratum", drop_missing=drop_missing)
    rng, damaged = np.random.default_rng(0), {}
    for name, wrong in {"time": [-3, -np.inf, np.inf], "status": [-1, 0.5], "a1": [1e300, -np.inf, 40]}.items():
        values = job.rows[name].to_pylist()
        for place, value in zip(rng.choice(len(values), 12), [None, np.nan, *wrong] * 3, strict=False):
            values[place] = value
        damaged[name] = pa.array(values, pa.float64())
    by_column, by_row = by_column_and_by_row(run, job.on(**damaged))
    assert {"invalid_time", "invalid_status", "invalid_probability"} <= {row["problem_code"] for row in by_row}
    assert_same(by_column, by_row)


@pytest.mark.on("duckdb")
def test_to_sql_says_which_steps_to_store():
    query = survsql.to_sql(build(tied_job("score", 1, [30]), ibis.memtable))
    assert '"survsql_numbered_subjects" AS MATERIALIZED' in query
    assert '"survsql_censoring_curve" AS NOT MATERIALIZED' in query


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
