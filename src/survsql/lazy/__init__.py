"""Metrics as ibis tables. Building one runs no query."""

from survsql.lazy.aalen_johansen import aalen_johansen
from survsql.lazy.accuracy import accuracy_in_time
from survsql.lazy.auc import time_dependent_auc
from survsql.lazy.brier import brier_score, brier_score_incidence
from survsql.lazy.calibration import calibration
from survsql.lazy.censoring import censoring_curve, ipcw_weights, weight_summary
from survsql.lazy.compare import compare, compare_concordance
from survsql.lazy.concordance import (
    concordance_index,
    concordance_index_incidence,
    concordance_index_ipcw,
    uno_c_from_predicted_rmst,
)
from survsql.lazy.integrated_brier import integrated_brier_score, integrated_brier_score_incidence
from survsql.lazy.ipa import ipa
from survsql.lazy.regression import normalized_rmse, predicted_rmst_to_risk, rmse
from survsql.lazy.rmst import ipcw_rmst_rmse
from survsql.lazy.score import score
from survsql.lazy.thresholds import threshold_metrics

__all__ = [
    "aalen_johansen",
    "accuracy_in_time",
    "brier_score",
    "brier_score_incidence",
    "calibration",
    "censoring_curve",
    "compare",
    "compare_concordance",
    "concordance_index",
    "concordance_index_incidence",
    "concordance_index_ipcw",
    "integrated_brier_score",
    "integrated_brier_score_incidence",
    "ipa",
    "ipcw_rmst_rmse",
    "ipcw_weights",
    "normalized_rmse",
    "predicted_rmst_to_risk",
    "rmse",
    "score",
    "threshold_metrics",
    "time_dependent_auc",
    "uno_c_from_predicted_rmst",
    "weight_summary",
]
