"""Each peer's call, on its own native layout. Converting the data to that layout is not timed."""

import json
import subprocess
import tempfile
from pathlib import Path

import numpy as np


def _frame(data):
    import pandas as pd

    return pd.DataFrame({"event": data.status, "duration": data.time})


def hazardous_brier(data):
    from hazardous.metrics import brier_score_incidence

    y, p = _frame(data), data.incidence()
    return lambda: brier_score_incidence(y, y, p, data.horizons, event_of_interest=1)


def hazardous_first_call(data):
    y, p = {"event": data.status, "duration": data.time}, data.incidence()

    def call():
        from hazardous.metrics import brier_score_incidence

        return brier_score_incidence(y, y, p, data.horizons, event_of_interest=1)

    return call


def hazardous_integrated_brier(data):
    from hazardous.metrics import integrated_brier_score_incidence

    y, p = _frame(data), data.incidence()
    return lambda: integrated_brier_score_incidence(y, y, p, data.horizons, event_of_interest=1)


def hazardous_accuracy(data):
    from hazardous.metrics import accuracy_in_time

    y, p = _frame(data), np.stack([data.survival(), data.incidence(1), data.incidence(2)], axis=1)
    return lambda: accuracy_in_time(y, p, data.horizons)[0]


def hazardous_wolbers(data):
    from hazardous.metrics import concordance_index_incidence

    y, p = _frame(data), data.incidence()
    return lambda: concordance_index_incidence(
        y, p, y_train=y, time_grid=data.horizons, taus=[data.tau], event_of_interest=1
    )


def greenwood_brier(data):
    import greenwood
    import pandas as pd

    surv, p = greenwood.Surv(data.time, pd.Categorical(data.status)), data.incidence()
    return lambda: greenwood.brier_score_incidence(surv, p, data.horizons, cause=1)


def survival_brier(data):
    from survival.validation import brier

    status, p = data.event.astype(np.int32), np.ascontiguousarray(1 - data.survival().T)
    return lambda: brier(data.time, status, data.horizons, p).brier


def survival_uno(data):
    from survival.validation import uno_c_index

    status, risk = data.event.astype(np.int32), data.risk
    return lambda: uno_c_index(data.time, status, risk, data.tau).c_index


def sksurv_uno(data):
    from sksurv.metrics import concordance_index_ipcw
    from sksurv.util import Surv

    y, risk = Surv.from_arrays(data.event, data.time), data.risk
    return lambda: concordance_index_ipcw(y, y, risk, data.tau)[0]


def fast_cindex_harrell(data):
    from fast_cindex import cindex

    # It takes a higher score for a longer time.
    status, risk = data.event.astype(np.int32), -data.risk
    cindex(data.time[:100], risk[:100], status[:100])  # Numba compiles on the first call.
    return lambda: cindex(data.time, risk, status)


def comprisk_auc(data):
    from comprisk import score_cr

    models = {"model": data.incidence()}
    return lambda: score_cr(models, data.time, data.status, data.horizons, metrics=["auc"]).auc["AUC"]


def comprisk_calibration(data):
    from comprisk import calibration_cr

    models = {"model": data.incidence()}
    return lambda: calibration_cr(models, data.time, data.status, data.horizons)["observed_freq"]


def survfm_rmst(data):
    from survfm.metrics import ipcw_rmst_rmse

    outcome, predicted = (data.time, data.event), data.rmst()
    return lambda: ipcw_rmst_rmse(*outcome, *outcome, predicted, data.tau)["rmse"]


def _in_r(data, job):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "columns")
        np.concatenate([data.time, data.status, data.risk, *data.incidence().T]).tofile(path)
        script = Path(__file__).with_name("peers.R")
        command = ["Rscript", script, job, path, str(len(data.time)), *map(repr, data.horizons.tolist())]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


def r_survival_uno(data):
    return _in_r(data, "uno")


def r_riskregression(data):
    return _in_r(data, "score")


def r_three_metrics(data):
    return _in_r(data, "three_metrics")


def r_five_metrics(data):
    return _in_r(data, "five_metrics")
