"""Tables for `survsql sql` without a source: only names, with types that follow from the options."""

import re
from collections.abc import Mapping
from typing import Any

import ibis
from ibis import Table

from survsql.facade.outcome import term_of
from survsql.inputs.labels import label_key

# Any type but a double makes the query cast the column, so it is right for whichever number it really is.
_NUMBER = "decimal(38, 9)"


def assumed_table(name: str, given: Mapping[str, Any]) -> Table:
    status = term_of(given["status"] or "status")
    labels = [
        label for label in (given["censored"], given["cause"], *given["causes"], *status.values) if label is not None
    ]
    label_type = "string" if any(isinstance(label_key(label), str) for label in labels) else "int64"
    types = dict.fromkeys((*given["by"], *given["censoring_by"], given["id"], given["model_column"]), "string")
    types |= dict.fromkeys((given[x] for x in ("time", "weight", "horizon_column")), _NUMBER)
    types |= dict.fromkeys((given["start"], given["stop"]), "timestamp")
    types |= dict.fromkeys((status.column, given["cause_column"]), label_type)
    if given["as_of"] and not given["as_of"][0].isdigit():
        types[given["as_of"]] = "timestamp"
    for text in (*given["incidence"], *given["survival"], *given["risk"], *given["rmst"]):
        is_list = re.search(r",[^:]*=", text)
        types[text.split("=", 1)[-1] if "=" in text else text.rpartition(":")[2]] = (
            f"array<{_NUMBER}>" if is_list else _NUMBER
        )
    *database, table = name.split(".")
    return ibis.table(
        {column: dtype for column, dtype in types.items() if column},
        name=table,
        **dict(zip(("database", "catalog"), reversed(database), strict=False)),
    )
