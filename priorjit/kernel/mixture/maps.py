"""The maps between a mixture's parameters `w` and the table that its kernels read.

Each takes `w` and the mixture's constants, `fixed`, and writes to its last argument. On a grid, `fixed`
starts with the sizes.
"""

from __future__ import annotations

from collections.abc import Sequence

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.convolution.em import EmStep
from priorjit.derive.convolution.integrals import integrals
from priorjit.derive.convolution.mixture import Mixture, score
from priorjit.derive.convolution.weights import log_mass
from priorjit.derive.derivatives import derivative
from priorjit.derive.functions import Expr
from priorjit.derive.trees import parts_of_kind
from priorjit.kernel.code import Assign, Body, Definition, Expression, For, Name, pruned
from priorjit.kernel.lowering import Lowering, expression
from priorjit.kernel.quotes import formula, quoted

Targets = Sequence[tuple[Expression, Expr]]


def _called_directly(value: Expr) -> Expr:
    """A map works on single numbers, so it calls an integral's function itself."""
    return value.replace(integrals, lambda name, *rest: sp.Function(name.name, is_generated=True)(*rest))


class Maps:
    def __init__(self, mixture: Mixture, lowering: Lowering) -> None:
        self._mixture, self._lowering = mixture, lowering

    def _lowered(self, targets: Targets, prefix: str = "part") -> Body:
        values = [sp.S(value) for _, value in targets]
        values = [_called_directly(v) if parts_of_kind(v, integrals) else v for v in values]
        return self._lowering.assignments(list(zip([t for t, _ in targets], values, strict=True)), prefix)

    def _at(self, array: str, index: int, stride: int = 1, start: int = 0) -> Expression:
        """The place of a component's or a parameter's value, which on a grid is that of the loop's `k`."""
        if self._mixture.is_grid:
            return formula("array[k * stride + start]", array=Name(array), stride=stride, start=start)
        return formula("array[at]", array=Name(array), at=index * stride + start)

    def _score_reads(self) -> Body:
        return tuple(
            Assign(
                expression(score(number, column)),
                formula("scores[k, column]", column=column, k=Name("k") if self._mixture.is_grid else number),
            )
            for number, (_, member) in enumerate(self._mixture.members)
            for column in range(len(member))
        )

    def _function(self, name: str, arrays: str, body: Body, summary: str, ending: Body = ()) -> Definition:
        mixture = self._mixture
        reads = tuple(
            Assign(expression(p), self._at("w", index)) for index, p in enumerate(mixture.parameters)
        )
        body = pruned(reads + body, lambda name: name.text.startswith(("parameter", "score")))
        opening = quoted("unit = 0.0")
        if mixture.is_grid:
            opening += tuple(
                Assign(expression(constant), formula("fixed[len(w) + at]", at=index))
                for index, constant in enumerate(mixture.constants)
            )
            opening += quoted("for k in range(len(w)):\n    unit = maximum(unit, abs(fixed[k]))")
            body = (For(Name("k"), formula("range(len(w))"), quoted("size = fixed[k]") + body),)
        else:
            opening += reads
            opening += tuple(
                Assign(expression(constant), formula("fixed[at]", at=index))
                for index, constant in enumerate(mixture.constants)
            )
            widths = [(Name(f"width{index}"), width) for index, width in enumerate(mixture.widths)]
            opening += self._lowered(widths, "extent")
            for width, _ in widths:
                opening += quoted("unit = maximum(unit, width)", width=width)
            body = tuple(statement for statement in body if statement not in reads)
        opening += quoted("unit = where(unit > 0.0, unit, 1.0)")
        whole = opening + body + ending + quoted("return 0")
        return Definition(name, ("w", "fixed", *arrays.split()), whole, None, summary)

    def table(self) -> Definition:
        mixture, stride = self._mixture, 2 + self._mixture.slots
        targets = [
            (self._at("table", number, stride, 2 + column), value)
            for number, (_, (weight, *values)) in enumerate(mixture.members)
            for column, value in enumerate([weight, fn.log_abs(weight), *values])
        ]
        # A unit of NaN spoils every row.
        header = [(formula("table[0]"), fn.where(mixture.valid, sp.Symbol("unit"), fn.NAN))]
        count = formula("len(w)") if mixture.is_grid else len(mixture.members)
        ending = self._lowered(header, "check") + quoted("table[1] = count", count=count)
        return self._function("fill_table", "table", self._lowered(targets), "The kernels' table.", ending)

    def chain(self) -> Definition:
        cells = [
            (value, score(number, column))
            for number, (group, member) in enumerate(self._mixture.members)
            for column, value in enumerate(member)
            if column == 0 or group.slots[column - 1] in group.component.log_slopes
        ]
        slopes = [
            sp.Add(*(fn.chain(derivative(value, p), outer) for value, outer in cells if value.has(p)))
            for p in self._mixture.parameters
        ]
        body = self._score_reads() + self._lowered([(self._at("out", k), v) for k, v in enumerate(slopes)])
        return self._function("chain_rule", "scores out", body, "Slopes in `w`, from those in the table.")

    def features(self) -> Definition:
        parameters, (place, mass) = self._mixture.parameters, self._mixture.null or (sp.S.Zero, sp.S.Zero)
        slopes = [log_mass(mass, 1) * derivative(mass, p) for p in parameters]
        values = [log_mass(mass), place, *slopes, *self._mixture.lengths]
        body = self._lowered([(formula("out[at]", at=index), value) for index, value in enumerate(values)])
        summary = "The log point mass, its place, that log's slopes, and the length each parameter sets."
        return self._function("features", "out", body, summary)

    def em_update(self, step: EmStep) -> Definition:
        """`limits` has each parameter's lower and upper bound in its rows. `out` starts as a copy of `w`."""
        mixture = self._mixture
        places = {p: index for index, p in enumerate(mixture.parameters)}
        needed = set().union(
            *(value.free_symbols for value in [*step.updates.values(), *step.shares.values()])
        )
        body = self._score_reads()
        for name, value in reversed(step.statistics.items()):
            needed |= value.free_symbols if name in needed else set()
        for name, value in step.statistics.items():
            body += self._lowered([(expression(name), value)], f"{name}_") if name in needed else ()
        body += self._lowered([(self._at("out", places[p]), share) for p, share in step.shares.items()])
        for p, value in step.updates.items():
            body += self._lowered([(Name("best"), value)], f"for_{p}_")
            update = "p = clip(best, limits[0, at], limits[1, at]); out[at] = p"
            body += quoted(update, p=expression(p), at=places[p])
        ending: Body = ()
        for simplex in (simplex for simplex in mixture.simplices if simplex[0] in step.shares):
            first = places[simplex[0]]
            last = formula("len(w)") if mixture.is_grid else first + len(simplex)
            ending += quoted(_RESCALING, first=first, last=last)
        return self._function("em_update", "limits scores out", body, "A step of EM.", ending)


_RESCALING = """
    before, after = 0.0, 0.0
    for k in range(first, last):
        before, after = before + w[k], after + out[k]
    for k in range(first, last):
        out[k] *= before / after
"""
