"""NaN in the data is an error wherever it is sure to reach a result. A mask or an index may leave it out."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.language.syntax import Tree
from priorjit.model.graph import Node, Operand, Stage, Value, ancestors, stage_of, witness_of
from priorjit.model.table import Table

Flags = Any  # one bool, or an array with one for each element of a plate
_MOST_NAMED = 3


def _reached(node: Node, found: Mapping[Node, Flags]) -> Flags:
    """Which of its elements a NaN reaches in every row."""

    def of(value: Operand) -> Flags:
        return found[value] if isinstance(value, Node) else isinstance(value, float) and math.isnan(value)

    operation, operands = node.operation, node.values_in
    if node.stage is Stage.FIXED:
        return np.isnan(node.values)
    if node.draw or operation.startswith("external"):  # the caller's function may well expect NaN
        return False
    flags = [of(operand) for operand in operands]
    fixed = [witness_of(operand) != 0 for operand in operands if stage_of(operand) is Stage.FIXED]
    if operation == "where":
        is_mask = stage_of(operands[0]) is Stage.FIXED
        return np.where(fixed[0], flags[1], flags[2]) if is_mask else flags[0]
    if operation in ("and", "or") and fixed:
        return (flags[0] | flags[1]) & (fixed[0] == (operation == "and"))
    if operation == "take" and np.ndim(flags[0]):
        picks = node.operands[1]
        return flags[0][picks.numbers if isinstance(picks, Table) else int(witness_of(picks))]
    if operation.startswith("running ") and np.ndim(flags[0]):
        return np.logical_or.accumulate(flags[0])
    if operation == "product" and np.ndim(flags[0]):
        return flags[0].reshape(node.size, -1).any(axis=1) | np.any(flags[1])
    if operation in ("sum", "product", "factor product", "cholesky"):
        return any(map(np.any, flags))
    return functools.reduce(np.logical_or, flags, False)


def _first_nan(name: str, array: np.ndarray) -> str:
    title = "an array" if name.startswith("<") else f"`{name}`"
    return f"{title} has NaN at entry {', '.join(map(str, np.argwhere(np.isnan(array))[0]))}"


def refuse_missing_data(
    results: Sequence[Value], data: Mapping[str, Any], statements: Sequence[Tree]
) -> None:
    """`results` are the columns, the constraints and the factors."""
    arrays = {name: value for name, value in data.items() if isinstance(value, np.ndarray)}
    places = [_first_nan(name, array) for name, array in arrays.items() if np.isnan(array).any()]
    if not places:
        return
    found: dict[Node, Flags] = {}
    for node in ancestors(results):
        found[node] = _reached(node, found)
    for result in results:
        if isinstance(result, Node) and np.any(found[result]):
            raise PriorError(
                f"this depends on missing data: {', and '.join(places[:_MOST_NAMED])}.",
                statements[result.statement].span,
                "drop those entries, or skip them with a mask or with where(y == y, term, 0).",
            )
