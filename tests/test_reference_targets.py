"""Every value in data/targets.csv, which come from R and other independent implementations, holds to 1e-9."""

import csv
from collections import defaultdict
from dataclasses import replace

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from harness import DATA, Job, close, read

from survsql.catalogue import METRICS

with open(DATA / "targets.csv") as file:
    TARGETS = list(csv.DictReader(file))

FUNCTIONS = {
    "brier": "brier_score_incidence",
    "integrated_brier": "integrated_brier_score_incidence",
    "ipa": "ipa",
    "auc": "time_dependent_auc",
    "cif_c": "concordance_index_incidence",
    "harrell_c": "concordance_index",
    "uno_c": "concordance_index_ipcw",
    "accuracy": "accuracy_in_time",
    "rmst_rmse": "ipcw_rmst_rmse",
    "incidence": "aalen_johansen",
    "calibration_observed": "calibration",
}
IN_SCORE = ("brier", "integrated_brier", "ipa", "auc", "cif_c")
FIELDS = {"": "estimate", "_se": "std_error", "_p": "p_value"}


def split(target):
    """The metric's short name, and the result column that the target is for."""
    suffix = next((end for end in ("_se", "_p") if target["metric"].endswith(end)), "")
    return target["metric"].removesuffix(suffix), FIELDS[suffix]


def job_for(dataset, cause, function, variant):
    rows, options = read(dataset), {}
    times = [int(name[5:]) for name in rows.column_names if name.startswith("rmst_")]
    n_causes = pc.max(rows["status"]).as_py()
    if cause == "any":
        rows = rows.set_column(rows.column_names.index("status"), "status", pc.greater(rows["status"], 0))
    if dataset == "case_weights":
        options["weight"] = "weight"
    if dataset == "train_test":
        options["train"], rows = (rows.filter(pc.equal(rows["split"], part)) for part in ("train", "test"))

    def curve(cause, model="a"):
        return [f"cif{cause}_{time}{'_b' * (model == 'b')}" for time in times]

    if "cause" in METRICS[function].options and cause != "any":
        options["cause"] = int(cause)
    if function in ("score", "compare"):
        options |= {"reference": variant} if function == "compare" else {}
        return Job(function, rows, {model: curve(cause, model) for model in "ab"}, times, options)
    if function == "accuracy_in_time":
        return Job(function, rows, {k: curve(k) for k in range(1, n_causes + 1)}, times, options)
    options["conf_level"] = 0.95
    if function == "aalen_johansen":
        return Job(function, rows, None, times, options)
    model, tau = variant
    if model == "b-a":
        options |= {"reference": "a", "ipcw": function == "concordance_index_ipcw"}
        return Job("compare_concordance", rows, {"a": ["risk"], "b": ["risk_b"]}, [int(tau)] if tau else None, options)
    if METRICS[function].takes in ("score", "value_at_tau"):
        column = {"ipcw_rmst_rmse": f"rmst_{tau}", "concordance_index_incidence": f"cif{cause}_{tau}"}.get(
            function, "risk"
        )
        return Job(function, rows, [column + "_b" * (model == "b")], [int(tau)] if tau else None, options)
    return Job(function, rows, curve(cause, model), times, options | ({"bins": 5} if function == "calibration" else {}))


def with_plain_names(job):
    """Jobs that differ only in their columns' names then share one compiled query."""
    listed = job.columns.values() if isinstance(job.columns, dict) else [job.columns or []]
    names = {name: f"p{j}" for j, name in enumerate(name for columns in listed for name in columns)}
    kept = {name: name for name in ("time", "status", "weight") if name in job.rows.column_names}

    def renamed(rows):
        return pa.table({new: rows[old] for old, new in (kept | names).items()})

    options = {name: renamed(value) if name == "train" else value for name, value in job.options.items()}
    columns = job.columns and job.each(lambda columns: [names[name] for name in columns])
    return replace(job, rows=renamed(job.rows), columns=columns, options=options)


def plan():
    """The targets that each job answers. Those of one model are asked of the metric itself, and of `score`."""
    jobs = defaultdict(list)
    for target in TARGETS:
        short, _ = split(target)
        function, model, (dataset, cause) = (FUNCTIONS[short], target["model"], (target["dataset"], target["cause"]))
        if short in IN_SCORE:
            minuend, _, reference = model.partition("-")
            jobs[dataset, cause, "compare" if reference else "score", reference].append(target | {"model": minuend})
        if short in ("accuracy", "incidence"):
            jobs[dataset, cause, function, None].append(target | {"model": None})
        elif model in ("a", "b") or short not in IN_SCORE:
            tau = target["horizon"] if METRICS[function].takes in ("score", "value_at_tau") else None
            jobs[dataset, cause, function, (model, tau)].append(target | {"model": None})
    return jobs


JOBS = plan()
# For the interfaces and engines on which a query takes seconds.
SAMPLE = [
    *(key for key in JOBS if key[:2] == ("three_causes", "2") and key[3] in (None, "a", ("a", None), ("a", "5"))),
    *(key for key in JOBS if key[:2] == ("tied_times", "1") and key[3] in (("a", "6"), ("b-a", "6"))),
    ("tied_risk", "", "accuracy_in_time", None),
    ("case_weights", "1", "score", ""),
]


def name(key):
    return "-".join(str(part) for part in (*key[:3], *(key[3] if isinstance(key[3], tuple) else [key[3]])) if part)


def check(rows, targets):
    for target in targets:
        short, column = split(target)
        wanted = {"horizon": float(target["horizon"]) if target["horizon"] else None}
        wanted |= {"model": target["model"], "metric": FUNCTIONS[short]} if target["model"] else {}
        wanted |= {"bin": int(target["bin"])} if target["bin"] else {}
        (row,) = (row for row in rows if all(row[name] == value for name, value in wanted.items()))
        assert row[column] == close(float(target["value"])), target


def test_every_target_is_asked_for():
    asked = {
        tuple(target[name] for name in target if name != "model") for targets in JOBS.values() for target in targets
    }
    assert asked == {tuple(target[name] for name in target if name != "model") for target in TARGETS}


def is_a_second_asking(key):
    """`score` answers these too. Brier and AUC have forms of their own outside it, so they don't count."""
    return key[2] in ("integrated_brier_score_incidence", "ipa", "concordance_index_incidence") or (
        key[2] in ("brier_score_incidence", "time_dependent_auc") and key[3][0] == "b"
    )


# In this order, jobs that share a compiled query are neighbours.
IN_ORDER = sorted(JOBS, key=lambda key: (key[2], key[1]))
FIRST_ASKINGS = [key for key in IN_ORDER if not is_a_second_asking(key)]


def estimates_of(key):
    return [target for target in JOBS[key] if split(target)[1] == "estimate"]


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("key", FIRST_ASKINGS, ids=name)
def test_targets(run, key):
    check(run(with_plain_names(job_for(*key))), JOBS[key])


@pytest.mark.through("numpy")
@pytest.mark.parametrize("key", list(filter(estimates_of, FIRST_ASKINGS)), ids=name)
def test_estimates_through_numpy(run, key):
    job = job_for(*key)
    check(run(job.given(conf_level=None) if "conf_level" in METRICS[job.metric].options else job), estimates_of(key))


@pytest.mark.through("sql")
@pytest.mark.parametrize("key", list(filter(is_a_second_asking, IN_ORDER)), ids=name)
def test_targets_outside_score(run, key):
    check(run(job_for(*key)), JOBS[key])


@pytest.mark.through("to_sql", "cli")
@pytest.mark.parametrize("key", SAMPLE, ids=name)
def test_a_sample_of_every_metric(run, key):
    check(run(job_for(*key)), JOBS[key])
