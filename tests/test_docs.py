"""Every example in the README and the manual runs, with warnings as errors.

A page's blocks run in order, in one folder, and share their Python names and one DuckDB connection. A `text` block
straight after one is its output. Blocks marked `console` set up a machine, which CI itself does.
"""

import contextlib
import io
import os
import re
import subprocess
import sys
import warnings
from pathlib import Path

import duckdb
import pytest

import survsql
from survsql.catalogue import METRICS
from survsql.errors import INVALID_INPUT, NOT_ESTIMABLE

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(\w+)([^\n]*)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.DOTALL | re.MULTILINE)


def run_block(language, note, code, names, con):
    if note == "peers":
        subprocess.run([ROOT / ".venv-peers/bin/python", "-c", code], check=True)
        return ""
    if language == "python":
        with contextlib.redirect_stdout(io.StringIO()) as printed, warnings.catch_warnings():
            warnings.simplefilter("error", UserWarning)
            exec(code, names)
        return printed.getvalue()
    if language == "sql":
        for statement in duckdb.extract_statements(code):
            result = con.sql(statement.query)
            if result is None:
                continue
            result = result.to_arrow_table()
            assert "problem" not in result.column_names or result["problem"].null_count == len(result) > 0, code
        return ""
    if language == "toml":
        Path(note).write_text(code)
        return ""
    assert language == "sh", f"No way to run a {language} block."
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(["sh", "-ec", code], env=os.environ | {"PATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def run_page(page, notes, names):
    subprocess.run([sys.executable, "-Werror", ROOT / "docs/example_data.py"], check=True)
    Path("sql").symlink_to(ROOT / "sql")
    with duckdb.connect() as con:
        survsql.install(con)
        con.execute("CREATE VIEW loans AS FROM 'loans.parquet'; CREATE VIEW scores AS FROM 'scores.parquet'")
        for language, note, code, output in BLOCK.findall(page.read_text()):
            if language != "console" and (note.strip() in notes or language == "toml"):
                printed = run_block(language, note.strip(), code, names, con)
                assert not output or printed.split() == output.split(), printed


@pytest.mark.on("duckdb")
@pytest.mark.parametrize(
    "page", [page for page in PAGES if re.search("```(python|sql|sh)\n", page.read_text())], ids=lambda page: page.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(page, [""], {})


@pytest.mark.on("postgres", "spark")
def test_examples_on_servers(engine, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if engine.name == "postgres":
        subprocess.run([sys.executable, "-Werror", ROOT / "docs/example_data.py"], check=True)
        engine.table(duckdb.read_parquet("loans.parquet").to_arrow_table(), "book")
        monkeypatch.setenv("WAREHOUSE_URL", engine.url)
    names = {"spark": getattr(engine, "session", None)}
    run_page(ROOT / "docs/warehouse.md", [engine.name], names)
    assert names["result"]["estimate"].null_count == 0


@pytest.mark.recipes
def test_recipes_for_other_packages(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run_page(ROOT / "docs/warehouse.md", ["peers", "recipe"], names := {})
    # A transposed, shifted or complemented curve would score far worse than the marginal model.
    assert len(names["skill"]) == 4 and all(ipa.min() > 0 for ipa in names["skill"].values())


def test_the_manual_is_complete():
    problems, metrics = ((ROOT / "docs" / name).read_text() for name in ("problems.md", "metrics.md"))
    assert set(re.findall(r"^\| `(\w+)` \|", problems, re.MULTILINE)) == INVALID_INPUT | NOT_ESTIMABLE
    assert [name for name in METRICS if f"`{name}`" not in metrics] == []
    for page in PAGES:
        assert all((page.parent / link).exists() for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())), (
            page
        )
