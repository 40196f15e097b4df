"""Small awkward inputs whose right values were worked out independently."""

import math
from dataclasses import replace
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from harness import Job, assert_refused, close, estimates, is_not_estimable

BRIER, AUC, RMST = "brier_score_incidence", "time_dependent_auc", "ipcw_rmst_rmse"
HARRELL, UNO, WOLBERS = "concordance_index", "concordance_index_ipcw", "concordance_index_incidence"
P = [0.9, 0.3, 0.5, 0.7, 0.2, 0.1]
ENDS_AT_0 = {"time": [1, 2, 3, 4, 5, 5], "status": [1, 0, 1, 1, 1, 0]}
CLOSING = {"time": [3, 5, 8, 12, 12, 12], "status": [1, 0, 1, 0, 0, 0]}
TIED = {
    "time": [1, 2, 2, 2, 3, 3, 4, 5],
    "status": [1, 1, 0, 0, 1, 0, 1, 0],
    "p": [0.8, 0.4, 0.5, 0.3, 0.6, 0.2, 0.7, 0.1],
}
COMPETING = {"status": [2, 0, 1, 2, 0, 1], "p": [0.8, 0.2, 0.6, 0.1, 0.3, 0.4]}
FLOAT32 = {
    "time": pa.array([0.05, 0.1, 0.2, 0.3, 0.4, 0.5], pa.float32()),
    "status": [1, 1, 0, 1, 0, 1],
    "p": [0.8, 0.9, 0.2, 0.3, 0.1, 0.1],
}


def rows(**columns):
    return pa.table({"time": [1, 2, 3, 4, 5, 6], "status": [1, 0, 1, 1, 0, 1], "p": P} | columns)


def job(metric, horizon=None, options=None, **columns):
    return Job(metric, rows(**columns), ["p"], None if horizon is None else [horizon], options or {})


def decimals(values):
    return pa.array([Decimal(str(value)) for value in values], pa.decimal128(9, 2))


SHORT_TRAIN = pa.table({"time": [1, 2, 3, 4, 5], "status": [1, 0, 1, 1, 1]})
CASES = {
    "brier": (job(BRIER, 3.5), 0.16625),
    "harrell": (job(HARRELL), 0.9),
    "uno": (job(UNO), 0.8780487805),
    "uno when G ends at 0": (job(UNO, **ENDS_AT_0), 0.8913043478),
    "auc when G ends at 0": (job(AUC, 3.5, **ENDS_AT_0), 0.8148148148),
    "rows that outlast train": (job(BRIER, 3.5, {"train": SHORT_TRAIN}), 0.1772222222),
    "brier on the closing day": (job(BRIER, 12, **CLOSING), 0.16625),
    "rmst on the closing day": (job(RMST, 12, **CLOSING, p=[4.0, 9, 7, 10, 11, 12]), 1.1902380714),
    "nobody was lost": (job(BRIER, 9, status=[1] * 6), 0.3816666667),
    "before any time": (job(BRIER, 0.5), 0.2816666667),
    "auc before any time": (job(AUC, 0.5), None),
    "an event at tau": (job(UNO, 4), 0.8780487805),
    "ties, constant": (job(BRIER, 2, **TIED | {"p": [0.5] * 8}), 0.25),
    "ties, brier": (job(BRIER, 3, **TIED), 0.220625),
    "ties, uno": (job(UNO, **TIED), 0.7884130982),
    "ties, harrell": (job(HARRELL, **TIED), 0.7647058824),
    "tiny risks": (job(HARRELL, p=[k * 1e-10 for k in range(6, 0, -1)]), 1),
    "float32 times": (job(BRIER, 0.1, **FLOAT32), 0.0333333333),
    "float32 times at tau": (job(HARRELL, 0.1, **FLOAT32), 8 / 9),
    "decimals": (job(BRIER, 3.5, time=decimals(range(1, 7)), p=decimals(P)), 0.16625),
    "time 0": (job(BRIER, 3.5, time=[0, 0, 3, 4, 5, 6]), 0.16625),
    "boolean status": (job(BRIER, 3.5, status=[True, False, True, True, False, True]), 0.16625),
    "1 is censored": (job(BRIER, 3.5, {"censored": 1, "cause": 2}, status=[2, 1, 2, 2, 1, 2]), 0.16625),
    "competing, brier": (job(BRIER, 4.5, {"cause": 1}, **COMPETING), 0.1941666667),
    "competing, wolbers": (job(WOLBERS, 4.5, {"cause": 1}, **COMPETING), 0.7894736842),
    "a cause with no events": (job(BRIER, 4.5, {"cause": 3, "causes": [1, 2, 3]}, **COMPETING), 0.2358333333),
    "no events, brier": (job(BRIER, 3.5, status=[0] * 6), 0.18),
    "no events, harrell": (job(HARRELL, status=[0] * 6), None),
    "a weight repeats a row": (job(HARRELL, None, {"weight": "w"}, w=[1, 1, 5, 1, 1, 1]), 0.8076923077),
    "infinite predicted times": (job(HARRELL, p=[-1, -math.inf, -3, -2, -math.inf, -math.inf]), 0.9),
    "an underflowing square": (job(BRIER, 0.5, p=[1e-200] * 6), 0),
    "rmst above tau": (job(RMST, 3, status=[1] * 6, p=[5.0] * 6), math.sqrt((16 + 9 + 4 * 4) / 6)),
    "NaN rmst on a censored row": (job(RMST, 12, **CLOSING, p=[4, math.nan, 7, 10, 11, 12]), 1.1902380714),
    "own follow-up ends, with train": (job(BRIER, 20, {"train": rows(time=[9, 19, 29, 39, 49, 59])}, **CLOSING), None),
    "one stratum ends": (job(BRIER, 3.5, {"censoring_by": "s"}, s=[0, 0, 1, 1, 1, 1]), None),
}


@pytest.mark.parametrize("case", CASES)
def test_worked_case(run, case):
    asked, expected = CASES[case]
    (row,) = run(asked)
    assert is_not_estimable(row) if expected is None else row["estimate"] == close(expected)


def test_horizons_in_any_order(run):
    asked = Job(BRIER, rows(half=[p / 2 for p in P]), ["p", "half"], [4.5, 1.5])
    assert {row["horizon"]: row["estimate"] for row in run(asked)} == close({4.5: 0.0829166667, 1.5: 0.0870833333})


def test_a_missing_rmst_on_an_evaluable_row_gives_the_diagnostics(run):
    (row,) = run(job(RMST, 12, **CLOSING, p=[math.nan, 9, 7, 10, 11, 12]))
    assert is_not_estimable(row)
    assert (row["rmse"], row["n_nonfinite_prediction"], row["evaluation_success"], row["n_evaluable"]) == (
        None,
        1,
        0,
        5,
    )


def test_accuracy_with_a_declared_cause_and_incidences_that_sum_above_1(run):
    table = rows(**COMPETING, q=[0.9, 0.1, 0.1, 0.5, 0.1, 0.1], none=[0.0] * 6)
    asked = Job("accuracy_in_time", table, {1: ["p"], 2: ["q"], 3: ["none"]}, [4.5], {"causes": [1, 2, 3]})
    assert estimates(run(asked)) == [close(1)]


def test_accuracy_warns_on_the_closing_day(run):
    (row,) = run(Job("accuracy_in_time", rows(**CLOSING), {1: ["p"]}, [12]))
    assert row["estimate"] == close(0.5) and "Follow-up ends" in row["warning"]


@pytest.mark.on("duckdb")
@pytest.mark.through("ibis", "sql")
def test_a_perfect_rmst_has_no_error(run):
    (row,) = run(job(RMST, 6, {"conf_level": 0.95}, status=[1] * 6, p=[1.0, 2, 3, 4, 5, 6]))
    assert (row["estimate"], row["std_error"]) == (0, 0)


def test_percentages_are_named(run):
    assert_refused(run(job(BRIER, 3.5, p=[100 * p for p in P])), "percentages", "6 rows")


def test_the_first_fault_is_counted_without_the_others(run):
    assert_refused(run(job(BRIER, 0.5, p=[55.0, None, -1.0, 60.0, None, 70.0])), "missing in 2 rows")
    assert_refused(run(job(BRIER, 0.5, p=[55.0, 1.0, -1.0, 60.0, 0.0, 70.0])), "below 0 in 1 row")


@pytest.mark.through("ibis", "sql")
def test_a_refused_group_counts_all_its_rows(run):
    (row,) = run(job(BRIER, 4.5, p=[55.0, *P[1:]]))
    assert (row["problem_code"], row["n"], row["n_events"]) == ("invalid_probability", 6, 0)


def test_rounding_just_outside_the_range_is_accepted(run):
    assert estimates(run(job(BRIER, 0.5, p=[1 + 1e-7, -1e-7] * 3))) == [close(((1 + 1e-7) ** 2 + 1e-14) / 2)]


@pytest.mark.parametrize("name", [BRIER, "brier_score"])
def test_a_curve_that_runs_the_wrong_way_is_scored_with_a_warning(run, name):
    asked = Job(name, rows(half=[p / 2 for p in P]), ["p", "half"], [1.5, 4.5] if name == BRIER else [4.5, 1.5])
    assert all(row["estimate"] > 0 and "survival" in row["warning"] for row in run(asked))


def test_pair_counts_do_not_overflow(run):
    """Risk falls with time except in the second half, so those pairs alone are discordant."""
    n, half = 70_000, 35_000
    asked = job(
        HARRELL,
        time=np.arange(n),
        status=np.ones(n, np.int8),
        p=np.abs(np.arange(n) - half) + (np.arange(n) < half) * n,
    )
    assert estimates(run(asked)) == [close(1 - math.comb(half, 2) / math.comb(n, 2))]


@pytest.mark.on("duckdb")
@pytest.mark.parametrize(
    "names",
    [
        ("select", "from", "order by", "group"),
        ('the "time"', "it's", "a.b c", "région"),
        ("fault", "code", "carried_0", "by_0"),
        ("status", "time", "estimate", "T"),
        ("prediction", "horizons", "cause", "tbl"),
        ("{rows}", "?", "$1", "%s \\"),
    ],
    ids=str,
)
def test_names_stay_names(run, interface, names):
    time, status, p, by = names
    table = pa.table(
        {time: [1, 2, 3, 4, 5, 6], status: ["it's", "a\\", "it's", "it's", "a\\", "it's"], p: P, by: ["=1+1"] * 6}
    )
    asked = Job(BRIER, table, [p], [3.5], {"by": by, "censored": "a\\", "cause": "it's"}, time, status)
    assert [(row[by], row["estimate"]) for row in run(asked)] == [("=1+1", close(0.16625))]


@pytest.mark.on("postgres", "spark")
@pytest.mark.through("ibis", "to_sql")
def test_names_stay_names_on_servers(run):
    table = pa.table(
        {
            "select": [1, 2, 3, 4, 5, 6],
            "it's": ["{it's}", "a\\", "{it's}", "{it's}", "a\\", "{it's}"],
            "Fault": P,
            "ré gion": ["%s"] * 6,
        }
    )
    asked = Job(
        BRIER, table, ["Fault"], [3.5], {"by": "ré gion", "censored": "a\\", "cause": "{it's}"}, "select", "it's"
    )
    assert [(row["ré gion"], row["estimate"]) for row in run(asked)] == [("%s", close(0.16625))]


@pytest.mark.through("sql", "ibis", "cli")
def test_a_group_named_like_a_result_column_is_refused(run):
    assert_refused(run(replace(job(BRIER, 3.5, Model=["a"] * 6), options={"by": "Model"})), "Model", "Rename")
