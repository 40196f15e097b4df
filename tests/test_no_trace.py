"""Scoring leaves the user's connection as it was."""

import signal
import threading

import duckdb
import ibis
import pytest

import survsql
from survsql import Cohort, Curves, lazy

ROWS = "SELECT i % 97 AS time, i % 3 AS status, (i % 11) / 10 AS p FROM range({}) AS t(i)"


def state(con):
    queries = [
        "SELECT name, value FROM duckdb_settings()",
        "SELECT table_name FROM duckdb_tables() UNION ALL SELECT view_name FROM duckdb_views() WHERE NOT internal",
        "SELECT function_name FROM duckdb_functions() WHERE NOT internal",
        "SELECT txid_current(), count(*) FROM loans",
    ]
    return [sorted(con.sql(query).fetchall(), key=str) for query in queries]


def score(relation, **options):
    return survsql.brier_score_incidence("Surv(time, status)", ["p"], [50], data=relation, **{"cause": 1} | options)


@pytest.fixture
def con():
    """In an open transaction, with work that is not committed."""
    with duckdb.connect() as con:
        con.begin()
        con.execute(f"CREATE TABLE loans AS {ROWS.format(300)}")
        before = state(con)
        yield con
        assert state(con) == before


def test_after_scoring_a_relation(con):
    assert score(con.table("loans"), train=con.table("loans")) == pytest.approx(score(con.table("loans")))


def test_after_a_refusal(con):
    with pytest.raises(ValueError, match="Cause 9"):
        score(con.table("loans"), cause=9)


@pytest.mark.parametrize("failure", ["an engine's error", "Ctrl-C"])
def test_after_a_failed_query(failure):
    con = duckdb.connect()
    con.execute(f"CREATE TABLE loans AS {ROWS.format(300)}")
    score(con.table("loans"))
    before = state(con)[:3]
    if failure == "Ctrl-C":
        relation = con.sql(ROWS.format(10**8))
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.7, signal.pthread_kill, [threading.get_ident(), signal.SIGINT]).start()
    else:
        relation = con.sql("SELECT time, status, if(time = 9, error('broken'), p) AS p FROM loans")
    with pytest.raises(KeyboardInterrupt if failure == "Ctrl-C" else duckdb.Error, match=r"^$|broken"):
        score(relation)
    assert state(con)[:3] == before


def test_after_ibis_and_a_macro():
    backend = ibis.duckdb.connect()
    con = backend.con
    survsql.install(con)
    con.begin()
    con.execute(f"CREATE TABLE loans AS {ROWS.format(300)}")
    before, cohort = state(con), Cohort(backend.table("loans"), time="time", status="status")
    by_ibis = lazy.brier_score_incidence(cohort, Curves.wide({50: "p"}), cause=1).to_pyarrow()["estimate"].to_pylist()
    (by_macro,) = con.sql(
        "SELECT estimate FROM brier_score_incidence('loans', time, status, p, 50, cause := 1)"
    ).fetchall()
    assert by_ibis == pytest.approx(by_macro) and state(con) == before
