"""A prior as a mixture of components, and the slopes that mixing them gives."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from priorjit.derive.convolution.component import Component, s, x
from priorjit.derive.convolution.integrals import Integral
from priorjit.derive.functions import Expr
from priorjit.kernel.mixture.jobs import Role

unit = sp.Symbol("unit", positive=True)  # kernels measure x and s in it
size = sp.Symbol("size", real=True)  # an entry of a grid


@dataclass(frozen=True)
class Group:
    """Components of one form, which a kernel takes in one loop. They differ in the values of `slots`."""

    component: Component
    slots: Sequence[Expr]
    members: Sequence[tuple[Expr, ...]]  # the weight and the slots' values, in the parameters
    when: Expr = sp.true  # on a grid: a condition on the slots, for a component to be of this form


@dataclass(frozen=True)
class Mixture:
    """On a grid, there is a component for each of any number of weights and sizes. Its one parameter then
    stands for each weight in turn, and all the groups have the same one member."""

    groups: Sequence[Group]
    parameters: Sequence[Expr] = ()
    constants: Sequence[Expr] = ()
    widths: Sequence[Expr] = ()  # the largest is the unit
    valid: Expr = sp.true
    roles: Sequence[Role] = ()
    lengths: Sequence[Expr] = ()  # the place or the width that each location or scale sets
    simplices: Sequence[Sequence[Expr]] = ()  # parameters with a fixed sum
    integrals: Sequence[Integral] = ()
    is_grid: bool = False

    @property
    def slots(self) -> int:
        """In each component's record."""
        return max(len(group.slots) for group in self.groups)

    @cached_property
    def members(self) -> list[tuple[Group, tuple[Expr, ...]]]:
        groups = self.groups[:1] if self.is_grid else self.groups
        return [(group, member) for group in groups for member in group.members]

    @cached_property
    def null(self) -> tuple[Expr, Expr] | None:
        """The place and probability of the point mass that a penalty favours: that at 0, or the only one."""
        found: dict[Expr, Expr] = {}
        for group, (weight, *values) in self.members:
            if (part := group.component).variance == 0:
                slots = dict(zip(group.slots, values, strict=True))
                # A user's formula may hold some of the weight, so measure the marginal's peak.
                peak = (part.factor * sp.exp(part.exponent)).subs(x, part.mean).subs(s, 1)
                mass = weight * sp.simplify(peak * sp.sqrt(2 * sp.pi))
                place = part.mean.xreplace(slots).subs(unit, 1)
                found[place] = found.get(place, 0) + mass.xreplace(slots)
        return next((pair for pair in found.items() if pair[0] == 0 or len(found) == 1), None)


def score(member: int, column: int) -> Expr:
    """The log-likelihood's slope in a member's weight (column 0) or in one of its slots."""
    return sp.Symbol(f"score{member}_{column}", real=True)


def slot(index: int, **assumptions: bool) -> Expr:
    return sp.Symbol(f"slot{index}", real=True, **assumptions)


def mixing_slopes(of_loglik: Expr, of_mean: Expr) -> tuple[Expr, Expr]:
    """The slopes of of_loglik * log(total) + of_mean * mean by one component.

    The first is by its weight, over `ratio`: its density over the total. The second is by a number that
    gives its own log density and mean the slopes `log_slope` and `mean_slope`, over weight * ratio.
    """
    weight, ratio, others, their_sum, move = sp.symbols("weight ratio others their_sum move", positive=True)
    mean, own_mean, log_slope, mean_slope = sp.symbols("mean own_mean log_slope mean_slope", real=True)
    share = weight * ratio * sp.exp(move * log_slope)
    total, weighted = share + others, share * (own_mean + move * mean_slope) + their_sum
    objective = of_loglik * sp.log(total) + of_mean * weighted / total
    here = {move: 0, others: 1 - weight * ratio, their_sum: mean - weight * ratio * own_mean}
    gap = sp.Dummy(real=True)  # as one term, or two large means would each be multiplied first
    by_weight, by_move = (
        sp.collect(
            sp.expand((objective.diff(by).xreplace(here) / factor).subs(own_mean, mean + gap)), log_slope
        )
        for by, factor in [(weight, ratio), (move, weight * ratio)]
    )
    return by_weight.subs(gap, own_mean - mean), by_move.subs(gap, own_mean - mean)
