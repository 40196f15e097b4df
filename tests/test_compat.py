"""With a package's convention, its own digits. data/peers.json holds what the packages returned."""

import json
import math

import numpy as np
import pytest
from harness import DATA, Job, close, estimates, read

import survsql
import survsql.compat.greenwood
from survsql.compat import survfm

PEERS = json.loads((DATA / "peers.json").read_text())


def split(name):
    rows = read(name)
    rows = rows.set_column(rows.column_names.index("status"), "status", [rows["status"].to_numpy() > 0])
    is_train = np.arange(len(rows)) % 3 > 0
    return rows.filter(is_train), rows.filter(~is_train)


@pytest.mark.filterwarnings("ignore::survsql.NotEstimableWarning")
@pytest.mark.parametrize("name", PEERS)
def test_survfm(name):
    theirs, (train, test) = PEERS[name], split(name)
    outcomes = [rows[column].to_numpy() for rows in (train, test) for column in ("time", "status")]
    for tau, fields in zip(theirs["times"], theirs["rmst"], strict=True):
        ours = survfm.ipcw_rmst_rmse(*outcomes, test[f"rmst_{tau}"].to_numpy(), tau)
        assert list(ours) == list(fields) and len(ours) == 14
        assert ours == pytest.approx(fields, rel=1e-9, abs=1e-9, nan_ok=True)
    if theirs["uno_from_rmst"] is not None:
        predicted = test[f"rmst_{theirs['times'][1]}"].to_numpy()
        assert survfm.uno_c_from_predicted_rmst(*outcomes, predicted) == close(theirs["uno_from_rmst"])


def test_the_peers_answered_on_tied_and_on_untied_times():
    for name in ("uno_from_rmst", "brier", "auc"):
        answered = {data for data, found in PEERS.items() if found[name] is not None}
        assert any("continuous" in data for data in answered) and any("continuous" not in data for data in answered)


@pytest.mark.on("duckdb")
@pytest.mark.through("sql", "ibis", "numpy")
@pytest.mark.parametrize("name", ["continuous", "tied_times", "tied_risk"])
def test_conventions_in_every_interface(run, name):
    theirs, (train, test) = PEERS[name], split(name)
    times, sksurv = theirs["times"], {"train": train, "convention": "sksurv"}
    curve = [f"cif1_{t}" for t in times]
    jobs = {
        "uno": Job("concordance_index_ipcw", test, ["risk"], times[1:2], sksurv),
        "brier": Job("brier_score_incidence", test, curve, times, sksurv),
        "auc": Job("time_dependent_auc", test, curve, times, sksurv),
        "greenwood": Job(
            "brier_score_incidence",
            read(name),
            [f"cif1_{t}" for t in times],
            times,
            {"cause": 1, "convention": "greenwood"},
        ),
    }
    for key, job in jobs.items():
        if theirs[key] is not None:
            assert estimates(run(job)) == close(np.atleast_1d(theirs[key]).tolist()), key
    job = Job("ipcw_rmst_rmse", test, [f"rmst_{times[1]}"], times[1:2], {"train": train, "convention": "survfm"})
    assert estimates(run(job)) == [close(theirs["rmst"][1]["rmse"])]


@pytest.mark.parametrize(
    ("package", "brier"),
    [(survsql.compat.greenwood, [0.03293805, 0.05966165, 0.08981960]), (survsql, [0.03294065, 0.05966165, 0.08985094])],
    ids=["greenwood", "survsql"],
)
def test_the_marginal_model_of_mgus2(package, brier):
    patients, times = package.load_dataset("mgus2", backend="polars"), np.array([60, 120, 240])
    outcome = package.Outcome.first_event(endpoints={"pcm": ("ptime", "pstat"), "death": ("futime", "death")})
    fitted = package.AalenJohansen().fit(outcome, data=patients).to_frame(format="polars")
    assert fitted.columns == ["cause", "time", "n_risk", "estimate", "std_error", "conf_low", "conf_high"]
    curves = [fitted.filter(fitted["cause"] == cause) for cause in ("pcm", "death")]
    marginal = np.array([np.interp(times, curve["time"], curve["estimate"]) for curve in curves])
    everyone = np.broadcast_to(marginal, (1384, 2, 3))
    found = package.brier_score_incidence(outcome, incidence_prob=everyone[:, 0], times=times, cause=1, data=patients)
    assert found.round(8).tolist() == brier
    accuracy = package.accuracy_in_time(outcome, incidence_probs=everyone, times=times, data=patients)
    assert accuracy.round(8).tolist() == [0.63884786, 0.58021613, 0.83711747]


def test_the_plain_errors():
    assert survfm.rmse([1, 2, math.nan, 4], [2, 5, 1, math.inf]) == close(5**0.5)
    assert survfm.normalized_rmse([[1, 2]], [[2, 5]], 4) == close(5**0.5 / 4)
    assert survfm.predicted_rmst_to_risk([[1, 2.5]]).tolist() == [[-1, -2.5]]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: survfm.ipcw_rmst_rmse([1], [1], [1], [1], [1], 0), "tau must be a positive finite"),
        (lambda: survfm.ipcw_rmst_rmse([1], [1], [1], [1], [1], 1, support_threshold=math.nan), "support_threshold"),
        (lambda: survfm.ipcw_rmst_rmse([1, 2], [1], [1], [1], [1], 1), "train_time and train_event"),
        (lambda: survfm.ipcw_rmst_rmse([1], [1], [1], [1], [1, 2], 1), "same length"),
        (lambda: survfm.ipcw_rmst_rmse([1], [1], [], [], [], 1), "at least one observation"),
        (lambda: survfm.normalized_rmse([1], [1], math.inf), "tau must be a positive finite"),
        (lambda: survfm.rmse([math.nan], [1]), "No finite"),
    ],
)
def test_the_documented_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
