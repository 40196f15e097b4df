"""The commands, end to end."""

import csv
import io
import json
import os
import pty
import signal
import subprocess
import sys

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
OUTCOME = ["--status", "outcome", "--censored", "active", "--cause", "default", "--metric", "brier_score_incidence"]
BRIER = ["--time", "months", *OUTCOME, "--incidence", "4.5=p"]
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
    query = cli("sql", "brier_score_incidence", "--dialect", "postgres", "--table", "loans", *BRIER[:8], *BRIER[10:])
    assert [row["estimate"] for row in engine.sql(query.stdout)] == EXPECTED
    done = cli("report", engine.url, "--table", "loans", *BRIER[:8], *BRIER[10:], "-o", "report.html")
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
        query = cli("sql", "brier_score_incidence", *source, *BRIER[:8], *BRIER[10:]).stdout
        assert con.sql(query).to_arrow_table()["estimate"].to_pylist() == EXPECTED


@pytest.mark.parametrize(
    ("arguments", "status", "said"),
    [
        (["loans.parquet", *BRIER, "--time", "month"], 2, "Did you mean 'months'?"),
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


SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
# Each file, the options that read it, and what is said without them. None: it is read without them.
SAVED = {
    "BOM and CRLF": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), [], None),
    "CR": (CLEAN.replace("\n", "\r").encode(), [], None),
    "tabs": (CLEAN.replace(",", "\t").encode(), [], None),
    "capitals": (CLEAN.upper().encode(), [], None),
    "blank rows": (CLEAN.replace("\n3", "\n\n3").encode() + b"\n\n", [], None),
    "a title": (f"Loans, March\n\n{CLEAN}".encode(), ["--skip", 2], None),
    "decimal commas": (SEMICOLONS.encode(), ["--decimal", ","], "--decimal"),
    "UTF-16": (CLEAN.encode("utf-16"), ["--encoding", "utf-16"], "--encoding"),
    "Latin-1": (CLEAN.replace("prepaid", "payé").encode("latin-1"), ["--encoding", "latin-1"], "--encoding"),
    "NA": (f"{CLEAN}7,default,NA\n".encode(), ["--null", "NA", "--drop-missing"], "It has 'NA'"),
    "NA as a status": (f"{CLEAN}7,NA,0.5\n".encode(), ["--drop-missing"], "outcome is missing in 1 row"),
    "a row of commas": (f"{CLEAN},,\n".encode(), ["--drop-missing"], "months is missing in 1 row"),
}


@pytest.mark.parametrize("case", SAVED)
def test_files_as_people_save_them(folder, case):
    content, options, said = SAVED[case]
    (folder / "saved.csv").write_bytes(content)
    assert scored("saved.csv", *BRIER, *options) == EXPECTED
    if said is None:
        assert scored("saved.csv", *BRIER) == EXPECTED
    else:
        done = cli("score", "saved.csv", *BRIER)
        assert done.exit_code and said in done.stderr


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
