"""A macro's arguments, as the cohort, predictions and labels that `survsql.lazy` takes."""

from collections.abc import Sequence

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.declaration import TAKE_TAU, Takes
from survsql.engine.dialects import DUCKDB
from survsql.engine.predicates import whole_or_decimal_text
from survsql.engine.values import INFINITY, Flag, Text, choose, parameter
from survsql.inputs.cohort import CONVENTIONS, Cohort, Outcomes
from survsql.inputs.labels import MOST_CAUSES, NO_LABELS, Labels, Status
from survsql.inputs.predictions import Block, Kind, Predictions, screen_of
from survsql.inputs.problems import Check
from survsql.inputs.target import decoded
from survsql.macros.arguments import PREFIX, TAU, is_list, name_list, trimmed

# ibis needs a type for the id and the key structs. Nothing casts them, so any will do.
_OUTCOME_COLUMNS = {
    "time": "float64",
    "status_number": "float64",
    "status_word": "string",
    "weight": "float64",
    "id": "string",
    "has_id": "boolean",
    "has_levels": "boolean",
    "by": "string",
    "strata": "string",
}
_PREDICTION_COLUMNS = {
    "horizons": "array<float64>",
    "last_horizon": "float64",
    "values": "array<float64>",
    "by_cause": "array<array<float64>>",
    "n_curves": "int64",
    "model": "string",
    "models": "array<string>",
    "wrong_length": "boolean",
    "rise": "float64",
    "has_float32_time": "boolean",
}
_TRIMMED = trimmed("_ss_x")


def _about(name: str, dtype: str) -> Value:
    return parameter(f"(SELECT {PREFIX}{name} FROM {PREFIX}about)", dtype)


class ArgumentLabels(Labels):
    """Labels in a list that is known when the macro is called. `given` is SQL, and folds when it is false."""

    def __init__(self, listed: str, given: str) -> None:
        self._listed = listed
        self.given = parameter(given, "boolean") if given else True
        self.count = parameter(f"len({listed})", "int64")
        self.shown = parameter(f"array_to_string({listed}, ', ')", "string")
        self._words = parameter(f"list_transform({listed}, lambda _ss_x: lower({_TRIMMED}))", "array<string>")
        self._numbers = parameter(f"list_transform({listed}, lambda _ss_x: {_number('_ss_x')})", "array<float64>")
        self.are_just_one = parameter(
            f"len({listed}) = 1 AND {_number(f'({listed})[1]')} IS NOT DISTINCT FROM 1", "boolean"
        )
        self.are_numbers = (
            parameter(f"list_count(list_transform({listed}, lambda _ss_x: {_number('_ss_x')}))", "int64") == self.count
        )

    def names(self) -> Value:
        return parameter(f"list_transform({self._listed}, lambda _ss_x: {_TRIMMED})", "array<string>")

    def position(self, status: Status, otherwise: int = 0) -> Value:
        assert status.word is not None
        index = ibis.ifelse(
            status.word.isnull(), self._numbers.index(status.number), self._words.index(status.word.lower())
        )
        return choose(self.given, (index + 1).nullif(0).coalesce(otherwise), otherwise)

    def within(self, other: ArgumentLabels) -> Flag:
        return parameter(f"list_has_all({other._keys}, {self._keys})", "boolean")

    def overlaps(self, other: ArgumentLabels) -> Flag:
        return parameter(f"list_has_any({other._keys}, {self._keys})", "boolean")

    @property
    def _keys(self) -> str:
        key = f"coalesce(CAST({_number('_ss_x')} AS VARCHAR), lower({_TRIMMED}))"
        return f"list_transform({self._listed}, lambda _ss_x: {key})"


class ArgumentLabel(ArgumentLabels):
    """One label, which can be compared without a list."""

    def __init__(self, argument: str) -> None:
        super().__init__(f"[CAST({argument} AS VARCHAR)]", f"{argument} IS NOT NULL")
        self._number = parameter(_number(f"CAST({argument} AS VARCHAR)"), "float64")
        word = trimmed(f"CAST({argument} AS VARCHAR)")
        self._word = parameter(f"lower({word})", "string")
        self.count = 1
        self.are_numbers = self._number.notnull()
        self.are_just_one = (self._number == 1).coalesce(False)
        self.shown = whole_or_decimal_text(parameter(f"TRY_CAST({argument} AS DOUBLE)", "float64")).coalesce(
            parameter(f"{word}", "string")
        )

    def names(self) -> Value:
        return ibis.array([self.shown])

    def holds(self, status: Status) -> Flag:
        assert status.word is not None
        return ibis.coalesce(status.number == self._number, status.word.lower() == self._word, False)

    def position(self, status: Status, otherwise: int = 0) -> Value:
        return ibis.ifelse(self.holds(status), 1, otherwise)


class CensoredLabels(ArgumentLabels):
    """One label or a list. Every row is compared with these, and a list is slower to search."""

    def __init__(self) -> None:
        super().__init__(name_list("censored"), "censored IS NOT NULL")

    def holds(self, status: Status) -> Flag:
        return choose(
            parameter(is_list("censored"), "boolean"), super().holds(status), ArgumentLabel("censored").holds(status)
        )


def _number(label: str) -> str:
    """DuckDB reads a CSV column of Yes and No as a boolean."""
    truth = f"list_position(['true', 'false', 'yes', 'no'], lower({label})) % 2"
    return f"coalesce({truth}, TRY_CAST({label} AS DOUBLE))"


def _unquoted(role: str) -> Check:
    is_quoted = _about(f"{role}_name", "string").startswith("'")
    return Check(is_quoted, "invalid_argument", f"The {role} {{{role}}} is text. Write the column without quotes.")


def _outcomes(cohort: Cohort, table: Table) -> Outcomes:
    table, status = decoded(cohort, table)
    return Outcomes(
        table,
        table.time,
        status,
        table.weight,
        table.id,
        [table.by],
        [table.strata],
        table.has_id,
        status,
        table.has_levels,
    )


class MacroCohort(Cohort):
    """Every option is present, as an expression. `by` and `censoring_by` are one struct each."""

    language = "sql"

    def __init__(self) -> None:
        self.dialect = DUCKDB
        self.id = "id"
        self.by_names, self.strata_names = ["by"], ["strata"]
        self.censored = CensoredLabels()
        self.causes = ArgumentLabels(name_list("causes"), "causes IS NOT NULL")
        self.scored = _outcomes(self, ibis.table(_OUTCOME_COLUMNS | _PREDICTION_COLUMNS, name="source"))
        self.train = _outcomes(self, ibis.table(_OUTCOME_COLUMNS, name="train"))
        self.has_train = parameter("train IS NOT NULL", "boolean")
        self.is_stratified = parameter("censoring_by IS NOT NULL", "boolean")
        self.is_whole = parameter('"by" IS NULL AND censoring_by IS NULL', "boolean")
        self.is_weighted = _about("is_weighted", "boolean")
        self.has_float32_time = _about("has_float32_time", "boolean")
        self.row_has_float32_time = self.scored.table.has_float32_time
        self.drop_missing = parameter("coalesce(CAST(drop_missing AS BOOLEAN), false)", "boolean")
        self.convention = parameter("coalesce(CAST(convention AS VARCHAR), 'standard')", "string")
        self.names = {role: _about(f"{role}_name", "string") for role in ("time", "status", "weight", "id")}
        self.argument_checks = [
            Check(
                ~self.convention.isin(CONVENTIONS),
                "invalid_argument",
                f"convention must be one of {', '.join(CONVENTIONS)}.",
            ),
            *(_unquoted(role) for role in ("status", "id")),
            Check(self.causes.count > MOST_CAUSES, "too_many_causes", f"causes has over {MOST_CAUSES} labels."),
            Check(
                self.censored.overlaps(self.causes),
                "invalid_argument",
                "A label is both censored ({censored}) and a cause.",
            ),
        ]

    def clashing_name(self, result_columns: Sequence[str], *, with_strata: bool) -> Text | None:
        names = name_list('"by"')
        if with_strata:
            names = f"list_concat({names}, {name_list('censoring_by')})"
        return parameter(f"list_filter({names}, lambda _ss_x: lower(_ss_x) IN {list(result_columns)})[1]", "string")


def macro_predictions(cohort: MacroCohort, takes: Takes, kind: Kind, survival: Flag) -> Predictions:
    table = cohort.scored.table
    values = table["values"]
    wrong_length, checks = table.wrong_length.coalesce(False), [_unquoted("prediction")]
    causes: Labels = NO_LABELS
    if takes == "causes":
        causes = ArgumentLabels(f"(SELECT {PREFIX}cause_names FROM {PREFIX}source LIMIT 1)", "")
        wrong_length |= table.n_curves != causes.count
    elif takes not in ("models", "scores"):
        message = "This macro takes one model. For several, use score or compare, or long rows with model."
        checks.append(Check(_about("is_struct", "boolean"), "invalid_argument", message))
    has_tau = takes in TAKE_TAU
    if has_tau:
        tau = parameter(TAU, "float64")
        is_valid = ((tau >= 0) & (tau < INFINITY)).coalesce(takes != "value_at_tau")
        checks.append(Check(~is_valid, "invalid_horizon", "tau must be finite and not negative."))
    block = Block(
        table,
        table.horizons,
        {"p": table.by_cause if takes == "causes" else values},
        screen_of(values, wrong_length, table.rise, kind, DUCKDB),
        table.models if takes in ("models", "scores") else table.model,
        table.id,
    )
    return Predictions(
        kind,
        beside=block,
        keyed=[block],
        name=_about("prediction_name", "string"),
        model_names=None,
        horizons=None,
        last_horizon=table.last_horizon,
        are_checked=False,
        may_be_infinite=has_tau,
        is_survival=survival,
        is_all_survival=survival,
        share_table=True,
        checks=checks,
        causes=causes,
    )
