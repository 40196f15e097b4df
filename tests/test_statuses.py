"""What a status means is declared, and never guessed."""

import ast
import math
import re
import shlex
from dataclasses import replace

import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet
import pytest
from harness import assert_refused, close, estimates
from ibis import _
from samples import DIED, TEN, TEN_BRIER, job_for, ten_rows, tied_rows

import survsql
from survsql import Cohort, Curves, InputError, lazy
from survsql.catalogue import METRICS

EXPECTED = [close(TEN_BRIER)]
VITAL = ["1:DECEASED" if died else "0:LIVING" for died in DIED]
# With the eleventh row as a competing event.
COMPETING = [close(0.1949, 1e-4)]
not_on_spark = pytest.mark.on("duckdb", "postgres")


def first_on_spark(first, *others):
    """A query takes seconds there."""
    return [first, *(pytest.param(other, marks=not_on_spark) for other in others)]


def brier(table, **options):
    cause = options.pop("cause", None)
    cohort = Cohort(table, **{"time": "time", "status": "status"} | options)
    return lazy.brier_score_incidence(cohort, Curves.wide({12: "p"}), cause=cause).to_pyarrow().to_pylist()


@pytest.mark.parametrize("stray", first_on_spark("[Not Available]", "actve", "Late", "NA", "#NULL!"))
def test_a_stray_label_is_no_competing_cause(run, stray):
    found = run(ten_rows([*VITAL, stray], censored="0:LIVING", cause="1:DECEASED"))
    assert_refused(found, "0:LIVING (5)", "1:DECEASED (5)", f"{stray} (1)", "causes", "censored")


@not_on_spark
def test_a_stray_code_is_no_competing_cause(run):
    assert_refused(run(ten_rows([*DIED, 9], cause=1)), "0 (5), 1 (5), 9 (1)")
    assert_refused(run(ten_rows([code + 1 for code in [*DIED, 2]], censored=1, cause=2)), "3 (1)")
    assert estimates(run(ten_rows([*DIED, 2], cause=1))) == COMPETING


@pytest.mark.on("duckdb")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("name", METRICS)
def test_every_metric_follows_the_rule(run, name):
    job = job_for(name, tied_rows(0, [24]), conf_level=None).on(status=np.resize([0.0, 1, 2, 9], 24))
    assert {row["problem_code"] for row in run(job)} == {"undeclared_causes"}


def pasted(text, interface):
    if interface == "cli":
        return shlex.split(text)[1::2]
    labels = text[text.index("[") :]
    return ast.literal_eval(labels.replace("''", "\\'") if interface == "sql" else labels)


@not_on_spark
def test_both_remedies_can_be_pasted(run, interface):
    job = ten_rows([VITAL[0].lower(), *VITAL[1:], "didn't say"], censored="0:LIVING", cause="1:DECEASED")
    problem = run(job)[0]["problem"]
    causes, censored = re.search(r"give (.*) to declare .* as in (.*)\.", problem).groups()
    assert causes.startswith({"cli": "--causes '", "sql": "causes := ["}.get(interface, "causes=["))
    assert estimates(run(job.given(causes=pasted(causes, interface)))) == COMPETING
    as_censored = estimates(run(ten_rows([*DIED, 0])))
    assert estimates(run(job.given(censored=pasted(censored, interface)))) == close(as_censored)


@pytest.mark.on("duckdb")
def test_a_stray_label_in_train_is_refused_too(run):
    assert_refused(run(ten_rows(cause=1, train=ten_rows([*DIED, 9]).rows)), "9 (1)")


@not_on_spark
def test_codes_without_0_are_ambiguous(run):
    job = ten_rows([code + 1 for code in [*DIED, 2]], cause=1)
    assert_refused(run(job), "no 0", "censored=1", "censored=0")
    assert run(job.given(censored=0))[0]["problem"] is None


@not_on_spark
def test_several_labels_may_mean_censored(run):
    status = [0 if died else 1 + k % 2 for k, died in enumerate(DIED)]
    assert estimates(run(ten_rows(status, censored=[1, 2]))) == EXPECTED
    words = [["bad", "current", "Late"][code] for code in status]
    assert estimates(run(ten_rows(words, censored=["current", "late"]))) == EXPECTED
    assert_refused(run(ten_rows(words, censored=["current", "late"], causes=["bad", "late"])), "both censored")


@pytest.mark.parametrize("label", first_on_spark("İptal", "ΘΑΝΑΤΟΣ", "Échec"))
def test_labels_beyond_ascii(run, label):
    status = [label if died else f"{label}!" for died in DIED]
    assert estimates(run(ten_rows(status, censored=f"{label}!", cause=label))) == EXPECTED


@not_on_spark
@pytest.mark.parametrize(
    "status", [_.status > 0, _.status != 0, _.status.cases((0, 0), else_=1), _.status.clip(upper=1)]
)
def test_a_comparison_does_not_hide_a_nan(engine, status):
    table = engine.table(ten_rows([*DIED, math.nan]).rows)
    assert_refused(brier(table, status=status), "missing in 1 row")
    assert estimates(brier(table, status=status, drop_missing=True)) == EXPECTED


@pytest.mark.parametrize("status", ['"état x" > 0', '"état x" != 0', 'CASE WHEN "état x" >= 1 THEN 1 ELSE 0 END'])
def test_a_comparison_in_a_macro_does_not_hide_a_nan(macros, tmp_path, status):
    rows = ten_rows([*DIED, math.nan]).on(unused=[math.nan] * 11).rows.rename_columns({"status": "état x"})
    pyarrow.parquet.write_table(rows, path := tmp_path / "rows.parquet")
    query = f"FROM brier_score_incidence('{path}', time, {status}, p, 12, drop_missing := {{}})"
    assert_refused(macros.sql(query.format(False)).to_arrow_table().to_pylist(), "missing in 1 row")
    assert estimates(macros.sql(query.format(True)).to_arrow_table().to_pylist()) == EXPECTED


def test_a_label_from_a_comparison_does_not_hide_a_nan(macros):
    macros.register("with_nan", ten_rows([*DIED, math.nan]).rows)
    found = macros.sql("FROM ipa('with_nan', time, if(status > 0, 'dead', 'alive'), p, 12, censored := 'alive')")
    assert_refused(found.to_arrow_table().to_pylist(), "missing in 1 row")


def test_a_nan_that_the_user_has_dealt_with_stands(macros):
    rows, expected = ten_rows([*DIED, math.nan]).rows, close(estimates(brier(ten_rows([*DIED, 0]).rows)))
    assert estimates(brier(rows, status=~_.status.isnan() & (_.status > 0))) == expected
    macros.register("with_nan", rows)
    found = macros.sql("FROM brier_score_incidence('with_nan', time, NOT isnan(status) AND status > 0, p, 12)")
    assert estimates(found.to_arrow_table().to_pylist()) == expected


@pytest.mark.parametrize(
    ("status", "censored"),
    [
        (pa.array(VITAL).dictionary_encode(), "0:LIVING"),
        (pa.array(DIED).dictionary_encode(), 0),
        (pd.Categorical(DIED, [1, 0]), 0),
        (pd.Series(DIED).add(1).astype("category"), 1),
    ],
    ids=["Arrow text", "Arrow codes", "pandas by appearance", "pandas codes"],
)
def test_levels_in_an_order_that_nobody_chose_need_censored(status, censored):
    with pytest.raises(InputError, match="censored="):
        survsql.brier_score_incidence(survsql.Surv(TEN["time"], status), TEN["p"], [12], cause=None)
    surv = survsql.Surv(TEN["time"], status, censored=censored)
    assert survsql.brier_score_incidence(surv, TEN["p"], [12], cause=None).tolist() == EXPECTED


LEVELS = ["open", "bad", "paid"]
LABELLED = ten_rows([LEVELS[code] for code in [*DIED, 2]]).rows


def test_a_misspelt_censored_level_is_refused():
    surv = survsql.Surv(LABELLED["time"], pd.Categorical(LABELLED["status"].to_pylist(), LEVELS), censored="opne")
    with pytest.raises(InputError, match="opne"):
        survsql.brier_score_incidence(surv, LABELLED["p"], [12], cause="bad")


def test_levels_declare_the_causes(macros):
    backend = ibis.duckdb.connect()
    for con in (backend.con, macros):
        con.register("labelled", LABELLED)
        con.execute(f"CREATE TABLE levelled AS SELECT time, p, status::ENUM{tuple(LEVELS)} AS status FROM labelled")
    frames = (
        LABELLED.to_pandas().astype({"status": "category"}),
        pl.DataFrame(LABELLED).cast({"status": pl.Enum(LEVELS)}),
    )
    for table in (*frames, backend.table("levelled")):
        assert estimates(brier(table, status=_.status, censored="open", cause="bad")) == COMPETING
        assert brier(table, censored="open", cause="bad", train=LABELLED)[0]["problem_code"] == "undeclared_causes"
    found = macros.sql(
        "FROM brier_score_incidence('levelled', time, status, p, 12, censored := 'open', cause := 'bad')"
    )
    assert estimates(found.to_arrow_table().to_pylist()) == COMPETING


@pytest.mark.on("postgres")
def test_a_postgres_enum_or_a_column_with_its_own_collation(engine):
    engine.table(LABELLED, "enumerated")
    engine.owner.execute(
        f"CREATE TYPE outcome AS ENUM {tuple(LEVELS)}; ALTER TABLE enumerated ALTER status TYPE outcome USING "
        "status::outcome, ADD french text COLLATE \"C.utf8\"; UPDATE enumerated SET french = 'É' || status"
    )
    table = engine.backend.table("enumerated")
    assert estimates(brier(table, censored="open", cause="bad", train=table)) == COMPETING
    assert (
        estimates(brier(table, status="french", censored="Éopen", cause="Ébad", causes=["Ébad", "Épaid"])) == COMPETING
    )


@pytest.mark.on("duckdb", "postgres")
def test_the_observed_incidence_of_too_many_causes(run):
    job = job_for("aalen_johansen", tied_rows(0, [402])).on(status=np.arange(402) % 201)
    assert {row["problem_code"] for row in run(replace(job, options={}))} == {"too_many_causes"}
