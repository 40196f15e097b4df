"""How often do 95% intervals cover the truth? Each replicate is a `by` group of one query.

The truth is the same metric on a large sample from which nobody is censored.
"""

import argparse
import sys
from collections import defaultdict

import numpy as np
import pyarrow as pa

from survsql import Cohort, Curves, lazy

SUBJECTS, TRUTH_SUBJECTS, BATCH = 1000, 2_000_000, 250
HORIZONS, TAU = (3, 6), 6
LOW, HIGH = 0.93, 0.97
DESIGNS = {"plain": {}, "weight": {"weight": "w"}, "train": {}, "censoring_by": {"censoring_by": "site"}}


def draw(rng, n, design, *, is_censored=True):
    """Whole-month times. G(6) is about 0.55, and 0.41 in the worse stratum."""
    site, x = rng.integers(0, 2, n), rng.normal(size=n)
    w = np.ones(n)
    if design == "weight":
        # Site 1 is half the population and a quarter of the sample.
        site = (rng.random(n) < 0.25).astype(int)
        w = np.where(site, 2, 2 / 3)
    rate = 0.06 * np.exp(0.7 * x + 0.5 * site)
    loss = np.where(site, 0.15, 0.05) if design == "censoring_by" else np.full(n, 0.1)
    exits = np.ceil([rng.exponential(1 / rate), rng.exponential(20, n)])
    lost = np.ceil(rng.exponential(1 / loss)) if is_censored else np.inf
    first = exits.min(axis=0)
    columns = {"time": np.minimum(first, lost), "status": (1 + exits.argmin(axis=0)) * (first <= lost)}
    for model, noise in (("a", 0.3), ("b", 0.9)):
        believed = rate * np.exp(noise * rng.normal(size=n))
        columns |= {f"{model}{t}": np.round(-np.expm1(-0.8 * believed * t), 4) for t in HORIZONS}
    columns |= {"rmst": TAU * (1 - 0.6 * columns["a6"]), "event": columns["status"] > 0}
    return pa.table({"replicate": np.arange(n) // SUBJECTS, "site": site, "w": w, **columns})


def results(rows, conf_level, **options):
    """Every metric that has an interval, by name."""
    competing, pooled = (Cohort(rows, time="time", status=s, censored=0, **options) for s in ("status", "event"))
    models = {model: Curves.wide({t: f"{model}{t}" for t in HORIZONS}) for model in "ab"}
    level = {"conf_level": conf_level}
    tables = [
        lazy.score(competing, {"a": models["a"]}, cause=1, **level),
        lazy.compare(competing, models, cause=1, reference="a", **level),
        lazy.concordance_index_ipcw(pooled, "a6", TAU, **level),
        lazy.compare_concordance(pooled, {"a": "a6", "b": "b6"}, TAU, reference="a", **level),
        lazy.ipcw_rmst_rmse(pooled, "rmst", TAU, **level),
        lazy.aalen_johansen(competing, HORIZONS, cause=1, **level),
        lazy.calibration(competing, Curves.wide({TAU: "a6"}), cause=1, bins=2, **level),
        lazy.concordance_index(pooled, "a6", TAU, **level),
    ]
    for table in tables:
        for row in table.to_pyarrow().to_pylist():
            name = row.get("metric") or f"calibration, bin {row['bin']}"
            if row["model"] != "marginal" or name == "aalen_johansen":
                at = f" at {row['horizon']:g}" if row["horizon"] else ""
                yield f"{name}{at}{', difference' * ('reference' in row)}", row


def truths(rng, design):
    """Calibration's bins are quantiles of the rows as sampled, so the large sample is drawn in the same way."""
    options = DESIGNS[design] if design == "weight" else {}
    rows = draw(rng, TRUTH_SUBJECTS, design, is_censored=False)
    truth = {name: row["estimate"] for name, row in results(rows, None, **options)}
    # Harrell's C depends on the censoring, so its target is its value on a large censored sample.
    cohort = Cohort(draw(rng, TRUTH_SUBJECTS, design), time="time", status="event", **options)
    harrell = lazy.concordance_index(cohort, "a6", TAU).to_pyarrow()["estimate"][0].as_py()
    return truth | {f"concordance_index at {TAU}": harrell}


def coverage(rng, design, replicates):
    truth, covered = truths(rng, design), defaultdict(list)
    for _ in range(replicates // BATCH):
        options = DESIGNS[design] | ({"train": draw(rng, BATCH * SUBJECTS, design)} if design == "train" else {})
        for name, row in results(draw(rng, BATCH * SUBJECTS, design), 0.95, by="replicate", **options):
            covered[name].append(row["conf_low"] <= truth[name] <= row["conf_high"])
    return {name: np.mean(found) for name, found in covered.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=1)
    given = parser.parse_args()
    rng = np.random.default_rng(given.seed)
    shares = [coverage(rng, design, given.replicates) for design in DESIGNS]
    print("| metric | " + " | ".join(DESIGNS) + " |\n|" + " --- |" * (1 + len(DESIGNS)))
    for name in shares[0]:
        print(f"| {name} | " + " | ".join(f"{100 * found[name]:.1f}" for found in shares) + " |")
    sys.exit(not all(LOW <= share <= HIGH for found in shares for share in found.values()))


if __name__ == "__main__":
    main()
