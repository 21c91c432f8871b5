"""What adapters read from a prior's model: what depends on what, and its parts as models of their own."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from priorjit.language.mentions import names_in
from priorjit.model.graph import Node, Value, ancestors
from priorjit.model.model import Column
from priorjit.model.ownership import Link
from priorjit.prior import Prior
from priorjit.runtime.compiled import Compiled


class Dependencies:
    def __init__(self, prior: Prior) -> None:
        self._prior, self._model = prior, prior.compiled.model
        self._nodes = {column.name: column.node for column in self._model.columns}
        self._free = {column.node: column.name for column in self._model.free}
        self._owners = {link.draw: self._free[link.column] for link in self._model.links}

    def inputs(self, name: str) -> set[str]:
        """The other free columns that a column's value, or its distribution, is computed from directly."""
        root, found = self._nodes[name], set()
        for node in ancestors([root], lambda node: node in self._free and node is not root):
            if node in self._free:
                found.add(self._free[node])
            elif (owner := self._owners.get(node, name)) != name:  # a draw that another column gives back
                found |= {owner, *self.inputs(owner)}
        return found - {name}

    @cached_property
    def dependent(self) -> set[str]:
        """The free columns whose distribution depends on another."""
        return {name for name in self._prior.free if self.inputs(name)}

    @cached_property
    def constrained(self) -> set[str]:
        """The free columns that a constraint depends on."""
        return {self._owners[node] for node in ancestors(self._model.requirements) if node in self._owners}

    @cached_property
    def used_constants(self) -> dict[str, Any]:
        """The named numbers and the data that statements mention."""
        declaration = self._prior.declaration
        mentioned = set(names_in(declaration.trees(), "name"))
        values = {**declaration.data, **self._prior.constants}
        return {name: value for name, value in values.items() if name.partition("[")[0] in mentioned}

    @cached_property
    def windows(self) -> dict[str, tuple[float, float]]:
        """The limits of each constraint of the form `require low < name < high`."""
        names = {node: name for name, node in self._nodes.items()}
        found = {}
        for condition in self._model.requirements:
            sides = condition.operands
            if condition.operation == "and" and all(getattr(s, "operation", "") == "lt" for s in sides):
                (low, node), (same, high) = (side.operands for side in sides)
                if node is same and node in names and isinstance(low, float) and isinstance(high, float):
                    found[names[node]] = low, high
        return found


dependencies = lru_cache(64)(Dependencies)


def part_of(prior: Prior, names: Collection[str], constrained: bool) -> Compiled:
    """The model of some free columns. They must include all that they and the constraints depend on."""
    model = prior.compiled.model
    free, requirements = [c for c in model.free if c.name in names], model.requirements if constrained else []
    nodes = {column.node for column in free}
    needed = set(ancestors([*nodes, *requirements]))
    for link in model.links:
        if link.draw in needed and link.column not in nodes:
            absent = next(column.name for column in model.free if column.node is link.column)
            raise ValueError(
                f"`{absent}` cannot be left out or replaced here, since a constraint or one of "
                f"{', '.join(column.name for column in free):.80} depends on it. "
                "Change the declaration instead."
            )
    links = [link for link in model.links if link.column in nodes]
    part = replace(model, columns=free, free=free, links=links, requirements=requirements)
    return Compiled(part, prior.compiled.laws)


class Evaluator:
    """Values of the model, from rows of the free columns. A row in which one is undefined is NaN."""

    def __init__(self, prior: Prior, outputs: Sequence[Column]) -> None:
        model = replace(prior.compiled.model, columns=[*prior.compiled.model.free, *outputs], requirements=[])
        self._compiled = Compiled(model, prior.compiled.laws)

    @classmethod
    def of_columns(cls, prior: Prior, names: Sequence[str]) -> Evaluator:
        columns = {column.name: column for column in prior.compiled.model.columns}
        return cls(prior, [columns[name] for name in names])

    def __call__(self, x: np.ndarray) -> np.ndarray:
        return self._compiled.caller("complete")(x, strict=False)[:, x.shape[1] :]


def _ends(link: Link) -> Iterator[Value]:
    """The ends of the draw's support, taken through the monotone operations that make the column."""
    for end in link.draw.draw.law.low, link.draw.draw.law.high:
        for node, position, _ in reversed(link.path):
            operands = [end if k == position else operand for k, operand in enumerate(node.operands)]
            end = node.graph.apply(node.operation, *operands)
        yield end


class Supports:
    """Where some bounded free columns lie, given the columns that they depend on."""

    def __init__(self, prior: Prior, axes: Sequence[int]) -> None:
        self._arguments, model = (prior, axes), prior.compiled.model
        links = {link.column: link for link in model.links}
        columns = [model.free[axis] for axis in axes]
        with np.errstate(all="ignore"):
            ends = [end for column in columns for end in _ends(links[column.node])]
        self._fixed = np.array([np.nan if isinstance(end, Node) else end for end in ends])
        self._moving = np.flatnonzero(np.isnan(self._fixed))
        self.moves = len(self._moving) > 0
        self._evaluate = Evaluator(prior, [columns[k // 2]._replace(node=ends[k]) for k in self._moving])

    def __reduce__(self) -> tuple[type, tuple[Prior, Sequence[int]]]:
        return Supports, self._arguments

    def __call__(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The lower ends and the widths, for rows of the free columns. They are NaN where undefined."""
        ends = np.tile(self._fixed, (len(x), 1))
        if self.moves:
            ends[:, self._moving] = self._evaluate(x)
        first, second = ends[:, ::2], ends[:, 1::2]
        return np.minimum(first, second), np.abs(second - first)
