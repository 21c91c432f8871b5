"""SymPy's view of the functions in `numerics`.

Each has a definition in SymPy's own terms, from which its derivatives follow. It stays unexpanded
in a formula, because the kernel's version is accurate where the definition would cancel or overflow.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import sympy as sp

from priorjit.derive import curves
from priorjit.derive.trees import INF as INF
from priorjit.derive.trees import NAN as NAN
from priorjit.derive.trees import Expr as Expr
from priorjit.derive.trees import substituted


class Defined(sp.Function):
    definition: Callable[..., Expr]

    def _eval_is_extended_real(self) -> bool:
        return True

    def fdiff(self, argindex: int = 1) -> Expr:
        stand_ins, slope = _slope(self.func, len(self.args), argindex - 1)
        return slope.xreplace(dict(zip(stand_ins, self.args, strict=True)))


def _in_one_exponential(product: Expr, exponent: Expr) -> Expr:
    """product * exp(exponent), with all factors that could overflow inside the exponential."""
    if product.has(where):
        choice = next(part for part in sp.preorder_traversal(product) if isinstance(part, where))
        return choice.changed(lambda branch: _in_one_exponential(product.subs(choice, branch), exponent))
    product = product.replace(sp.gamma, lambda a: sp.exp(sp.loggamma(a)))
    product = product.replace(sp.beta, lambda a, b: sp.exp(log_beta(a, b)))
    product = product.replace(
        lambda part: part.is_Pow and not part.exp.is_Number,
        lambda part: sp.exp(times(part.exp, sp.log(part.base))),
    )
    return sp.powsimp(product * sp.exp(exponent))


@functools.cache
def _slope(function: Any, count: int, position: int) -> tuple[list[Expr], Expr]:
    stand_ins = [sp.Dummy(real=True) for _ in range(count)]
    itself, meaning, by = function(*stand_ins), function.definition(*stand_ins), stand_ins[position]
    if function is log_ndtr:
        # The Gaussian factors of Φ' and Φ cancel on paper, where in floats they would cost digits.
        # It is mirrored for that, since SymPy writes erfc(-y) as 2 - erfc(y).
        mirrored = meaning.subs(by, -by).diff(by).replace(sp.erfc, lambda y: erfcx(y) * sp.exp(-(y**2)))
        return stand_ins, -sp.powsimp(mirrored).subs(by, -by)
    if isinstance(meaning, sp.log) and meaning.args[0].has(sp.Function):
        # G' / G as G' exp(-log G), so that two tiny factors meet inside one exponential.
        return stand_ins, _in_one_exponential(meaning.args[0].diff(by), -itself)
    slope = meaning.diff(by)
    if function is expit:  # its exponential is a ratio of two, neither of which overflows
        return stand_ins, slope.subs(meaning, itself).subs(sp.exp(-by), expit(-by) / itself)
    if slope.has(sp.besseli):
        return stand_ins, sp.expand(slope.replace(sp.besseli, lambda n, x: (i0e, i1e)[n](x) * sp.exp(x)))
    for root in meaning.atoms(sp.erfinv):
        slope = slope.subs(root, itself * root / meaning)
    return stand_ins, sp.factor(slope) if meaning.is_rational_function() else slope.subs(meaning, itself)


def without_cancellation(slope: Expr) -> Expr:
    """One operation's derivative, with powers joined and 1 - tanh² as 1 / cosh²."""
    return sp.trigsimp(slope) if slope.has(sp.tanh) else sp.powsimp(slope, combine="exp")


def defined(
    name: str, definition: Callable[..., Expr], at: dict[tuple[Expr, ...], Expr] | None = None
) -> Any:
    """A function that prints as `name`. `at` gives its value at special arguments."""
    values = {sp.sympify(arguments): sp.S(value) for arguments, value in (at or {}).items()}
    evaluate = classmethod(lambda cls, *arguments: values.get(sp.Tuple(*arguments)))
    return type(name, (Defined,), {"definition": staticmethod(definition), "eval": evaluate})


class where(sp.Function):
    """A choice between two values. Unlike Piecewise, it is never folded or reasoned about."""

    @classmethod
    def eval(cls, condition: Expr, chosen: Expr, other: Expr) -> Expr:
        if condition in (sp.true, sp.false) or chosen == other:
            return chosen if condition == sp.true else other
        return None

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        return where(self.args[0], change(self.args[1]), change(self.args[2]))

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return self.changed(lambda part: part.diff(symbol))

    def _eval_is_commutative(self) -> bool:
        return True

    def _eval_is_extended_real(self) -> bool:
        return True


class times(sp.Function):
    """A product in which a zero first factor wins over an infinite second, as in 0 log 0."""

    @classmethod
    def eval(cls, factor: Expr, value: Expr) -> Expr:
        return factor * value if factor.is_Number or value.is_Rational else None

    def changed(self, change: Callable[[Expr], Expr]) -> Expr:
        factor, value = self.args
        return times(change(factor), value) + times(factor, change(value))

    def _eval_derivative(self, symbol: Expr) -> Expr:
        return self.changed(lambda part: part.diff(symbol))

    def _eval_is_extended_real(self) -> bool:
        return True


class chain(sp.Function):
    """A product of two slopes, which is 0 if either is, whatever the other."""

    @classmethod
    def eval(cls, outer: Expr, inner: Expr) -> Expr:
        return outer * inner if outer.is_number or inner.is_number else None

    def _eval_is_extended_real(self) -> bool:
        return True


oo = sp.oo
grouped = defined("grouped", lambda x: x)  # brackets that SymPy may not reorder a sum across
exponential = defined(
    "exponential", sp.exp, {(-oo,): 0}
)  # of a long formula, which sp.exp would search for logs
log1p = defined("log1p", lambda x: sp.log(1 + x), {(0,): 0, (-1,): -oo, (oo,): oo})
expm1 = defined("expm1", lambda x: sp.exp(x) - 1, {(0,): 0, (-oo,): -1})
log1mexp = defined("log1mexp", lambda x: sp.log(1 - sp.exp(x)), {(0,): -oo, (-oo,): 0})
logaddexp = defined("logaddexp", lambda a, b: sp.log(sp.exp(a) + sp.exp(b)))
expit = defined("expit", lambda x: 1 / (1 + sp.exp(-x)))
expit._eval_is_extended_nonnegative = lambda self: True
logit = defined("logit", lambda p: sp.log(p) - sp.log(1 - p))
log_near_one = defined("log_near_one", lambda x, excess: sp.log(x))
maximum = defined("maximum", lambda x, floor: where(x < floor, floor, x))
floored_tail = defined("floored_tail", maximum.definition)
minimum = defined("minimum", lambda x, ceiling: where(x > ceiling, ceiling, x))
floor = defined("floor", sp.floor)
ceil = defined("ceil", sp.ceiling)
sign = defined("sign", sp.sign)
absolute = defined("absolute", lambda x: where(x < 0, -x, x))
log_abs = defined("log_abs", lambda x: sp.log(x))
log_ratio = defined("log_ratio", lambda top, bottom: sp.log(top) - sp.log(bottom))
log_mix = defined(
    "log_mix", lambda *pairs: sp.log(sum(w * sp.exp(v) for w, v in zip(pairs[::2], pairs[1::2], strict=True)))
)


def _mix_changed(mix: Expr, change: Callable[[Expr], Expr]) -> Expr:
    """Pair by pair, with the slopes that SymPy finds for one, so that the work is linear in their number."""

    def factors(position: int) -> list[Expr]:
        pair, slope = _slope(log_mix, 2, position % 2)
        slope = slope.replace(sp.exp, exponential).xreplace({log_mix(*pair): (whole := sp.Dummy())})
        operands = dict(zip(pair, mix.args[position - position % 2 :], strict=False))
        return [substituted(factor, operands | {whole: mix}) for factor in sp.Mul.make_args(slope)]

    speeds = enumerate(map(change, mix.args))
    total = sp.Add(*(functools.reduce(chain, factors(k), speed) for k, speed in speeds if speed != 0))
    # The parts' shares sum to 1, but for an error that they have in common and that grows with the logs.
    shares = sp.Add(*(functools.reduce(chain, factors(k)) for k in range(1, len(mix.args), 2)))
    return chain(grouped(total), 1 / shares) if total != 0 else total


log_mix.changed = _mix_changed
scaled_exp = defined("scaled_exp", lambda factor, x: factor * sp.exp(x))
log2 = defined("log2", lambda x: sp.log(x) / sp.log(2))
log10 = defined("log10", lambda x: sp.log(x) / sp.log(10))
hypot = defined("hypot", lambda x, y: sp.sqrt(x**2 + y**2))
arccot = defined("arccot", lambda x: sp.atan2(1, x))
just_above, just_below = defined("just_above", lambda x: x), defined("just_below", lambda x: x)
overshoot = defined("overshoot", lambda x, least, most: where((abs(x) < least) | (abs(x) > most), 1, 0))
past_ties = defined("past_ties", lambda mass: mass)
# A stick broken at the given odds: the piece, what is left, and the odds that give a piece.
portion = defined("portion", lambda whole, odds: whole * odds / (1 + odds))
leftover = defined("leftover", lambda whole, odds: whole / (1 + odds))
odds_of = defined("odds_of", lambda whole, piece: piece / (whole - piece))
floor.fdiff = ceil.fdiff = sign.fdiff = lambda self, argindex=1: sp.S.Zero  # flat between their jumps
tied = defined("tied", lambda x, alarm: x)
tied.fdiff = lambda self, argindex=1: sp.S.One if argindex == 1 else NAN

ndtr = defined("ndtr", lambda z: sp.erfc(-z / sp.sqrt(2)) / 2, {(0,): sp.S.Half})
ndtri = defined("ndtri", lambda p: sp.sqrt(2) * sp.erfinv(2 * p - 1))
log_ndtr = defined("log_ndtr", lambda z: sp.log(ndtr.definition(z)), {(oo,): 0, (-oo,): -oo})
erfcx = defined("erfcx", lambda x: sp.exp(x**2) * sp.erfc(x))


def _scaled_log_ndtr(z: Expr) -> Expr:
    """log Φ(z), less its Gaussian part below 0. Far out a series, whose derivative does not cancel."""
    series = sp.log(
        sum(sp.factorial2(2 * k - 1) * (-(z**2)) ** -k for k in range(6)) / -z / sp.sqrt(2 * sp.pi)
    )
    return where(z < -50, series, log_ndtr(z) + where(z < 0, z**2 / 2, 0))


scaled_log_ndtr = defined("scaled_log_ndtr", _scaled_log_ndtr)
normal_quantile = defined("normal_quantile", lambda centred, tail: sp.sqrt(2) * sp.erfinv(2 * centred))
normal_quantile_of_log = defined(
    "normal_quantile_of_log", lambda x: sp.sqrt(2) * sp.erfinv(2 * sp.exp(x) - 1)
)

i0e = defined("i0e", lambda x: sp.besseli(0, x) * sp.exp(-x))
i1e = defined("i1e", lambda x: sp.besseli(1, x) * sp.exp(-x))
log_beta = defined("log_beta", lambda a, b: sp.loggamma(a) + sp.loggamma(b) - sp.loggamma(a + b))
log_gamma_tail = defined(
    "log_gamma_tail",
    lambda a, x, side: sp.log(where(side < 0, sp.lowergamma(a, x), sp.uppergamma(a, x)) / sp.gamma(a)),
)
log_beta_tail = defined(
    "log_beta_tail",
    lambda a, b, x, y, side: sp.log(
        where(side < 0, sp.betainc_regularized(a, b, 0, x), sp.betainc_regularized(b, a, 0, y))
    ),
)


def _skew_tail(alpha: Expr, x: Expr, side: Expr) -> Expr:
    t = sp.Symbol("t", real=True)
    density = sp.exp(-(t**2) / 2) * sp.erfc(-alpha * t / sp.sqrt(2)) / sp.sqrt(2 * sp.pi)
    return sp.log(where(side < 0, sp.Integral(density, (t, -oo, x)), sp.Integral(density, (t, x, oo))))


log_skew_tail = defined("log_skew_tail", _skew_tail)
LOG_TAILS = (log_gamma_tail, log_beta_tail, log_skew_tail)  # the last argument of each is the side


class _Namespace:
    """The `m` of the formulas in the records of families and functions: this module, `curves`, and SymPy."""

    def __getattr__(self, name: str) -> Any:
        return globals().get(name) or getattr(curves, name, None) or getattr(sp, name)


NAMESPACE = _Namespace()


def spelled_out(expr: Expr) -> Expr:
    """The expression in SymPy's own functions, for reading and for evaluation by mpmath."""
    while expr.has(Defined):
        expr = expr.replace(lambda e: isinstance(e, Defined), lambda e: type(e).definition(*e.args))
    expr = expr.replace(times, lambda factor, value: factor * value)
    return expr.replace(where, lambda condition, a, b: sp.Piecewise((a, condition), (b, True)))
