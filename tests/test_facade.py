"""Arrays and frames as users have them."""

import inspect
import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import duckdb
import ibis
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from harness import close

import survsql as ss
from survsql.catalogue import METRICS

TIME, STATUS = np.arange(1, 7), np.array([2, 0, 1, 2, 0, 1])
P = np.array([0.8, 0.2, 0.6, 0.1, 0.3, 0.4])
LABELS = np.array(["open", "bad", "paid"])[STATUS]
TABLE = pa.table({"time": TIME, "status": STATUS, "label": LABELS, "p": P})
EXPECTED = close([0.1941666667])
SURV = ss.Surv(TIME, STATUS)
FRAMES = {
    "arrow": lambda table: table,
    "pandas": lambda table: table.to_pandas(),
    "polars": pl.from_arrow,
    "lazy polars": lambda table: pl.from_arrow(table).lazy(),
    "relation": lambda table: duckdb.connect().from_arrow(table),
    "ibis": ibis.memtable,
    "dict": lambda table: table.to_pydict(),
}


def brier(surv=SURV, p=P, **options):
    return ss.brier_score_incidence(surv, p, [4.5], **{"cause": 1} | options)


def test_every_metric_has_a_function_and_the_documented_ones_their_signatures():
    assert all(callable(getattr(ss, name)) for name in METRICS)

    def positional(function):
        return [name for name, x in inspect.signature(function).parameters.items() if x.kind == x.POSITIONAL_OR_KEYWORD]

    outcomes = ["train_time", "train_event", "test_time", "test_event", "predicted_rmst"]
    assert positional(ss.brier_score_incidence) == ["surv", "incidence_prob", "times"]
    assert positional(ss.accuracy_in_time) == ["surv", "incidence_probs", "times"]
    assert positional(ss.ipcw_rmst_rmse) == [*outcomes, "tau"]
    assert positional(ss.uno_c_from_predicted_rmst) == outcomes
    assert brier().dtype == np.float64 and type(ss.concordance_index(ss.Surv(TIME, STATUS > 0), P)) is float


@pytest.mark.parametrize("predictions", [["p"], P[:, None]], ids=["names", "array"])
@pytest.mark.parametrize("frame", FRAMES)
def test_every_kind_of_data(frame, predictions):
    assert brier("Surv(time, status)", predictions, data=FRAMES[frame](TABLE)) == EXPECTED


@pytest.mark.parametrize("predictions", [["p"], np.append(P, 0.5)], ids=["names", "array"])
@pytest.mark.parametrize("frame", FRAMES)
def test_a_formula_drops_incomplete_rows(frame, predictions):
    longer = pa.concat_tables([TABLE, pa.Table.from_pylist([{"status": 1, "p": 0.5}], TABLE.schema)])
    with pytest.warns(ss.SurvsqlWarning, match="Dropped 1 row"):
        assert brier("Surv(time, status)", predictions, data=FRAMES[frame](longer)) == EXPECTED


@pytest.mark.parametrize("frame", FRAMES)
def test_train_of_the_same_kind(frame):
    con = duckdb.connect()
    make = con.from_arrow if frame == "relation" else FRAMES[frame]
    found = brier("Surv(time, status)", ["p"], data=make(TABLE), train=make(TABLE[::-2].combine_chunks()))
    assert found == close(brier(train=ss.Surv(TIME[::-2], STATUS[::-2]))) and found != EXPECTED


@pytest.mark.parametrize(
    ("surv", "cause"),
    [
        (ss.Surv(TIME, pd.Categorical(LABELS, ["open", "bad", "paid"])), 1),
        (ss.Surv(TIME, pd.Categorical(LABELS, ["open", "paid", "bad"])), 2),
        (ss.Surv(TIME, pl.Series(LABELS, dtype=pl.Enum(["open", "paid", "bad"]))), "bad"),
        (ss.Surv(TIME, LABELS, censored="open", causes=["paid", "bad"]), "bad"),
        (ss.Surv(TIME, STATUS + 1, censored=1, causes=[2, 3]), 2),
        (ss.Surv(TIME, STATUS.astype(str), censored=0), 1.0),
        (ss.Surv(list(TIME), list(STATUS)), 1),
        (ss.Surv(TIME.astype(">f8"), STATUS[::-1].copy()[::-1]), 1),
        ("Surv(time, factor(label, c('open', 'bad', 'paid'))) ~ 1", 1),
        ("Surv(time, factor(status, [0, 2, 1], ['no', 'x', 'y']))", "y"),
        (ss.Outcome.surv("time", "label", censored="open", causes=["bad", "paid"]), "bad"),
    ],
    ids=range(11),
)
def test_every_kind_of_response(surv, cause):
    assert brier(surv, cause=cause, data=TABLE) == EXPECTED


@pytest.mark.parametrize("status", ["status == 1", "label == 'bad'", "status in (1, 7)", "label %in% c('bad')"])
def test_comparisons_in_a_formula(status):
    assert brier(f"Surv(time, {status})", data=TABLE) == close(brier(ss.Surv(TIME, STATUS == 1)))


@pytest.mark.parametrize("frame", FRAMES)
def test_a_misspelt_label_in_a_comparison(frame):
    with pytest.raises(ValueError, match=r"'opne'.*bad, open, paid"):
        brier("Surv(time, label != 'opne')", ["p"], data=FRAMES[frame](TABLE))


def test_bands_and_periods_are_groups():
    rows = TABLE.to_pandas().assign(band=pd.cut(TIME, [0, 3, 5]), vintage=pd.Period("2024Q1"))
    cohort = ss.Cohort(rows, time="time", status="status", by=["band", "vintage"])
    for found in (
        ss.aalen_johansen("Surv(time, status)", [0], cause=1, data=rows, by=["band", "vintage"]),
        ss.lazy.aalen_johansen(cohort, [0], cause=1).to_pyarrow(),
    ):
        assert found["band"].to_pylist() == ["(0, 3]", "(3, 5]", None] and found["vintage"][0].as_py() == "2024Q1"


def test_two_relations_keep_their_own_types():
    con = duckdb.connect()
    rows = con.from_arrow(TABLE).project("(time / 10)::FLOAT AS time, status, p")
    train = con.from_arrow(TABLE).project("time * 9e0 AS time, status")
    found = ss.brier_score_incidence("Surv(time, status)", ["p"], [0.3], cause=1, data=rows, train=train)
    assert found == close(ss.brier_score_incidence(SURV, P, [3], cause=1, train=ss.Surv(TIME * 9, STATUS)))


def test_the_first_event_wins_and_ties_go_to_the_first_listed():
    rows = {"ta": [1, 5, 3, 2], "a": [1, 1, 1, 0], "tb": [4, 2, 3, 9], "b": [1, 1, 1, 0]}
    outcome = ss.Outcome.first_event(endpoints={"a": ("ta", "a"), "b": ("tb", "b")})
    found = ss.ipcw_weights(outcome, [0], data=rows).select(["time", "status"]).to_pydict()
    assert found == {"time": [1, 2, 3, 9], "status": ["a", "b", "a", "(no event)"]}


def test_times_come_back_in_the_order_given_with_repeats():
    matrix = np.column_stack([P, P / 2, P / 3])
    one_by_one = [
        ss.brier_score_incidence(SURV, p, [t], cause=1)[0] for p, t in zip(matrix.T, [4.5, 1.5, 4.5], strict=True)
    ]
    assert ss.brier_score_incidence(SURV, matrix, [4.5, 1.5, 4.5], cause=1) == close(one_by_one)


@pytest.mark.parametrize(
    "arrange", [np.asfortranarray, lambda p: p[::-1].copy()[::-1], lambda p: p.astype(">f8"), pd.DataFrame]
)
def test_large_matrices_in_any_memory_layout(arrange):
    """Large ones are read in place, a column per horizon."""
    copies, matrix = 20_000, np.column_stack([P / 2, P])
    large = ss.Surv(np.tile(TIME, copies), np.tile(STATUS, copies))
    found = ss.brier_score_incidence(large, arrange(np.tile(matrix, (copies, 1))), [1.5, 4.5], cause=1)
    assert found == close(ss.brier_score_incidence(SURV, matrix, [1.5, 4.5], cause=1))


def test_not_estimable_is_nan_with_a_warning():
    with pytest.warns(ss.NotEstimableWarning, match="ends in censoring at 5"):
        found = ss.brier_score_incidence(ss.Surv(TIME[:5], STATUS[:5]), np.tile(P[:5], (2, 1)).T, [2, 9], cause=1)
    assert np.isnan(found).tolist() == [False, True]


def test_tables_take_groups():
    found = ss.aalen_johansen(SURV, [3], cause=1, by={"half": TIME > 3})
    assert found.select(["half", "estimate"]).to_pydict() == {"half": [False, True], "estimate": close([2 / 3, 0])}


SHUFFLED = pd.Series(P)[::-1]
UNORDERED = duckdb.from_arrow(TABLE).aggregate("time, status, count(*)")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ss.brier_score_incidence(SURV, np.zeros((2, 6)), [1, 2], cause=1), r"\(6, 2\).*\(2, 6\).*transposed"),
        (lambda: brier(p=P[:5]), r"\(6,\).*\(5,\)"),
        (lambda: ss.accuracy_in_time(SURV, np.zeros((6, 3, 1)), [2]), r"\(6, 2, 1\).*\(6, 3, 1\)"),
        (lambda: brier(ss.Surv(pd.Series(TIME), pd.Series(STATUS)), SHUFFLED), "different orders"),
        (lambda: brier("Surv(time, status)", SHUFFLED, data=TABLE.to_pandas()), "different orders"),
        (lambda: brier("Surv(time, status)", data=UNORDERED), "no row order"),
        (lambda: ss.Surv(TIME - 1, TIME, STATUS), "delayed entry"),
        (lambda: brier("Surv(time, time, status)", data=TABLE), "delayed entry"),
        (lambda: brier("Surv(time, status)"), "data="),
        (lambda: brier(p=np.ma.masked_less(P, 0.15)), "missing in 1 row"),
        (lambda: brier(p=["x"] * 6), "column"),
        (lambda: brier(train=TABLE), "train must be one too"),
        (lambda: ss.ipcw_rmst_rmse(*[TIME, STATUS > 0] * 2, P, 3, train=TABLE), "Leave out train"),
        (lambda: brier(ss.Surv(TIME, pd.Categorical(STATUS, [0, 2, 1]))), "could be the label 1"),
        (lambda: brier(ss.Surv(TIME, pd.Series(LABELS).astype("category")), cause="paid"), "alphabetical"),
        (lambda: ss.load_dataset("lung"), "mgus2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.on("postgres", "spark")
def test_arrays_beside_a_remote_table_are_refused(engine):
    table = engine.table(TABLE)
    assert brier("Surv(time, status)", ["p"], data=table) == EXPECTED
    with pytest.raises(ValueError, match="no row order"):
        brier("Surv(time, status)", data=table)


def scaled_brier(k):
    return brier(p=P / k)[0]


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
def test_many_threads_and_a_fork():
    expected = [scaled_brier(k) for k in range(1, 25)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(scaled_brier, range(1, 25))) == close(expected)
    with multiprocessing.get_context("fork").Pool(2) as children:
        assert children.map_async(scaled_brier, range(1, 5)).get(120) == close(expected[:4])
