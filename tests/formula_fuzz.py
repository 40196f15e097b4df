"""Throw mutated formulas at the parser: `python tests/formula_fuzz.py SECONDS`."""

import itertools
import random
import sys
import time
from collections import Counter

from survsql.errors import FormulaError
from survsql.facade.formula import parse_formula

SEEDS = [
    "Surv(time, status)",
    "Surv(time=`a b`, event=status == 2) ~ 1",
    "Surv(t, s %in% c('a', \"b\", 1e3, TRUE,))",
    "Surv(t, factor(s, levels=[0, 1, -2.5], labels=('no', 'x', 'y')))",
]
PIECES = [
    *"()[],=~!'\"`\\|+-.e \n\0",
    "Surv",
    "factor",
    "in",
    "c(",
    "==",
    "1",
    "9" * 400,
    "²",
    "٣",
    "é",
    "\ud800",
    "(" * 500,
]


def attempts(seed):
    """Whether each formula parsed. Any error but the parser's own propagates."""
    rng = random.Random(seed)
    while True:
        text = rng.choice(SEEDS)
        for _ in range(rng.randint(1, 4)):
            start = rng.randrange(len(text) + 1)
            piece = rng.choice(["", rng.choice(PIECES), chr(rng.randrange(0x3000)), text[rng.randrange(9) :]])
            text = text[:start] + piece + text[start + rng.randrange(4) :]
        try:
            parse_formula(text)
        except FormulaError:
            yield "refused"
        else:
            yield "parsed"


if __name__ == "__main__":
    end = time.monotonic() + float(sys.argv[1])
    print(dict(Counter(itertools.takewhile(lambda _: time.monotonic() < end, attempts(None)))))
