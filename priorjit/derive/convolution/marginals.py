"""A user's log marginals: stored as plain data, checked, and taken apart into components."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import Any

import numpy as np
import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.component import b, of_marginal, s, x
from priorjit.derive.convolution.mixture import Group, Mixture, slot
from priorjit.derive.functions import Expr
from priorjit.derive.stable import stabilised
from priorjit.kernel.mixture.jobs import Role

Tree = Any  # a number, a name, or a tuple of an operation's name and its arguments
Piece = tuple[Expr, Expr]  # a weight and a log marginal

_SYMPY = """Add Mul Pow Rational exp log erf erfc sin cos tan atan asin acos sinh cosh tanh asinh acosh atanh
    gamma loggamma"""
_OPERATIONS = {name: getattr(sp, name) for name in _SYMPY.split()}
_OPERATIONS |= {name: getattr(fn, name) for name in "ndtr log_ndtr erfcx log1p expm1 logaddexp".split()}  # noqa: SIM905
# The posterior's CDF is never differentiated, so it may have corners.
_OPERATIONS_WITH_CORNERS = _OPERATIONS | {
    name: getattr(sp, name)
    for name in "Abs Max Min Piecewise And Or LessThan StrictLessThan GreaterThan StrictGreaterThan".split()  # noqa: SIM905
}
_CONSTANTS = {"pi": sp.pi, "E": sp.E, "True": sp.true}
_LOOP_FROM = 4  # components of one form; fewer are derived singly, with their numbers exact
_MOST_PIECES = 1000


def encode(expr: Expr, names: dict[Expr, str], corners: bool = False) -> Tree:
    """The expression as nested tuples, with each symbol under the name that `names` gives it."""
    if expr.is_Symbol:
        if expr not in names:
            raise ValueError(f"`{expr}` is neither x, v nor a parameter; give it a start in `parameters`")
        return names[expr]
    if expr.is_Rational:
        return ("Rational", int(expr.p), int(expr.q))
    if expr.is_Float:
        return float(expr)
    if expr.is_Atom and str(expr) in _CONSTANTS:
        return str(expr)
    name = type(expr).__name__
    if name not in (_OPERATIONS_WITH_CORNERS if corners else _OPERATIONS) and name != "ExprCondPair":
        raise ValueError(f"a shrinkage prior's formula cannot use `{name}`, as in {expr}")
    return (name, *(encode(part, names, corners) for part in expr.args))


def _decode(tree: Tree, symbols: dict[str, Expr]) -> Expr:
    if isinstance(tree, str):
        return (_CONSTANTS | symbols)[tree]
    if not isinstance(tree, tuple):
        return sp.Float(tree) if isinstance(tree, float) else tree
    parts = [_decode(part, symbols) for part in tree[1:]]
    return tuple(parts) if tree[0] == "ExprCondPair" else _OPERATIONS_WITH_CORNERS[tree[0]](*parts)


def _decoded(components: Sequence[Tree], limits: np.ndarray) -> tuple[list[Expr], list[tuple[Expr, ...]]]:
    parameters = [
        sp.Symbol(f"parameter{index}", real=True, **({"positive": True} if low >= 0 else {}))
        for index, low in enumerate(limits[0])
    ]
    symbols = {"x": x, "v": s**2, "b": b} | {str(parameter): parameter for parameter in parameters}
    return parameters, [tuple(_decode(tree, symbols) for tree in component) for component in components]


def check(components: Sequence[Tree], limits: np.ndarray, start: Sequence[float]) -> None:
    """Refuse weights that are no distribution, and a formula that no prior could have as its marginal."""
    parameters, decoded = _decoded(components, limits)
    values = dict(zip(parameters, map(sp.Float, start), strict=True))
    weights = [component[0].xreplace(values).evalf() for component in decoded]
    for index, weight in enumerate(weights):
        if not weight.is_Number or weight < 0:
            raise ValueError(f"the weight of component {index} must be a number from 0 to 1, not {weight}")
    if abs(sum(weights) - 1) > 1e-6:
        raise ValueError(f"the components' weights must sum to 1, but sum to {float(sum(weights)):g}")
    for index, (_, log_marginal, *_) in enumerate(decoded):
        # Adding normal noise is diffusion, so every marginal solves the heat equation.
        formula = fn.spelled_out(_with_ndtr(log_marginal.xreplace(values)))
        terms = [formula.diff(s) / s, -formula.diff(x, 2), -(formula.diff(x) ** 2)]
        at_point = [complex(term.evalf(30, subs={x: 0.3, s: 0.7})) for term in terms]
        if abs(sum(at_point)) > 1e-6 * (1 + sum(map(abs, at_point))):
            raise ValueError(
                f"component {index} is not the log density of x = effect + N(0, v) for any prior; "
                "check that it is a logarithm, with all its terms in v, and that v is the variance"
            )


def _with_ndtr(expr: Expr) -> Expr:
    """Every error function as Φ, with 1 - Φ(z) as Φ(-z)."""

    def reflected(total: Expr) -> Expr:
        constant, rest = total.as_coeff_Add()
        factor, function = rest.as_coeff_Mul()
        is_complement = isinstance(function, fn.ndtr) and (constant + factor).is_zero
        return constant * fn.ndtr(-function.args[0]) if is_complement else total

    expr = expr.replace(sp.erf, lambda z: 2 * fn.ndtr(sp.sqrt(2) * z) - 1)
    expr = expr.replace(sp.erfc, lambda z: 2 * fn.ndtr(-sp.sqrt(2) * z))
    return expr.replace(lambda part: part.is_Add, reflected)


class _Splitter:
    """Turns the log of a sum of positive terms into components, which kernels add without overflow."""

    def __init__(self, samples: Sequence[dict[Expr, Expr]]) -> None:
        self._samples = samples  # of the parameters, for judging signs

    def of_logarithm(self, expr: Expr) -> list[Piece]:
        choices = []
        for term in sp.Add.make_args(expr):
            inner = term.args[0] if isinstance(term, sp.log) else None
            if isinstance(term, fn.logaddexp):
                inner = sp.Add(*(sp.exp(part, evaluate=False) for part in term.args))
            pieces = self._of_density(inner) if inner is not None and inner.has(x) else None
            choices.append(pieces or [(sp.S.One, term)])
        return self._products(choices)

    def _of_density(self, expr: Expr) -> list[Piece] | None:
        if not expr.has(x, s):
            values = [expr.xreplace(sample).evalf() for sample in self._samples]
            return [(expr, sp.S.Zero)] if all(value.is_nonnegative for value in values) else None
        if isinstance(expr, sp.exp):
            return self.of_logarithm(expr.args[0])
        if isinstance(expr, fn.ndtr):
            return [(sp.S.One, fn.log_ndtr(expr.args[0]))]
        if expr.is_Mul or (expr.is_Add and expr.has(sp.exp, fn.ndtr)):
            parts = [pieces for part in expr.args if (pieces := self._of_density(part))]
            if len(parts) < len(expr.args):
                return None
            return self._products(parts) if expr.is_Mul else list(itertools.chain(*parts))
        base, power = expr.as_base_exp()
        return [(sp.S.One, power * sp.log(base))] if base.is_positive else None

    @staticmethod
    def _products(choices: Sequence[Sequence[Piece]]) -> list[Piece]:
        if math.prod(map(len, choices)) > _MOST_PIECES:
            raise ValueError(f"a formula may expand to {_MOST_PIECES} components at most")
        return [
            (sp.Mul(*(weight for weight, _ in chosen)), sp.Add(*(term for _, term in chosen)))
            for chosen in itertools.product(*choices)
        ]


def _is_value(expr: Expr) -> bool:
    return bool(expr.is_Number or (expr.is_Symbol and expr not in (x, s, b)))


def _form(expr: Expr, values: list[Expr]) -> Any:
    """The expression with a gap for each number and parameter, which go to `values`."""
    if _is_value(expr):
        values.append(expr)
        return None
    return (expr.func, *(_form(part, values) for part in expr.args)) if expr.args else expr


def _filled(form: Any, values: Iterator[Expr]) -> Expr:
    if not isinstance(form, tuple):
        return next(values) if form is None else form
    return form[0](*[_filled(part, values) for part in form[1:]])


def _exact(number: Expr) -> Expr:
    """A float as the fraction or simple root that was meant, so that terms can cancel exactly."""
    value = float(number)
    square = Fraction(value * value).limit_denominator(64) if 0.1 < abs(value) < 10 else 0
    if square and math.isclose(square, value * value, rel_tol=1e-15):
        return sp.sign(number) * sp.sqrt(sp.Rational(square))
    return sp.Rational(repr(value))


def _all_exact(expr: Expr) -> Expr:
    return expr.xreplace({number: _exact(number) for number in expr.atoms(sp.Float)})


def _group(form: Any, members: Sequence[tuple[Expr, list[Expr]]]) -> Group:
    columns: dict[tuple[Expr, ...], Expr] = {}
    fillers = []
    for column in zip(*(values for _, values in members), strict=True):
        negated = tuple(-value for value in column)
        if column[0].is_Number and len(set(column)) == 1:
            fillers.append(column[0])
        elif negated in columns:
            fillers.append(-columns[negated])
        else:
            sign = {"positive": True} if all(value.is_positive for value in column) else {}
            fillers.append(columns.setdefault(column, slot(len(columns), **sign)))
    log_marginal, *cdf = map(_all_exact, _filled(form, iter(fillers)))
    free = [name for column, name in columns.items() if not all(value.is_Number for value in column)]
    rows = [(weight, *(column[index] for column in columns)) for index, (weight, _) in enumerate(members)]
    return Group(of_marginal(log_marginal, free, *cdf), list(columns.values()), rows)


def mixture(components: Sequence[Tree], limits: np.ndarray, corners: Sequence[np.ndarray]) -> Mixture:
    """`corners` are low, middling and high values of the parameters."""
    parameters, decoded = _decoded(components, limits)
    splitter = _Splitter([dict(zip(parameters, map(sp.Float, values), strict=True)) for values in corners])
    by_form = defaultdict(list)
    for weight, log_marginal, *cdf in decoded:
        for share, piece in splitter.of_logarithm(_with_ndtr(log_marginal)):
            values: list[Expr] = []
            # A component's CDF serves each of its pieces, since their probabilities add up to its own.
            form = _form(sp.Tuple(_stable(piece), *map(_with_ndtr, cdf)), values)
            by_form[form].append((weight * share, values))
    groups = []
    for form, members in by_form.items():
        batches = [members] if len(members) >= _LOOP_FROM else [[member] for member in members]
        groups += [_group(form, batch) for batch in batches]
    marginals = [component[1] for component in decoded]
    locations = _locations(marginals, dict(zip(parameters, map(sp.Float, corners[1]), strict=True)))
    roles = [Role.PROPORTION if is_boxed else Role.UNKNOWN for is_boxed in np.isfinite(limits).all(axis=0)]
    lengths = [sp.S.One] * len(parameters)
    for index, shift in locations.items():
        roles[index], lengths[index] = Role.LOCATION, shift * parameters[index]
    return Mixture(groups, parameters, roles=roles, lengths=lengths)


def _locations(marginals: Sequence[Expr], values: dict[Expr, Expr]) -> dict[int, float]:
    """The parameters that shift a piece of the prior, which holds if the marginal reads x - shift * p."""
    found: dict[int, float] = {}
    for index, p in enumerate(values):
        for marginal in (marginal for marginal in marginals if marginal.has(p)):
            # Within a sum of densities, only some of the terms may move.
            parts = [marginal, *(part for part in sp.preorder_traversal(marginal) if part.is_Add)]
            for part in (part for part in parts if part.has(p) and part.has(x)):
                ratio = (-part.diff(p) / part.diff(x)).xreplace(values)
                first, second = (
                    ratio.evalf(subs={x: at, s: error}) for at, error in [(0.3, 0.7), (1.1, 1.3)]
                )
                if first.is_Float and second.is_Float and abs(first - second) < 1e-9 * abs(first):
                    found.setdefault(index, float(first))
    return found


def _in_the_nearer_tail(total: Expr) -> Expr:
    """c (Φ(high) - Φ(low)), however its signs are arranged, from whichever tail does not cancel."""
    constant, terms = total.as_coeff_add()
    parts = [term.as_independent(fn.ndtr, as_Add=False) for term in terms]
    if len(parts) != 2 or not all(isinstance(function, fn.ndtr) for _, function in parts):
        return total
    (factor, first), (other, second) = parts
    high, low = first.args[0], second.args[0]
    if factor == other and (constant + factor).is_zero:
        low = -low
    elif factor != -other or constant != 0:
        return total
    return factor * fn.where(high + low > 0, fn.ndtr(-low) - fn.ndtr(-high), fn.ndtr(high) - fn.ndtr(low))


def _stable(log_marginal: Expr) -> Expr:
    log_marginal = log_marginal.replace(lambda part: part.is_Add, _in_the_nearer_tail)
    return sp.Add(*(stabilised(term) if term.has(x) else term for term in sp.Add.make_args(log_marginal)))
