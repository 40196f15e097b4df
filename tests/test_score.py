"""`score` and `compare` give the metrics that are asked for, each as it is on its own."""

from dataclasses import replace

import pytest
from harness import assert_refused, close
from samples import CURVES, tied_job

pytestmark = pytest.mark.on("duckdb")


def keyed(rows):
    return {(row["model"], row["metric"], row["horizon"]): close([row["estimate"], row["std_error"]]) for row in rows}


@pytest.mark.parametrize("metrics", [["ipa", "time_dependent_auc"], ["concordance_index_incidence"]], ids=str)
@pytest.mark.parametrize("name", ["score", "compare"])
def test_only_the_metrics_that_are_named(run, name, metrics):
    job = tied_job(name, 1, [50])
    expected = keyed(row for row in run(job) if row["metric"] in metrics)
    found = run(job.given(metrics=metrics))
    assert {key: [row["estimate"], row["std_error"]] for key, row in zip(keyed(found), found, strict=True)} == expected


@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("metric", ["concordance_index", "concordance_index_ipcw"])
def test_a_metric_of_one_event_beside_the_others(run, metric):
    job = tied_job("score", 2, [50], metrics=[metric, "ipa"])
    assert_refused(run(job), "several causes")
    job = job.on(status=job.rows["status"].to_numpy() > 0)
    (found,) = (x for x in run(job) if (x["model"], x["metric"], x["horizon"]) == ("a", metric, job.horizons[0]))
    (alone,) = run(
        replace(job, metric=metric, columns=CURVES["a"][:1], options={"conf_level": 0.95}, horizons=job.horizons[:1])
    )
    assert [found["estimate"], found["std_error"]] == close([alone["estimate"], alone["std_error"]])


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        (["ipa", "auc"], "time_dependent_auc"),
        (["accuracy_in_time"], "other inputs"),
        (["brier_score"], "survival=True"),
    ],
    ids=["unknown", "needs every cause", "needs survival"],
)
def test_a_metric_that_these_inputs_do_not_define_is_refused(run, metrics, said):
    assert_refused(run(tied_job("score", 1, [20], metrics=metrics)), said)


def test_an_integral_of_one_horizon_is_left_out_unless_it_is_named(run):
    job = replace(tied_job("score", 1, [30], conf_level=None), columns={"a": ["a0"]}, horizons=[4.0])
    assert len(run(job)) == 8
    assert_refused(run(job.given(metrics=["integrated_brier_score_incidence"])), "two horizons")
