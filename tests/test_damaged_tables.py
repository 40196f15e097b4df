"""Each group is sound or has one kind of damage. It gets the brute-force value, or the problem that names it."""

import math
from dataclasses import replace

import ibis
import numpy as np
import pyarrow as pa
import pyarrow.parquet
import pytest
from harness import assert_refused, build, through_sql
from oracle import assert_is_brute_force
from samples import tied_job

from survsql.catalogue import METRICS

NAN, INF = math.nan, math.inf
# The column, its bad value, the problem's code, and a word of its remedy.
OF_OUTCOMES = [
    *((column, value, "missing_value", "drop_missing") for column in ("time", "status", "w") for value in (None, NAN)),
    *(("time", value, "invalid_time", "Correct") for value in (-1.0, INF)),
    *(("status", value, "invalid_status", "Use 0") for value in (0.5, -1.0, INF)),
    *(("w", value, "invalid_weight", "Correct") for value in (-1.0, INF, 1e260, 1e-200)),
]
OF_PREDICTIONS = [("a0", value, "missing_value", "drop_missing") for value in (None, NAN)]
OF_PROBABILITIES = [("a0", value, "invalid_probability", "[0, 1]") for value in (1 + 1e-5, -1e-5, 55.0, INF, -INF)]
SOUND = [20, 1, 2, 3, 6, 11]


def damage_for(name):
    metric = METRICS[name]
    has_predictions = metric.takes_predictions and name != "ipcw_rmst_rmse"
    has_probabilities = metric.takes in ("incidence", "survival", "causes", "models")
    return OF_OUTCOMES + OF_PREDICTIONS * has_predictions + OF_PROBABILITIES * has_probabilities


def damaged_job(name, damage, **options):
    """Groups after the sound ones each have two bad rows."""
    job = tied_job(name, len(name) + 100, SOUND + [7] * len(damage), by="group", weight="w", conf_level=None, **options)
    rng, columns = np.random.default_rng(1), job.rows.to_pydict()
    for k, (column, value, *_) in enumerate(damage):
        for row in rng.choice(7, 2, replace=False):
            columns[column][sum(SOUND) + 7 * k + row] = value
    return job.on(**{name: pa.array(values, job.rows[name].type) for name, values in columns.items()})


@pytest.mark.parametrize("name", METRICS)
def test_damage_refuses_its_own_group_only(run, interface, name):
    damage = damage_for(name)
    job = damaged_job(name, damage)
    found = run(job)
    for k, (column, _, code, remedy) in enumerate(damage, len(SOUND)):
        rows = [row for row in found if row["group"] == f"g{k}"]
        # Arrays are called by their argument's name, and a struct's values by their keys.
        is_named = interface != "numpy" and (interface, name, column) != ("sql", "compare_concordance", "a0")
        assert_refused(rows, "2 rows", remedy, *[column] * is_named)
        assert {row["problem_code"] for row in rows} == {code}
    # Scored alone, a tiny group may lack a cause that the whole table has.
    sound = [None] if interface == "numpy" else [None, *(f"g{k}" for k in range(1, len(SOUND)))]
    assert assert_is_brute_force(found, job, sound) > 0


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("name", METRICS)
def test_drop_missing_scores_the_complete_rows(run, name):
    damage = [each for each in damage_for(name) if each[2] == "missing_value"]
    job = damaged_job(name, damage, drop_missing=True)
    found = run(job)
    numbers = np.column_stack([job.rows[column].to_numpy() for column in ("time", "status", "w", "a0")])
    complete = job.rows.filter(~np.isnan(numbers).any(axis=1))
    assert assert_is_brute_force(found, replace(job, rows=complete)) > 0
    assert {row["n_dropped"] for row in found if row["group"] == f"g{len(SOUND)}"} == {2}


@pytest.mark.parametrize("name", ["brier_score_incidence", "concordance_index_ipcw"])
def test_damage_in_train_is_refused(run, name):
    job = tied_job(name, 1, [20], train=True)
    train = job.options["train"]
    train = train.set_column(train.column_names.index("time"), "time", [[-1.0, *train["time"].to_pylist()[1:]]])
    assert_refused(run(job.given(train=train)), "negative", "1 row of train")


@pytest.mark.on("duckdb")
@pytest.mark.parametrize("column", ["time", "status", "w", "a0"])
@pytest.mark.parametrize("name", ["brier_score_incidence", "concordance_index"])
def test_a_nan_that_parquets_statistics_leave_out(macros, tmp_path, name, column):
    job, path = tied_job(name, 1, [30], weight="w"), tmp_path / "rows.parquet"
    job = job.on(w=np.ones(30))
    job = job.on(**{column: [NAN, *job.rows[column].to_pylist()[1:]]})
    pyarrow.parquet.write_table(job.rows, path)
    assert_refused(build(job, lambda _: ibis.read_parquet(path)).to_pyarrow().to_pylist(), "missing in 1 row")
    assert_refused(through_sql(replace(job, rows=macros.read_parquet(str(path))), macros), "missing in 1 row")
