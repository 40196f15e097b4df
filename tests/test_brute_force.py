"""Every metric equals its brute-force version on tiny, heavily tied and degenerate tables."""

import warnings
from dataclasses import replace

import pytest
from oracle import assert_is_brute_force
from samples import tied_job

from survsql.catalogue import METRICS

SIZES = [40, 30, 1, 2, 3, 5, 8, 13, 21, 4, 6, 9, 12, 2, 7, 25]
OPTIONS = {
    "whole": {"conf_level": None},
    "weighted_strata": {"by": "group", "weight": "w", "censoring_by": "stratum", "conf_level": 0.9},
    "trained": {"by": "group", "weight": "w", "censoring_by": "stratum", "train": True, "conf_level": 0.9},
}


@pytest.fixture(autouse=True)
def _no_numpy_warnings():
    """The brute force must not get there by way of a NaN."""
    with warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        yield


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("options", OPTIONS)
@pytest.mark.parametrize("name", METRICS)
def test_every_metric(run, name, options):
    given = OPTIONS[options]
    job = tied_job(name, len(name), SIZES if "by" in given else [60], **given)
    assert assert_is_brute_force(run(job), job) > 0


@pytest.mark.through("numpy")
@pytest.mark.parametrize("name", METRICS)
def test_arrays_with_weights_and_train(run, name):
    job = tied_job(name, 3, [40, 9, 3], by="group", weight="w", train=True, conf_level=None)
    assert assert_is_brute_force(run(job), job, groups=[None, "g1"]) > 0


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("options", ["weighted_strata", "trained"])
def test_weighted_accuracy(run, options):
    job = tied_job("accuracy_in_time", 5, SIZES, weighted=True, **OPTIONS[options])
    assert assert_is_brute_force(run(job), job) > 0


@pytest.mark.on("duckdb", "postgres")
@pytest.mark.through("sql", "ibis")
@pytest.mark.parametrize("options", [{}, {"train": True}, {"censoring_by": "stratum", "train": True}], ids=str)
@pytest.mark.parametrize("name", ["concordance_index", "concordance_index_ipcw"])
def test_concordance_without_tau(run, name, options):
    job = replace(tied_job(name, 8, SIZES * 3, by="group", **options), horizons=None)
    assert assert_is_brute_force(run(job), job) > 0


@pytest.mark.on("spark")
@pytest.mark.through("ibis")
@pytest.mark.parametrize(
    "name", ["integrated_brier_score_incidence", "concordance_index_incidence", "threshold_metrics"]
)
def test_every_option_at_once_on_spark(run, name):
    job = tied_job(name, 4, SIZES, **OPTIONS["trained"])
    assert assert_is_brute_force(run(job), job) > 0
