"""What must hold on any data."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from harness import close, estimates
from samples import HORIZONS, job_for, tied_job, tied_rows

from survsql.catalogue import METRICS

pytestmark = [pytest.mark.on("duckdb"), pytest.mark.through("sql")]
SCALAR = [name for name, metric in METRICS.items() if metric.bounds or name == "score"]


@pytest.mark.parametrize("options", [{}, {"censoring_by": "stratum"}], ids=str)
@pytest.mark.parametrize("seed", range(3))
def test_weights_average_1_and_give_aalen_johansen(run, seed, options):
    rows = tied_rows(seed, [150])
    total, cases = defaultdict(float), defaultdict(float)
    for row in run(job_for("ipcw_weights", rows, weight="w", **options)):
        share = row["sampling_weight"] * row["weight"] / rows["w"].to_numpy().sum()
        total[row["horizon"]] += share
        cases[row["horizon"]] += share * (row["status"] == "1" and row["time"] <= row["horizon"])
    assert total == close(dict.fromkeys(HORIZONS, 1))
    observed = run(job_for("aalen_johansen", rows, weight="w", **options))
    assert cases == close({row["horizon"]: row["estimate"] for row in observed})


@pytest.mark.parametrize("name", SCALAR)
def test_row_order_time_unit_repeats_and_groups(run, name):
    job = tied_job(name, 7, [50, 40], conf_level=None)
    rng, n = np.random.default_rng(0), len(job.rows)
    first = replace(job, rows=job.rows[:50])
    alone = estimates(run(first))
    assert None not in alone

    grouped = run(replace(job, rows=job.rows.take(rng.permutation(n))).given(by="group"))
    assert estimates(row for row in grouped if row["group"] is None) == close(alone)

    unit = 30.4375
    scaled = replace(first.on(time=first.rows["time"].to_numpy() * unit), horizons=[t * unit for t in job.horizons])
    if name == "ipcw_rmst_rmse":
        scaled, alone = scaled.on(a0=first.rows["a0"].to_numpy() * unit), [alone[0] * unit]
    assert estimates(run(scaled)) == close(alone)

    copies = rng.integers(0, 4, n)
    repeated = replace(job, rows=job.rows.take(np.repeat(np.arange(n), copies)))
    assert estimates(run(job.on(w=copies).given(weight="w"))) == close(estimates(run(repeated)))


@pytest.mark.parametrize("name", SCALAR)
def test_intervals_stay_in_range(run, name):
    rows = run(tied_job(name, 9, [3, 4, 5, 6, 8] * 6, by="group", conf_level=0.999))
    assert any(row["estimate"] is not None for row in rows)
    for row in rows:
        low, high = METRICS[row["metric"]].bounds
        if row["conf_low"] is not None:
            assert low <= row["conf_low"] <= row["estimate"] + 1e-12 <= row["conf_high"] + 2e-12 <= high + 2e-12


def test_an_estimate_survives_an_undefined_interval(run):
    job = job_for("time_dependent_auc", tied_rows(1, [40], causes=1), conf_level=0.95)
    perfect = -job.rows["time"].to_numpy()
    rows = run(job.on(a0=perfect, a1=perfect, a2=perfect))
    assert [(row["estimate"], row["conf_low"], row["problem"]) for row in rows] == [(close(1), None, None)] * 3
