"""Which columns the options name, and what each is for. A file or a bare table name has no other source of types."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from survsql.errors import FormulaError
from survsql.facade.outcome import term_of

type Role = Literal["key", "label", "date", "number", "list"]
# The option that names a table: SOURCE, --train or --predictions.
type Part = Literal["source", "train", "predictions"]

_CURVE = re.compile(r"(?:(?P<name>.+?):)?(?P<horizons>[^=:]+)=(?P<column>.+)", re.DOTALL)


def split_curve(text: str, *, is_long: bool) -> tuple[str | None, str | None, str]:
    """The model, the horizons and the column of `[MODEL:]HORIZON=COLUMN`, or of `[MODEL:]COLUMN`."""
    if not is_long and (match := _CURVE.fullmatch(text)):
        return match["name"], match["horizons"], match["column"]
    name, _, column = text.rpartition(":")
    return name or None, None, column


def roles_in(part: Part, given: Mapping[str, Any]) -> dict[str, Role]:
    """A column with several roles gets the last of them here."""
    named: list[tuple[str | None, Role]] = [(given["id"], "key")]
    if part != "predictions":
        as_of = given["as_of"] if given["as_of"] and not given["as_of"][0].isdigit() else None
        named += [(name, "key") for name in (*given["by"], *given["censoring_by"])]
        named += [(name, "label") for name in status_names(given["status"])]
        named += [(name, "date") for name in (given["start"], given["stop"], as_of)]
        named += [(given["time"], "number"), (given["weight"], "number")]
    if part == ("predictions" if given["predictions"] else "source"):
        named += [(given["model_column"], "key"), (given["cause_column"], "label"), (given["horizon_column"], "number")]
        for option in ("incidence", "survival", "risk", "rmst"):
            is_long = option in ("risk", "rmst") or bool(given["horizon_column"])
            for _, horizons, column in (split_curve(text, is_long=is_long) for text in given.get(option, ())):
                named.append((column, "list" if "," in (horizons or "") else "number"))
    return {name: role for name, role in named if name}


def status_names(text: str | None) -> list[str]:
    """`a == 1` is a comparison on the column `a`, unless a column has that whole name."""
    try:
        return [] if text is None else list(dict.fromkeys([text, term_of(text).column]))
    except FormulaError:
        return [str(text)]
