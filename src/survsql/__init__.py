"""Score survival and competing-risks predictions inside the database that holds them."""

import importlib
from typing import TYPE_CHECKING, Any

from survsql.errors import FormulaError, InputError, NotEstimableWarning, SurvsqlWarning

if TYPE_CHECKING:
    pass

_HOMES = {"Cohort": "inputs.cohort", "Curves": "inputs.curves", "to_sql": "engine.sql"}


def __getattr__(name: str) -> Any:
    if name == "lazy":
        return importlib.import_module("survsql.lazy")
    return getattr(importlib.import_module(f"survsql.{_HOMES[name]}"), name)
