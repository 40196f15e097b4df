"""Parse `Surv(time, event)`. Nothing in a formula is ever evaluated."""

import re
from dataclasses import dataclass
from typing import Literal, NoReturn

from survsql.errors import FormulaError

MOST_CHARACTERS = 2000

type Constant = bool | float | str

_TOKEN = re.compile(
    r"""\s*(?:
        (?P<number>-?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]{1,2})?)
      | (?P<name>[^\W\d]\w*|`[^`]+`)
      | (?P<text>'[^']*'|"[^"]*")
      | (?P<mark>==|!=|%in%|[(),\[\]=~])
    )""",
    re.VERBOSE,
)
_BOOLEANS = {"True": True, "TRUE": True, "False": False, "FALSE": False}
_GRAMMAR = (
    "A formula is Surv(time, event), where event is a column, a comparison of one with literals (==, !=, in), "
    "or factor(column, levels, labels). Put unusual names in `backticks`."
)
DELAYED_ENTRY = "Surv(start, stop, event) means delayed entry, which is not supported. Use Surv(time, event)."


@dataclass(frozen=True)
class Term:
    """A status: a column as it is, tested against `values`, or with those levels renamed to `labels`."""

    column: str
    form: Literal["column", "in", "not in", "factor"] = "column"
    values: tuple[Constant, ...] = ()
    labels: tuple[Constant, ...] = ()


def parse_formula(formula: str) -> tuple[str, Term]:
    """The time column and the status."""
    parser = _Parser(formula)
    parser.expect("Surv")
    parser.expect("(")
    parser.keyword("time")
    time = parser.column()
    parser.expect(",")
    parser.keyword("event")
    status = parser.term()
    if parser.accept(","):
        raise FormulaError(DELAYED_ENTRY)
    parser.expect(")")
    if parser.accept("~"):
        parser.expect("1")
    parser.expect("")
    return time, status


def parse_term(text: str) -> Term:
    parser = _Parser(text)
    term = parser.term()
    parser.expect("")
    return term


class _Parser:
    def __init__(self, source: str) -> None:
        if len(source) > MOST_CHARACTERS:
            raise FormulaError(f"The formula has {len(source)} characters; the limit is {MOST_CHARACTERS}.")
        self._tokens: list[tuple[str, str]] = []
        source, at = source.strip(), 0
        while at < len(source):
            match = _TOKEN.match(source, at)
            if match is None or match.lastgroup is None:
                raise FormulaError(f"The formula can't have {source[at:].strip()[:20]!r}. {_GRAMMAR}")
            self._tokens.append((match.lastgroup, match[match.lastgroup]))
            at = match.end()
        self._tokens += [("end", ""), ("end", "")]

    def _fail(self, expected: str) -> NoReturn:
        found = self._tokens[0][1]
        raise FormulaError(
            f"Expected {expected} in the formula, but found {repr(found) if found else 'its end'}. {_GRAMMAR}"
        )

    def accept(self, *texts: str) -> bool:
        """Take the next tokens if they are `texts`."""
        found = tuple(text for _, text in self._tokens[: len(texts)]) == texts
        if found:
            del self._tokens[: len(texts)]
        return found

    def expect(self, text: str) -> None:
        if not self.accept(text):
            self._fail(repr(text) if text else "nothing more")

    def keyword(self, name: str) -> None:
        self.accept(name, "=")

    def column(self) -> str:
        if self._tokens[0][0] != "name":
            self._fail("a column")
        return self._tokens.pop(0)[1].strip("`")

    def term(self) -> Term:
        if self.accept("factor", "("):
            return self._factor()
        column = self.column()
        if self.accept("=="):
            return Term(column, "in", (self._constant(),))
        if self.accept("!="):
            return Term(column, "not in", (self._constant(),))
        if self.accept("in") or self.accept("%in%"):
            return Term(column, "in", self._constants())
        return Term(column)

    def _factor(self) -> Term:
        column = self.column()
        self.expect(",")
        self.keyword("levels")
        levels = labels = self._constants()
        if self.accept(","):
            self.keyword("labels")
            labels = self._constants()
        self.expect(")")
        if len(labels) != len(levels) or len(set(levels)) < max(len(levels), 2):
            raise FormulaError("factor needs two or more different levels, censored first, and a label for each.")
        return Term(column, "factor", levels, labels)

    def _constants(self) -> tuple[Constant, ...]:
        if self.accept("["):
            closing = "]"
        elif self.accept("(") or self.accept("c", "("):
            closing = ")"
        else:
            self._fail("a list")
        constants = [self._constant()]
        while not (self.accept(closing) or self.accept(",", closing)):
            self.expect(",")
            constants.append(self._constant())
        return tuple(constants)

    def _constant(self) -> Constant:
        kind, text = self._tokens[0]
        if kind not in ("number", "text") and text not in _BOOLEANS:
            self._fail("a number or quoted text")
        del self._tokens[0]
        return float(text) if kind == "number" else text[1:-1] if kind == "text" else _BOOLEANS[text]
