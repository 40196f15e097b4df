"""The SQL in front of every table macro, which evaluates its column arguments once.

A macro can't know its arguments' types until it is called, so `typeof` tells the forms apart. DuckDB folds those
tests when it binds the call. Every name starts with `PREFIX`, because an inner name would silently capture an
argument that is spelled like it.
"""

from survsql.declaration import TAKE_TAU, Takes
from survsql.inputs.predictions import DEFAULT_MODEL
from survsql.macros.files import opening

# The columns of nested selects, from the innermost. Each may read those before it.
type Layers = tuple[dict[str, str], ...]

PREFIX = "_ss_"
# Placeholder fields, since a struct can't be empty.
NO_GROUP, NO_STRATUM = f"{PREFIX}no_group", f"{PREFIX}no_stratum"


def is_list(argument: str) -> str:
    return f"typeof({argument}) LIKE '%]'"


def is_left_out(argument: str) -> str:
    """A column of NULLs has the same type, but a name of its own."""
    return f"""(typeof({argument}) = '"NULL"' AND alias({argument}) IN ('NULL', '{argument}'))"""


def as_decimals(argument: str) -> str:
    """As `inputs.horizons.decimals`: by way of text, a FLOAT's 2.3 is 2.3."""
    exact = f"CAST({as_list(argument, 'VARCHAR')} AS DOUBLE[])"
    return f"CASE WHEN typeof({argument}) LIKE 'FLOAT%' THEN {exact} ELSE {as_list(argument, 'DOUBLE')} END"


TAU = "CAST(CAST(tau AS VARCHAR) AS DOUBLE)"


def as_list(argument: str, element: str) -> str:
    one, many = f"[TRY_CAST({argument} AS {element})]", f"TRY_CAST({argument} AS {element}[])"
    return f"CASE WHEN {is_list(argument)} THEN {many} ELSE {one} END"


def trimmed(label: str) -> str:
    """As `inputs.labels.trimmed`."""
    return f"trim(replace({label}, chr(160), ' '), E' \\t\\n\\r\\f' || chr(11))"


def name_list(argument: str) -> str:
    return f"CASE WHEN {argument} IS NULL THEN []::VARCHAR[] ELSE {as_list(argument, 'VARCHAR')} END"


def _each(items: str, body: str) -> str:
    return f"list_transform({items}, lambda _ss_x: {body})"


_BY = name_list('"by"')
_IS_WORD = "(typeof(status) = 'VARCHAR' OR typeof(status) LIKE 'ENUM%')"
STATUS_NUMBER = f"CASE WHEN NOT {_IS_WORD} THEN TRY_CAST(status AS DOUBLE) END"
STATUS_WORD = f"CASE WHEN {_IS_WORD} THEN nullif({trimmed('CAST(status AS VARCHAR)')}, '') END"


def _compares_nan() -> str:
    """Whether a status such as `s > 0` reads a NaN, which DuckDB takes for the largest number.

    An unnamed column is called by its own text, so a row that holds `s > 0` has the type
    `STRUCT("((s > 0) IS NULL)" BOOLEAN)`. Its `words` are matched with the names of the table's `floats`. Types are
    known when the call is bound, so no other column is scanned. Nothing is flagged if the status itself mentions NaN.
    The test is that of `engine.predicates.is_missing`.
    """
    text = """replace(lower(typeof((SELECT _ss_x FROM (SELECT (status) IS NULL) AS _ss_x)))[9:], '""', '"')"""
    words = f"""regexp_extract_all(regexp_replace({text}, '.*(isnan|isfinite|''nan'').*', ''), '"[^"]+"|[^ (),"]+')"""
    floats = f"""regexp_extract_all(lower(typeof({PREFIX}row)), '("[^"]+"|[^ (,"]+) (?:double|float)[,)]', 1)"""
    names = (f"""coalesce(trim(list_intersect({words}, {floats})[{k}], '"'), '{NO_GROUP}')""" for k in (1, 2, 3))
    highest = f"greatest(0, {', '.join(f'TRY_CAST(struct_extract({PREFIX}row, {name}) AS DOUBLE)' for name in names)})"
    return f"coalesce(nullif({highest}, 'nan') > 'inf', true)"


_OUTCOMES = {
    "time": 'CAST("time" AS DOUBLE)',
    "compares_nan": _compares_nan(),
    "status_number": STATUS_NUMBER,
    "status_word": STATUS_WORD,
    "has_levels": "typeof(status) LIKE 'ENUM%'",
    "weight": f"CASE WHEN {is_left_out('weight')} THEN 1::DOUBLE ELSE CAST(weight AS DOUBLE) END",
    "id": "id",
    "has_id": f"NOT {is_left_out('id')}",
    "by": f"struct_pack(*COLUMNS(list_append({_BY}, '{NO_GROUP}')))",
    "strata": f"struct_pack(*COLUMNS(list_append({name_list('censoring_by')}, '{NO_STRATUM}')))",
}

_ABOUT = {
    "time_name": 'concat(alias("time"))',
    "status_name": "concat(alias(status))",
    "weight_name": "concat(alias(weight))",
    "id_name": "concat(alias(id))",
    "is_weighted": f"NOT {is_left_out('weight')}",
    "has_float32_time": """typeof("time") = 'FLOAT'""",
}

_MODEL = f"CASE WHEN {is_left_out('model')} THEN '{DEFAULT_MODEL}' ELSE CAST(model AS VARCHAR) END"
_IS_STRUCT = "(typeof(prediction) LIKE 'STRUCT(%)' OR typeof(prediction) LIKE 'MAP(%)')"
_NAMED_LISTS = "TRY_CAST(prediction AS MAP(VARCHAR, DOUBLE[]))"
_NAMED_NUMBERS = "TRY_CAST(prediction AS MAP(VARCHAR, DOUBLE))"
_STRUCT_CURVES = (
    f"CASE WHEN typeof(prediction) LIKE '%])' THEN map_values({_NAMED_LISTS}) "
    f"ELSE {_each(f'map_values({_NAMED_NUMBERS})', '[_ss_x]')} END"
)
_STRUCT_NAMES = f"map_keys({_NAMED_LISTS})"
_VALUES = as_list("prediction", "DOUBLE")


def _horizons(takes: Takes) -> dict[str, str]:
    """Evaluated beside the arguments, so that constant horizons are folded."""
    given = f"[coalesce({TAU}, 'inf')]" if takes in TAKE_TAU else as_decimals("horizons")
    return {
        "given_horizons": given,
        "n_horizons": f"len({given})",
        "first": f"list_position({given}, list_min({given}))",
        "last": f"list_position({given}, list_max({given}))",
        "last_horizon": f"CASE WHEN {is_left_out('id')} THEN list_max({given}) END",
        "model": _MODEL,
        "has_float32_time": _ABOUT["has_float32_time"],
    }


def _one_curve(takes: Takes, survival: str) -> Layers:
    values = "_ss_given"
    if takes == "marker":
        values = "CASE WHEN _ss_is_list THEN _ss_given ELSE list_resize(_ss_given, _ss_n_horizons, _ss_given[1]) END"
    return (
        {
            "given": f"CASE WHEN {survival} THEN {_each(_VALUES, '1 - _ss_x')} ELSE {_VALUES} END",
            "is_list": is_list("prediction"),
        },
        {
            "horizons": "_ss_given_horizons",
            "values": values,
            "wrong_length": f"len({values}) <> _ss_n_horizons",
            "rise": "_ss_given[_ss_last] - _ss_given[_ss_first]",
        },
    )


def _several_curves(names: str, curves: str, survival: str) -> Layers:
    complements = _each(curves, "list_transform(_ss_x, lambda _ss_s: 1 - _ss_s)")
    return (
        {"names": names, "curves": f"CASE WHEN {survival} THEN {complements} ELSE {curves} END"},
        {
            "values": f"flatten({_each('_ss_curves', 'coalesce(_ss_x, [NULL])')})",
            "wrong_length": f"list_bool_or({_each('_ss_curves', 'len(_ss_x) <> _ss_n_horizons')})",
            "rise": f"list_min({_each('_ss_curves', '_ss_x[_ss_last] - _ss_x[_ss_first]')})",
        },
    )


def _models(survival: str) -> Layers:
    names = f"CASE WHEN {_IS_STRUCT} THEN {_STRUCT_NAMES} ELSE [{_MODEL}] END"
    given, derived = _several_curves(
        names, f"CASE WHEN {_IS_STRUCT} THEN {_STRUCT_CURVES} ELSE [{_VALUES}] END", survival
    )
    return given, derived | {
        "horizons": f"flatten({_each('_ss_names', '_ss_given_horizons')})",
        "models": f"flatten({_each('_ss_names', 'list_resize([_ss_x], _ss_n_horizons, _ss_x)')})",
    }


def _causes() -> Layers:
    curves = (
        # A map's keys may come in another order on every row.
        "CASE WHEN typeof(prediction) LIKE 'MAP(%' THEN error('Give the causes as a struct or a list, not a MAP.') "
        f"WHEN {_IS_STRUCT} THEN {_STRUCT_CURVES} "
        "WHEN typeof(prediction) LIKE '%][%]' THEN TRY_CAST(prediction AS DOUBLE[][]) "
        f"WHEN {is_list('horizons')} THEN [{_VALUES}] ELSE {_each(_VALUES, '[_ss_x]')} END"
    )
    declared = name_list("causes")
    names = (
        f"CASE WHEN {_IS_STRUCT} THEN {_STRUCT_NAMES} WHEN len({declared}) = len({curves}) THEN {declared} "
        f"ELSE CAST(range(1, len({curves}) + 1) AS VARCHAR[]) END"
    )
    given, derived = _several_curves(names, curves, "false")
    # A tie goes to the earlier cause: as declared, or else by code, or else as written.
    place = f"coalesce(list_position({_each(declared, 'lower(_ss_x)')}, lower(_ss_x)), TRY_CAST(_ss_x AS DOUBLE))"
    order = f"list_grade_up({_each('_ss_names', place)}, 'ASC', 'NULLS LAST')"
    ordered = f"CASE WHEN _ss_is_struct THEN list_select(_ss_curves, {order}) ELSE _ss_curves END"
    derived |= {
        "horizons": "_ss_given_horizons",
        "cause_names": f"list_select(_ss_names, {order})",
        "n_curves": "len(_ss_curves)",
        "ordered": ordered,
    }
    at_horizon = _each("_ss_ordered", "_ss_x[_ss_j]")
    by_cause = f"list_transform(range(1, _ss_n_horizons + 1), lambda _ss_j: {at_horizon})"
    return given | {"is_struct": _IS_STRUCT}, derived, {"by_cause": by_cause}


def _select(columns: dict[str, str]) -> str:
    return ",\n    ".join(f"{sql} AS {PREFIX}{name}" for name, sql in columns.items())


def front(takes: Takes, survival: str) -> str:
    """The steps `source`, `train` and `about`. `survival` is SQL for whether the curves are survival."""
    keys = f"list_concat({_BY}, {name_list('censoring_by')})"
    about, source = dict(_ABOUT), _rows("table", _OUTCOMES)
    if takes not in ("nothing", "horizons", "optional_horizons"):
        special = {"models": lambda: _models(survival), "scores": lambda: _models(survival), "causes": _causes}
        given, *derived = special[takes]() if takes in special else _one_curve(takes, survival)
        source = _rows("table", _OUTCOMES | _horizons(takes) | given)
        for columns in derived:
            source = f"SELECT *, {_select(columns)}\n  FROM ({source})"
        about |= {"prediction_name": "concat(alias(prediction))", "is_struct": _IS_STRUCT}
    return (
        f"{opening('_ss_table', 'tbl', keys)},\n{opening('_ss_train_table', 'coalesce(train, tbl)', keys)},\n"
        f"{PREFIX}source AS NOT MATERIALIZED (\n  {source}),\n"
        f"{PREFIX}train AS NOT MATERIALIZED (\n  {_rows('train_table', _OUTCOMES)}),\n"
        f"{PREFIX}about AS MATERIALIZED (\n  SELECT {_select(about)}\n  FROM {PREFIX}table LIMIT 1)"
    )


def _rows(table: str, columns: dict[str, str]) -> str:
    padded = f"SELECT *, 0 AS {NO_GROUP}, 0 AS {NO_STRATUM} FROM {PREFIX}{table}"
    known = (f"CASE WHEN NOT _ss_compares_nan THEN _ss_{x} END AS _ss_{x}" for x in ("status_number", "status_word"))
    return f"SELECT * REPLACE ({', '.join(known)}) FROM (SELECT {_select(columns)}\n  FROM ({padded}) AS {PREFIX}row)"
