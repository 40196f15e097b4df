"""Tables for `survsql sql` without a source: only names, with types that follow from the options."""

from collections.abc import Mapping
from typing import Any

import ibis
from ibis import Table

from survsql.cli.roles import Part, roles_in
from survsql.facade.outcome import term_of
from survsql.inputs.labels import label_key

# Any type but a double makes the query cast the column, so it is right for whichever number it really is.
_NUMBER = "decimal(38, 9)"


def assumed_table(name: str, part: Part, given: Mapping[str, Any]) -> Table:
    status = term_of(given["status"] or "status")
    labels = [label for label in (*given["censored"], given["cause"], *given["causes"], *status.values) if label]
    label = "string" if any(isinstance(label_key(label), str) for label in labels) else "int64"
    types = {"key": "string", "label": label, "date": "timestamp", "number": _NUMBER, "list": f"array<{_NUMBER}>"}
    roles = roles_in(part, {**given, "status": status.column})
    *database, table = name.split(".")
    return ibis.table(
        {column: types[role] for column, role in roles.items()},
        name=table,
        **dict(zip(("database", "catalog"), reversed(database), strict=False)),
    )
