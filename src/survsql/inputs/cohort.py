"""What the outcomes are."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import pyarrow as pa
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.dialects import Dialect, dialect_for
from survsql.engine.graphs import plain_column
from survsql.engine.series import Series
from survsql.engine.spellings import as_text, is_enum
from survsql.engine.strategy import needs_plain_text
from survsql.engine.values import ONE, Flag, Text, choose
from survsql.errors import InputError
from survsql.inputs.columns import (
    Column,
    Derived,
    as_table,
    check_comparable,
    column_named,
    describe,
    name_list,
    resolve,
    resolve_number,
)
from survsql.inputs.dates import StatusAsOf
from survsql.inputs.frames import as_arrow, is_frame
from survsql.inputs.labels import FixedLabels, Labels, Status, label_list, resolve_status
from survsql.inputs.problems import Check

CONVENTIONS = ("standard", "greenwood", "survfm", "sksurv")


@dataclass(frozen=True)
class Outcomes:
    """The outcome columns of one table."""

    table: Table
    time: Value
    status: Status
    weight: Value
    id: Value | None
    by: list[Value]
    strata: list[Value]
    has_id: Flag
    # The status before `follow_up` wrote the censored label on some rows.
    recorded: Status
    # Whether the status is a categorical or an ENUM, whose levels declare the causes.
    has_levels: Flag


class Cohort:
    """Observed outcomes, and how to score against them. Building one runs no query.

    Args:
        table: An ibis table, or a pandas, Polars, Arrow or Spark frame.
        time: Time to the event or to censoring. Columns are names or deferred expressions.
        status: What happened at that time: boolean, integer code or text.
        censored: The status that means censored, or a list of them. Left out, it is 0 or false.
        causes: The statuses that end follow-up for good, including any with no events. Several must be declared,
            unless they are the levels of a categorical or the codes 1 to K.
        by: Score each group of these columns on its own. NULL is a group.
        weight: A sampling weight, used in the censoring curve too.
        id: Identifies a subject. Needed for long rows and for predictions in a table of their own.
        train: The table on which to fit the censoring curve. Left out, it is the scored rows.
        censoring_by: Fit one censoring curve per stratum of these columns, and pool the score.
        drop_missing: Leave out subjects with a missing value, instead of refusing their group.
        convention: "standard", or the package whose handling of tied times to reproduce.
        dialect: The engine to build for. Left out, it is the table's own. "portable" tries any other.
    """

    censored: Labels
    causes: Labels
    has_train: Flag
    is_stratified: Flag
    # There are no groups and no strata. Only a macro needs this, since it has their keys either way.
    is_whole: Flag = False
    # Two reads of a view may give different rows. The facade knows that arrays in memory don't.
    may_vary: bool = True
    is_weighted: Flag
    has_float32_time: Flag
    # The same as a column of the table, which a macro folds to a constant.
    row_has_float32_time: Flag
    drop_missing: Flag
    convention: Text
    names: dict[str, Text]
    has_dates: bool = False
    # In which language a message shows an option to paste.
    language: Literal["python", "sql", "shell"] = "python"
    # What a macro can check only when it runs.
    argument_checks: Sequence[Check] = ()

    def __init__(
        self,
        table: Any,
        *,
        time: Column,
        status: Column,
        censored: Any = None,
        causes: Sequence[Any] | None = None,
        by: str | Sequence[str] = (),
        weight: Column | None = None,
        id: Column | None = None,
        train: Any = None,
        censoring_by: str | Sequence[str] = (),
        drop_missing: bool = False,
        convention: str = "standard",
        dialect: str | None = None,
    ) -> None:
        table, are_levels = _with_categoricals(table, "table")
        self.dialect = dialect_for(table, dialect)
        self.by_names = [column_named(name, table.columns, "by") for name in name_list(by, "by")]
        self.strata_names = [
            found
            for name in name_list(censoring_by, "censoring_by")
            if (found := column_named(name, table.columns, "censoring_by")) not in self.by_names
        ]
        self.id = id

        self.has_dates = isinstance(status, StatusAsOf)
        recorded = status.recorded if isinstance(status, StatusAsOf) else status

        def outcomes(source: Table, place: str, id: Column | None, are_levels: Collection[str]) -> Outcomes:
            return Outcomes(
                source,
                resolve_number(source, time, "time", place),
                resolve_status(source, status, "status", place),
                ONE if weight is None else resolve_number(source, weight, "weight", place),
                None if id is None else resolve(source, id, "id", place),
                [resolve(source, name, "by", place) for name in self.by_names],
                [resolve(source, name, "censoring_by", place) for name in self.strata_names],
                has_id=id is not None,
                recorded=(found := resolve_status(source, recorded, "status", place)),
                has_levels=_has_levels(source, status, found, are_levels),
            )

        self.scored = outcomes(table, "the table", id, are_levels)
        self.train: Outcomes | None = None
        if train is not None:
            train, are_levels = _with_categoricals(train, "train")
            lacks_id = isinstance(id, str) and id not in train.columns
            self.train = outcomes(train, "train", None if lacks_id else id, are_levels)
            self.scored, self.train = _made_alike(self.scored, self.train, self.dialect)

        self.censored = FixedLabels(label_list(censored), "censored")
        self.causes = FixedLabels(label_list(causes))
        if self.censored.overlaps(self.causes):
            raise InputError(f"A label is both censored ({self.censored.shown}) and a cause ({self.causes.shown}).")
        if convention not in CONVENTIONS:
            raise InputError(f"convention must be one of {', '.join(CONVENTIONS)}, not {convention!r}.")
        self.convention, self.drop_missing = convention, bool(drop_missing)
        self.has_train, self.is_stratified = train is not None, bool(self.strata_names)
        self.is_weighted = weight is not None
        self.has_float32_time = self.row_has_float32_time = resolve(table, time, "time").type().is_float32()
        roles = {"time": time, "status": status, "weight": weight, "id": id}
        self.names = {role: describe(column) for role, column in roles.items() if column is not None}

    def without_groups(self) -> Cohort:
        """The same cohort, scored as a whole."""
        whole = copy.copy(self)
        whole.by_names, whole.scored = [], replace(self.scored, by=[])
        whole.train = self.train and replace(self.train, by=[])
        return whole

    def clashing_name(self, result_columns: Sequence[str], *, with_strata: bool) -> Text | None:
        """A `by` column that has the name of a result column, which SQL compares without case."""
        names = self.by_names + (self.strata_names if with_strata else [])
        return next((name for name in names if name.lower() in result_columns), None)

    def on_time_scale(self, horizon: Value) -> Value:
        """Round as the time column was rounded, so that a float32 0.1 is not after a horizon of 0.1."""
        return _rounded(horizon, self.has_float32_time)

    def row_on_time_scale(self, horizons: Series) -> Series:
        """The same for the horizons on a row of the table."""
        if isinstance(horizons, list):
            return [self.on_time_scale(horizon) for horizon in horizons]
        return _rounded(horizons, self.row_has_float32_time)


def _rounded(value: Value, to_float32: Flag) -> Value:
    narrow = "array<float32>" if value.type().is_array() else "float32"
    return choose(to_float32, value.cast(narrow).cast(value.type()), value)


def checked_cohort(cohort: Any) -> Cohort:
    if not isinstance(cohort, Cohort):
        raise InputError(f"Expected a Cohort, such as Cohort(table, time=, status=), not {type(cohort).__name__}.")
    return cohort


def _with_categoricals(data: Any, argument: str) -> tuple[Table, list[str]]:
    """The table, and the columns that were categorical before ibis made them plain."""
    if not is_frame(data):
        return as_table(data, argument), []
    frame = as_arrow(data)
    return as_table(frame, argument), [field.name for field in frame.schema if pa.types.is_dictionary(field.type)]


def _has_levels(table: Table, given: Column, status: Status, categoricals: Collection[str]) -> Flag:
    name = describe(given) if isinstance(given, Derived) else plain_column(resolve(table, given, "status")) or ""
    column = next((column for column in table.columns if column.lower() == name.lower()), None)
    if column is None or column in categoricals:
        return column is not None
    return status.number is None and is_enum(table[column])


def _made_alike(scored: Outcomes, train: Outcomes, dialect: Dialect) -> tuple[Outcomes, Outcomes]:
    """Both with the same kinds of status and of key, so that their rows can be stacked."""
    sides = (scored, train)
    if not any(len(side.status.columns()) == 2 for side in sides) and scored.status.is_word != train.status.is_word:
        raise InputError("status is text in one of the table and train, and a number in the other.")
    for ours, theirs in zip(scored.by + scored.strata, train.by + train.strata, strict=True):
        check_comparable(ours, theirs, "train")

    def status(own: Status) -> Status:
        return own if scored.status.columns().keys() == train.status.columns().keys() else own.in_both_forms()

    def keys(columns: list[Value]) -> list[Value]:
        return [as_text(key) if needs_plain_text(dialect) and key.type().is_string() else key for key in columns]

    first, second = (
        replace(x, status=status(x.status), recorded=status(x.recorded), by=keys(x.by), strata=keys(x.strata))
        for x in sides
    )
    return first, second
