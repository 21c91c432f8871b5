"""The cells that recover each draw from the free columns, in spite of the rounding that made those."""

from __future__ import annotations

import math

import numpy as np

from priorjit.derive.operations import Inverse, LogJacobian, OfLaw, Repair
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.intervals import opened
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Builder, Cell, Operand
from priorjit.kernel.simplexes import OFF_SUPPORT as OFF_SUPPORT
from priorjit.kernel.simplexes import Simplexes
from priorjit.model.graph import Node
from priorjit.model.laws import Law
from priorjit.model.ownership import Inversion, Owner

_TYPED = 1e-13  # relative; a value that was typed, or that rests on other recovered draws, is this far off


def _solved(builder: Builder, node: Node) -> Cell:
    """The vector that a Cholesky factor was multiplied by."""
    factor, result, size = builder.cell(node.operands[0]), builder.of_node[node], node.size or 1
    if isinstance(factor, np.ndarray):
        inverse = np.tril(
            np.linalg.inv(factor.reshape(size, size).T).T
        )  # of an upper triangle, with no pivoting
        return builder.product(inverse.ravel(), result, True, node.parents[1])
    return builder.whole(
        op.Dense("solve_lower"), factor, result, size, size=size, node=node.parents[1], is_node=True
    )


def _invert(builder: Builder, step: Inversion, error: Operand, margin: float) -> Operand:
    """Gives the step's operand a cell, and returns the bound on its rounding error."""
    node, position, (offset, sign, branch) = step
    operand, result = step.operand, builder.of_node[node]
    if node.operation == "copy":
        builder.of_node[operand] = result
        return error
    if node.operation == "factor product":
        builder.of_node[operand] = _solved(builder, node)
        return 0.0
    others = [builder.cell(v) for k, v in enumerate(node.operands) if k != position]
    rest = margin, offset, sign, *node.range, *others
    is_bounded = any(map(math.isfinite, opened(node.range) + opened(operand.range)))
    inverse = Inverse(node.operation, position, branch, "bounded operand" if is_bounded else "operand")
    # Without bounds the error is not read, and naming it would keep its steps in the kernel.
    operands = *operand.range, result, error if is_bounded else 0.0, *rest
    builder.of_node[operand] = builder.add(
        inverse, *operands, node=operand, problem=OFF_SUPPORT, is_node=True
    )
    return builder.add(Inverse(node.operation, position, branch, "error"), result, error, *rest, node=operand)


def invert_path(builder: Builder, owner: Owner, margin: float) -> Operand:
    """Recovers each operand down to the draw, and returns the bound on the draw's rounding error."""
    error: Operand = 0.0
    for step in owner.path:
        error = _invert(builder, step, error, margin)
    return error


def _point_masses(builder: Builder, law: Law, x: Operand, error: Operand) -> list[Operand]:
    """Those that x may stand for."""
    add, found = builder.add, list[Operand]()
    if any(part.whole for part in law.parts() if part.name != "Point" or law.whole):
        found.append(add("floor", add("add", x, 0.5)))
    for part in law.parts():
        if part.name == "Listed" and not part.whole:
            found.append(
                add(OfLaw("atom_below", part.key), add("add", x, error), *map(builder.cell, part.arguments))
            )
    return found + ([] if law.whole else [builder.cell(atom) for atom in law.atoms])


def _settle(builder: Builder, draw: Node, error: Operand, margin: float) -> None:
    """Puts the draw back on the point mass, or inside the dependent bounds, that rounding took it off."""
    add, law, x = builder.add, builder.laws[draw], builder.of_node[draw]
    if law.has_density and (isinstance(law.low, Node) or isinstance(law.high, Node)):
        x = add(Repair("settle"), x, error, margin, builder.cell(law.low), builder.cell(law.high), node=draw)
    if law.has_mass:
        slack = add("add", error, add("mul", _TYPED, add("max", add("abs", x), 1e3 if law.whole else 0.0)))
        for point in _point_masses(builder, law, x, slack):
            x = add("where", add("le", add("abs", add("sub", x, point)), slack), point, x)
    builder.of_node[draw] = x


def recover_draws(builder: Builder, for_density: bool) -> None:
    """Gives each draw a cell. The free columns have theirs already."""
    owners, laws = builder.model.owners, builder.laws
    simplexes = Simplexes(builder)
    rounded: dict[Node, tuple[Operand, float]] = {}
    for column, _, draw in owners:
        if for_density and not laws[draw].has_density:
            builder.of_node[column] = builder.add(Repair("discrete"), builder.of_node[column], node=column)
    for owner in owners:
        margin = float(for_density and not laws[owner.draw].has_mass)
        if isinstance(error := invert_path(builder, owner, margin), Cell):
            rounded[owner.draw] = error, margin
        simplexes.rebuild_if_complete(owner.draw)
    for draw in sorted(rounded, key=lambda node: node.order):
        _settle(builder, draw, *rounded[draw])


def _diagonal(builder: Builder, factor: Node) -> Operand:
    side, cell = math.isqrt(factor.size or 1), builder.cell(factor)
    places = np.arange(side) * (side + 1)
    return cell[places] if isinstance(cell, np.ndarray) else builder.take(cell, places, side)


def log_jacobians(builder: Builder, owner: Owner) -> None:
    """Adds the terms for the changes of variables between a draw and its column. A point mass has none."""
    law, draw = builder.laws[owner.draw], owner.draw
    functions = [FUNCTIONS.get(step.node.operation) for step in owner.path]
    steps = [step for step, f in zip(owner.path, functions, strict=True) if not (f and f.has_unit_slope)]
    if not (law.has_density and steps):
        return
    weight = builder.of_law("off_mass", draw, builder.of_node[draw]) if law.has_mass else 1.0
    for node, position, _ in steps:
        term, operands = LogJacobian(node.operation, position), [builder.cell(v) for v in node.operands]
        if node.operation == "factor product":  # whose determinant is that of its diagonal
            term, operands[0] = LogJacobian("mul", 1), _diagonal(builder, node.parents[0])
        builder.add(term, weight, *operands, node=draw)
