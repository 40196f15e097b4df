"""Predictions give the same scores however they are stored, and a join never hides a repeat or a gap."""

import duckdb
import pyarrow as pa
import pytest
from harness import assert_refused, close, estimates
from oracle import assert_is_brute_force
from samples import CURVES, HORIZONS, job_for, tied_rows

import survsql
from survsql import Cohort, Curves, InputError, lazy
from survsql.catalogue import METRICS

ROWS = tied_rows(11, [30, 25])
OUTCOMES = ROWS.select(["id", "group", "time", "status"])
LONG = pa.Table.from_pylist(
    [
        {"id": row["id"], "name": model, "cause": cause, "horizon": horizon, "p": row[column]}
        for row in ROWS.to_pylist()
        for cause, (model, columns) in enumerate(CURVES.items(), 1)
        for horizon, column in zip(HORIZONS, columns, strict=True)
    ]
)
WIDE = {model: dict(zip(HORIZONS, columns, strict=True)) for model, columns in CURVES.items()}
TAKE_CURVES = [name for name, metric in METRICS.items() if metric.takes in ("incidence", "marker", "models")]
not_on_spark = pytest.mark.on("duckdb", "postgres")


def sql(query):
    con = duckdb.connect()
    for name, table in {"wide": ROWS, "outcomes": OUTCOMES, "long": LONG}.items():
        con.register(name, table)
    return con.sql(query).to_arrow_table()


LONG_A = sql("FROM long WHERE name = 'a'")
JOINED = sql("FROM outcomes JOIN long USING (id)")
ARRAYS = sql("SELECT *, [a0, a1, a2] AS curve, [1 - a0, 1 - a1, 1 - a2] AS free FROM wide")


def cohort(table, **options):
    return Cohort(table, time="time", status="status", by="group", id="id", **options)


def rows_of(result):
    return result.to_pyarrow().to_pylist()


def test_a_float32_array_that_falls_is_scored_with_a_warning(engine):
    table = engine.table(sql("SELECT *, [0.4, 0.3, 0.2]::FLOAT[] AS curve FROM wide"))
    found = rows_of(lazy.brier_score_incidence(cohort(table), Curves.array("curve", HORIZONS), cause=1))
    assert all("falls with time" in row["warning"] for row in found)


@not_on_spark
@pytest.mark.parametrize("width", [3, 21], ids=["read by element", "unnested"])
def test_arrays_score_as_columns_do_and_a_wrong_one_refuses_its_group(engine, width):
    names = [f"a{j % 3}" for j in range(width)]
    curve, times = f"[{', '.join(names)}]", [j / 4 for j in range(width)]
    wrong = {"long": f"{curve} || [0.5]", "short": f"{curve}[2:]", "none": "NULL", "gap": f"{curve}[2:] || [NULL]"}
    parts = [f"SELECT *, '{k}' AS kind, if(id < 2, {v}, {curve}) AS curve FROM wide" for k, v in wrong.items()]
    table = engine.table(sql(" UNION ALL ".join([*parts, f"SELECT *, 'sound', {curve} FROM wide"])))
    kinds = Cohort(table, time="time", status="status", by="kind")
    result = lazy.brier_score_incidence(kinds, Curves.array("curve", times), cause=1)
    assert ("survsql_sums_by_key" in result.op().query) == (width > 20)
    found = rows_of(result)
    assert {(row["kind"], row["problem_code"]) for row in found} == {
        ("long", "wrong_length"),
        ("short", "wrong_length"),
        ("none", "missing_value"),
        ("gap", "missing_value"),
        ("sound", None),
    }
    columns = rows_of(lazy.brier_score_incidence(kinds, Curves.wide(dict(zip(times, names, strict=True))), cause=1))
    assert estimates(found[-width:]) == close(estimates(columns[-width:]))


@pytest.mark.on("postgres")
def test_an_array_may_start_at_any_index(engine):
    table = engine.table(ARRAYS, "shifted")
    engine.owner.execute("UPDATE shifted SET curve = (format('[%s:%s]=', id % 3, id % 3 + 2) || curve::text)::float8[]")
    result = lazy.brier_score_incidence(cohort(table), Curves.array("curve", HORIZONS), cause=1)
    for found in (rows_of(result), engine.sql(survsql.to_sql(result))):
        assert assert_is_brute_force(found, job_for("brier_score_incidence", ROWS, by="group")) == 6


@pytest.mark.on("postgres")
def test_an_array_of_two_dimensions_is_refused_and_not_dropped(engine):
    table = engine.table(ARRAYS, "nested")
    engine.owner.execute("UPDATE nested SET curve = ARRAY[curve] WHERE id < 2")
    whole = Cohort(table, time="time", status="status", drop_missing=True)
    assert_refused(rows_of(lazy.brier_score_incidence(whole, Curves.array("curve", HORIZONS), cause=1)), "2 rows")


LAYOUTS = {
    "array": lambda table: (table(ARRAYS), Curves.array("curve", HORIZONS)),
    "long": lambda table: (
        table(sql("FROM outcomes JOIN long USING (id) WHERE name = 'a'")),
        Curves.long("p", "horizon"),
    ),
    "wide apart": lambda table: (table(OUTCOMES), Curves.wide(WIDE["a"], table=table(ROWS))),
    "array apart": lambda table: (table(OUTCOMES), Curves.array("curve", HORIZONS, table=table(ARRAYS))),
    "long apart, by cause": lambda table: (table(OUTCOMES), Curves.long("p", "horizon", table(LONG), cause="cause")),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout(engine, layout):
    outcomes, curves = LAYOUTS[layout](engine.table)
    found = rows_of(lazy.brier_score_incidence(cohort(outcomes), curves, cause=1))
    assert assert_is_brute_force(found, job_for("brier_score_incidence", ROWS, by="group")) == 6
    assert {row["n"] for row in found} == {25, 30}


@not_on_spark
@pytest.mark.parametrize("name", TAKE_CURVES)
def test_long_rows_with_a_model_column(engine, macros, name):
    job = job_for(name, ROWS, by="group", conf_level=0.95)
    is_several, options = isinstance(job.columns, dict), {k: v for k, v in job.options.items() if k != "by"}
    long = LONG if is_several else LONG_A
    curves = Curves.long("p", time="horizon", table=engine.table(long), model="name")
    assert assert_is_brute_force(rows_of(getattr(lazy, name)(cohort(engine.table(OUTCOMES)), curves, **options)), job)

    macros.register("joined", OUTCOMES.join(long, "id"))
    named = "".join(f", {key} := {value!r}" for key, value in job.options.items())
    found = macros.sql(f"FROM {name}('joined', time, status, p, horizon, id := id, model := name{named})")
    assert assert_is_brute_force(found.to_arrow_table().to_pylist(), job)


def test_accuracy_with_a_cause_column(engine):
    curves = Curves.long("p", time="horizon", table=engine.table(LONG), cause="cause")
    found = rows_of(lazy.accuracy_in_time(cohort(engine.table(OUTCOMES), causes=[1, 2]), curves))
    assert assert_is_brute_force(found, job_for("accuracy_in_time", ROWS, by="group")) == 6


@not_on_spark
def test_models_in_different_layouts(engine):
    models = {"a": Curves.array("curve", HORIZONS), "b": Curves.wide(WIDE["b"])}
    job = job_for("score", ROWS, by="group", conf_level=None)
    for a in (models["a"], Curves.long("p", "horizon", engine.table(LONG_A))):
        result = lazy.score(cohort(engine.table(ARRAYS)), models | {"a": a}, cause=1, conf_level=None)
        assert assert_is_brute_force(rows_of(result), job)


def test_survival_arrays_and_long_rows_count_subjects(engine):
    free = rows_of(lazy.brier_score(cohort(engine.table(ARRAYS)), Curves.array("free", HORIZONS, survival=True)))
    job = job_for("brier_score_incidence", ROWS, by="group")
    assert assert_is_brute_force(free, job.on(status=ROWS["status"].to_numpy() > 0))
    curve = rows_of(lazy.censoring_curve(cohort(engine.table(JOINED))))
    assert assert_is_brute_force(curve, job_for("censoring_curve", ROWS, by="group"))


BROKEN = {
    "a repeat": ("FROM long WHERE name = 'a' OR (id < 2 AND horizon = 4)", "repeated_prediction", "2 rows"),
    "a gap": ("FROM long WHERE name = 'a' AND NOT (id < 3 AND horizon = 4)", "missing_prediction", "3 rows"),
    "a repeat that fills a gap": (
        "SELECT * REPLACE (if(id = 0 AND horizon = 4, 6, horizon) AS horizon) FROM long WHERE name = 'a'",
        "missing_prediction",
        "1 row",
    ),
    "no prediction": ("FROM long WHERE name = 'a' AND id >= 4", "missing_prediction", "4 rows"),
    "no outcome": (
        "FROM long WHERE name = 'a' UNION ALL SELECT * REPLACE (id + 900 AS id) FROM long WHERE id < 5",
        "unmatched_id",
        "5 of",
    ),
}


@pytest.mark.parametrize("case", BROKEN)
def test_repeats_gaps_and_unmatched_ids(engine, case):
    query, code, count = BROKEN[case]
    curves = Curves.long("p", time="horizon", table=engine.table(sql(query)))
    found = rows_of(lazy.brier_score_incidence(cohort(engine.table(OUTCOMES)), curves, cause=1))
    refused = [row for row in found if row["group"] is None]
    assert_refused(refused, count)
    assert {row["problem_code"] for row in refused} == {code}
    if code != "unmatched_id":
        assert assert_is_brute_force(found, job_for("brier_score_incidence", ROWS, by="group"), ["g1"]) == 3


@pytest.mark.on("duckdb")
@pytest.mark.parametrize("case", [case for case in BROKEN if case != "no outcome"])
def test_repeats_and_gaps_in_a_macro(macros, case):
    macros.register("joined", OUTCOMES.join(sql(BROKEN[case][0]), "id"))
    found = macros.sql("FROM brier_score_incidence('joined', time, status, p, horizon, cause := 1, id := id)")
    assert_refused(found.to_arrow_table().to_pylist(), BROKEN[case][2])


def test_long_rows_without_an_id_are_refused(macros):
    macros.register("joined", JOINED)
    found = macros.sql("FROM brier_score_incidence('joined', time, status, p, horizon, cause := 1)")
    assert_refused(found.to_arrow_table().to_pylist(), "id")
    with pytest.raises(InputError, match="id"):
        lazy.brier_score_incidence(Cohort(JOINED, time="time", status="status"), Curves.long("p", "horizon"), cause=1)


def test_a_list_of_the_wrong_length(engine, macros):
    short = sql("SELECT *, if(id < 2, [a0, a1], if(id = 2, [a0, a1, a2, a2], [a0, a1, a2])) AS curve FROM wide")
    whole = Cohort(engine.table(short), time="time", status="status")
    assert_refused(
        rows_of(lazy.brier_score_incidence(whole, Curves.array("curve", HORIZONS), cause=1)), "3 rows", "curve"
    )
    macros.register("short", short)
    found = macros.sql(f"FROM brier_score_incidence('short', time, status, curve, {HORIZONS}, cause := 1)")
    assert_refused(found.to_arrow_table().to_pylist(), "3 rows", "curve")


@not_on_spark
def test_a_column_per_horizon_equals_unnested_rows(engine):
    times = [t / 10 for t in range(70)]
    subjects = Cohort(engine.table(ROWS), time="time", status="status")
    many, few = (
        estimates(rows_of(lazy.brier_score_incidence(subjects, Curves.wide(dict.fromkeys(some, "a0")), cause=1)))
        for some in (times, times[::10])
    )
    assert many[::10] == close(few)
