"""The SQL interface: its file, its installation, and the forms that its arguments take."""

import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from harness import assert_refused, close

import survsql
from survsql.catalogue import METRICS
from survsql.macros import install as installation
from survsql.macros.generate import generate

ROOT = Path(__file__).parents[1]
LOANS = """CREATE TABLE loans AS FROM (VALUES
    (1, 2, 0.8, 'x'), (2, 0, 0.2, 'x'), (3, 1, 0.6, 'x'), (4, 2, 0.1, 'x'), (5, 0, 0.3, 'x'), (6, 1, 0.4, 'x')
) AS t(months, status, p, region)"""
BRIER = "SELECT round(estimate, 10) FROM brier_score_incidence('loans', months, status, [p], [4.5], cause := 1)"


def shell(*arguments):
    command = [Path(sys.executable).with_name("duckdb"), "-csv", "-noheader", "-bail", *arguments]
    return subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stdout.strip()


def test_the_file_is_not_stale():
    is_current = (ROOT / "sql/survsql.sql").read_text(encoding="utf-8") == generate()
    assert is_current, "Run `make sql`."


def test_in_the_duckdb_shell_read_only_and_stored(tmp_path):
    database = tmp_path / "bank.duckdb"
    shell(database, LOANS)
    assert shell("-readonly", database, "-c", ".read sql/survsql.sql", "-c", BRIER) == "0.1941666667"
    for _ in range(2):
        subprocess.run([sys.executable, "-m", "survsql", "install", database], check=True)
    assert shell("-readonly", database, BRIER) == "0.1941666667"
    attached = BRIER.replace("brier", "bank.brier").replace("'loans'", "'bank.loans'")
    assert shell("-c", f"ATTACH '{database}' (READ_ONLY)", "-c", attached) == "0.1941666667"


@pytest.fixture(scope="module")
def con():
    with duckdb.connect() as con:
        assert set(METRICS) < set(survsql.install(con))
        con.execute(LOANS)
        con.execute("CREATE TYPE outcome AS ENUM ('open', 'bad', 'paid')")
        yield con


@pytest.mark.parametrize(
    "query",
    [
        "FROM brier_score_incidence('loans', months, status, p, 4.5, cause := 1)",
        "FROM brier_score_incidence('main.loans', months * 2, status, [p]::DOUBLE[1], [9], "
        "cause := '1', by := ['region'])",
        "FROM brier_score_incidence(loans, months, ['open', 'bad', 'paid'][status + 1]::outcome, [p], [4.5], "
        "cause := 'bad', censored := 'open')",
        "FROM brier_score_incidence('loans', months, status, [p], [4.5], cause := 1, train := 'loans', weight := 2)",
        "WITH slots AS (FROM loans) FROM brier_score_incidence('slots', months, status, [p], [4.5], cause := 1)",
        "FROM score('loans', months, status, {a: [p]}, [4.5], cause := 1) WHERE model = 'a' AND metric LIKE 'brier%'",
    ],
    ids=range(6),
)
def test_forms_of_arguments(con, query):
    assert con.sql(query).to_arrow_table()["estimate"].to_pylist() == [close(0.1941666667)]


def test_a_parquet_file_and_nested_lists(con, tmp_path):
    con.table("loans").to_parquet(str(path := tmp_path / "loans.parquet"))
    found = con.sql(f"SELECT estimate FROM accuracy_in_time('{path}', months, status, [[p], [1 - p]], [4.5])")
    assert found.fetchall() == [(close(2 / 5),)]


def test_a_column_of_nulls_is_not_an_option_left_out(con):
    query = "WITH blank AS (SELECT *, NULL AS w FROM loans) "
    query += "FROM ipa('blank', months, status, p, 4, cause := 1, weight := w)"
    assert_refused(con.sql(query).to_arrow_table().to_pylist(), "missing in 6 rows")


def test_a_quoted_column_is_named_as_the_mistake(con):
    found = con.sql("FROM concordance_index('loans', months, status > 0, 'p')")
    assert_refused(found.to_arrow_table().to_pylist(), "'p'", "without quotes")


def test_causes_in_a_map_are_refused(con):
    with pytest.raises(duckdb.Error, match="not a MAP"):
        con.sql("FROM accuracy_in_time('loans', months, status, MAP {'1': [p], '2': [p]}, [4])").fetchall()


def test_the_scalar_macros(con):
    query = "SELECT rmse(y, z), normalized_rmse(y, z, 2), min(predicted_rmst_to_risk(y)) FROM (VALUES {}) AS t(y, z)"
    assert con.sql(query.format("(1, 2), (2, 5), (3, NULL), (0, 'inf'::DOUBLE)")).fetchall()[0] == close(
        (5**0.5, 5**0.5 / 2, -3)
    )
    with pytest.raises(duckdb.Error, match="tau must be"):
        con.sql("SELECT normalized_rmse(1, 2, 0)").fetchall()


def macro_count(con):
    return con.sql("SELECT count(*) FROM duckdb_functions() WHERE NOT internal").fetchall()[0][0]


def test_a_users_own_macro_is_kept_unless_told():
    con = duckdb.connect()
    con.execute("CREATE MACRO RMSE(a, b) AS 42")
    with pytest.raises(ValueError, match=r"RMSE.*replace"):
        survsql.install(con)
    assert macro_count(con) == 1 and con.sql("SELECT rmse(1, 3)").fetchall() == [(42,)]
    survsql.install(con, persistent=True, replace=True)
    assert con.sql("SELECT rmse(1, 3)").fetchall() == [(2,)]


def test_reading_the_file_stops_at_a_users_own_macro():
    read = ["-c", ".read sql/survsql.sql"]
    assert shell(*read, *read, "-c", "SELECT rmse(1, 3)") == "2.0"
    typed = "CREATE MACRO rmse(a, b) AS 42;\n.read sql/survsql.sql\nSELECT rmse(1, 3);"
    command = [Path(sys.executable).with_name("duckdb"), "-csv", "-noheader"]
    done = subprocess.run(command, cwd=ROOT, input=typed, capture_output=True, text=True)
    assert done.stdout.strip() == "42" and "macros of its own named rmse" in done.stderr


def test_install_is_atomic_and_joins_an_open_transaction(tmp_path, monkeypatch):
    con = duckdb.connect()
    con.begin()
    survsql.install(con)
    con.rollback()
    assert macro_count(con) == 0
    broken = tmp_path / "broken.sql"
    broken.write_text(f"{installation.CREATE}fine() AS 1;\nSELECT error('halfway');")
    monkeypatch.setattr(installation, "macros_path", lambda: broken)
    with pytest.raises(duckdb.Error, match="halfway"):
        survsql.install(con)
    assert macro_count(con) == 0


def test_a_macro_of_one_model_refuses_several(macros):
    macros.execute("CREATE OR REPLACE VIEW two_models AS SELECT i AS t, i % 2 AS s, 0.5 AS p FROM range(9) AS r(i)")
    found = macros.sql("FROM ipa('two_models', t, s, {a: [p], b: [p]}, [3])").to_arrow_table().to_pylist()
    assert_refused(found, "takes one model")
