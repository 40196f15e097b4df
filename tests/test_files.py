"""A file as people save it gives the clean file's result, or a message that names the cause."""

import gzip
import json
import os
import re
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet
import pytest
from harness import close, estimates
from samples import TEN, TEN_BRIER
from test_cli import cli, scored

EXPECTED = [close(TEN_BRIER)]
BRIER = ["--time", "t", "--status", "s", "--incidence", "12=p", "--metric", "brier_score_incidence"]


def text(first=None, **columns):
    """The ten rows as CSV, with further columns before and after."""
    ten = dict(zip("tsp", TEN.to_pydict().values(), strict=True))
    columns = ({} if first is None else {"note": first}) | ten | columns
    return "".join(",".join(map(str, row)) + "\n" for row in [columns, *zip(*columns.values(), strict=True)])


def at(**values):
    """A column that is plain but in these rows, as in r2="x"."""
    return [values.get(f"r{k}", "plain") for k in range(10)]


CLEAN = text()
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
YES_NO = text(s=[["No", "Yes"][s] for s in TEN["status"].to_pylist()])
LINES = CLEAN.splitlines()
SAVED = {
    "BOM and CRLF": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": "".join(line + ["\n", "\r\n", "\r"][k % 3] for k, line in enumerate(LINES)),
    "tabs": CLEAN.replace(",", "\t"),
    "capitals and spaces": CLEAN.upper().replace(",", " , "),
    "blank rows": CLEAN.replace("\n5", "\n\n,,\n   \n,\n , , \n5") + "\n\n",
    "a title": f'Loans, March\r\n\r\n"t\r\nsep=,\n{CLEAN}',
    "a title with semicolons": f"Loans; March\n;;\n{SEMICOLONS}",
    "decimal commas": SEMICOLONS,
    "apostrophes": text(at(r1="'s-Hertogenbosch", r6="Forli'")),
    "hashes": text(at(r1="#N/A", r6="#10")),
    "quotes": text(at(r1='"a, ""b""\nc"', r6='5" pipe')),
    "leading zeros": text(t=[f"{t:04}" for t in TEN["time"].to_pylist()]),
    "true and false": text(s=[["FALSE", "True"][s] for s in TEN["status"].to_pylist()]),
    "codes as NumPy saves them": text(s=[f"{s:.18e}" for s in TEN["status"].to_pylist()]),
    "codes as decimals": text(s=[f"{s}.0" for s in TEN["status"].to_pylist()]),
    "an unused name twice": text(x=at(), y=at()).replace("x,y", "x,x"),
}
# Each file, the options that read it, and what is said without them.
NEEDS_OPTIONS = {
    "UTF-16": (CLEAN.encode("utf-16"), ["--encoding", "utf-16"], "--encoding"),
    "Latin-1": (text(at(r3="payé")).encode("latin-1"), ["--encoding", "latin-1"], "--encoding"),
    "Yes and No": (YES_NO, ["--censored", "No"], "which label means censored"),
    "NA as a number": (f"{CLEAN}7,1,NA\n", ["--drop-missing"], "missing in 1 row"),
    "NA as a status": (f"{CLEAN}7,NA,0.5\n", ["--drop-missing"], "s is missing in 1 row"),
    "a dot as a status": (f"{CLEAN}7,.,0.5\n", ["--drop-missing"], "s is missing in 1 row"),
    "another word for missing": (f"{CLEAN}7,1,none\n", ["--null", "none", "--drop-missing"], "It has 'none'"),
}
REFUSED = {
    "a named column twice": (text(x=[0.5] * 10).replace("x", "P"), "'p' more than once"),
    "a short row": (CLEAN.replace("5,1,0.6", "5,1"), "Expected 3 columns, got 2"),
    "an unquoted decimal comma": (CLEAN.replace("0.6", "0,6"), "Expected 3 columns, got 4"),
    "a quote that is never closed": (text(note=at(r4='"big')), "Close its quote"),
    "ditto marks": (text(at(r3='"', r4='"')).replace("note", "x"), "Close its quote"),
    "thousands beside decimal commas": (SEMICOLONS.replace("\n24", "\n1.024"), "both points and commas"),
    "thousands or decimals": ("t;s;p\n1,024;0;1\n2;1;0\n", "decimals or thousands"),
    "a misspelt column": (CLEAN.replace("t,", "tt,"), "Did you mean 'tt'"),
    "only a header": (LINES[0], "no rows|Empty"),
    "nothing": ("", "no rows"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(content, name="saved.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return name


def rows_of(*arguments):
    done = cli("score", *arguments, "--format", "json")
    assert done.exit_code == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize("case", SAVED)
def test_read_without_options(case):
    (row,) = rows_of(saved(SAVED[case]), *BRIER)
    assert (row["n"], row["estimate"]) == (10, close(TEN_BRIER))


@pytest.mark.parametrize("case", NEEDS_OPTIONS)
def test_read_with_the_option_that_the_message_names(case):
    content, options, said = NEEDS_OPTIONS[case]
    assert scored(saved(content), *BRIER, *options) == EXPECTED
    done = cli("score", "saved.csv", *BRIER)
    assert done.exit_code and said in done.stderr


@pytest.mark.parametrize("case", REFUSED)
def test_refused_with_the_cause(case):
    content, said = REFUSED[case]
    done = cli("score", saved(content), *BRIER)
    assert done.exit_code and re.search(said, done.stderr) and not done.stdout


def test_the_options_that_say_how_to_read():
    assert scored(saved(f"t;s;p\n\n{SEMICOLONS}"), *BRIER, "--skip=2", "--decimal=,", "--delimiter=;") == EXPECTED
    assert scored(saved(YES_NO), *BRIER[:3], "s == 'Yes'", *BRIER[4:]) == EXPECTED


def test_a_status_is_compared_with_a_number_only_if_it_holds_numbers():
    compared = [*BRIER[:3], "s != 0", *BRIER[4:]]
    assert scored(saved(SAVED["codes as NumPy saves them"]), *compared) == EXPECTED
    for content in (YES_NO, f"{CLEAN}3,actve,0.9\n"):
        assert "compared with a number" in cli("score", saved(content), *compared).stderr


def test_several_files_and_a_compressed_one():
    saved("\n".join(LINES[:5]), "part1.csv")
    saved("\n".join(";".join(reversed(line.split(","))) for line in [LINES[0].upper(), *LINES[5:]]), "part2.csv")
    assert scored("part*.csv", *BRIER) == scored(saved(gzip.compress(CLEAN.encode()), "a.csv.gz"), *BRIER) == EXPECTED


@pytest.mark.parametrize("groups", [("1.1", "1.10"), ("NA", "NO"), ("007", "7")], ids=str)
def test_groups_and_ids_keep_their_spelling(macros, groups):
    path = saved(text(g=groups * 5, id=[10**19 + k for k in range(10)]))
    by_macro = macros.sql(f"FROM brier_score_incidence('{os.path.abspath(path)}', t, s, p, 12, by := 'g', id := id)")
    for found in (rows_of(path, *BRIER, "--by", "g", "--id", "id"), by_macro.to_arrow_table().to_pylist()):
        assert [(row["g"], row["n"], row["problem"]) for row in found] == [(group, 5, None) for group in groups]


def test_text_meets_a_table_that_has_types():
    typed = TEN.rename_columns(list("tsp")).append_column("id", [range(10)]).append_column("g", [[1] * 10])
    pyarrow.parquet.write_table(typed, "typed.parquet")
    for source, other in [(saved(text(id=range(10), g=[1] * 10)), "typed.parquet"), ("typed.parquet", "saved.csv")]:
        assert scored(source, *BRIER, "--id=id", "--by=g", "--predictions", other, "--train", other) == EXPECTED


def test_a_key_is_never_rounded_to_another_tables_type():
    typed = TEN.rename_columns(list("tsp")).append_column("id", [range(10)]).append_column("g", [[1] * 10])
    pyarrow.parquet.write_table(typed, "typed.parquet")
    arguments = [saved(text(id=range(10), g=["1.1", "1.4"] * 5)), *BRIER, "--by=g"]
    assert "whole numbers in another table" in cli("score", *arguments, "--train=typed.parquet").stderr
    assert [row["g"] for row in rows_of(*arguments, "--id=id", "--predictions=typed.parquet")] == ["1.1", "1.4"]


def test_a_folder_never_replaces_a_column(macros):
    saved(CLEAN, "t=12/rows.csv")
    pyarrow.parquet.write_table(TEN.rename_columns(list("tsp")), "t=12/rows.parquet")
    for name in ("t=12/rows.csv", "t=12/rows.parquet", "t=12/*.parquet"):
        by_macro = macros.sql(f"FROM brier_score_incidence('{os.path.abspath(name)}', t, s, p, 12)")
        assert scored(name, *BRIER) == estimates(by_macro.to_arrow_table().to_pylist()) == EXPECTED
    os.rename("t=12", "region=north")
    assert [row["region"] for row in rows_of("*/rows.parquet", *BRIER, "--by", "region")] == ["north"]
    for name in ("region=north/rows.parquet", "region=*/rows.csv", "*/rows.parquet"):
        found = macros.sql(f"SELECT region FROM ipa('{os.path.abspath(name)}', t, s, p, 12, by := 'region')")
        assert found.fetchall() == [("north",)]


@pytest.mark.parametrize("case", ["a named column twice", "ditto marks"])
def test_a_macro_refuses_a_csv_file_that_it_would_misread(macros, case):
    with pytest.raises(duckdb.Error, match="Correct the file"):
        macros.sql(f"FROM ipa('{os.path.abspath(saved(REFUSED[case][0]))}', t, s, p, 12)").fetchall()


def test_a_macro_reads_yes_and_no(macros):
    query = (
        f"SELECT estimate FROM brier_score_incidence('{os.path.abspath(saved(YES_NO))}', t, s, p, 12, censored := 'No')"
    )
    assert macros.sql(query).fetchall() == [(close(TEN_BRIER),)]


@pytest.mark.parametrize("case", ["apostrophes", "hashes", "leading zeros", "true and false", "tabs"])
def test_a_macro_reads_every_row_of_a_csv_file(macros, case):
    path = os.path.abspath(saved(SAVED[case], "it's.csv")).replace("'", "''")
    found = macros.sql(f"SELECT n, estimate FROM brier_score_incidence('{path}', t, s, p, 12, train := '{path}')")
    assert found.fetchall() == [(10, close(TEN_BRIER))]


def test_a_macro_reads_fractions_that_come_late_in_a_csv_file(macros):
    path = os.path.abspath(saved("t,s\n" + "1,1\n" * 40_000 + "1.4,1\n"))
    assert macros.sql(f"SELECT time FROM censoring_curve('{path}', t, s)").fetchall() == [(1,), (1.4,)]


def test_odd_columns_in_parquet():
    ten = TEN.rename_columns(list("tsp"))
    duckdb.from_arrow(ten).project("*, t::VARIANT AS v, t::HUGEINT AS h").to_parquet("odd.parquet")
    assert scored("odd.parquet", *BRIER) == EXPECTED
    pyarrow.parquet.write_table(ten.append_column("p", pa.array([0.5] * 10)), "twice.parquet")
    assert "more than once" in cli("score", "twice.parquet", *BRIER).stderr
