"""The step of expectation maximisation, from the scores of a mixture's components."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.component import b
from priorjit.derive.convolution.mixture import Group, Mixture, score
from priorjit.derive.functions import Expr

_MOST_OPERATIONS = 400  # in a slope that is worth solving


class EmStep(NamedTuple):
    """`statistics` are found first. Then the parameters take their new values in turn, each given the
    latest of the others. The members of a simplex get shares, which are to be scaled to its sum."""

    statistics: dict[Expr, Expr]
    updates: dict[Expr, Expr]
    shares: dict[Expr, Expr]


def _expectation(polynomial: Expr, about: Expr, moments: Sequence[Expr]) -> Expr:
    terms = (polynomial.diff(b, n).subs(b, about) / sp.factorial(n) for n in range(len(moments)))
    return sp.Add(*(term * moment for term, moment in zip(terms, moments, strict=True)))


def _expected_log_prior(
    number: int, group: Group, member: Sequence[Expr], statistics: dict[Expr, Expr]
) -> tuple[Expr, set[Expr]]:
    """One component's term of the objective, and the parameters that the term does not account for."""
    (weight, *values), component = member, group.component
    slots = dict(zip(group.slots, values, strict=True))
    count, first, second, about = sp.symbols(f"count{number} first{number} second{number} about{number}")
    statistics[count] = weight * score(number, 0)
    known = {name for name in group.slots if component.log_prior is not None and name not in component.edges}
    held = set().union(*(value.free_symbols for name, value in slots.items() if name not in known))
    scored = [name for name in group.slots if name in known and name in component.log_slopes]
    if component.log_prior is None or not scored:
        return count * sp.log(weight), held

    # By Fisher's identity each score is an expectation, so the scores give the posterior's moments.
    log_prior, moments = component.log_prior, (count, first, second)
    centre = _centre(log_prior)
    statistics[about] = centre.xreplace(slots)
    for name in scored:
        own_score = score(number, 1 + group.slots.index(name))
        equation = _expectation(log_prior.diff(name), centre, moments) - own_score
        unknown = next((v for v in (second, first) if equation.has(v) and v not in statistics), None)
        if unknown is not None:
            statistics[unknown] = (-equation.subs(unknown, 0) / equation.diff(unknown)).xreplace(slots)
    for unknown in (first, second):
        statistics.setdefault(unknown, sp.S.Zero)  # no parameter's slope reads it
    return count * sp.log(weight) + _expectation(log_prior.xreplace(slots), about, moments), held


def _centre(log_prior: Expr) -> Expr:
    """The value that the formula takes from b."""
    differences = [term for term in log_prior.atoms(sp.Add) if term.diff(b) in (1, -1)]
    return next((b - term * term.diff(b) for term in differences if len(term.args) == 2), sp.S.Zero)


def _root(slope: Expr, parameter: Expr) -> Expr | None:
    """Where the slope vanishes, if it is a power of the parameter times a line in it or in its square."""
    if sp.count_ops(slope) > _MOST_OPERATIONS or not slope.is_rational_function(parameter):
        return None
    terms = sp.Poly(sp.numer(sp.cancel(sp.together(slope))), parameter).terms()
    if len(terms) != 2:
        return None
    ((higher,), leading), ((lower,), trailing) = terms
    if higher - lower > 1 and not parameter.is_positive:
        return None
    return fn.grouped(sp.factor(-trailing / leading)) ** sp.Rational(1, higher - lower)


def em_step(mixture: Mixture) -> EmStep:
    """A parameter is left out if it moves a point mass or a bound, or has no closed maximum."""
    statistics: dict[Expr, Expr] = {}
    terms, held = [], set()
    for number, (group, member) in enumerate(mixture.members):
        term, unaccounted = _expected_log_prior(number, group, member, statistics)
        terms.append(term.replace(fn.grouped, lambda inner: inner))
        held |= unaccounted

    def slope(parameter: Expr) -> Expr:
        return sp.Add(*(term.diff(parameter) for term in terms if term.has(parameter)))

    shares: dict[Expr, Expr] = {}
    for simplex in mixture.simplices:
        # With a Lagrange multiplier for the sum, each member is proportional to itself times its slope.
        found = {member: sp.cancel(member * slope(member)) for member in simplex}
        if not held & set(simplex) and not any(share.has(*simplex) for share in found.values()):
            shares |= found
        held |= set(simplex)
    roots = {p: _root(slope(p), p) for p in mixture.parameters if p not in held}
    return EmStep(statistics, {p: root for p, root in roots.items() if root is not None}, shares)
