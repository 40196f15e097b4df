"""Seeded tables with heavy ties, and a job on them for every metric in the catalogue."""

import numpy as np
import pyarrow as pa
from harness import Job

from survsql.catalogue import METRICS

HORIZONS = [4.0, 1.0, 6.0]
CURVES = {model: [f"{model}{j}" for j in range(len(HORIZONS))] for model in "ab"}


def is_for_one_event(name):
    return METRICS[name].takes in ("score", "scores") or "rmst" in name


def tied_rows(seed, sizes, *, causes=2):
    """A group of each size. One in three groups has only some of the statuses, and the first is the NULL group."""
    rng = np.random.default_rng(seed)
    n = sum(sizes)
    statuses = [
        rng.choice(rng.choice(causes + 1, 2) if k % 3 == 2 else causes + 1, size) for k, size in enumerate(sizes)
    ]
    return pa.table(
        {
            "id": np.arange(n),
            "group": pa.array(
                [f"g{k}" if k else None for k, size in enumerate(sizes) for _ in range(size)], pa.string()
            ),
            "stratum": rng.integers(0, 2, n),
            "time": rng.integers(0, 9, n).astype(float),
            "status": np.concatenate(statuses).astype(float),
            "w": rng.choice([0, 0.5, 1, 1, 2.25, 3], n),
            **{name: rng.integers(0, 9, n) / 8 for names in CURVES.values() for name in names},
        }
    )


def job_for(name, rows, **options):
    metric = METRICS[name]
    own = {"cause": 1, "bins": 3, "thresholds": [0.0, 0.3, 0.5], "reference": "a"}
    options = {key: value for key, value in own.items() if key in metric.options} | options
    if "conf_level" not in metric.options:
        options.pop("conf_level", None)
    if name == "ipcw_weights":
        options.setdefault("id", "id")
    job = Job(name, rows, None, None if metric.takes == "nothing" else HORIZONS, options)
    if not metric.takes_predictions:
        return job
    width = 1 if job.has_tau else len(HORIZONS)
    models = {model: columns[:width] for model, columns in CURVES.items()}
    by_cause = dict(enumerate(models.values(), 1))
    columns = {"models": models, "scores": models, "causes": by_cause}.get(metric.takes, models["a"])
    return Job(name, rows, columns, HORIZONS[:width], options)


def tied_job(name, seed, sizes, **options):
    causes = 1 if is_for_one_event(name) or METRICS[name].takes == "survival" else 2
    if options.get("train"):
        options["train"] = tied_rows(seed + 1, [size + 6 for size in sizes[:-1] or sizes], causes=causes)
    return job_for(name, tied_rows(seed, sizes, causes=causes), **options)


TEN = pa.table(
    {
        "time": [2, 4, 5, 7, 9, 11, 14, 16, 20, 24],
        "status": [1, 0, 1, 1, 0, 1, 0, 1, 0, 0],
        "p": [0.8, 0.3, 0.6, 0.7, 0.2, 0.4, 0.5, 0.3, 0.1, 0.2],
    }
)
DIED = TEN["status"].to_pylist()
# Of those ten rows, at the horizon 12.
TEN_BRIER = 0.133375


def ten_rows(status=DIED, **options):
    """Their Brier score as a job. An eleventh status belongs to one more row."""
    rows = pa.concat_tables([TEN, pa.table({"time": [3], "status": [0], "p": [0.9]})])[: len(status)]
    return Job("brier_score_incidence", rows, ["p"], [12], options).on(status=status)
