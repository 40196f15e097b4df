"""What only Spark has: DataFrames, and executors in processes of their own."""

import gc
import subprocess
import sys
from pathlib import Path

import pytest
from harness import build, close
from oracle import assert_is_brute_force
from samples import tied_job

import survsql

pytestmark = pytest.mark.on("spark")


def test_dataframes_are_accepted_and_leave_no_trace(engine):
    def state():
        return engine.session.sql("SET").collect(), {table.name for table in engine.session.catalog.listTables()}

    job, before = tied_job("brier_score_incidence", 1, [40]), state()
    found = build(job, engine.frame).to_pyarrow().to_pylist()
    assert assert_is_brute_force(found, job) == 3
    scores = survsql.brier_score_incidence("Surv(time, status)", ["a1"], [1], cause=1, data=engine.frame(job.rows))
    assert scores == close([found[0]["estimate"]])
    gc.collect()
    assert state() == before


CLUSTER = """
import engines, harness, oracle, samples
settings = {"spark.sql.shuffle.partitions": "4", "spark.driver.memory": "1g"}
with engines.start_spark("local-cluster[2, 1, 1024]", **settings) as engine:
    job = samples.tied_job("time_dependent_auc", 1, [90, 60], by="group")
    found = harness.build(job, lambda rows: engine.frame(rows).repartition(4)).to_pyarrow().to_pylist()
    assert oracle.assert_is_brute_force(found, job) == 6
    # The driver is listed too.
    assert len(engine.session.sparkContext._jsc.sc().statusTracker().getExecutorInfos()) == 3
"""


def test_two_executor_processes(engine):
    """A process can have only one Spark, so this one gets its own."""
    done = subprocess.run([sys.executable, "-c", CLUSTER], cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
