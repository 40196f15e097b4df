"""Write `sql/survsql.sql`: `python -m survsql.macros.generate sql/survsql.sql`."""

import sys
from pathlib import Path
from typing import Any

from ibis import Table
from ibis.expr.types import Value
from sqlglot import exp

from survsql.catalogue import METRICS
from survsql.declaration import Metric
from survsql.engine.dialects import DUCKDB
from survsql.engine.sql import fill_parameters, render, tidy_tree
from survsql.engine.steps import STEP_PREFIX, comment_on
from survsql.engine.values import Flag, parameter
from survsql.macros.arguments import NO_GROUP, NO_STRATUM, PREFIX, TAU, as_decimals, as_list, front
from survsql.macros.inputs import ArgumentLabel, MacroCohort, macro_predictions
from survsql.macros.install import CREATE, MARK, guard, names_in
from survsql.macros.scalars import scalar_macros
from survsql.results.calls import by_position

_HEADER = """\
-- survsql: survival and competing-risks metrics as DuckDB macros. Load with `.read survsql.sql`.
-- Generated from the ibis expressions by `make sql`; edit those, not this. docs/sql.md is the manual.
"""

_COHORT_OPTIONS = {
    **dict.fromkeys(("censored", "causes", '"by"', "weight", "id", "train", "censoring_by")),
    "drop_missing": False,
    "convention": "standard",
}
_OPTION_TYPES = {
    "conf_level": ("DOUBLE", "float64"),
    "support_threshold": ("DOUBLE", "float64"),
    "bins": ("DOUBLE", "float64"),
    "weighted": ("BOOLEAN", "boolean"),
    "ipcw": ("BOOLEAN", "boolean"),
    "reference": ("VARCHAR", "string"),
}
_POSITIONAL = {
    "nothing": [],
    "horizons": ["horizons"],
    "optional_horizons": ["horizons := NULL"],
    "score": ["prediction", "tau := NULL"],
    "scores": ["prediction", "tau := NULL"],
    "value_at_tau": ["prediction", "tau"],
}


def generate() -> str:
    macros = [*map(_table_macro, METRICS.values()), *(_statement(*macro, is_table=False) for macro in scalar_macros())]
    return "\n".join([_HEADER, guard(names_in("".join(macros))), *macros])


def _statement(name: str, title: str, forms: list[tuple[list[str], str]], *, is_table: bool) -> str:
    kind = "MACRO TABLE" if is_table else "MACRO"
    comment = exp.convert(f"{MARK}{title}").sql("duckdb")
    bodies = (f"({', '.join(arguments)}) AS{' TABLE' if is_table else ''}\n{body}" for arguments, body in forms)
    return f"-- {title}\n{CREATE}{name}{',\n'.join(bodies)};\nCOMMENT ON {kind} {name} IS {comment};\n"


def _table_macro(metric: Metric) -> str:
    options = dict(metric.options)
    survival: Flag = metric.takes == "survival"
    if metric.takes_incidence:
        options["survival"] = False
        survival = parameter("coalesce(CAST(survival AS BOOLEAN), false)", "boolean")
    options |= _COHORT_OPTIONS | ({"model": None} if metric.takes_predictions else {})
    named = [f"{name} := {exp.convert(default).sql('duckdb')}" for name, default in options.items()]
    arguments = ["tbl", '"time"', "status", *_POSITIONAL.get(metric.takes, ["prediction", "horizons"]), *named]

    result = _expression(metric, survival)
    steps = front(metric.takes, "survival" if "survival" in options else str(survival).lower())
    return _statement(metric.name, metric.title, [(arguments, _query(result, steps))], is_table=True)


def _expression(metric: Metric, survival: Flag) -> Table:
    cohort = MacroCohort()
    options = {name: _option(name, default) for name, default in metric.options.items()}
    if not metric.takes_predictions:
        return by_position(metric)(cohort, None, _numbers("horizons"), **options)
    predictions = macro_predictions(cohort, metric.takes, metric.kind, survival)
    return by_position(metric)(cohort, predictions, parameter(TAU, "float64"), **options)


def _numbers(name: str) -> Value:
    return parameter(f"CASE WHEN {name} IS NOT NULL THEN {as_decimals(name)} END", "array<float64>")


def _option(name: str, default: Any) -> Any:
    if name == "cause":
        return ArgumentLabel(name)
    if name == "metrics":
        return parameter(f"CASE WHEN metrics IS NOT NULL THEN {as_list(name, 'VARCHAR')} END", "array<string>")
    if name == "thresholds":
        return _numbers(name)
    sql_type, dtype = _OPTION_TYPES[name]
    given = f"CAST({name} AS {sql_type})"
    # NULL turns intervals off; for the other options it means the default.
    return parameter(given if name == "conf_level" else f"coalesce({given}, {exp.convert(default).sql()})", dtype)


def _query(result: Table, front_steps: str) -> str:
    tree, _ = tidy_tree(result, DUCKDB)
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", PREFIX + identifier.name.removeprefix(STEP_PREFIX))
        identifier.set("quoted", False)
    fill_parameters(tree, lambda sql: f"({sql})")
    steps = [
        f"-- {comment_on(STEP_PREFIX + cte.alias.removeprefix(PREFIX))}\n{cte.alias} AS {_step(cte)}"
        for cte in tree.ctes
    ]
    last = tree.ctes[-1].alias

    def shown(name: str) -> str:
        return f"unnest({PREFIX}{name})" if name in ("by", "strata") else f'{PREFIX}{name} AS "{name}"'

    order = ", ".join(f"{key.this.name} ASC NULLS LAST" for key in tree.args["order"].expressions)
    hidden = [NO_GROUP, *([NO_STRATUM] if "strata" in result.columns else [])]
    return (
        f"WITH {front_steps},\n" + ",\n".join(steps) + f"\nSELECT * EXCLUDE ({', '.join(hidden)}) FROM (\n"
        f"  SELECT {', '.join(map(shown, result.columns))}\n  FROM {last} ORDER BY {order})"
    )


def _step(cte: exp.CTE) -> str:
    hint = {True: "MATERIALIZED ", False: "NOT MATERIALIZED ", None: ""}[cte.args.get("materialized")]
    if cte.alias.startswith(f"{PREFIX}branch"):
        # DuckDB binds a step only if it is read, so choosing by name spares the other side's cost.
        chosen, other = (table.name for table in cte.this.find_all(exp.Table))
        flag = render(cte.this.this.find(exp.Where).this, DUCKDB)
        return f"{hint}(FROM query_table(CASE WHEN {flag} THEN '{chosen}' ELSE '{other}' END))"
    return f"{hint}({render(cte.this, DUCKDB)})"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(generate(), encoding="utf-8")
