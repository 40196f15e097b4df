"""What `make bench` runs."""

from dataclasses import dataclass, field

from survsql.catalogue import METRICS

MILLION = 1_000_000
IN_PROCESS = ("numpy", "ibis", "sql")


@dataclass(frozen=True)
class Job:
    title: str
    metrics: tuple[str, ...]
    # A function of peers.py.
    peer: str | None = None
    # The least ratio of the peer's time to ours, on days and on continuous times. A macro's is half.
    target: tuple[float | None, float | None] = (None, None)
    n: int = MILLION
    horizons: int = 20
    times: tuple[str, ...] = ("days", "continuous")
    interfaces: tuple[str, ...] = IN_PROCESS
    options: dict = field(default_factory=dict)
    # Fewer rows, for a peer that takes quadratic time. Its values are then not compared.
    peer_n: int | None = None
    # How far values may differ. Ties are handled differently, so days count only with `agrees_on_ties`.
    tolerance: float = 1e-9
    agrees_on_ties: bool = False
    is_first_call: bool = False


BRIER, UNO = ("brier_score_incidence",), ("concordance_index_ipcw",)
WITH_ERRORS = {"options": {"conf_level": 0.95}, "interfaces": ("ibis", "sql")}
THREE = ["brier_score_incidence", "ipa", "time_dependent_auc"]
# R's values here are the model's Brier scores, which come first in ours if the model's name does.
BRIER_AGREES = {"agrees_on_ties": True, "tolerance": 1e-6}
# hazardous interpolates G between its steps.
HAZARDOUS = {"tolerance": 1e-3}

JOBS = [
    Job("Brier", BRIER, "hazardous_brier", (5, 4), interfaces=(*IN_PROCESS, "cli"), **HAZARDOUS),
    Job("One-event Brier", ("brier_score",), "survival_brier", (2, 2), tolerance=1e-6),
    Job("Accuracy", ("accuracy_in_time",), "hazardous_accuracy", (3, 3), agrees_on_ties=True),
    Job("RMST error", ("ipcw_rmst_rmse",), "survfm_rmst", (10, None), times=("days",), peer_n=1000),
    Job("AUC", ("time_dependent_auc",), "comprisk_auc", (1.5, 1.5), tolerance=1e-6),
    Job("Uno's C", UNO, "survival_uno", (1, 0.7), interfaces=(*IN_PROCESS, "cli"), tolerance=1e-6),
    Job("Uno's C, large", UNO, "sksurv_uno", (1, 1), times=("days",), interfaces=("numpy",), peer_n=50_000),
    Job("Harrell's C", ("concordance_index",), "fast_cindex_harrell", (0.7, 0.5), agrees_on_ties=True),
    Job("Wolbers' C", ("concordance_index_incidence",), "hazardous_wolbers", (30, 30), n=100_000, **HAZARDOUS),
    Job("Uno's C with SE", UNO, "r_survival_uno", (1, 1), **WITH_ERRORS, tolerance=1e-6),
    Job(
        "Brier and AUC with SE",
        (*BRIER, "time_dependent_auc"),
        "r_riskregression",
        (3, 3),
        100_000,
        5,
        **WITH_ERRORS,
        agrees_on_ties=True,
        tolerance=1e-6,
    ),
    Job("`score`", ("score",), "r_five_metrics", (4, 3), horizons=5, interfaces=("ibis",), **BRIER_AGREES),
    Job(
        "`score`, three metrics",
        ("score",),
        "r_three_metrics",
        (10, None),
        horizons=5,
        times=("days",),
        interfaces=("ibis", "sql"),
        options={"metrics": THREE},
        **BRIER_AGREES,
    ),
    Job(
        "`compare`, two models",
        ("compare",),
        horizons=5,
        times=("days",),
        interfaces=("ibis",),
        options={"reference": "a"},
    ),
    Job("`score`, many horizons", ("score",), n=10_000, horizons=120, times=("days",)),
    Job("Small Brier", BRIER, "hazardous_brier", (0.7, 0.7), n=1000, tolerance=1e-2),
    Job("Small Brier", BRIER, "greenwood_brier", n=1000, times=("continuous",), interfaces=("numpy",)),
    Job(
        "First call",
        BRIER,
        "hazardous_first_call",
        (1, 1),
        n=1000,
        times=("days",),
        interfaces=("numpy",),
        is_first_call=True,
    ),
    Job("Brier, one horizon", BRIER, "hazardous_brier", horizons=1, times=("days",), **HAZARDOUS),
    Job("Brier, many horizons", BRIER, "hazardous_brier", n=100_000, horizons=200, times=("days",), **HAZARDOUS),
    Job(
        "Integrated Brier",
        ("integrated_brier_score_incidence",),
        "hazardous_integrated_brier",
        times=("days",),
        **HAZARDOUS,
    ),
    Job("Calibration", ("calibration",), "comprisk_calibration", n=100_000, horizons=5, times=("days",)),
]
JOBS += [
    Job(f"`{name}`", (name,), n=100_000, horizons=5, times=("days",))
    for name in METRICS
    if not any(name in job.metrics for job in JOBS)
]
