"""Aalen-Johansen, in the style of an estimator that is fitted."""

from typing import Any, Literal, Self, Unpack

import pyarrow as pa
import pyarrow.compute as pc

from survsql.datasets import in_format
from survsql.errors import InputError
from survsql.facade.call import Call, Options
from survsql.inputs.labels import label_text
from survsql.metrics.aalen_johansen import incidence_table

_COLUMNS = ("cause", "time", "n_risk", "estimate", "std_error", "conf_low", "conf_high")


def _apply(cohort: Any, predictions: Any, horizons: Any, **options: Any) -> Any:
    return incidence_table(cohort, None, cause=None, extras=["n_risk"], **options)


class AalenJohansen:
    """The cumulative incidence of each cause. Intervals are normal on the "logit" or the "plain" scale."""

    default_format = "pyarrow"

    def __init__(self, *, conf_type: Literal["logit", "plain"] = "logit", conf_level: float = 0.95) -> None:
        if conf_type not in ("logit", "plain"):
            raise InputError(f"conf_type must be 'logit' or 'plain', not {conf_type!r}.")
        self.conf_type, self.conf_level = conf_type, conf_level
        self._table: pa.Table | None = None

    def fit(self, surv: Any, *, data: Any = None, by: Any = None, **options: Unpack[Options]) -> Self:
        call = Call(surv, data, options, by=by)
        table = call.table(_apply, scale=self.conf_type, conf_level=self.conf_level)
        groups = table.column_names[: table.column_names.index("model")]
        if call.outcome.causes:
            declared = pc.index_in(table["cause"], pa.array([label_text(cause) for cause in call.outcome.causes]))
            table = table.take(pc.sort_indices(declared))
        self._table = pa.table({name: table["horizon" if name == "time" else name] for name in (*groups, *_COLUMNS)})
        return self

    def to_frame(self, *, format: str | None = None) -> Any:
        """A row per cause and distinct time, censoring times included, as "pyarrow", "pandas" or "polars"."""
        if self._table is None:
            raise InputError("Call fit before to_frame.")
        return in_format(self._table, format or self.default_format)
