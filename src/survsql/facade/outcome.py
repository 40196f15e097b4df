"""A response that is described by column names, and read from `data=`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.predicates import is_missing
from survsql.engine.values import any_of, choose, first_match, negate, null
from survsql.errors import InputError
from survsql.facade.formula import Term, parse_formula, parse_term
from survsql.inputs.columns import resolve, resolve_number
from survsql.inputs.labels import FixedLabels, Status, label_key, label_list, label_text

_NO_EVENT = "(no event)"


@dataclass(frozen=True)
class Outcome:
    """Build one with `surv`, `first_event` or `from_formula`."""

    # A time and a status for each endpoint. There is one, unless they compete to be first.
    endpoints: tuple[tuple[str, Term], ...]
    censored: tuple[Any, ...] | None = None
    causes: tuple[Any, ...] | None = None
    takes_first: bool = False
    # The causes are a categorical's levels.
    has_levels: bool = False

    @classmethod
    def surv(cls, time: str, event: str, *, censored: Any = None, causes: Sequence[Any] | None = None) -> Outcome:
        """One time column and one status, which may be a comparison such as "status == 2"."""
        return cls._of(time, term_of(event)).declaring(censored, causes)

    @classmethod
    def from_formula(cls, formula: str) -> Outcome:
        return cls._of(*parse_formula(formula))

    @classmethod
    def first_event(cls, endpoints: Mapping[str, tuple[str, str]]) -> Outcome:
        """Competing endpoints, as `{label: (time, status)}`, where each status is boolean or 0/1.

        The earliest observed event wins, and a tie goes to the endpoint listed first. With no event, the row is
        censored at its latest endpoint time.
        """
        pairs = list(endpoints.values()) if isinstance(endpoints, Mapping) else []
        if not pairs or not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in pairs):
            raise InputError("endpoints must be {label: (time column, status column)}, with at least one label.")
        return cls(
            tuple((time, term_of(status)) for time, status in pairs), (_NO_EVENT,), tuple(endpoints), takes_first=True
        )

    @classmethod
    def _of(cls, time: str, status: Term) -> Outcome:
        outcome = cls(((time, status),))
        return outcome.with_levels(status.labels) if status.form == "factor" else outcome

    def declaring(self, censored: Any, causes: Sequence[Any] | None) -> Outcome:
        if censored is None and causes is None:
            return self
        if self.censored is not None or self.causes is not None:
            raise InputError("The response already says what is censored. Leave out censored= and causes=.")
        censored = label_list(censored) or None
        return replace(self, censored=censored, causes=None if causes is None else label_list(causes))

    def with_levels(self, levels: Sequence[Any]) -> Outcome:
        """Take a categorical's levels as the causes. The first is censored, unless another was named."""
        if self.causes is not None or not levels:
            return self
        censored = self.censored or (levels[0],)
        keys = set(map(label_key, censored))
        # censored=0 is fine beside the levels 1 and 2, since nobody need be censored. A misspelt word is not.
        if keys.isdisjoint(known := set(map(label_key, levels))) and any(isinstance(x, str) or x == 0 for x in known):
            listed = ", ".join(map(label_text, levels[:20]))
            raise InputError(f"No level of the status is {label_text(censored[0])}. It has: {listed}.", "unknown_label")
        causes = {label_key(level): level for level in reversed(levels) if label_key(level) not in keys}
        in_order = tuple(level for level in dict.fromkeys(levels) if level in causes.values())
        return replace(self, censored=censored, causes=in_order, has_levels=True)

    @property
    def column_names(self) -> list[str]:
        return list(dict.fromkeys(name for time, status in self.endpoints for name in (time, status.column)))

    @property
    def plain_status(self) -> str | None:
        """The status column, if it is used as it is."""
        status = self.endpoints[0][1]
        return None if self.takes_first or status.form != "column" else status.column

    def label_of(self, cause: Any) -> Any:
        """A cause is a label, or the code 1..K of a level or of a cause that is named by text."""
        if not isinstance(cause, Integral) or not self.causes or not 1 <= int(cause) <= len(self.causes):
            return cause
        by_code, labels = self.causes[int(cause) - 1], FixedLabels(self.causes)
        if labels.are_numbers and not self.has_levels:
            return cause
        if label_key(cause) in labels.keys and label_key(cause) != label_key(by_code):
            raise InputError(
                f"cause={cause} could be the label {cause}, or the code of {label_text(by_code)}. "
                "Give the label as text."
            )
        return by_code

    def time(self, table: Table) -> Value:
        for name, _ in self.endpoints:
            resolve_number(table, name, "time")
        times = [resolve(table, name, "time") for name, _ in self.endpoints]
        if len(times) == 1:
            return times[0]
        of_events = [
            first_match([(event == 1, time)], None) for time, event in zip(times, self._events(table), strict=True)
        ]
        return first_match(
            [
                (any_of(*(is_missing(time.cast("float64")) for time in times)), None),
                (ibis.least(*times) < 0, ibis.least(*times)),
            ],
            ibis.least(*of_events).coalesce(ibis.greatest(*times)),
        )

    def status(self, table: Table) -> Value:
        if not self.takes_first:
            return _evaluate(table, self.endpoints[0][1])
        first, events = self.time(table), self._events(table)
        happened = [
            ((event == 1) & (resolve(table, time, "time") == first), str(label))
            for (time, _), event, label in zip(self.endpoints, events, self.causes or (), strict=True)
        ]
        # Anything but 0 or 1 becomes a status that is not declared, and is refused as that.
        neither = [(~event.isin([0, 1]), event.cast("string") + " (not 0 or 1)") for event in events]
        return first_match([(any_of(*map(is_missing, events)), null("string")), *neither, *happened], _NO_EVENT)

    def _events(self, table: Table) -> list[Value]:
        return [resolve_number(table, _evaluate(table, status), "An endpoint's status") for _, status in self.endpoints]


def term_of(text: str) -> Term:
    if not isinstance(text, str):
        raise InputError(f"An Outcome takes column names, not {type(text).__name__}. For arrays, use Surv.")
    return parse_term(text) if re.search(r"==|!=|%in%| in [(\[c]|^factor\(", text) else Term(text)


def check_compared_labels(term: Term, text_in: Callable[[str], Sequence[Any]]) -> None:
    """A misspelt label would make every row an event, or none. `text_in` gives a column's labels if it is text."""
    if term.form not in ("in", "not in"):
        return
    words = [value for value in term.values if isinstance(label_key(value), str)]
    found = {label_key(label): label for label in text_in(term.column) if label is not None and str(label).strip()}
    if not words and (strays := sorted(str(label) for key, label in found.items() if isinstance(key, str))):
        raise InputError(f"{term.column} is compared with a number, but has {strays[0]!r}.", "unknown_label")
    for word in words:
        if found and label_key(word) not in found:
            listed = ", ".join(sorted(map(str, found.values()))[:20])
            raise InputError(f"No row of {term.column} is {word!r}. It has: {listed}.", "unknown_label")


def _evaluate(table: Table, term: Term) -> Value:
    column = resolve(table, term.column, "status")
    return column if term.form == "column" else compared(Status.of(column, term.column), term)


def compared(status: Status, term: Term) -> Value:
    """The value of a term that is more than a bare column."""
    if status.word is None and (words := [value for value in term.values if isinstance(label_key(value), str)]):
        raise InputError(f"{term.column} holds numbers, so it is never {words[0]!r}.", "unknown_label")
    levels = FixedLabels([label_text(value) for value in term.values], "The formula")
    if term.form == "factor":
        position = levels.position(status)
        # A value that is no level keeps its own text, so it is refused and not lost.
        found = position.cases(*enumerate(map(label_text, term.labels), 1), else_=status.shown + " (not a level)")
    else:
        found = choose(term.form == "in", levels.holds(status), negate(levels.holds(status)))
    return first_match([(~status.is_missing, found)], None)
