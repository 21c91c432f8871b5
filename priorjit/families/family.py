"""What a family's definition consists of.

A formula is a function of `m`, which holds SymPy's functions and those of `derive.functions`. So
the definitions can be read without importing SymPy, which a cached prior never needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

Formula = Callable[..., Any]


class Domain(NamedTuple):
    """A condition on arguments. For a dependent value a transform asks only for `limit`, if there is one."""

    text: str
    holds: Formula
    limit: Formula | None = None


REAL = Domain("a finite number", lambda v: abs(v) < math.inf)
BOUND = Domain("a number", lambda v: abs(v) <= math.inf)
POSITIVE = Domain("positive and finite", lambda v: (v > 0) & (v < math.inf))
SCALE = Domain("positive and finite", POSITIVE.holds, lambda v: (v >= 0) & (v < math.inf))
NON_NEGATIVE = Domain("at least 0 and finite", lambda v: (v >= 0) & (v < math.inf))
PROBABILITY = Domain("between 0 and 1", lambda v: (v >= 0) & (v <= 1))
WHOLE = Domain("a whole number", lambda v: (v % 1 <= 0) & (abs(v) <= 2**53))
COUNT = Domain("a whole number, at least 0", lambda v: WHOLE.holds(v) & (v >= 0))
ORDERED = Domain("`low` must be below `high`", lambda a: a.low < a.high, lambda a: a.low <= a.high)
FINITE_WIDTH = Domain("`high - low` must be finite", lambda a: a.high - a.low < math.inf)


@dataclass(frozen=True, eq=False)
class Family:
    """A one-dimensional family.

    `cdf`, `survival` and `density` take `(m, x, *shapes)`, where x is in standard form: less the
    `location` and divided by the `scale`, and the shapes are the other arguments. One of `cdf` and
    `density` is enough. Whatever else is stated is a stabler form of what SymPy would derive, and
    a test ties it to the rest.
    """

    name: str
    arguments: dict[str, Domain]
    example: tuple[float, ...]  # where the derived quantile is checked against mpmath
    support: Formula = lambda *shapes: (-math.inf, math.inf)  # in standard form
    location: str | None = None
    scale: str | None = None
    cdf: Formula | None = None
    survival: Formula | None = None
    symmetric: bool = False
    density: Formula | None = None  # the mass, for a family on the whole numbers
    quantile: Formula | None = None  # of (m, p, q, *shapes), where q = 1 - p
    bulk: Formula = lambda m, *shapes: (0, 1)  # a rough centre and spread, where solvers start
    heavy_tailed: bool = False  # in log x: at a small shape, mass lies where x / scale is no float
    whole: bool = False
    rules: tuple[Domain, ...] = ()
    defaults: dict[str, float] = field(default_factory=dict)
    takes_rate: bool = False
    summary: str = ""
    scipy: str = ""  # the same distribution there, in terms of our arguments
    bilby: str = ""

    def split(self, values: Any) -> tuple[Any, Any, list[Any]]:
        """The location, scale and shapes among the values of the arguments."""
        named = dict(zip(self.arguments, values, strict=True))
        return named.pop(self.location or "", 0), named.pop(self.scale or "", 1), list(named.values())
