"""The loops over a mixture's components that all its kernels share.

A kernel reads the prior from a table: the unit, the number of components, and a record for each with its
weight, the weight's logarithm and its slots. It loops over the components three times: for their
formulas, for their densities relative to the largest, and for what the job wants.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.component import s
from priorjit.derive.convolution.integrals import integrals
from priorjit.derive.convolution.mixture import Group, Mixture
from priorjit.derive.functions import Expr
from priorjit.derive.trees import parts_of_kind, substituted
from priorjit.kernel.code import Assign, Body, Expression, For, If, Name
from priorjit.kernel.lowering import Lowering, expression
from priorjit.kernel.quotes import formula, quoted

Places = dict[str, Expression]  # where a component keeps each of its formulas


class Densities(NamedTuple):
    """The first two loops, which leave `peak`, `total`, `per_total` and `mean`."""

    body: Body
    places: list[Places]  # for each group
    stored: int  # values that a component keeps


def _formulas(group: Group, needs: Sequence[str]) -> dict[str, Expr]:
    component = group.component
    known = {"mean": component.mean, "variance": component.variance}
    known |= dict(zip(("below", "above"), component.tails or (), strict=False))
    formulas = {"density": component.factor, "exponent": component.exponent}
    for need in needs:
        if need in known:
            formulas[f"own_{need}"] = known[need]
            continue
        for name, slope in getattr(component, need).items():
            if name != s or "mean_slopes" in needs:
                formulas[f"{need}_{name}"] = s * slope if name == s else slope
    return formulas


class Loops:
    def __init__(self, mixture: Mixture, lowering: Lowering) -> None:
        self.mixture, self._lowering = mixture, lowering
        self.stride = 2 + mixture.slots
        self.most_stored = 0

    def assignments(self, targets: dict[str, Expr], prefix: str) -> Body:
        """They divide by each denominator once. Any root comes after, so that less waits for it."""
        values = sp.Tuple(*targets.values())
        body: Body = ()
        if calls := parts_of_kind(values, integrals):
            call = next((call for call in calls if call.args[3] != fn.NAN), next(iter(calls)))
            results = sp.Symbol(f"{prefix}results")
            body += (Assign(Name(results.name), formula("scratch(x, 64)[0]")),)
            body += quoted("row_by_row(name, x, s, b, operands, results)", **_operands_of(call, results))
            values = substituted(values, dict.fromkeys(calls, results))
        powers = [p for p in values.atoms(sp.Pow) if p.exp.is_Rational and p.exp < 0 and p.exp.q <= 2]
        powers = [p for p in powers if not p.is_number and not p.base.atoms(sp.Function)]
        shared: dict[Expr, Expr] = {}
        replacements = {}
        for power in sorted(powers, key=sp.default_sort_key):
            number, base = power.base.as_content_primitive()
            reciprocal = shared.setdefault(1 / base, sp.Symbol(f"{prefix}per{len(shared)}"))
            replacements[power] = number**power.exp * reciprocal**-power.exp
        body += tuple(Assign(Name(name.name), expression(value)) for value, name in shared.items())
        pairs = zip(map(Name, targets), substituted(values, replacements), strict=True)
        return body + self._lowering.assignments(list(pairs), prefix)

    @staticmethod
    def read_slots(group: Group) -> Body:
        return tuple(
            Assign(Name(name.name), formula("record[at]", at=2 + index))
            for index, name in enumerate(group.slots)
        )

    def ranges(self) -> list[tuple[int, int]]:
        """Of each group's components, unless they are on a grid."""
        ends = list(itertools.accumulate(len(group.members) for group in self.mixture.groups))
        return list(zip([0, *ends], ends, strict=False))

    def by_form(self, bodies: Sequence[Body]) -> Body:
        """On a grid: the body for the form that `record` has."""
        *earlier, (last, body) = zip(self.mixture.groups, bodies, strict=True)
        for group, chosen in reversed(earlier):
            body = (If(expression(group.when), chosen, body),)
        return self.read_slots(last) + body

    def over_components(self, bodies: Sequence[Body], skips_unused: bool) -> Body:
        def loop(span: Expression, body: Body) -> For:
            if skips_unused:
                body = (If(formula("record[0] != 0.0"), body),)
            return For(Name("k"), span, quoted("record = advanced(table, 2 + k * n)", n=self.stride) + body)

        if self.mixture.is_grid:
            return (loop(formula("range(count)"), self.by_form(bodies)),)
        return tuple(
            loop(formula("range(first, last)", first=first, last=last), self.read_slots(group) + body)
            for group, body, (first, last) in zip(self.mixture.groups, bodies, self.ranges(), strict=True)
        )

    def densities(self, needs: Sequence[str], skips_unused: bool = True) -> Densities:
        formulas = [_formulas(group, needs) for group in self.mixture.groups]
        stored = max(map(len, formulas))
        self.most_stored = max(self.most_stored, stored)
        places = [
            {name: formula("work[k * n + at]", n=stored, at=at) for at, name in enumerate(each)}
            for each in formulas
        ]
        evaluate, add = [], []
        for number, (each, place) in enumerate(zip(formulas, places, strict=True)):
            body = self.assignments({f"{name}_{number}": v for name, v in each.items()}, f"part{number}_")
            body += tuple(Assign(place[name], Name(f"{name}_{number}")) for name in each)
            exponent = Name(f"exponent_{number}")
            evaluate.append(body + quoted("peak = maximum(peak, exponent + record[1])", exponent=exponent))
            body = quoted("density *= relative_exp(exponent - peak); total += record[0] * density", **place)
            if "mean" in needs:
                body += quoted("mean += record[0] * density * own_mean", **place)
            add.append(body)
        body = quoted("peak, total, mean = zero - inf, zero, zero")
        body += self.over_components(evaluate, skips_unused) + self.over_components(add, skips_unused)
        return Densities(body + quoted("per_total = 1.0 / total; mean *= per_total"), places, stored)


def _operands_of(call: Expr, results: Expr) -> dict[str, Expression]:
    name, _, _, threshold, operands = map(expression, call.args)
    return {"name": name, "b": threshold, "operands": operands, "results": expression(results)}
