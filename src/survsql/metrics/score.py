"""Several metrics for several models at once."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

lazy from ibis import Table

from survsql.declaration import table
lazy from survsql.inputs.cohort import Cohort
lazy from survsql.inputs.curves import Models
lazy from survsql.results.calls import curves_for
lazy from survsql.results.estimates import estimates_table
lazy from survsql.results.several import requested, under_marginal_model


@table("The standard metrics, with intervals", takes="models")
def score(
    cohort: Cohort,
    models: Models,
    *,
    cause: Any = None,
    conf_level: float | None = 0.95,
    metrics: Sequence[str] | None = None,
) -> Table:
    """The `metrics` of each model, and of the marginal one, which predicts the group's Aalen-Johansen estimate.

    Left out, they are the Brier score, IPA, AUC, Wolbers' C and, with several horizons, the integrated Brier score.
    """
    target, predictions = curves_for(cohort, models, cause)
    target, requests, checks = requested(cohort, target, metrics)
    marginal = [replace(each, estimate=under_marginal_model(cohort, each), is_marginal=True) for each in requests]
    return estimates_table(cohort, target, predictions, requests + marginal, conf_level, checks=checks)
