"""A prior of one column as plain data, without its numbers: what its shrinkage kernels are made from."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.model.graph import Node, Value, ancestors, is_literal_power
from priorjit.model.laws import Law, LawKey, argument_count
from priorjit.model.model import Model
from priorjit.model.table import Table
from priorjit.numerics.lookup import listed_log_mass

# A number that stays in the formulas, or a "parameter", "constant", "step" or "draw" with its index.
Reference = float | tuple[str, int]
MOST_PARTS = MOST_PARAMETERS = 200
_KEPT = ("Point", "Mixture", "Truncated", "FromPdf", "FromCdf")


class Term(NamedTuple):
    """A point, a mixture, a truncation or a density. Its arguments may be values, references or formulas."""

    name: str
    own: tuple[Any, ...]
    inner: tuple[Term, ...] = ()
    detail: Hashable = False

    @property
    def key(self) -> LawKey:
        return LawKey(self.name, self.detail, len(self.own), tuple(term.key for term in self.inner))

    def terms(self) -> list[Term]:
        return [self, *(term for inner in self.inner for term in inner.terms())]

    def mapped(self, change: Callable[[Any], Any]) -> Term:
        inner = tuple(term.mapped(change) for term in self.inner)
        return self._replace(own=tuple(map(change, self.own)), inner=inner)


class Outline(NamedTuple):
    law: Term
    effect: Reference
    checks: tuple[Reference, ...]
    steps: tuple[tuple[Any, ...], ...]  # each an operation and its operands
    are_positive: tuple[bool, ...]  # for each entry of the hyper-parameters
    constants: int  # all positive
    simplices: tuple[range, ...]
    totals: tuple[Reference, ...]


def _points(values: Iterable[Value], weights: Iterable[Value]) -> Term:
    return Term("Mixture", tuple(weights), tuple(Term("Point", (value,)) for value in values))


def _from_key(key: LawKey, arguments: Iterator[float]) -> Term:
    own = tuple(itertools.islice(arguments, key.own))
    return Term(key.name, own, tuple(_from_key(inner, arguments) for inner in key.inner))


def _written_out(law: Law) -> Term:
    """With the parts that a table lists, or that only a family's name implies, as those of a mixture."""
    own: Any = law.own
    if law.name == "Categorical":
        return _points(own[: len(own) // 2], own[len(own) // 2 :])
    if law.name == "Bernoulli":
        return _points([0.0, 1.0], [1.0 - own[0], own[0]])
    if law.name == "Listed":
        table = own[0].numbers
        values = np.unique(table[int(table[1]) : int(table[2])])  # with a 0 from the padding
        masses = np.exp(listed_log_mass(table, 0.0, values))
        return _points(values[masses > 0].tolist(), masses[masses > 0].tolist())
    if law.name == "Repeated":
        assert isinstance(law.detail, LawKey)
        count, width = int(own[1]), 1 + argument_count(law.detail)
        rows = own[0].numbers[: count * width].reshape(count, width).tolist()
        parts = tuple(_from_key(law.detail, iter(row[1:])) for row in rows)
        if not any(term.name in ALL_FAMILIES and ALL_FAMILIES[term.name].whole for term in parts[0].terms()):
            return Term("Mixture", tuple(math.exp(row[0]) for row in rows), parts)
    is_formula = law.name in _KEPT or (law.name in ALL_FAMILIES and not law.whole)
    if is_formula and not any(isinstance(value, Table) for value in own):
        detail = law.detail if law.name in ("FromPdf", "FromCdf") else False
        return Term(law.name, own, tuple(map(_written_out, law.inner)), detail)
    if law.whole:
        raise ValueError("a fit cannot take a part on the whole numbers: list its values in Categorical")
    raise ValueError(
        "a fit cannot take a part that is a table, as from Empirical, Tabulated, interp or SciPy: "
        "use one of priorjit's families, or give the density to FromPdf"
    )


def outline_of(model: Model) -> tuple[Outline, np.ndarray]:
    """Also the constants. The model has one column, and no constraints."""
    hypers = model.hypers
    entries = [node for hyper in hypers for node in hyper.nodes]
    known: dict[Node, Reference] = {node: ("parameter", index) for index, node in enumerate(entries)}
    constants: dict[float, int] = {}
    steps: list[tuple[Any, ...]] = []

    def step(*operation_and_operands: Any) -> Reference:
        steps.append(operation_and_operands)
        return "step", len(steps) - 1

    def reference(value: Any, is_literal: bool = False) -> Reference:
        if isinstance(value, Node):
            return known[value]
        # SymPy must see a 0 or a 1. Other numbers stay out, so that a change compiles nothing.
        if is_literal or abs(value) in (0, 1, math.inf):
            return float(value)
        size = "constant", constants.setdefault(abs(float(value)), len(constants))
        return size if value > 0 else step("neg", size)

    column = model.columns[0].node
    draws = [node.draw for node in ancestors([column]) if node.draw]
    if len(draws) != 1:
        raise ValueError("a shrinkage prior is one draw, which may be a Mixture, but this is made of several")
    law = _written_out(draws[0].law)
    if len(law.terms()) > MOST_PARTS + 1 or len(entries) > MOST_PARAMETERS:
        raise ValueError(
            f"a fit takes a declared prior of at most {MOST_PARTS} parts and {MOST_PARAMETERS} "
            "hyper-parameters; for a finer grid, use pj.Ash"
        )
    checks = [check.strict for check in draws[0].checks]
    for node in ancestors([column, *(value for term in law.terms() for value in term.own)]):
        if node.draw:
            known[node] = "draw", 0
        elif any(isinstance(operand, Table) for operand in node.operands) and node.operation in FUNCTIONS:
            raise ValueError("a fit cannot follow a Hyper or a draw through a table, as in interp")
        elif node.operation in FUNCTIONS and not node.size:
            operands = [
                reference(v, is_literal_power(node.operation, k, v)) for k, v in enumerate(node.operands)
            ]
            known[node] = step(node.operation, *operands)
        elif node not in known:
            raise ValueError(
                f"a fit cannot follow `{node.operation}` in a prior; use functions of single numbers"
            )
    law, totalled = law.mapped(reference), [hyper for hyper in hypers if hyper.total is not None]
    totals = tuple(reference(hyper.total) for hyper in totalled)
    outline = Outline(
        law,
        reference(column),
        tuple(map(reference, checks)),
        tuple(steps),
        tuple(node.range[0] >= 0 for node in entries),
        len(constants),
        tuple(range(hyper.places.start, hyper.places.stop) for hyper in totalled),
        totals,
    )
    return outline, np.array(list(constants), float)
