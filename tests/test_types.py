"""Types of columns, settings of connections and kinds of engine change no result."""

import datetime
import os
import signal
import sqlite3
import threading
from dataclasses import replace

import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness import Job, build, close, estimates, through_sql
from oracle import assert_is_brute_force
from samples import DIED, TEN, TEN_BRIER, ten_rows, tied_job

import survsql
from survsql import Cohort, Curves, InputError, Surv, lazy
from survsql.catalogue import METRICS

EXPECTED = [close(TEN_BRIER)]
TIME, P = TEN["time"].to_numpy(), TEN["p"].to_numpy()
SURV = Surv(TIME, DIED)


def brier(table, curves=None, **options):
    cohort = Cohort(table, time="time", status="status", **options)
    return lazy.brier_score_incidence(cohort, curves or Curves.wide({12: "p"}))


def values(result):
    return estimates(result.to_pyarrow().to_pylist())


@pytest.fixture(scope="module")
def unusual():
    backend = ibis.duckdb.connect()
    survsql.install(backend.con)
    backend.con.execute(
        "SET default_order = 'desc'; SET default_null_order = 'nulls_first'; SET integer_division = true; "
        "SET ieee_floating_point_ops = false; SET preserve_insertion_order = false; SET TimeZone = 'Asia/Tokyo'; "
        "SET scalar_subquery_error_on_multiple_rows = false; SET default_collation = 'nocase'"
    )
    return backend


@pytest.mark.parametrize("options", [{"conf_level": None}, {"conf_level": 0.9, "by": "group"}], ids=str)
@pytest.mark.parametrize("name", METRICS)
def test_no_setting_of_the_connection_changes_a_result(unusual, name, options):
    job = tied_job(name, 3, [50, 40], **options)
    for found in (through_sql(job, unusual.con), unusual.to_pyarrow(build(job, ibis.memtable)).to_pylist()):
        assert assert_is_brute_force(found, job) > 0
        assert "by" not in options or (found[0]["group"], found[-1]["group"]) == ("g1", None)


DAYS = pd.Series(pd.to_timedelta(TIME, unit="D"))


@pytest.mark.parametrize(
    "call",
    [
        lambda: survsql.brier_score_incidence(Surv(DAYS, DIED), P, [12], cause=1),
        lambda: survsql.brier_score_incidence(Surv(DAYS.to_numpy(), DIED), P, [12], cause=1),
        lambda: survsql.brier_score_incidence(SURV, P, DAYS[:1], cause=1),
        lambda: survsql.brier_score_incidence(SURV, P, [datetime.timedelta(12)], cause=1),
        lambda: survsql.concordance_index(SURV, P, np.timedelta64(12, "D")),
        lambda: survsql.concordance_index(SURV, pl.from_pandas(DAYS)),
        lambda: survsql.ipcw_rmst_rmse(TIME, DIED, TIME, DIED, DAYS, 12),
        lambda: survsql.rmse(DAYS, DAYS.to_frame()),
        lambda: brier(TEN.to_pandas().assign(time=DAYS)),
        lambda: brier(TEN, Curves.wide({pd.Timedelta(days=12): "p"})),
    ],
    ids=range(10),
)
def test_durations_are_refused_with_the_remedy(call):
    with pytest.raises(InputError, match="Divide durations by their unit"):
        call()


def test_a_float32_horizon_is_the_number_that_it_prints_as(macros):
    rows = pa.table({"id": [1, 2], "time": [2.3, 5], "status": [1, 0], "p": [1.0, 0], "h": np.float32([2.3, 2.3])})
    macros.register("narrow", rows)
    by_macro = macros.sql("SELECT estimate FROM brier_score_incidence('narrow', time, status, p, h, id := id)")
    found = [
        *survsql.brier_score_incidence(Surv(rows["time"], rows["status"]), rows["p"], np.float32([2.3]), cause=1),
        *values(brier(rows, Curves.wide({np.float32(2.3): "p"}))),
        *values(brier(rows, Curves.long("p", "h"), id="id")),
        *by_macro.fetchall()[0],
    ]
    assert found == [0] * 4


def test_unusual_types_of_text():
    words = ["died" if died else "alive" for died in DIED]
    surv = Surv(TIME, np.array(words, dtype=np.dtypes.StringDType()), censored="alive")
    assert survsql.brier_score_incidence(surv, P, [12], cause="died").tolist() == EXPECTED
    rows = ten_rows(pa.array([*words, None], pa.string_view())).rows
    assert values(brier(rows, censored="alive", drop_missing=True)) == EXPECTED
    with pytest.warns(survsql.SurvsqlWarning, match="Dropped 1"):
        found = survsql.brier_score_incidence("Surv(time, status == 'died')", ["p"], [12], cause=1, data=rows)
    assert found.tolist() == EXPECTED


HALVES = TEN.set_column(0, "time", TEN["time"].cast(pa.float16()))
FRAMES = {
    "float16 in Arrow": lambda: HALVES,
    "float16 in pandas": HALVES.to_pandas,
    "float16 in Polars": lambda: pl.from_arrow(HALVES),
    "mixed types": lambda: TEN.to_pandas().assign(x=[1, "a"] * 5, y=2**70, z=1j),
    "Int128": lambda: pl.from_arrow(TEN).with_columns(x=pl.lit(2**100, pl.Int128)).cast({"time": pl.Int128}),
    "nested Int128": lambda: pl.from_arrow(TEN).with_columns(x=pl.lit([1], pl.List(pl.Int128))),
    "objects": lambda: pl.from_arrow(TEN).with_columns(x=pl.Series([object()] * 10, dtype=pl.Object)),
    "an unused name twice": lambda: TEN.append_column("x", TEN["p"]).append_column("x", TEN["p"]),
}


@pytest.mark.parametrize("frame", FRAMES.values(), ids=FRAMES)
def test_unusual_columns(frame):
    assert values(brier(frame())) == EXPECTED
    assert survsql.brier_score_incidence("Surv(time, status)", ["p"], [12], cause=1, data=frame()).tolist() == EXPECTED


def test_an_unused_variant(macros):
    backend = ibis.duckdb.connect()
    for con in (backend.con, macros):
        con.from_arrow(TEN).project("*, time::VARIANT AS v, time::UHUGEINT AS h").create("variants")
    table = backend.table("variants")
    assert values(brier(table)) == values(brier(table.filter(table.p > 0))) == EXPECTED
    assert macros.sql("SELECT estimate FROM brier_score_incidence('variants', time, status, p, 12)").fetchall() == [
        (close(TEN_BRIER),)
    ]
    for data in (table, macros.table("variants")):
        assert survsql.brier_score_incidence("Surv(time, status)", P, [12], cause=1, data=data).tolist() == EXPECTED


@pytest.mark.parametrize("convert", [lambda rows: rows, pa.Table.to_pandas], ids=["Arrow", "pandas"])
def test_a_named_column_that_occurs_twice_is_refused(convert):
    twice = convert(TEN.append_column("p", TEN["time"]))
    for call in (lambda: brier(twice), lambda: survsql.ipa("Surv(time, status)", ["p"], [12], data=twice)):
        with pytest.raises(InputError, match="'p' more than once"):
            call()


@pytest.mark.on("postgres")
@pytest.mark.parametrize(("scored", "fitted"), [("int", "bigint"), ("char(4)", "text"), ("text", "varchar(3)")])
def test_groups_of_different_types_in_train(engine, scored, fitted):
    tables = []
    for kind in (scored, fitted):
        name = engine.table(TEN).get_name().split(".")[-1]
        engine.owner.execute(f"ALTER TABLE {name} ADD g {kind} DEFAULT '1', ADD z {kind} DEFAULT '2'")
        tables.append(engine.backend.table(name))
    assert values(brier(tables[0], train=tables[1], by="g", censoring_by="z")) == EXPECTED


@pytest.mark.on("postgres")
def test_more_predictions_than_a_select_can_have_columns(engine):
    rng, n, horizons = np.random.default_rng(0), 182, np.arange(20) / 4
    cube = np.sort(rng.dirichlet([0.01] * 91, (n, 20))[:, :, 1:].transpose(0, 2, 1) / 20, axis=2)
    surv = Surv(rng.integers(0, 9, n), np.arange(n) % 91)
    rows = pa.table({"time": surv.time, "status": surv.event, **{f"p{k}": list(cube[:, k]) for k in range(90)}})
    curves = [Curves.array(f"p{k}", horizons) for k in range(90)]
    found = lazy.accuracy_in_time(Cohort(engine.table(rows), time="time", status="status"), curves)
    assert values(found) == close(survsql.accuracy_in_time(surv, cube, horizons).tolist())


@pytest.mark.on("postgres")
@pytest.mark.through("ibis")
@pytest.mark.parametrize("name", [name for name, metric in METRICS.items() if metric.takes_predictions])
def test_predictions_that_would_underflow(run, name):
    job = tied_job(name, 2, [40], weight="w", conf_level=0.9)
    tiny = {x: job.rows[x].to_numpy() * np.resize([1e-310, 4e-323, 1], 40) for x in ("a0", "a1", "b0")}
    for each in (job.on(**tiny), job.on(a0=job.rows["a0"].to_numpy() * 1e-310)):
        found = run(each)
        assert all(row["problem"] is None for row in found)
        assert name == "calibration" or assert_is_brute_force(found, each)


def test_an_untried_engine_is_refused_by_name(tmp_path):
    with sqlite3.connect(path := tmp_path / "rows.db") as con:
        con.execute("CREATE TABLE rows (time REAL, status INTEGER, p REAL)")
    con.close()
    table = ibis.sqlite.connect(path).table("rows")
    for call in (
        lambda: brier(table),
        lambda: survsql.ipa("Surv(time, status)", ["p"], [12], data=table),
    ):
        with pytest.raises(InputError, match=r"'sqlite'.*to_pyarrow.*portable"):
            call()
    for name in ("snowflake", "bigquery", "trino", "clickhouse"):
        with pytest.raises(InputError, match=name):
            brier(TEN, dialect=name)


def test_the_portable_dialect_and_databricks(engine):
    assert values(brier(engine.table(TEN), dialect="portable")) == EXPECTED
    bare = ibis.table(ibis.Schema.from_pyarrow(TEN.schema), name="rows")
    spark, databricks = (survsql.to_sql(brier(bare, dialect=name)) for name in ("spark", "databricks"))
    assert len(databricks.splitlines()) == len(spark.splitlines()) and "built for databricks" in databricks


def test_ctrl_c_in_a_numpy_call():
    rng, n = np.random.default_rng(0), 2_000_000
    surv, p = Surv(rng.random(n), rng.integers(0, 2, n)), np.sort(rng.random((n, 2)))
    survsql.score(Surv(surv.time[:200_000], surv.event[:200_000]), p[:200_000], [0.1, 0.5], conf_level=None)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.7, os.kill, [os.getpid(), signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        survsql.score(surv, p, [0.1, 0.5], conf_level=None)


@pytest.mark.on("duckdb", "postgres")
def test_implausible_predictions_are_scored_with_a_warning(run):
    rows = ten_rows([*DIED, 2]).rows
    accuracy = Job("accuracy_in_time", rows, {1: ["p"], 2: ["p"]}, [12])
    rmst = Job("ipcw_rmst_rmse", TEN, ["p"], [12]).on(p=P * 20)
    for job, said in [(accuracy, "sum to more than 1"), (rmst, "outside [0, tau] for 2 of")]:
        (row,) = run(job)
        assert row["estimate"] > 0 and said in row["warning"]
        assert run(replace(job, rows=job.on(p=job.rows["p"].to_numpy() / 2).rows))[0]["warning"] is None


@pytest.mark.through("numpy")
@pytest.mark.parametrize("name", [name for name, metric in METRICS.items() if metric.takes_incidence])
def test_every_function_of_incidences_takes_survival(run, name):
    job = tied_job(name, 1, [40], conf_level=None)
    job = job.on(status=np.minimum(job.rows["status"], 1))
    free = job.on(**{x: 1 - job.rows[x].to_numpy() for x in job.rows.column_names if x[1:].isdigit()})
    assert assert_is_brute_force(run(free.given(survival=True)), job) > 0
