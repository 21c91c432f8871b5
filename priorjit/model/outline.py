"""A prior of one column as plain data, without its numbers: what its shrinkage kernels are made from."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.model.graph import Node, ancestors, is_literal_power
from priorjit.model.laws import Law, argument_count
from priorjit.model.model import Model
from priorjit.numerics.lookup import listed_log_mass

# A number that stays in the formulas, or a "parameter", "constant", "step" or "draw" with its index.
Reference = float | tuple[str, int]
MOST_PARTS = MOST_PARAMETERS = 200
_KEPT = ("Point", "Mixture", "Truncated", "FromPdf", "FromCdf")


class Outline(NamedTuple):
    law: Law  # of points, mixtures, truncations and densities, with references as its arguments
    effect: Reference
    checks: tuple[Reference, ...]
    steps: tuple[tuple[Any, ...], ...]  # each an operation and its operands
    are_positive: tuple[bool, ...]  # for each entry of the hyper-parameters
    constants: int  # all positive
    simplices: tuple[range, ...]
    totals: tuple[Reference, ...]


def _plain(name: str, own: Any, inner: Any = (), detail: Any = None) -> Law:
    return Law(name, tuple(own), 0.0, 0.0, tuple(inner), detail)


def _points(values: Any, weights: Any) -> Law:
    return _plain("Mixture", weights, [_plain("Point", [value]) for value in values])


def _from_key(key: Any, arguments: Any) -> Law:
    name, detail, count, inner = key
    own = [next(arguments) for _ in range(count)]
    return _plain(name, own, [_from_key(each, arguments) for each in inner], detail)


def _written_out(law: Law) -> Law:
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
        count, width = int(own[1]), 1 + argument_count(law.detail)  # type: ignore[arg-type]
        rows = own[0].numbers[: count * width].reshape(count, width).tolist()
        parts = [_written_out(_from_key(law.detail, iter(row[1:]))) for row in rows]
        return _plain("Mixture", [math.exp(row[0]) for row in rows], parts)
    if law.name in _KEPT or (law.name in ALL_FAMILIES and not law.whole):
        detail = law.detail if law.name in ("FromPdf", "FromCdf") else False
        return _plain(law.name, own, map(_written_out, law.inner), detail)
    if law.name in ALL_FAMILIES:
        raise ValueError(f"a fit cannot take a {law.name} part: list its values in Categorical")
    raise ValueError(
        "a fit cannot take a part that is a table, as from Empirical, Tabulated or SciPy: "
        "use one of priorjit's families, or give the density to FromPdf"
    )


def outline_of(model: Model) -> tuple[Outline, np.ndarray]:
    """Also the constants. The model has one column, and no constraints."""
    hypers: Any = getattr(model, "hypers", ())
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

    def with_references(law: Law) -> Law:
        return law._replace(own=tuple(map(reference, law.own)), inner=tuple(map(with_references, law.inner)))

    column = model.columns[0].node
    draws = [node.draw for node in ancestors([column]) if node.draw]
    if len(draws) != 1:
        raise ValueError("a shrinkage prior is one draw, which may be a Mixture, but this is made of several")
    law = _written_out(draws[0].law)
    if len(law.parts()) > MOST_PARTS + 1 or len(entries) > MOST_PARAMETERS:
        raise ValueError(
            f"a fit takes a declared prior of at most {MOST_PARTS} parts and {MOST_PARAMETERS} "
            "hyper-parameters; for a finer grid, use pj.Ash"
        )
    checks = [check.strict for check in draws[0].checks]
    for node in ancestors([column, *law.arguments]):
        if node.draw:
            known[node] = "draw", 0
        elif node.operation in FUNCTIONS and not getattr(node, "size", None):
            operands = [
                reference(v, is_literal_power(node.operation, k, v)) for k, v in enumerate(node.operands)
            ]
            known[node] = step(node.operation, *operands)
        elif node not in known:
            raise ValueError(
                f"a fit cannot follow `{node.operation}` in a prior; use functions of single numbers"
            )
    law, totalled = with_references(law), [hyper for hyper in hypers if hyper.total is not None]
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
