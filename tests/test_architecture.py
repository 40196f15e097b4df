"""The rules that keep the core readable."""

import ast
import dataclasses
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import ibis
import pytest
from harness import build
from samples import tied_job

import survsql
from survsql.engine.dialects import Dialect

PACKAGE = Path(survsql.__file__).parent
TRAITS = {field.name for field in dataclasses.fields(Dialect)} - {"name", "family"}


def engine_knowledge(source):
    """Where the code reads a trait of a dialect, or ibis's operation graph."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute) and (node.attr in TRAITS or node.attr == "op"):
            yield ast.unparse(node)
        if isinstance(node, ast.Import | ast.ImportFrom) and re.search(
            r"ibis.*(operations|backends)", ast.unparse(node)
        ):
            yield ast.unparse(node)


def test_only_the_engine_knows_dialects_and_the_insides_of_ibis():
    assert len(list(engine_knowledge("from ibis.expr import operations\nx.op(), dialect.has_hash"))) == 3
    outside = (path for path in PACKAGE.rglob("*.py") if path.parent.name != "engine")
    assert {path.name: found for path in outside if (found := list(engine_knowledge(path.read_text())))} == {}


@pytest.mark.parametrize("dialect", ["duckdb", "postgres", "spark"])
def test_every_step_says_what_it_holds(dialect):
    query = survsql.to_sql(build(tied_job("score", 1, [9], by="group"), ibis.memtable, dialect=dialect))
    steps = re.findall(r'(.*)\n.*\b(survsql_(?![0-9a-f]{8}`)\w+)["`]? AS (?:NOT )?(?:MATERIALIZED )?\(', query)
    assert len(steps) > 8
    assert [name for above, name in steps if name != "survsql_loop" and not above.lstrip().startswith("-- ")] == []


USE = """
import pyarrow, survsql
rows = pyarrow.table({"t": [1, 2, 3, 4], "s": [1, 1, 1, 1], "p": [0.9, 0.6, 0.3, 0.2]})
cohort, curves = survsql.Cohort(rows, time="t", status="s"), survsql.Curves.wide({2: "p"})
print(*survsql.lazy.mean_absolute_error(cohort, curves, conf_level=0.95).to_pyarrow()["std_error"])
print(*survsql.lazy.score(cohort, curves, metrics=["mean_absolute_error"]).to_pyarrow()["estimate"])
print(*survsql.mean_absolute_error("Surv(t, s)", ["p"], [2], data=rows))
"""


def test_the_manuals_new_metric_needs_only_its_file(tmp_path):
    manual = (Path(__file__).parents[1] / "docs/development.md").read_text()
    shutil.copytree(PACKAGE, tmp_path / "survsql")
    (tmp_path / "survsql/metrics/absolute_error.py").write_text(
        re.search("```python metric\n(.*?)```", manual, re.DOTALL)[1]
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    printed = subprocess.run([sys.executable, "-c", USE], env=environment, check=True, stdout=subprocess.PIPE).stdout
    assert list(map(float, printed.split())) == pytest.approx([(0.05 / 3) ** 0.5 / 2, 0.5, 0.25, 0.25])
