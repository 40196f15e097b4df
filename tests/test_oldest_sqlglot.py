"""The lowest sqlglot that survsql allows, on which ibis can still create and drop users' tables."""

import ibis
import pytest
import sqlglot
from harness import build, close, estimates
from oracle import assert_is_brute_force
from samples import TEN, TEN_BRIER, tied_job

import survsql
from survsql import Cohort, Curves, lazy

pytestmark = pytest.mark.oldest


def test_a_users_own_table_with_a_list_of_predictions():
    assert sqlglot.__version__.startswith("30.17.")
    backend = ibis.duckdb.connect()
    for _ in range(2):
        rows = TEN.append_column("curve", [[[1 - p] * 30 for p in TEN["p"].to_pylist()]])
        table = backend.create_table("rows", rows, overwrite=True)
    result = lazy.brier_score(
        Cohort(table, time="time", status="status"), Curves.array("curve", range(30), survival=True)
    )
    for found in (result.to_pyarrow(), backend.con.sql(survsql.to_sql(result)).to_arrow_table()):
        assert estimates(found.to_pylist())[12] == close(TEN_BRIER)


@pytest.mark.parametrize("name", ["score", "concordance_index_ipcw", "calibration"])
def test_metrics(run, engine, name):
    job = tied_job(name, 1, [40], conf_level=None)
    assert assert_is_brute_force(run(job), job) > 0
    for dialect in ("postgres", "spark"):
        assert survsql.to_sql(build(job, engine.table, dialect=dialect)).startswith("WITH")
