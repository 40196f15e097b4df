"""Write peers.json: what survfm, scikit-survival and greenwood return on the data sets here."""

import json
from pathlib import Path

import greenwood
import numpy as np
import pandas as pd
from sksurv import metrics
from sksurv.util import Surv
from survfm import metrics as survfm

HERE = Path(__file__).parent


def attempt(function, *arguments, **options):
    """None where the package refuses."""
    try:
        return function(*arguments, **options)
    except ValueError:
        return None


def values(name):
    rows = pd.read_csv(HERE / f"{name}.csv", float_precision="round_trip")
    times = [int(column[5:]) for column in rows if column.startswith("rmst_")]
    train, test = rows[rows.index % 3 > 0], rows[rows.index % 3 == 0]
    halves = (train.time, train.status > 0, test.time, test.status > 0)
    y_train, y_test = Surv.from_arrays(halves[1], halves[0]), Surv.from_arrays(halves[3], halves[2])
    incidence = test[[f"cif1_{t}" for t in times]].to_numpy()
    brier = attempt(metrics.brier_score, y_train, y_test, 1 - incidence, times)
    auc = attempt(metrics.cumulative_dynamic_auc, y_train, y_test, incidence, times)
    surv = greenwood.Surv(rows.time.to_numpy(), pd.Categorical(rows.status))
    return {
        "times": times,
        "rmst": [survfm.ipcw_rmst_rmse(*halves, test[f"rmst_{t}"], t) for t in times],
        "uno_from_rmst": attempt(survfm.uno_c_from_predicted_rmst, *halves, test[f"rmst_{times[1]}"]),
        "uno": metrics.concordance_index_ipcw(y_train, y_test, test.risk, times[1])[0],
        "brier": brier and brier[1].tolist(),
        "auc": auc and auc[0].tolist(),
        "greenwood": greenwood.brier_score_incidence(
            surv, rows[[f"cif1_{t}" for t in times]].to_numpy(), np.array(times), cause=1
        ).tolist(),
    }


found = {
    name: values(name)
    for name in ("continuous", "continuous_competing", "tied_times", "three_causes", "tied_risk", "mgus2")
}
(HERE / "peers.json").write_text(json.dumps(found, indent=1) + "\n")
