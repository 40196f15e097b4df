"""The commands, end to end."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import pytest
from click.testing import CliRunner
from harness import close

import survsql
from survsql.cli import main

LOANS = pa.table(
    {
        "id": range(6),
        "months": range(1, 7),
        "outcome": ["prepaid", "active", "default"] * 2,
        "p": [0.8, 0.2, 0.6, 0.1, 0.3, 0.4],
        "region": ["=1+1"] * 6,
    }
)
OUTCOME = ["--status", "outcome", "--censored", "active", "--cause", "default"]
OUTCOME += ["--causes", "default", "--causes", "prepaid"]
INPUTS = ["--time", "months", *OUTCOME, "--incidence", "4.5=p"]
OUTCOME += ["--metric", "brier_score_incidence"]
BRIER = [*INPUTS, "--metric", "brier_score_incidence"]
EXPECTED = [close(0.1941666667)]
CLEAN = "months,outcome,p\n" + "".join(f"{r['months']},{r['outcome']},{r['p']}\n" for r in LOANS.to_pylist())


def cli(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def scored(*arguments):
    done = cli("score", *arguments, "--format", "json")
    assert done.exit_code == 0, done.stderr
    return [row["estimate"] for row in json.loads(done.stdout)]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pyarrow.parquet.write_table(LOANS, "loans.parquet")
    return tmp_path


def test_every_kind_of_source(folder):
    pyarrow.csv.write_csv(LOANS, "loans.csv")
    for k in (0, 3):
        pyarrow.parquet.write_table(LOANS[k : k + 3], f"part{k}.parquet")
    with duckdb.connect("bank.duckdb") as con:
        con.execute("CREATE SCHEMA risk; CREATE TABLE risk.loans AS FROM 'loans.parquet'")
    stored = (folder / "bank.duckdb").read_bytes()
    for source in (["loans.parquet"], ["loans.csv"], ["part*.parquet"], ["bank.duckdb", "--table", "risk.loans"]):
        assert scored(*source, *BRIER) == EXPECTED
    assert (folder / "bank.duckdb").read_bytes() == stored


@pytest.mark.on("postgres")
def test_postgres_and_its_password(engine, folder):
    engine.table(LOANS, "loans")
    password = engine.url.split(":")[2].split("@")[0]
    assert scored(engine.url, "--table", "loans", *BRIER) == EXPECTED
    query = cli("sql", "brier_score_incidence", "--dialect", "postgres", "--table", "loans", *INPUTS)
    assert [row["estimate"] for row in engine.sql(query.stdout)] == EXPECTED
    done = cli("report", engine.url, "--table", "loans", *INPUTS, "-o", "report.html")
    assert done.exit_code == 0 and password not in (folder / "report.html").read_text() + done.output
    for url in (engine.url.replace(password, password + "x"), engine.url + "_absent"):
        done = cli("score", url, "--table", "loans", *BRIER)
        assert done.exit_code == 1 and done.stderr.startswith("Error") and password not in done.output


def test_output_formats(folder):
    assert "0.1942" in cli("score", "loans.parquet", *BRIER).stdout
    for name in ("out.csv", "out.parquet", "out.json"):
        assert cli("score", "loans.parquet", *BRIER, "--by", "region", "-o", name).exit_code == 0
    (row,) = csv.DictReader(io.StringIO((folder / "out.csv").read_text()))
    assert (row["region"], [float(row["estimate"])]) == ("'=1+1", EXPECTED)
    assert pyarrow.parquet.read_table("out.parquet").to_pylist() == json.loads((folder / "out.json").read_text())


def test_a_failed_write_keeps_the_old_file(folder, monkeypatch):
    (folder / "out.csv").write_text("old")

    def full_disk(path, content):
        path.write_text("half")
        raise OSError("No space left on device")

    monkeypatch.setattr(type(folder), "write_bytes", full_disk)
    assert "No space" in cli("score", "loans.parquet", *BRIER, "-o", "out.csv").stderr
    assert (folder / "out.csv").read_text() == "old" and sorted(os.listdir()) == ["loans.parquet", "out.csv"]


def test_a_spec_file_dates_and_a_table_of_predictions(folder):
    (folder / "dated.csv").write_text(
        "id,opened,closed,outcome\n"
        + "".join(f"{r['id']},01/03/2024,0{r['months'] + 1}/03/2024,{r['outcome']}\n" for r in LOANS.to_pylist())
    )
    pyarrow.csv.write_csv(LOANS.select(["id", "p"]).append_column("day", [[4.5] * 6]), "long.csv")
    (folder / "spec.toml").write_text(
        'start = "opened"\nstop = "closed"\nas-of = 2024-12-31\nunit = "day"\nid = "id"\n'
        'predictions = "long.csv"\nincidence = "p"\nhorizon_column = "day"\n'
    )
    ambiguous = cli("score", "dated.csv", "--spec", "spec.toml", *OUTCOME)
    assert ambiguous.exit_code == 1 and "--date-format" in ambiguous.stderr
    assert scored("dated.csv", "--spec", "spec.toml", *OUTCOME, "--date-format", "%d/%m/%Y") == EXPECTED


def test_sql_prints_a_query_that_runs():
    con = duckdb.connect()
    con.execute("CREATE TABLE loans AS FROM 'loans.parquet'")
    for source in (["--table", "loans"], ["loans.parquet"]):
        query = cli("sql", "brier_score_incidence", *source, *INPUTS).stdout
        assert con.sql(query).to_arrow_table()["estimate"].to_pylist() == EXPECTED


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["loans.parquet", "--time", "month", *BRIER[2:]], 2, "Did you mean 'months'?"),
        (["loans.parquet", "--time=months", "--status=outcome != 'actve'", "--risk=p"], 1, "No row of outcome"),
        (["loans.parquet", "--start=a", "--stop=b", "--as-of=2024-01-01", *OUTCOME], 2, "--unit"),
        (["absent.csv", *BRIER], 2, "no file"),
        (["loans.parquet", "--time", "months"], 2, "--status"),
        (["loans.parquet", *BRIER, "-o", "loans.parquet"], 2, "one of the inputs"),
        (["loans.parquet", *BRIER, "--incidence", "5=months"], 1, "outside [0, 1] in 5 rows"),
        (["loans.parquet", *BRIER, "--metric", "ipa", "--incidence", "0=p"], 0, "Not estimable"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_exit_status_and_message(arguments, status, said):
    done = cli("score", *arguments)
    assert done.exit_code == status and said in done.stderr and "Traceback" not in done.output


def test_help_loads_no_heavy_library():
    code = "import sys; from survsql.cli import main; main(['score', '-h'], standalone_mode=0); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], check=True, capture_output=True, text=True).stdout.split()
    assert "Examples:" in words and not {"ibis", "duckdb", "numpy", "pyarrow"} & set(words)
    assert cli("--version").stdout == f"survsql {survsql.__version__}\n"


def test_a_terminal_gets_a_progress_bar_and_ctrl_c_stops_the_query():
    with duckdb.connect("endless.duckdb") as con:
        con.execute(
            "CREATE VIEW loans AS SELECT i % 9 AS months, 'active' AS outcome, 0.5 AS p FROM range(10000000000000) t(i)"
        )
    reader, terminal = pty.openpty()
    command = [sys.executable, "-m", "survsql", "score", "endless.duckdb", "--table", "loans", *BRIER, "-o", "out.csv"]
    with subprocess.Popen(
        command,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        # A shell's background jobs ignore Ctrl-C, and so would their children.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            os.close(terminal)
            shown = b""
            while b"Brier score" not in shown:
                shown += os.read(reader, 4096)
            process.send_signal(signal.SIGINT)
            assert process.wait(60) == 130
        finally:
            process.kill()
    assert not os.path.exists("out.csv")


def test_install_refuses_a_data_file():
    done = cli("install", "loans.parquet")
    assert done.exit_code == 2 and "not a DuckDB database" in done.stderr


def test_demo():
    done = cli("demo")
    assert done.exit_code == 0 and "FROM score('holdout'" in done.stdout and "problem_code" not in done.stdout


RISK = ["loans.parquet", "--time=months", "--status=outcome != 'active'", "--risk=p"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ([*RISK, "--horizon=1.5"], "--horizon has no effect on concordance_index_ipcw"),
        ([*RISK, "--metric=concordance_index", "--cause=1"], "--cause has no effect"),
        ([*RISK[:3], "--risk=a:p", "--risk=a:months"], "'a' more than once"),
        ([*RISK, "--tau=1", "--tau=2"], "--tau is given more than once"),
        ([*RISK, "--incidence=1=p"], "--risk has no effect on score"),
        ([*RISK[:3], "--metric=aalen_johansen", "--train=loans.parquet"], "--train has no effect"),
        ([*RISK, "--unit=day"], "--unit has no effect"),
        ([*RISK, "--table=loans"], "--table has no effect"),
        ([*RISK, "--delimiter=;"], "--delimiter has no effect"),
        ([*RISK, "--dialect=postgres"], "--dialect has no effect"),
        ([*RISK, "--no-intervals", "--conf-level=0.9"], "--conf-level has no effect"),
        (["loans.parquet", *BRIER, "--tau=3"], "--tau has no effect"),
        (["loans.parquet", *BRIER, "--bins=3"], "--bins has no effect"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_no_option_is_ignored_or_overwritten(arguments, said):
    done = cli("score", *arguments)
    assert done.exit_code == 2 and said in done.stderr


def test_a_spec_may_hold_options_for_other_commands_and_says_so(folder):
    (folder / "spec.toml").write_text('bins = 5\ndialect = "postgres"\n')
    done = cli("score", "loans.parquet", *BRIER, "--spec", "spec.toml")
    assert done.exit_code == 0 and "0.1942" in done.stdout and "bins in the spec has no effect" in done.stderr


@pytest.mark.parametrize("spec", ['[incidence]\n4.5 = "p"', 'incidence = {a = {4.5 = "p"}}'])
def test_a_fractional_horizon_in_a_spec_needs_its_quotes(folder, spec):
    arguments = ["loans.parquet", "--time", "months", *OUTCOME, "--spec", "spec.toml"]
    (folder / "spec.toml").write_text(spec)
    done = cli("score", *arguments)
    assert done.exit_code == 2 and '"4.5" =' in done.stderr
    (folder / "spec.toml").write_text(spec.replace("4.5", '"4.5"') + "\n# 1.5 = x")
    assert scored(*arguments) == EXPECTED


@pytest.mark.on("postgres")
def test_connection_strings_mean_what_they_do_to_psql(engine):
    engine.table(LOANS, "book_of_loans")
    engine.owner.execute(
        'CREATE ROLE "ann@bank" LOGIN PASSWORD \'top+secret\'; GRANT analyst TO "ann@bank"; '
        "CREATE SCHEMA risk; GRANT USAGE ON SCHEMA risk TO analyst; ALTER TABLE book_of_loans SET SCHEMA risk"
    )
    host, port = engine.url.split("@")[1].split("/")[0].split(":")
    url = f"postgres://ann%40bank:top+secret@{host}:{port}/postgres"
    keywords = f"host={host} port={port} dbname=postgres user=ann@bank password=top+secret"
    for source, table in [(url, "risk."), (f"{url}/risk", ""), (f"{url}?schema=risk", ""), (keywords, "risk.")]:
        assert scored(source, "--table", f"{table}book_of_loans", *BRIER) == EXPECTED
    assert cli("report", keywords, "--table", "risk.book_of_loans", *INPUTS, "-o", "report.html").exit_code == 0
    assert "secret" not in Path("report.html").read_text()


@pytest.mark.parametrize("source", ["Server=here;Pwd=secret", "what password='very secret'", "oracle://a@b:secret@c"])
def test_a_password_is_never_echoed(source):
    done = cli("score", source, "--table", "loans", *BRIER)
    assert done.exit_code and "secret" not in done.output


def test_an_untried_engine_is_refused_and_no_file_is_created(folder):
    url = f"sqlite:///{folder}/absent.db"
    assert "--dialect portable" in cli("score", url, "--table", "loans", *BRIER).stderr
    assert "no file" in cli("score", url, "--table", "loans", *BRIER, "--dialect", "portable").stderr
    assert os.listdir() == ["loans.parquet"]
