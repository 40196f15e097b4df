"""No query does quadratic work, or sends a whole column to one task of a cluster."""

import re

import duckdb_plans
import numpy as np
import pytest
from harness import build
from samples import tied_job

import survsql
from survsql.catalogue import METRICS

N = 1500


def continuous_job(name, **options):
    job, rng = tied_job(name, 1, [N // 2] * 2, **options), np.random.default_rng(0)
    return job.on(time=rng.uniform(0, 7, N), **{name: rng.random(N) for name in ("a0", "a1", "a2", "b0")})


def duckdb_loops(engine, query):
    """The sizes of both inputs of every join that compares all pairs."""
    loops = duckdb_plans.operators(engine.backend.con, query, "NESTED_LOOP|CROSS_PRODUCT|BLOCKWISE|MERGE_JOIN|IE_JOIN")
    return [list(map(duckdb_plans.rows, duckdb_plans.children(loop))) for loop in loops]


def postgres_loops(engine, query):
    plan = engine.sql(f"EXPLAIN (ANALYZE, TIMING OFF, FORMAT JSON) {query}")[0]["QUERY PLAN"][0]["Plan"]

    def inputs(node):
        return [child for child in node["Plans"] if child["Parent Relationship"] in ("Outer", "Inner")]

    found = []

    def visit(node):
        if node["Node Type"] == "Nested Loop":
            found.append([child["Actual Rows"] for child in inputs(node)])
        for child in node.get("Plans", ()):
            visit(child)

    visit(plan)
    return found


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.parametrize(("name", "conf_level"), [*((name, 0.95) for name in METRICS), ("brier_score_incidence", None)])
def test_no_nested_loop_joins_two_large_inputs(engine, name, conf_level):
    job = continuous_job(name, by="group", censoring_by="stratum", conf_level=conf_level)
    query = survsql.to_sql(build(job, engine.table))
    loops = (duckdb_loops if engine.name == "duckdb" else postgres_loops)(engine, query)
    assert loops and all(min(sizes) < N / 10 for sizes in loops), loops


@pytest.mark.on("duckdb", "postgres")
def test_the_plan_check_sees_an_all_pairs_join(engine):
    name = engine.table(continuous_job("ipa").rows).get_name().split(".")[-1]
    query = f"SELECT count(*) FROM {name} a JOIN {name} b ON a.time < b.time + b.a0 * a.a0"
    assert [N, N] in (duckdb_loops if engine.name == "duckdb" else postgres_loops)(engine, query)


@pytest.mark.on("duckdb")
@pytest.mark.parametrize("options", [{"conf_level": None}, {"conf_level": 0.95, "censoring_by": "stratum"}], ids=str)
@pytest.mark.parametrize("name", ["ipa", "time_dependent_auc", "concordance_index_ipcw", "threshold_metrics"])
def test_groups_do_not_meet_at_a_time_that_they_share(engine, name, options):
    """Everyone who outlasts the last horizon has the same time, which a join on time alone would multiply."""
    n, rng = 20_000, np.random.default_rng(0)
    job = tied_job(name, 1, [n], by="group", **options).on(time=rng.uniform(0, 12, n), group=rng.integers(0, 500, n))
    joins = duckdb_plans.operators(engine.backend.con, survsql.to_sql(build(job, engine.table)), "JOIN")
    assert n <= max(map(duckdb_plans.rows, joins)) < 12 * n


def spark_nodes(plan):
    yield plan
    children = plan.children()
    for k in range(children.size()):
        yield from spark_nodes(children.apply(k))


@pytest.mark.on("spark")
@pytest.mark.parametrize(
    "name", ["time_dependent_auc", "concordance_index_incidence", "calibration", "ipcw_weights", "censoring_curve"]
)
def test_spark_spreads_its_work(engine, name):
    """Run the query, and read how many rows each window and each side of a join really had."""
    frame = engine.session.sql(survsql.to_sql(build(continuous_job(name, conf_level=0.95), engine.table)))
    assert all(row.problem is None for row in frame.collect())

    def rows(node):
        metric = node.metrics().get("numOutputRows")
        if metric.isDefined():
            return metric.get().value()
        return sum(rows(node.children().apply(k)) for k in range(node.children().size()))

    windows = 0
    for node in spark_nodes(frame._jdf.queryExecution().executedPlan()):
        if node.nodeName() in ("BroadcastNestedLoopJoin", "CartesianProduct"):
            assert min(rows(node.left()), rows(node.right())) < N / 10, node.simpleString(9)
        if "Join" in node.nodeName() and "Outer" in str(node.joinType().toString()) and rows(node.left()) < N / 10:
            assert rows(node.right()) < N / 10, node.simpleString(9)
        if node.nodeName() == "Window":
            windows += 1
            keys = node.partitionSpec().toString()
            # Each of these keys splits the rows by time, score or subject. The others leave one task per curve.
            if not re.search(r"block|_w\d|time|\bp#|score|\bid#", keys):
                assert rows(node.child()) < N / 10, node.simpleString(9)
    assert windows
