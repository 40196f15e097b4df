"""What users stored with an earlier release opens whole. data/format_1 holds that release's macros and a spec."""

import json
import lzma

import duckdb
import pytest
from harness import DATA, close
from samples import TEN, TEN_BRIER
from test_cli import cli

from survsql.macros.install import CREATE

DATED = """SELECT *, DATE '2024-01-01' AS opened, opened + time::INT AS closed,
    ['active', 'default'][status + 1] AS outcome,
    'north' AS region FROM ten"""
VIEWS = {
    "scores": "FROM score('loans', time, status, [p, p], [8, 12], by := 'region')",
    "seen": "SELECT *, follow_up(opened, closed, outcome, DATE '2024-01-21', censored := 'active') AS seen FROM loans",
    "coded": "SELECT unnest(follow_up(opened, closed, status, DATE '2024-01-21')) FROM loans",
    "brier": "FROM brier_score_incidence('seen', seen.time, seen.status, [p], [12], censored := 'active')",
    "errors": "SELECT rmse(time, p) AS error FROM loans",
}


def contents(path):
    with duckdb.connect(path, read_only=True) as con:
        found = {name: con.table(name).to_arrow_table() for name in ("loans", *VIEWS)}
        version = con.sql("SELECT tags['storage_version'] FROM duckdb_databases() WHERE path IS NOT NULL").fetchall()
        is_current = "time_zone" in str(con.sql("FROM duckdb_functions() WHERE function_name = 'follow_up'").fetchall())
        return found, version, con.sql("SELECT twice(2)").fetchall(), is_current


@pytest.mark.parametrize("storage", ["v1.0.0", "latest"])
def test_a_database_with_the_macros_of_format_1(tmp_path, storage):
    path = str(tmp_path / "bank.duckdb")
    released = lzma.decompress((DATA / "format_1/macros.sql.xz").read_bytes()).decode()
    with duckdb.connect() as con:
        con.register("ten", TEN)
        con.execute(f"ATTACH '{path}' AS bank (STORAGE_VERSION '{storage}'); USE bank; CREATE TABLE loans AS {DATED}")
        con.execute(released.replace(CREATE, CREATE.replace("TEMP ", "")) + "CREATE MACRO twice(x) AS 2 * x")
        for name, query in VIEWS.items():
            con.execute(f"CREATE VIEW {name} AS {query}")
    before, version, own_macro, is_current = contents(path)
    assert not is_current and (version == [("v1.0.0+",)]) == (storage == "v1.0.0")

    assert cli("install", path).exit_code == 0
    after, *rest = contents(path)
    assert rest == [version, own_macro, True]
    assert after["brier"]["estimate"].to_pylist() == [close(TEN_BRIER)]
    for name, table in before.items():
        assert after[name].schema == table.schema
        assert after[name].to_pylist() == [
            {key: close(x) if isinstance(x, float) else x for key, x in row.items()} for row in table.to_pylist()
        ]


def test_a_spec_of_format_1(tmp_path):
    with duckdb.connect() as con:
        con.register("ten", TEN)
        con.sql(DATED).to_csv(path := str(tmp_path / "loans.csv"))
    done = cli("score", path, "--spec", DATA / "format_1/loans.toml", "--format", "json")
    found = {row["model"]: row["estimate"] for row in json.loads(done.stdout) if row["metric"].startswith("brier")}
    assert done.exit_code == 0 and found["champion"] == found["2024"] == close(TEN_BRIER)
