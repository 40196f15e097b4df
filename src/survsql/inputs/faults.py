"""What can be wrong with one subject. A row carries the number of its first fault, or 0."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.values import Flag, double, first_match, only_if

_DROP = "Fill them in, or leave them out with drop_missing."


class Fault(Enum):
    """In order of priority. Each has a `problem_code` and a message."""

    MISSING_TIME = "missing_value", "{time} is missing in {rows}. " + _DROP
    MISSING_STATUS = "missing_value", "{status} is missing in {rows}. " + _DROP
    MISSING_WEIGHT = "missing_value", "{weight} is missing in {rows}. " + _DROP
    MISSING_ID = "missing_value", "{id} is missing in {rows}. " + _DROP
    MISSING_PREDICTION = "missing_value", "A prediction ({prediction}) is missing in {rows}. " + _DROP
    NO_PREDICTION = (
        "missing_prediction",
        "No prediction matches {id} for {rows} of outcomes. Add them, or leave them out with drop_missing.",
    )
    PREDICTION_GAP = (
        "missing_prediction",
        "Predictions ({prediction}) lack a horizon, model or cause that other rows have, for {rows} of outcomes. "
        "Add them, or leave those subjects out with drop_missing.",
    )
    INVALID_TIME = "invalid_time", "{time} is negative or infinite in {rows}. Correct or remove them."
    INVALID_STATUS = (
        "invalid_status",
        "{status} is negative or not a whole number in {rows}. Use 0 for censored and 1, 2, ... for causes.",
    )
    UNDECLARED_STATUS = (
        "invalid_status",
        "{status} is neither censored nor a declared cause in {rows}. Correct them, or add to causes or censored. "
        "It has: {labels}.",
    )
    INVALID_WEIGHT = (
        "invalid_weight",
        "{weight} is negative, infinite, or not 0 and outside 1e-150 to 1e150, in {rows}. Correct or remove them.",
    )
    REPEATED_ID = "repeated_id", "{id} is repeated in {rows} of outcomes. Keep one outcome per subject."
    WRONG_LENGTH = (
        "wrong_length",
        "The list {prediction} is not as long as the horizons in {rows}. Give one value per horizon.",
    )
    REPEATED_PREDICTION = (
        "repeated_prediction",
        "Predictions ({prediction}) repeat a horizon for {rows} of outcomes. Keep one per subject and horizon, "
        "or name the model or cause column that tells them apart.",
    )
    UNKNOWN_CAUSE = (
        "unknown_label",
        "Predictions are for a cause that is not declared, for {rows} of outcomes. Filter them out, or add to causes.",
    )
    NEGATIVE_PROBABILITY = (
        "invalid_probability",
        "A prediction ({prediction}) is below 0 in {rows}. Give probabilities in [0, 1].",
    )
    HUGE_PROBABILITY = (
        "invalid_probability",
        "A prediction ({prediction}) is far above 1 in {rows}. Give probabilities in [0, 1].",
    )
    PERCENTAGE = (
        "invalid_probability",
        "A prediction ({prediction}) is outside [0, 1] in {rows}. If they are percentages, divide by 100.",
    )

    def __init__(self, code: str, message: str) -> None:
        self.code, self.message = code, message
        self.number = len(type(self).__members__) + 1


# `drop_missing` leaves out rows with this fault or an earlier one.
LAST_DROPPABLE = Fault.PREDICTION_GAP.number
# Added to the number of a fault in the training rows.
IN_TRAIN = 64
_UNIT = 2**48
# A double has room for this many powers of 2 per fault.
_BITS_PER_FAULT = 1000 // len(Fault)
_AFTER_ALL = len(Fault) + 1


@dataclass(frozen=True)
class Suspects:
    """The tests for some faults, and a quick one that rules them all out."""

    found: Mapping[Fault, Flag]
    unless: Flag = False

    def first(self, otherwise: int) -> Value:
        faults = [(self.found[fault], fault.number) for fault in Fault if fault in self.found]
        return first_match([(self.unless, otherwise), *faults], otherwise)


def first_fault(*suspects: Suspects) -> Value:
    if len(suspects) == 1:
        return suspects[0].first(0).cast("int8")
    return (ibis.least(*(each.first(_AFTER_ALL) for each in suspects)) % _AFTER_ALL).cast("int8")


def with_count(fault: Value, n_rows: Value) -> Value:
    """One number that orders faults by priority, so that one MIN finds the first and its count."""
    return fault.cast("int64") * _UNIT + n_rows


def unpacked(rows: Table) -> dict[str, Value]:
    """The `fault`, `n_faulty` and `is_in_train` that `first_fault` holds, from `with_count`."""
    number = (rows.first_fault / _UNIT).floor()
    return {"fault": number % IN_TRAIN, "n_faulty": rows.first_fault % _UNIT, "is_in_train": number > IN_TRAIN}


def first_with_count(fault: Value) -> Value:
    """`with_count` as an aggregate, without grouping by fault: each outweighs any number of later ones."""
    first = fault.nullif(0).min()
    weight = only_if(fault > 0, double(2) ** (double(fault) * -_BITS_PER_FAULT)).sum()
    return with_count(first, (weight * double(2) ** (double(first) * _BITS_PER_FAULT)).round())
