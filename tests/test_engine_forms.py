"""DuckDB's quicker forms of the primitives give what the portable ones do."""

import ibis
import numpy as np
import pyarrow as pa
import pytest
from harness import Job, build, close
from oracle import assert_is_brute_force
from samples import tied_job

from survsql import Cohort, Curves, lazy
from survsql.engine import dialects

pytestmark = pytest.mark.on("duckdb")

CURVES = Curves.wide({2: "a", 5: "b", 8: "a"})
ON_MANY_ROWS = {
    "Brier": lambda cohort: lazy.brier_score_incidence(cohort, CURVES, cause=1),
    "AUC": lambda cohort: lazy.time_dependent_auc(cohort, "a", [8], cause=1),
    "Wolbers": lambda cohort: lazy.concordance_index_incidence(cohort, "a", 8, cause=1, conf_level=0.9),
}


def use_portable_forms(monkeypatch):
    monkeypatch.setitem(dialects._BY_NAME, "duckdb", dialects.portable("duckdb"))


def numbers(result):
    rows = result.to_pyarrow().to_pylist()
    assert all(row["problem"] is None for row in rows)
    return [row[name] for row in rows for name in ("estimate", "std_error") if row[name] is not None]


@pytest.mark.parametrize("name", ["score", "brier_score_incidence", "concordance_index_ipcw", "time_dependent_auc"])
def test_the_portable_forms_equal_brute_force(engine, name, monkeypatch):
    use_portable_forms(monkeypatch)
    job = tied_job(name, 6, [70], conf_level=None)
    assert assert_is_brute_force(build(job, engine.table).to_pyarrow().to_pylist(), job)


@pytest.mark.parametrize(
    ("settings", "by"), [("threads = 8", ()), ("threads = 8", "part"), ("preserve_insertion_order = false", "part")]
)
@pytest.mark.parametrize("metric", ON_MANY_ROWS.values(), ids=ON_MANY_ROWS)
def test_a_stream_stays_sorted_over_many_row_groups(metric, settings, by, monkeypatch):
    backend = ibis.duckdb.connect()
    backend.con.execute(
        f"SET {settings}; CREATE TABLE many AS SELECT hash(i) % 400000 / 40000 AS time, "
        "(hash(i, 1) % 3)::INT AS status, hash(i, 2) % 90000 / 90000 AS a, sqrt(a) AS b, "
        "floor(ln(i + 500)) AS part FROM range(260000) AS t(i)"
    )

    def scored():
        return numbers(metric(Cohort(backend.table("many"), time="time", status="status", by=by)))

    streamed = scored()
    use_portable_forms(monkeypatch)
    assert streamed == close(scored())


def test_groups_of_very_different_weight_keep_their_own_digits():
    rng, n = np.random.default_rng(0), 200
    rows = {"time": rng.uniform(0, 10, n), "status": rng.integers(0, 3, n), "a": rng.random(n)}
    weight = rng.uniform(0.5, 2, n)
    copies = ibis.memtable(
        {name: np.tile(column, 3) for name, column in rows.items()}
        | {"w": np.outer([1e30, 1e-30, 1], weight).ravel(), "copy": np.repeat([0, 1, 2], n)}
    )
    found = numbers(ON_MANY_ROWS["Wolbers"](Cohort(copies, time="time", status="status", weight="w", by="copy")))
    assert found == close(found[-2:] * 3)


@pytest.mark.parametrize("conf_level", [None, 0.9])
@pytest.mark.through("ibis", "sql")
def test_a_heavy_row_that_forms_no_pair_changes_nothing(run, conf_level):
    rng, n = np.random.default_rng(2), 50
    rows = {"time": [0.5, *rng.uniform(1, 9, n)], "status": [0, *rng.integers(0, 2, n)], "p": rng.random(n + 1)}
    job = Job("concordance_index", pa.table(rows), ["p"], None, {"weight": "w", "conf_level": conf_level})
    weight = rng.uniform(0.5, 2, n)
    light, heavy = (run(job.on(w=[first, *weight]))[0] for first in (1, 1e20))
    assert heavy["estimate"] == close(light["estimate"])


@pytest.mark.through("ibis", "sql")
def test_an_infinite_weight_tied_with_a_finite_one_refuses_its_own_group_only(run):
    train = {"time": [1.0, 2, 1, 9, 9, 1, 9, 9], "status": [1, 0, 1, 0, 1, 1, 0, 1], "z": list("AABBBAAA")}
    rows = {"time": [5.0, 5, 8, 8, 3, 8], "status": [1, 1, 0, 0, 1, 0], "z": list("ABBAAA")}
    options = {"by": "g", "censoring_by": "z", "train": pa.table(train | {"g": [0] * 5 + [1] * 3}), "conf_level": 0.9}
    rows |= {"g": [0, 0, 0, 0, 1, 1], "p": [0.9, 0.8, 0.1, 0.2, 0.9, 0.1]}
    found = run(Job("concordance_index_ipcw", pa.table(rows), ["p"], [6], options))
    assert [(row["problem_code"], row["estimate"]) for row in found] == [("beyond_follow_up", None), (None, 1)]


@pytest.mark.parametrize(
    "score",
    [
        lambda z: z,
        lambda z: np.round(z),
        lambda z: np.exp(20 * z),
        lambda z: np.where(np.abs(z) > 2, np.inf * z, z),
        lambda z: z * 1e-310,
        lambda z: z * 0 + 0.1,
    ],
    ids=["normal", "tied", "skewed", "infinite", "tiny", "constant"],
)
@pytest.mark.parametrize("metric", [lazy.concordance_index, lazy.concordance_index_ipcw])
def test_counting_in_bands_of_score_misses_no_pair(metric, score, monkeypatch):
    """Many rows on few times are split into bands."""
    rng, n = np.random.default_rng(1), 6000
    time = rng.integers(1, 8, n)
    rows = ibis.memtable({"time": time, "status": rng.random(n) < 0.6, "risk": score(rng.normal(size=n) - time / 8)})
    banded = numbers(metric(Cohort(rows, time="time", status="status"), "risk", 6))
    use_portable_forms(monkeypatch)
    assert banded == close(numbers(metric(Cohort(rows, time="time", status="status"), "risk", 6)))
