"""Input that is wrong as a whole, for every metric in the catalogue that it applies to."""

import math
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from harness import assert_refused, is_not_estimable
from oracle import assert_is_brute_force
from samples import CURVES, is_for_one_event, job_for, tied_job, tied_rows

from survsql.catalogue import METRICS

WITH_CAUSE = [name for name, metric in METRICS.items() if "cause" in metric.options]
WITH_HORIZONS = [name for name, metric in METRICS.items() if metric.takes != "nothing"]
ROWS = tied_rows(0, [24], causes=1)


def every(names):
    """On Spark, where a query takes seconds, the first stands for all: they share these checks."""
    on_spark = "brier_score_incidence" if "brier_score_incidence" in names else names[0]
    elsewhere = pytest.mark.on("duckdb", "postgres")
    return pytest.mark.parametrize("name", [pytest.param(x, marks=() if x == on_spark else elsewhere) for x in names])


def plain(name, status=None, **options):
    job = job_for(name, ROWS, conf_level=None, **options)
    return job if status is None else job.on(status=np.resize(status, len(ROWS)))


@every(list(METRICS))
def test_no_rows_and_ambiguous_statuses(run, interface, name):
    assert_refused(
        run(replace(plain(name), rows=ROWS[:0])),
        "observation" if interface == "numpy" and "rmst" in name else "no rows",
    )
    assert_refused(run(plain(name, [1.0, 2.0])), "status == 2", "censored=1", "censored=0")


@every(list(METRICS))
def test_text_statuses_need_a_censored_label_that_exists(run, name):
    job = plain(name, ["open", "1"])
    assert_refused(run(job), "censored", "1, open")
    assert_refused(run(job.given(censored="opne")), "opne", "1, open")


@every(WITH_CAUSE)
def test_a_cause_that_no_row_has(run, name):
    assert_refused(run(plain(name, [0.0, 2.0, 3.0])), "Cause 1", "0, 2, 3")


@every([name for name in METRICS if is_for_one_event(name) or name in set(WITH_CAUSE) - {"aalen_johansen"}])
def test_several_causes_are_never_pooled_silently(run, name):
    job = plain(name, [0.0, 1.0, 2.0])
    options = {key: value for key, value in job.options.items() if key != "cause"}
    assert_refused(run(replace(job, options=options)), "several causes")


@pytest.mark.on("duckdb")
@every(WITH_HORIZONS)
def test_impossible_horizons(run, name):
    for horizon in (-1.0, math.nan, math.inf):
        job = plain(name)
        rows = run(replace(job, horizons=[horizon, *job.horizons[1:]]))
        assert_refused(rows, "finite")


@pytest.mark.on("duckdb")
@pytest.mark.through("sql", "numpy", "cli")
@pytest.mark.parametrize("name", ["integrated_brier_score_incidence", "integrated_brier_score"])
def test_an_integral_needs_different_horizons(run, name):
    assert_refused(run(replace(plain(name), horizons=[1.0, 1.0, 4.0])), "once")
    assert_refused(run(replace(plain(name), horizons=[1.0], columns=["a0"])), "two horizons")


@every(WITH_HORIZONS)
def test_beyond_follow_up_is_not_estimable(run, name):
    job = plain(name, [1.0, 0.0, 2.0 if METRICS[name].takes == "causes" else 0.0]).on(
        time=np.resize([0.5, 3.0, 2.0], len(ROWS))
    )
    rows = run(job)
    late = [row for row in rows if row["horizon"] != 1]
    assert late and all(is_not_estimable(row) and "ends in censoring at 3" in row["problem"] for row in late)
    assert all(row["problem"] is None for row in rows if row["horizon"] == 1)


@every(["brier_score_incidence", "concordance_index_ipcw", "accuracy_in_time"])
def test_case_and_spaces_make_no_further_cause(run, name):
    job = tied_job(name, 2, [40])
    spellings = {0: ["open", " Open\t", "open\xa0"], 1: ["bad", "BAD ", "Bad"], 2: ["paid", "PAID"]}
    words = [spellings[code][k % len(spellings[code])] for k, code in enumerate(job.rows["status"].to_pylist())]
    text = job.on(status=words).given(
        censored="OPEN",
        causes=["bad", "paid"][: len(set(job.rows["status"].to_pylist())) - 1],
        **({"cause": "bad"} if "cause" in job.options else {}),
    )
    if name == "accuracy_in_time":
        text = replace(text, columns={"bad": CURVES["a"], "paid": CURVES["b"]})
    assert assert_is_brute_force(run(text), job) > 0


@every(["accuracy_in_time"])
def test_every_cause_needs_a_curve(run, name):
    assert_refused(run(plain(name, [0.0, 1.0, 2.0, 3.0])), "cause", "0, 1, 2, 3")


@pytest.mark.through("sql", "ibis", "cli")
@every(["brier_score_incidence", "concordance_index", "calibration"])
def test_a_repeated_id(run, name):
    assert_refused(
        run(plain(name, id="id").on(id=[0, 0, *range(2, len(ROWS))], time=np.arange(len(ROWS)) + 0.0)), "id", "2 rows"
    )


@pytest.mark.on("duckdb")
@pytest.mark.parametrize(
    ("name", "options", "word"),
    [
        ("score", {"conf_level": 95.0}, "conf_level"),
        ("calibration", {"bins": 1001}, "1000"),
        ("calibration", {"bins": 0}, "bins"),
        ("threshold_metrics", {"thresholds": [0.1, 20.0]}, "thresholds"),
        ("threshold_metrics", {"thresholds": np.linspace(0, 1, 1001).tolist()}, "1000"),
        ("brier_score_incidence", {"causes": list(range(1, 102))}, "100"),
        ("brier_score_incidence", {"convention": "survfm"}, "convention"),
        ("compare", {"reference": "c"}, "reference"),
        ("ipcw_rmst_rmse", {"support_threshold": 0.0}, "support_threshold"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_options_out_of_range(run, name, options, word):
    assert_refused(run(plain(name).given(**options)), word)


@pytest.mark.on("duckdb")
def test_too_many_horizons_or_causes(run):
    assert_refused(run(replace(plain("weight_summary"), horizons=np.arange(10_001.0).tolist())), "10000")
    many = tied_rows(0, [204]).drop_columns("status").append_column("status", pa.array(np.arange(204.0) % 102))
    assert_refused(run(job_for("brier_score_incidence", many)), "100 causes")
