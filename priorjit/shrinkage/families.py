"""Prior families as SymPy: mixtures of components, each known by its log marginal."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import sympy as sp

from priorjit.derive.functions import Expr
from priorjit.shrinkage.derive import Component, derive, s, x

unit = sp.Symbol("unit", positive=True)  # kernels measure x and s in it


@dataclass(frozen=True)
class Group:
    """Components of one form, which a kernel takes in one loop. They differ in the values of `slots`."""

    component: Component
    slots: Sequence[Expr]
    members: Sequence[tuple[Expr, ...]] | None  # weight and slot values; None for a grid of any length


@dataclass(frozen=True)
class Family:
    groups: Sequence[Group]
    parameters: Sequence[Expr] = ()
    unit: Expr = sp.S.One
    em_updates: dict[Expr, Expr] = field(default_factory=dict)  # in terms of `score`
    locations: dict[int, float] = field(default_factory=dict)  # how far each such parameter shifts the prior

    @property
    def slots(self) -> int:
        """In each component's record."""
        return max(len(group.slots) for group in self.groups)

    def point_masses(self) -> list[tuple[Expr, Expr]]:
        """The place and the probability of each, in the parameters."""
        found = []
        for group in self.groups:
            part = group.component
            for weight, *values in (group.members or ()) if part.variance == 0 else ():
                slots = dict(zip(group.slots, values, strict=True))
                # A user's formula may hold some of the weight, so measure the marginal's peak.
                peak = (part.factor * sp.exp(part.exponent)).subs(x, part.mean).subs(s, 1)
                mass = weight * sp.simplify(peak * sp.sqrt(2 * sp.pi))
                found.append((part.mean.xreplace(slots), mass.xreplace(slots)))
        return found


def score(member: int, column: int) -> Expr:
    """The log-likelihood's slope in a member's weight (column 0) or in one of its slots."""
    return sp.Symbol(f"scores[{member}, {column}]", real=True)


def slot(index: int, **assumptions: bool) -> Expr:
    return sp.Symbol(f"slot{index}", real=True, **assumptions)


def proportion_updates(groups: Sequence[Group], proportions: Sequence[Expr]) -> dict[Expr, Expr]:
    """EM's update for each parameter p that is only ever a factor p or 1 - p of a weight."""
    members = [member for group in groups for member in group.members or ()]
    updates = {}
    for p in proportions:
        shares = [sp.cancel(weight.diff(p) / weight) if weight.has(p) else 0 for weight, *_ in members]
        counts = [member[0] * score(index, 0) for index, member in enumerate(members)]
        with_p, without = (
            sp.Add(*(count for count, share in zip(counts, shares, strict=True) if share == kind))
            for kind in (1 / p, 1 / (p - 1))
        )
        in_slots = any(value.has(p) for member in members for value in member[1:])
        if not in_slots and with_p != 0 and without != 0 and set(shares) <= {0, 1 / p, 1 / (p - 1)}:
            updates[p] = with_p / (with_p + without)
    return updates


def _log_normal(variance: Expr) -> Expr:
    return -sp.log(2 * sp.pi) / 2 - sp.log(variance) / 2 - x**2 / (2 * variance)


def ash() -> Family:
    variance = slot(0, nonnegative=True)
    return Family([Group(derive(_log_normal(s**2 + variance), []), [variance], None)])


def point_normal() -> Family:
    slab, s2 = sp.symbols("parameter0 parameter1", positive=True)
    variance = slot(0, positive=True)
    groups = [
        Group(derive(_log_normal(s**2), []), [], [(1 - slab,)]),
        Group(derive(_log_normal(s**2 + variance), [variance]), [variance], [(slab, s2 / unit**2)]),
    ]
    # By Fisher's identity this is the slab's posterior mean square.
    mean_square = s2 * (1 + 2 * score(1, 1) / (slab * score(1, 0)))
    return Family(groups, [slab, s2], sp.sqrt(s2), proportion_updates(groups, [slab]) | {s2: mean_square})
