"""On an exactly enumerated population, censoring must make no difference: each estimate is the true value.

Every combination of risk class, outcome and censoring time is one row, weighted by its probability. The truth is a
plain mean over the same population without censoring. Censoring depends on the class, which is a stratum.
"""

import itertools

import numpy as np
import pyarrow as pa
import pytest
from harness import Job, close

PERIODS = 12
HORIZONS = [3, 6, 11, 12]
# For each class: its share, its hazards of the two causes, and its hazard of censoring.
CLASSES = [(0.5, 0.02, 0.05, 0.03), (0.3, 0.08, 0.02, 0.10), (0.2, 0.15, 0.10, 0.06)]


def outcomes():
    for k, (share, first, second, _) in enumerate(CLASSES):
        free = 1 - first - second
        for time, (cause, hazard) in itertools.product(range(1, PERIODS + 1), enumerate((first, second), 1)):
            yield k, time, cause, share * free ** (time - 1) * hazard
        yield k, PERIODS + 1, 0, share * free**PERIODS


CLASS, TIME, CAUSE, MASS = map(np.array, zip(*outcomes(), strict=True))


def predicted(t, cause=1):
    return np.array([0.9 * (1 - np.exp(-each[cause] * 1.5 * t)) for each in CLASSES])


def observed():
    """Everyone left is censored at the last period."""
    rows = []
    for (k, time, cause, mass), lost in itertools.product(outcomes(), range(1, PERIODS + 1)):
        hazard = CLASSES[k][3]
        chance = (1 - hazard) ** (lost - 1) * (hazard if lost < PERIODS else 1)
        row = {"class": k, "time": min(time, lost), "status": cause * (time <= lost), "mass": mass * chance}
        rows.append(row | {f"p{c}_{t}": predicted(t, c)[k] for c in (1, 2) for t in HORIZONS} | {"rmst": 9.0 - 2 * k})
    return pa.Table.from_pylist(rows)


def job(metric, cause=1, **options):
    columns = [f"p{cause}_{t}" for t in HORIZONS]
    return Job(metric, observed(), columns, HORIZONS, {"weight": "mass", "censoring_by": "class", "cause": 1} | options)


def is_case(t):
    return (CAUSE == 1) & (t >= TIME)


def ordered(t, comparable):
    p, pairs = predicted(t)[CLASS], np.outer(MASS * is_case(t), MASS) * comparable
    return (pairs * (np.sign(p[:, None] - p) + 1) / 2).sum() / pairs.sum()


def brier(t, p=None):
    return MASS @ (is_case(t) - (predicted(t)[CLASS] if p is None else p)) ** 2


TRUTH = {
    "brier_score_incidence": brier,
    "ipa": lambda t: 1 - brier(t) / brier(t, MASS @ is_case(t)),
    "time_dependent_auc": lambda t: ordered(t, ~is_case(t)),
    "concordance_index_incidence": lambda t: ordered(t, (TIME[:, None] < TIME) | (CAUSE == 2)),
    "integrated_brier_score_incidence": lambda _: np.trapezoid(list(map(brier, HORIZONS)), HORIZONS) / 9,
}

pytestmark = [pytest.mark.on("duckdb"), pytest.mark.through("sql", "ibis")]


def test_the_standard_metrics(run):
    rows = [row for row in run(job("score", conf_level=None)) if row["model"] == "model"]
    assert len(rows) == 17
    assert [row["estimate"] for row in rows] == close([TRUTH[row["metric"]](row["horizon"]) for row in rows])


def test_thresholds(run):
    for row in run(job("threshold_metrics", thresholds=[0.25])):
        case, flagged = is_case(row["horizon"]), predicted(row["horizon"])[CLASS] >= 0.25
        assert row["sensitivity"] == close(MASS @ (case & flagged) / (MASS @ case))
        assert row["specificity"] == close(MASS @ (~case & ~flagged) / (MASS @ ~case))
        assert row["net_benefit"] == close(MASS @ (case & flagged) - MASS @ (~case & flagged) / 3)


def test_calibration(run):
    for row in run(job("calibration", bins=1, conf_level=None)):
        assert row["estimate"] == close(MASS @ is_case(row["horizon"]))
        assert row["predicted"] == close(MASS @ predicted(row["horizon"])[CLASS])


def test_weighted_accuracy(run):
    options = {"weight": "mass", "censoring_by": "class", "weighted": True}
    by_cause = {cause: job("", cause).columns for cause in (1, 2)}
    for row in run(Job("accuracy_in_time", observed(), by_cause, HORIZONS, options)):
        first, second = (predicted(row["horizon"], cause) for cause in (1, 2))
        likeliest = np.argmax([1 - first - second, first, second], axis=0)[CLASS]
        assert row["estimate"] == close(MASS @ (likeliest == CAUSE * (row["horizon"] >= TIME)))


@pytest.mark.parametrize("tau", [6, 12])
def test_rmst_error(run, tau):
    asked = Job("ipcw_rmst_rmse", observed(), ["rmst"], [tau], {"weight": "mass", "censoring_by": "class"})
    (row,) = run(asked.on(status=asked.rows["status"].to_numpy() > 0))
    assert row["estimate"] == close(np.sqrt(MASS @ (np.minimum(TIME, tau) - (9 - 2 * CLASS)) ** 2))
