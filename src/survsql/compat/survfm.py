"""`survsql.compat.survfm` stands in for `survfm.metrics`, and prints its digits."""

from survsql.compat._preset import preset
from survsql.facade import rmst
from survsql.facade.rmst import normalized_rmse, predicted_rmst_to_risk, rmse

__all__ = ["ipcw_rmst_rmse", "normalized_rmse", "predicted_rmst_to_risk", "rmse", "uno_c_from_predicted_rmst"]

ipcw_rmst_rmse = preset(rmst.ipcw_rmst_rmse, convention="survfm")
uno_c_from_predicted_rmst = preset(rmst.uno_c_from_predicted_rmst, convention="sksurv")
