"""Rewrites that keep a formula's value and remove its cancellation or underflow."""

from __future__ import annotations

import functools

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr

_UNLOGGED = {
    sp.log: fn.grouped,
    fn.log_abs: fn.absolute,
    fn.log_ndtr: fn.ndtr,
    fn.log1mexp: lambda x: -fn.expm1(x),
}


def _with_expm1(total: Expr) -> Expr:
    """c exp(y) - c as c expm1(y), and likewise c b^y - c."""
    if len(total.args) == 2:
        for varying, constant in (total.args, total.args[::-1]):
            ratio = -varying / constant if constant.is_Rational else None
            if isinstance(ratio, sp.exp):
                return -constant * fn.expm1(ratio.args[0])
            if isinstance(ratio, sp.Pow) and not ratio.exp.is_Number:
                return -constant * fn.expm1(ratio.exp * _logarithm(ratio.base))
    return total


def _logarithm(argument: Expr) -> Expr:
    if argument.is_Add and argument.as_coeff_Add()[0] == 1:
        excess = argument - 1
        if isinstance(excess, sp.exp):
            return fn.logaddexp(0, excess.args[0])
        return fn.log1mexp((-excess).args[0]) if isinstance(-excess, sp.exp) else fn.log1p(excess)
    if isinstance(-argument, fn.expm1):
        return fn.log1mexp((-argument).args[0])
    if isinstance(argument, sp.erfc):
        return fn.log_ndtr(-sp.sqrt(2) * argument.args[0]) + sp.log(2)
    if isinstance(argument, fn.ndtr):
        return fn.log_ndtr(argument.args[0])
    if isinstance(argument, fn.expit):
        return -fn.logaddexp(0, -argument.args[0])
    if isinstance(argument, sp.gamma):
        return sp.loggamma(argument.args[0])
    return sp.log(argument)


def stabilised(expr: Expr) -> Expr:
    """The expression with log1p, expm1, log_ndtr and their kin wherever they apply."""
    expr = expr.replace(lambda e: e.is_Add, _with_expm1).replace(sp.log, _logarithm)
    return expr.replace(sp.besseli, lambda order, x: (fn.i0e, fn.i1e)[abs(order)](x) * sp.exp(x))


def logarithm(product: Expr) -> Expr:
    """The log of a product of factors that are all positive, as a sum that cannot underflow."""
    if product == 0:
        return -sp.oo
    if isinstance(product, fn.where):
        return fn.where(product.args[0], *map(logarithm, product.args[1:]))
    if isinstance(product, sp.exp):
        return stabilised(product.args[0])
    if product.is_Pow:
        return fn.times(product.exp, logarithm(product.base))
    if product.is_Mul:
        factors = list(product.args)
        if factors[0].is_Number and factors[0] < 0:
            # SymPy moved a sign out of one of the sums; put it back.
            sums = [
                i for i, f in enumerate(factors) if f.is_Add or (f.is_Pow and f.base.is_Add and f.exp == -1)
            ]
            if len(sums) != 1:
                return stabilised(sp.log(product))
            base, exponent = factors[sums[0]].as_base_exp()
            factors[0], factors[sums[0]] = -factors[0], (-base) ** exponent
        return sp.Add(*map(logarithm, factors))
    return _logarithm(stabilised(product))


def without_underflow(log_tail: Expr) -> Expr:
    """log(1 - exp(-g)) is log g where g is tiny, and that holds also where g itself would underflow."""
    if not isinstance(log_tail, fn.log1mexp):
        return log_tail
    return fn.where(log_tail.args[0] > -1e-20, log_size(log_tail.args[0]), log_tail)


def log_size(product: Expr) -> Expr:
    """log |product|, as a sum, for factors of any sign."""
    if product.is_number:
        return logarithm(abs(product))
    if isinstance(product, fn.where):
        return fn.where(product.args[0], *map(log_size, product.args[1:]))
    if isinstance(product, fn.grouped | fn.absolute):
        return log_size(product.args[0])
    if product.is_Mul:
        return sp.Add(*map(log_size, product.args))
    if product.is_Pow:
        return fn.times(product.exp, log_size(product.base))
    if isinstance(product, fn.log1mexp):
        return fn.where(product.args[0] < -40, product.args[0], fn.log_abs(product))
    if isinstance(product, fn.expm1):
        power = product.args[0]
        return fn.maximum(power, 0) + fn.log1mexp(-fn.absolute(power))
    if product.is_Add:
        if not (rewritten := _with_expm1(product)).is_Add:
            return log_size(rewritten)
        if all(term.has(sp.exp) or term.is_positive for term in product.args) and product.is_positive:
            return functools.reduce(fn.logaddexp, map(log_size, product.args))
    if isinstance(product, sp.exp | sp.erfc | fn.ndtr | fn.expit | fn.hypot):
        return logarithm(product)
    return fn.log_abs(stabilised(product))


def unlogged(log_mass: Expr) -> Expr:
    """exp(log_mass), with no log taken only to be undone. More than two factors could overflow."""
    if log_mass.is_number:
        return sp.exp(log_mass)
    if isinstance(log_mass, fn.where):
        return fn.where(log_mass.args[0], *map(unlogged, log_mass.args[1:]))
    if type(log_mass) in _UNLOGGED:
        return _UNLOGGED[type(log_mass)](log_mass.args[0])
    number, rest = log_mass.as_independent(sp.Symbol, as_Add=True)
    above, below = sp.sift(sp.Add.make_args(rest), lambda term: type(term) in _UNLOGGED, binary=True)
    if len(above) == 1 and len(below) <= 1 and all(type(-term) in _UNLOGGED for term in below):
        return sp.exp(number) * unlogged(above[0]) / unlogged(-sp.Add(*below))
    return fn.exponential(log_mass)
