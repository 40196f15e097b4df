import itertools

import pytest
from formula_fuzz import attempts

from survsql import FormulaError
from survsql.facade.formula import Term, parse_formula


def test_the_grammar():
    assert parse_formula("Surv(time=`a b`, event=s != 0) ~ 1") == ("a b", Term("s", "not in", (0,)))
    assert parse_formula("Surv(t, factor(s, c(0, 1), c('no', 'yes')))") == (
        "t",
        Term("s", "factor", (0, 1), ("no", "yes")),
    )


@pytest.mark.parametrize(
    "formula",
    [
        "Surv(t, print(1))",
        "Surv(t, s.real)",
        "Surv(t / 12, s)",
        "Surv(t, a == 1 | a == 2)",
        "Surv(t, s) ~ age",
        "Surv(t, factor(s, [0, 1], ['no']))",
        "Surv(t)",
        "",
        "Surv(t, s)" + " " * 2000,
    ],
    ids=lambda formula: formula[:30],
)
def test_anything_else_is_refused(formula):
    with pytest.raises(FormulaError):
        parse_formula(formula)


def test_mutated_formulas_parse_or_raise_the_parsers_own_error():
    assert set(itertools.islice(attempts(0), 5000)) == {"parsed", "refused"}
