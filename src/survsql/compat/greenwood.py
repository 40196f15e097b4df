"""`import survsql.compat.greenwood as gw` prints greenwood's digits: its survivors weigh 1/G(t-)."""

from typing import Literal

from survsql import datasets
from survsql.compat._preset import preset
from survsql.facade import estimator, metrics
from survsql.facade.metrics import accuracy_in_time
from survsql.facade.outcome import Outcome
from survsql.facade.surv import Surv

__all__ = ["AalenJohansen", "Outcome", "Surv", "accuracy_in_time", "brier_score_incidence", "load_dataset"]

brier_score_incidence = preset(metrics.brier_score_incidence, convention="greenwood")
load_dataset = preset(datasets.load_dataset, backend="polars")


class AalenJohansen(estimator.AalenJohansen):
    """With greenwood's defaults: plain intervals, and Polars frames."""

    default_format = "polars"

    def __init__(self, *, conf_type: Literal["logit", "plain"] = "plain", conf_level: float = 0.95) -> None:
        super().__init__(conf_type=conf_type, conf_level=conf_level)
