"""Statuses, and the labels that users name them by."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import BooleanValue, Value

from survsql.engine.predicates import equals, hides_nan, is_count, is_missing, whole_or_decimal_text
from survsql.engine.spellings import as_text
from survsql.engine.values import ONE, ZERO, Flag, Number, Text, any_of, double, first_match, indicator, null
from survsql.errors import InputError
from survsql.inputs.columns import Column, describe, resolve

MOST_CAUSES = 100
_NO_BREAK_SPACE = "\xa0"


def trimmed(label: Any) -> Any:
    """Text, or a column of it, without the spaces around it. Spreadsheets leave no-break ones."""
    return label.replace(_NO_BREAK_SPACE, " ").strip()


@dataclass(frozen=True)
class Status:
    """A status column. Each row has a number or a word, and only a macro and a text file allow for both."""

    number: Value | None
    word: Value | None
    # If the table has these as columns already: whether it is censored, and whether it is that or a declared cause.
    is_censored: Value | None = None
    is_known: Value | None = None

    @classmethod
    def of(cls, column: Value, name: str) -> Status:
        dtype = column.type()
        if (reads_nan := hides_nan(column)) is not False:
            column = first_match([(~reads_nan, column)], None)
        if dtype.is_boolean():
            return cls(double(indicator(column)), None)
        if dtype.is_numeric() or dtype.is_null():
            return cls(double(column), None)
        if dtype.is_string() or dtype.is_unknown():
            return cls(None, trimmed(as_text(column)).nullif(""))
        raise InputError(f"status must be boolean, numeric or text, but {name} is {dtype}.")

    @classmethod
    def in_text_file(cls, column: Value) -> Status:
        """Whole numbers, true and false are codes, and the rest keep their spelling."""
        word = trimmed(column).nullif("")
        code = word.try_cast("float64")
        code = first_match([(is_count(code.abs()), code)], None)
        number = word.lower().cases(("true", ONE), ("false", ZERO), else_=code)
        return cls(number, first_match([(number.isnull(), word)], None))

    def in_both_forms(self) -> Status:
        if self.number is None:
            return self.in_text_file(self.word)
        return Status(self.number, null("string") if self.word is None else self.word)

    def replaced(self, where: BooleanValue, label: Any) -> Status:
        """With `label` as the status of some rows."""
        key = label_key(label)
        is_number = self.word is None or (self.number is not None and _is_code(key))
        number, word = (double(key), None) if is_number else (None, label_text(label))
        return Status(
            None if self.number is None else ibis.ifelse(where, number, self.number),
            None if self.word is None else ibis.ifelse(where, word, self.word),
        )

    def columns(self) -> dict[str, Value]:
        views = {"status_number": self.number, "status_word": self.word}
        return {name: view for name, view in views.items() if view is not None}

    @classmethod
    def in_table(cls, table: Table) -> Status:
        return cls(*(table[name] if name in table.columns else None for name in ("status_number", "status_word")))

    @property
    def is_missing(self) -> BooleanValue:
        if self.word is None:
            return is_missing(self.number)
        return self.word.isnull() if self.number is None else self.word.isnull() & is_missing(self.number)

    @property
    def is_word(self) -> Flag:
        return self.word is not None and (self.number is None or self.word.notnull())

    @property
    def shown(self) -> Value:
        number = null("string") if self.number is None else whole_or_decimal_text(self.number)
        return number if self.word is None else self.word.coalesce(number)

    def equals(self, number: float) -> Flag:
        return self.number is not None and equals(self.number, number).coalesce(False)


class Labels(ABC):
    """The value of `censored`, `cause` or `causes`: none, one or several labels."""

    given: Flag
    count: Number
    shown: Text
    # Whether the labels are the number 1 alone.
    are_just_one: Flag
    are_numbers: Flag

    @abstractmethod
    def names(self) -> Value:
        """The labels as an array of text."""

    @abstractmethod
    def position(self, status: Status, otherwise: int = 0) -> Value:
        """Which label the status is, counting from 1."""

    def holds(self, status: Status) -> Flag:
        return self.position(status) > 0

    @abstractmethod
    def within(self, other: Any) -> Flag:
        """Whether `other`, of the same class, has all of these."""

    @abstractmethod
    def overlaps(self, other: Any) -> Flag:
        """Whether `other`, of the same class, has any of these."""


def label_key(label: Any) -> float | str:
    """Labels are the same if they are the same number, or differ only in case and surrounding spaces."""
    word: str = trimmed(str(label)).lower()
    try:
        number = float({"true": "1", "false": "0"}.get(word, word))
    except ValueError:
        return word
    return number if math.isfinite(number) else word


def _is_code(key: float | str) -> bool:
    return isinstance(key, float) and key.is_integer()


def label_text(label: Any) -> str:
    key = label_key(label)
    if isinstance(label, str) or isinstance(key, str):
        return str(trimmed(str(label)))
    return str(int(key)) if key.is_integer() else str(key)


class FixedLabels(Labels):
    """Labels that are known when the query is built."""

    def __init__(self, labels: Sequence[Any] = (), option: str = "causes") -> None:
        if len(labels) > MOST_CAUSES:
            raise InputError(f"{option} has {len(labels)} labels; the limit is {MOST_CAUSES}.", "too_many_causes")
        self.labels = tuple(labels)
        self.keys = [label_key(label) for label in labels]
        if len(set(self.keys)) < len(self.keys):
            raise InputError(f"{option} names a label twice: {list(labels)}. Case and spaces don't count.")
        self.given, self.count = bool(self.labels), len(self.labels)
        self.are_just_one = self.keys == [1]
        self.are_numbers = all(isinstance(key, float) for key in self.keys)
        self.shown = ", ".join(map(label_text, self.labels))

    def names(self) -> Value:
        return ibis.literal([label_text(label) for label in self.labels])

    def _matches(self, status: Status) -> list[Flag]:
        return [_is_label(status, label) for label in self.labels]

    def position(self, status: Status, otherwise: int = 0) -> Value:
        return first_match([(match, k) for k, match in enumerate(self._matches(status), 1)], otherwise)

    def holds(self, status: Status) -> Flag:
        if self.count <= 1:
            return self.given and self._matches(status)[0]
        return super().holds(status)

    def within(self, other: Any) -> Flag:
        return not self.given or set(self.keys) <= set(other.keys)

    def overlaps(self, other: Any) -> Flag:
        return not set(self.keys).isdisjoint(other.keys)


def _is_label(status: Status, label: Any) -> Flag:
    key = label_key(label)
    is_number = status.number is not None and isinstance(key, float) and equals(status.number, key)
    if status.word is None:
        return is_number
    # The engine folds both sides, because Python and the engines disagree on the lower case of some letters.
    spellings = sorted({trimmed(str(label)), label_text(label)})
    is_word = any_of(*(status.word.lower() == ibis.literal(word).lower() for word in spellings))
    return is_word if is_number is False else ibis.coalesce(is_number, is_word)


NO_LABELS = FixedLabels()


def label_list(given: Any) -> tuple[Any, ...]:
    """One label, or a list or an array of them."""
    if given is None:
        return ()
    is_one = isinstance(given, str) or not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0
    return (given,) if is_one else tuple(given)


def one_label(label: Any, option: str) -> Labels:
    if isinstance(label, Labels):
        return label
    if isinstance(label, list | tuple | set | dict):
        raise InputError(f"{option} must be one label, not {label!r}.")
    return FixedLabels(() if label is None else (label,), option)


def resolve_status(table: Table, column: Column, role: str, place: str = "the table") -> Status:
    found = resolve(table, column, role, place)
    return found if isinstance(found, Status) else Status.of(found, describe(column))
