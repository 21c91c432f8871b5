"""The operations of the language. A new function is one more record here, and its kernel in `numerics`."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from math import inf, pi
from typing import Any

import numpy as np

from priorjit.functions import intervals
from priorjit.functions.function import Branch, Function, Interval, Records, Shorthand, Singularity
from priorjit.functions.intervals import ANYTHING, absolute, half_turn, holds_zero, hull, is_endless, negated
from priorjit.numerics import normal
from priorjit.simd import elementary

Value = Callable[..., Any]
FUNCTIONS = Records()


def _define(name: str, arity: int, value: Value, **parts: Any) -> None:
    """Unless `parts` say otherwise, a declaration and SymPy both know it by its name."""
    parts.setdefault("form", lambda m, *operands: getattr(m, name)(*operands))
    parts.setdefault("spellings", (name,))
    FUNCTIONS[name] = Function(name=name, arity=arity, value=value, **parts)


def _never(position: int, *operands: Interval) -> None:
    return None


def _always(position: int, *operands: Interval) -> Branch:
    return Branch()


def _singular(kind: Any, *points: float, position: int = 0) -> dict[str, Any]:
    return {"singular_at": lambda *operands: [Singularity(kind, position, point) for point in points]}


def _one_side(x: Interval) -> Branch | None:
    return Branch(0.0, 1.0 if x[0] >= 0 else -1.0, "one of several") if x[0] >= 0 or x[1] <= 0 else None


def _monotone(name: str, value: Value, domain: Interval = ANYTHING, **parts: Any) -> None:
    def is_defined(x: Interval) -> bool:
        return domain[0] <= x[0] and x[1] <= domain[1]

    def interval(x: Interval) -> Interval:
        return hull(value(max(x[0], domain[0])), value(min(x[1], domain[1])))

    parts.setdefault("branch", lambda _, x: Branch() if is_defined(x) else None)
    _define(name, 1, value, interval=interval, is_defined=is_defined, **parts)


def _even(name: str, value: Value, **parts: Any) -> None:
    """Rising with |x|."""
    rules = {"interval": lambda x: hull(*map(value, absolute(x))), "branch": lambda _, x: _one_side(x)}
    _define(name, 1, value, **rules, **parts)


def _wave(name: str, value: Value, shift: float, has_poles: bool = False) -> None:
    """Monotone wherever x + shift * pi stays between two multiples of pi."""

    def interval(x: Interval) -> Interval:
        ends = [value(end) for end in x]
        if half_turn(x, shift) is None or (has_poles and ends[0] > ends[1]):
            return ANYTHING if has_poles else (-1.0, 1.0)
        return hull(*ends)

    def branch(position: int, x: Interval) -> Branch | None:
        if (turn := half_turn(x, shift)) is None:
            return None
        is_mirrored = bool(turn % 2) and not has_poles
        return Branch(
            pi * (turn + (is_mirrored and not shift)), -1.0 if is_mirrored else 1.0, "one of several"
        )

    _define(name, 1, value, interval=interval, branch=branch, survives_overflow=lambda x: not is_endless(x))


def _operator(name: str, arity: int, value: Value, **parts: Any) -> None:
    """A declaration writes it as a sign, not as a call."""
    _define(name, arity, value, spellings=(), **parts)


def _condition(name: str, arity: int, value: Value, **parts: Any) -> None:
    parts.setdefault("form", lambda m, *operands: getattr(m, name.capitalize())(*operands))
    _operator(name, arity, value, kind="logical", interval=lambda *_: (0.0, 1.0), branch=_never, **parts)


def _either(m: Any, a: Any, b: Any) -> Any:
    """SymPy takes `x < y or x >= y` for true, which it is not where either is NaN."""
    either = m.Or(a, b)
    return m.Ne(m.where(a, 1, 0) + m.where(b, 1, 0), 0) if either is m.true else either


def _sum_survives(a: Interval, b: Interval) -> bool:
    return not (a[1] == -b[0] == inf or b[1] == -a[0] == inf)


def _power_is_defined(base: Interval, exponent: Interval) -> bool:
    return base[0] >= 0 or intervals.is_whole(exponent)


def _power_branch(position: int, base: Interval, exponent: Interval) -> Branch | None:
    if position == 1:
        return Branch() if base[0] >= 0 else None
    if not _power_is_defined(base, exponent):
        return None
    is_odd = intervals.is_whole(exponent) and exponent[0] % 2 == 1
    if is_odd and base[0] < 0 and (base[1] <= 0 or exponent[0] > 0):
        return Branch(kind="odd")
    return _one_side(base)


def _power_singularities(base: Interval, exponent: Interval) -> list[Singularity]:
    root = [Singularity("root", 0, 0.0)] if exponent[0] < 1 and exponent[1] > 0 else []
    return [*root, Singularity("pole", 0, 0.0)] if exponent[0] < 0 else root


_LINEAR = {"is_arithmetic": True, "has_unit_slope": True}
_SIGNED: dict[str, Any] = {"spellings": (), "nonzero_with": (0,), **_LINEAR}
_monotone("neg", operator.neg, form=lambda m, x: -x, **_SIGNED)
_monotone("copy", operator.pos, form=lambda m, x: x, **_SIGNED)
_operator(
    "add",
    2,
    operator.add,
    form=lambda m, a, b: a + b,
    interval=intervals.of_sum,
    branch=_always,
    survives_overflow=_sum_survives,
    **_LINEAR,
)
_operator(
    "sub",
    2,
    operator.sub,
    form=lambda m, a, b: a - b,
    interval=lambda a, b: intervals.of_sum(a, negated(b)),
    branch=_always,
    survives_overflow=lambda a, b: _sum_survives(a, negated(b)),
    **_LINEAR,
)
_operator(
    "mul",
    2,
    operator.mul,
    form=lambda m, a, b: a * b,
    interval=intervals.of_product,
    branch=_always,
    survives_overflow=lambda a, b: not (is_endless(a) and holds_zero(b) or is_endless(b) and holds_zero(a)),
    nonzero_with=(0, 1),
    is_arithmetic=True,
)
_operator(
    "div",
    2,
    np.divide,
    form=lambda m, a, b: a / b,
    interval=intervals.of_quotient,
    branch=lambda position, a, b: Branch() if position == 0 or _one_side(b) else None,
    is_defined=lambda a, b: not (holds_zero(a) and holds_zero(b)),
    survives_overflow=lambda a, b: not (is_endless(a) and is_endless(b)),
    nonzero_with=(0, 1),
    is_arithmetic=True,
    **_singular("pole", 0.0, position=1),
)
_define(
    "pow",
    2,
    np.power,
    form=lambda m, a, b: a**b,
    interval=intervals.of_power,
    branch=_power_branch,
    is_defined=_power_is_defined,
    singular_at=_power_singularities,
    nonzero_with=(0,),
    exponential_in=1,
)

_monotone("exp", elementary.exp, nonzero_with=(), exponential_in=0)
_monotone("expm1", elementary.expm1, exponential_in=0)
_monotone("log", np.log, (0, inf), **_singular("log", 0.0))
_monotone("log2", np.log2, (0, inf), **_singular("log", 0.0))
_monotone("log10", np.log10, (0, inf), **_singular("log", 0.0))
_monotone("log1p", np.log1p, (-1, inf), **_singular("log", -1.0))
_monotone("sqrt", np.sqrt, (0, inf), nonzero_with=(0,), **_singular("root", 0.0))
_monotone("erf", normal.erf)
_monotone("erfc", normal.erfc)
_monotone("ndtr", normal.ndtr, nonzero_with=(), exponential_in=0)
_monotone("ndtri", normal.ndtri, (0, 1), **_singular("log", 0.0, 1.0))
_monotone("expit", elementary.expit, nonzero_with=(), exponential_in=0)
_monotone("logit", elementary.logit, (0, 1), **_singular("log", 0.0, 1.0))
_monotone(
    "softplus",
    lambda x: np.logaddexp(0.0, x),
    form=lambda m, x: m.logaddexp(0, x),
    nonzero_with=(),
    exponential_in=0,
)
_define(
    "lgamma",
    1,
    np.vectorize(lambda x: math.lgamma(x) if 0 < x < 1e300 else math.nan),
    form=lambda m, x: m.loggamma(x),
    interval=lambda x: ANYTHING,
    branch=_never,
    is_defined=lambda x: x[0] >= 0,
)

_wave("sin", np.sin, shift=0.5)
_wave("cos", np.cos, shift=0.0)
_wave("tan", np.tan, shift=0.5, has_poles=True)
_monotone("asin", elementary.asin, (-1, 1), spellings=("asin", "arcsin"), **_singular("root", -1.0, 1.0))
_monotone("acos", elementary.acos, (-1, 1), spellings=("acos", "arccos"), **_singular("root", -1.0, 1.0))
_monotone("atan", elementary.atan, spellings=("atan", "arctan"))
_define(
    "atan2",
    2,
    elementary.atan2,
    interval=lambda y, x: (-pi, pi),
    branch=_never,
    spellings=("atan2", "arctan2"),
)
_define(
    "hypot",
    2,
    elementary.hypot,
    interval=lambda a, b: hull(*map(math.hypot, absolute(a), absolute(b))),
    branch=_never,
)
_monotone("sinh", elementary.sinh, exponential_in=0)
_even("cosh", np.cosh, exponential_in=0)
_monotone("tanh", elementary.tanh)
_monotone("asinh", elementary.asinh, spellings=("asinh", "arcsinh"))
_monotone("acosh", np.arccosh, (1, inf), spellings=("acosh", "arccosh"), **_singular("root", 1.0))
_monotone("atanh", elementary.atanh, (-1, 1), spellings=("atanh", "arctanh"), **_singular("log", -1.0, 1.0))

_PIECEWISE: dict[str, Any] = {"kind": "piecewise", "branch": _never}
_even(
    "abs", np.abs, form=lambda m, x: m.absolute(x), kind="piecewise", nonzero_with=(0,), has_unit_slope=True
)
_monotone("floor", np.floor, **_PIECEWISE)
_monotone("ceil", np.ceil, **_PIECEWISE)
_monotone("sign", np.sign, nonzero_with=(0,), **_PIECEWISE, **_singular("jump", 0.0))
_define(
    "where",
    3,
    np.where,
    interval=lambda c, a, b: hull(*a, *b),
    conditions=1,
    nonzero_with=(1, 2),
    **_PIECEWISE,
)
# A declaration calls these two as reductions.
_operator(
    "min",
    2,
    np.minimum,
    form=lambda m, a, b: m.minimum(a, b),
    interval=lambda a, b: hull(*map(min, a, b)),
    **_PIECEWISE,
)
_operator(
    "max",
    2,
    np.maximum,
    form=lambda m, a, b: m.maximum(a, b),
    interval=lambda a, b: hull(*map(max, a, b)),
    **_PIECEWISE,
)

COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
for _name in COMPARISONS:
    _condition(_name, 2, getattr(operator, _name))
_condition("and", 2, np.logical_and, conditions=2)
_condition("or", 2, np.logical_or, conditions=2, form=_either)
# SymPy's own Not would turn `not a < b` into `a >= b`, which differs where either is NaN.
_condition("not", 1, np.logical_not, conditions=1, form=lambda m, holds: m.Eq(m.where(holds, 1, 0), 0))

# A stick broken at the given odds, as a Dirichlet breaks it: the piece, and what is left.
_STICK: dict[str, Any] = {"interval": lambda stick, odds: (0.0, stick[1]), "nonzero_with": ()}
_operator(
    "portion", 2, elementary.portion, branch=lambda position, *_: Branch() if position else None, **_STICK
)
_operator("leftover", 2, elementary.leftover, branch=_never, **_STICK)

# The first operand, with a slope of NaN by the second: see `kernel.cusps`.
_operator("tied", 2, elementary.tied, interval=lambda value, alarm: value, branch=_never)

SHORTHANDS = {
    shorthand.name: shorthand
    for shorthand in [
        Shorthand("floor_div", np.floor_divide, lambda apply, a, b: apply("floor", apply("div", a, b))),
        Shorthand("mod", np.mod, lambda apply, a, b: a - b * apply("floor_div", a, b)),
        Shorthand("clip", np.clip, lambda apply, x, a, b: apply("min", apply("max", x, a), b), 3, ("clip",)),
    ]
}
_RECORDS: dict[str, Function | Shorthand] = {**FUNCTIONS, **SHORTHANDS}
VALUES = {name: record.value for name, record in _RECORDS.items()}
SPELLINGS = {spelling: record for record in _RECORDS.values() for spelling in record.spellings}
REDUCTIONS = {"sum": "add", "mean": "add", "prod": "mul", "min": "min", "max": "max"}  # and their operations
CALLED = sorted([*SPELLINGS, *REDUCTIONS, "len"])


def is_logical(operation: str) -> bool:
    return operation in FUNCTIONS and FUNCTIONS[operation].kind == "logical"


def value_of(operation: str) -> Value:
    return VALUES[operation] if operation in VALUES else FUNCTIONS[operation].value
