"""A check that is part of the query."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import ibis
from ibis.expr.types import Value

from survsql.engine.values import Flag, Text, first_match, negate, null, part_of
from survsql.errors import InputError


@dataclass(frozen=True)
class Check:
    """`message` may name things in braces, which are filled in once the problem is known."""

    fails: Flag
    code: str
    message: str


def required(holds: Flag, message: str, code: str = "invalid_argument") -> Check:
    """Raise now if the mistake is already visible. Otherwise the query has to check it."""
    if holds is False:
        raise InputError(message, code)
    return Check(negate(holds), code, message)


def spell(code: str, message: str, names: Mapping[str, Text]) -> str:
    """Code and message travel as one text, so that one CASE picks both."""
    for role, name in names.items():
        if isinstance(name, str):
            message = message.replace(f"{{{role}}}", name)
    return f"{code}: {message}"


def first_problem(checks: Sequence[Check], names: Mapping[str, Text]) -> Value:
    return first_match([(check.fails, spell(check.code, check.message, names)) for check in checks], null("string"))


def split_problem(problem: Value, names: Mapping[str, Text]) -> tuple[Value, Value]:
    """The `problem_code` and the `problem`."""
    colon = problem.find(": ")
    message = part_of(problem, colon + 3, 2**30)
    for role, name in names.items():
        if not isinstance(name, str):
            message = message.replace(f"{{{role}}}", ibis.coalesce(name, ""))
    # Otherwise an engine would work out the names for every row.
    return part_of(problem, 1, colon), first_match([(problem.notnull(), message)], null("string"))


def joined(warnings: Sequence[tuple[Flag, Value]]) -> Value:
    """Every warning that applies, as one text, or NULL."""
    parts = [first_match([(applies, message)], null("string")) for applies, message in warnings]
    return ibis.literal(" ").join(parts).nullif("") if parts else null("string")
