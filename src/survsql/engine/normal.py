"""The normal distribution in plain arithmetic, since not every engine has erf."""

import math
import operator
from statistics import NormalDist

import ibis
from ibis import Table
from ibis.expr.types import Value

from survsql.engine.steps import step
from survsql.engine.values import ZERO, Number, combine, double, is_expression, only_if


def two_sided_p(z: Value) -> Value:
    """2 Phi(-z) for z >= 0, to about 1e-12 relative. Pass a column: `z` is repeated many times.

    This is erfc(x) as the trapezoid rule, with step 1/2, of its integral over exp(-u^2) / (u^2 + x^2),
    plus the residue of the pole. Near 0 those two cancel, so Taylor's series takes over.
    """
    x = z / double(math.sqrt(2))
    xx = z * z / 2
    nodes = [double(2 * math.exp(-k * k / 4)) / (xx + double(k * k / 4)) for k in range(1, 12)]
    trapezoid = x * (-xx).exp() * (1 / xx + combine(operator.add, nodes)) / double(2 * math.pi)
    residue = only_if(x < 6, 2 / (1 - (x * double(4 * math.pi)).exp()))
    taylor = 1 - double(2 / math.sqrt(math.pi)) * x * (1 - xx / 3 + xx * xx / 10 - xx * xx * xx / 42)
    return ibis.cases(
        (x < double(1e-20), double(1)), (x < double(0.04), taylor), (x > 26, ZERO), else_=trapezoid + residue
    )


def with_critical_value(table: Table, level: Number) -> Table:
    """Add `z`, the half-width in standard errors of an interval with coverage `level`."""
    if not is_expression(level):
        return table.mutate(z=double(NormalDist().inv_cdf((1 + level) / 2)))
    tails = 1 - double(level).clip(double(1e-12), double(1 - 1e-12))
    # Hastings's start is within 3e-3, and each of Halley's steps triples the correct digits.
    t = (-2 * (tails / 2).ln()).sqrt()
    start = t - (double(2.30753) + double(0.27061) * t) / (1 + t * (double(0.99229) + double(0.04481) * t))
    guess = step(
        "z: The half-width of an interval in standard errors, by Halley's method.", start.abs().name("z").as_table()
    )
    for _ in range(2):
        excess = (two_sided_p(guess.z) - tails) * double(math.sqrt(math.pi / 2)) * (guess.z * guess.z / 2).exp()
        guess = step("z_error: How far that half-width still is from the level.", guess.mutate(excess=excess))
        guess = step(
            "z: The half-width of an interval in standard errors, by Halley's method.",
            guess.select(z=guess.z + guess.excess / (1 - guess.z * guess.excess / 2)),
        )
    return table.cross_join(guess)
