"""What adapters read from a prior's model: what depends on what, and its parts as models of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.language.mentions import names_in
from priorjit.model.columns import Column
from priorjit.model.graph import Node, Value, ancestors
from priorjit.model.ownership import Owner
from priorjit.model.plates import take
from priorjit.prior import Prior
from priorjit.runtime.compiled import Compiled


@lru_cache(64)
def by_column(prior: Prior) -> Compiled:
    """With a node for each column. Where that is too large, each plate stays whole, and tied together."""
    try:
        return prior.unrolled
    except PriorError:
        return prior.compiled


class Dependencies:
    def __init__(self, prior: Prior) -> None:
        self._prior, self._model = prior, by_column(prior).model
        self._nodes = {name: column.node for column in self._model.columns for name in column.labels()}
        self._free = {column.node: column.labels() for column in self._model.free}
        self._owners = {owner.draw: owner.column for owner in self._model.owners}

    def _inputs(self, root: Node) -> set[Node]:
        found = set()
        for node in ancestors([root], lambda node: node in self._free and node is not root):
            if node in self._free:
                found.add(node)
            elif (owner := self._owners.get(node, root)) is not root:  # a draw that another column gives back
                found |= {owner, *self._inputs(owner)}
        return found

    def inputs(self, name: str) -> set[str]:
        """The other free columns that a column's value, or its distribution, is computed from directly."""
        return {other for node in self._inputs(self._nodes[name]) for other in self._free[node]} - {name}

    @cached_property
    def dependent(self) -> set[str]:
        """The free columns whose distribution depends on another."""
        tied = [node for node in self._free if node.size or self._inputs(node) - {node}]
        return {name for node in tied for name in self._free[node]}

    @cached_property
    def constrained(self) -> set[str]:
        """The free columns that a constraint or a factor depends on."""
        draws = filter(self._owners.__contains__, ancestors(self._model.constraints))
        return {name for draw in draws for name in self._free[self._owners[draw]]}

    @cached_property
    def used_constants(self) -> dict[str, Any]:
        """The named numbers, the hyper-parameters and the data that statements mention."""
        declaration = self._prior.declaration
        mentioned = set(names_in(declaration.trees(), "name"))
        values = {**declaration.data, **self._prior.constants, **self._prior.hyper}
        return {name: value for name, value in values.items() if name.partition("[")[0] in mentioned}

    @cached_property
    def windows(self) -> dict[str, tuple[float, float]]:
        """The limits of each constraint of the form `require low < name < high`."""
        names = {node: name for name, node in self._nodes.items() if not node.size}
        found = {}
        for condition in self._model.requirements:
            sides = condition.parents
            if condition.operation == "and" and [side.operation for side in sides] == ["lt", "lt"]:
                (low, node), (same, high) = (side.operands for side in sides)
                if (
                    isinstance(node, Node)
                    and node is same
                    and node in names
                    and isinstance(low, float)
                    and isinstance(high, float)
                ):
                    found[names[node]] = low, high
        return found


dependencies = lru_cache(64)(Dependencies)


def part_of(prior: Prior, names: Collection[str], constrained: bool) -> Compiled:
    """The model of some free columns. They must include all that they and the constraints depend on."""
    model = by_column(prior).model
    model = model if constrained else replace(model, requirements=[], factors=[])
    free = [column for column in model.free if all(name in names for name in column.labels())]
    if sum(column.count for column in free) < len(names):
        raise ValueError("this prior is too large for a plate to be taken apart: keep all of its columns.")
    nodes = {column.node for column in free}
    needed = set(ancestors([*nodes, *model.constraints]))
    for owner in model.owners:
        if owner.draw in needed and owner.column not in nodes:
            absent = next(column.title for column in model.free if column.node is owner.column)
            raise ValueError(
                f"`{absent}` cannot be left out or replaced here, since a constraint or one of "
                f"{', '.join(column.name for column in free):.80} depends on it. "
                "Change the declaration instead."
            )
    owners = [owner for owner in model.owners if owner.column in nodes]
    return by_column(prior).of_model(replace(model, columns=free, free=free, owners=owners))


def _single(column: Column, value: Value) -> Column:
    assert isinstance(value, Node)
    return Column(column.title, value, column.statement)


class ModelValues:
    """Values of the model, from rows of the free columns. A row in which one is undefined is NaN."""

    def __init__(self, prior: Prior, outputs: Sequence[Column]) -> None:
        model = prior.compiled.model
        self._compiled = prior.compiled.of_model(
            replace(model, columns=[*model.free, *outputs], requirements=[], factors=[])
        )

    @classmethod
    def of_columns(cls, prior: Prior, names: Sequence[str]) -> ModelValues:
        positions = {name: position for position, name in enumerate(prior.names)}
        places = prior.compiled.model.row.all_at(positions[name] for name in names)
        return cls(prior, [_single(column, take(column.node, element)) for column, element in places])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._compiled.caller("complete")(x, strict=False)[:, x.shape[1] :]


def _ends(owner: Owner) -> Iterator[Value]:
    """The ends of the draw's support, taken through the monotone operations that make the column."""
    for end in owner.law.low, owner.law.high:
        for node, position, _ in reversed(owner.path):
            operands = [end if k == position else operand for k, operand in enumerate(node.values_in)]
            end = node.graph.apply(node.operation, *operands)
        yield end


class Supports:
    """Where some bounded free columns lie, given the columns that they depend on."""

    def __init__(self, prior: Prior, axes: Sequence[int]) -> None:
        self._arguments, model = (prior, axes), prior.compiled.model
        owners = {owner.column: owner for owner in model.owners}
        places = list(model.free_row.all_at(axes))
        with np.errstate(all="ignore"):
            ends = [take(end, element) for column, element in places for end in _ends(owners[column.node])]
        self._fixed = np.array([np.nan if isinstance(end, Node) else end for end in ends])
        self._moving = np.flatnonzero(np.isnan(self._fixed))
        self.moves = len(self._moving) > 0
        self._evaluate = ModelValues(prior, [_single(places[k // 2][0], ends[k]) for k in self._moving])

    def __reduce__(self) -> tuple[type, tuple[Prior, Sequence[int]]]:
        return Supports, self._arguments

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower ends and the widths, for rows of the free columns. They are NaN where undefined."""
        ends = np.tile(self._fixed, (len(x), 1))
        if self.moves:
            ends[:, self._moving] = self._evaluate(x)
        first, second = ends[:, ::2], ends[:, 1::2]
        return np.minimum(first, second), np.abs(second - first)
