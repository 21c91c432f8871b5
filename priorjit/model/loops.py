"""The turns of a statement's loops, as an array for each loop index."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from priorjit.language.errors import MOST_COLUMNS, PriorError
from priorjit.language.syntax import Tree
from priorjit.model.arrays import Arrays, require_few
from priorjit.model.graph import ELEMENTS_PER_OPERATION, Uneven, Value
from priorjit.model.indexing import whole_numbers
from priorjit.model.views import Result, shape_of

Scope = Mapping[str, Value]
Evaluate = Callable[[Tree, Scope], Result]
T = TypeVar("T")


@dataclass(frozen=True)
class Turns:
    arrays: Arrays
    outer: Scope
    indices: Mapping[str, np.ndarray]
    count: int

    def scope(self, turn: int) -> Scope:
        self.arrays.graph.spend(len(self.outer) // 10)
        return {**self.outer, **{name: float(values[turn]) for name, values in self.indices.items()}}

    def at_once(self, evaluate: Callable[[Scope], T]) -> T | None:
        """The value for all turns, or None if they must be taken one by one."""
        arrays, constant = self.arrays, self.arrays.graph.constant
        if arrays.turns or not (arrays.keeps_whole and self.indices and self.count):
            return None
        return arrays.attempt(
            self.count, lambda: evaluate({**self.outer, **{k: constant(v) for k, v in self.indices.items()}})
        )

    def whole_numbers(self, evaluate: Evaluate, tree: Tree, what: str) -> np.ndarray:
        """The value at each turn of an expression that must be a constant whole number."""

        def numbers(scope: Scope) -> np.ndarray:
            value = evaluate(tree, scope)
            try:
                found = whole_numbers(value, what)
                if shape_of(value) or (found.ndim and scope is self.outer):
                    raise PriorError(f"{what} must be a constant whole number.")
            except PriorError as error:
                raise PriorError(error.message, tree.span) from None
            return found

        if not self.indices:
            return numbers(self.outer).reshape(1)
        if tree.kind == "name" and tree.value in self.indices:
            return self.indices[tree.value]
        if (found := self.at_once(numbers)) is not None:
            return np.broadcast_to(found, self.count)
        require_few(self.count)
        by_turn = [numbers(self.scope(turn)) for turn in range(self.count)]
        if any(number.ndim for number in by_turn):
            raise Uneven
        return np.array(by_turn, np.int64)

    def with_loop(self, evaluate: Evaluate, loop: Tree) -> Turns:
        over = loop.children[0]
        if over.kind != "call" or over.value != "range" or not 1 <= len(over.children) <= 3:
            raise PriorError("a loop runs over range(stop) or range(start, stop).", over.span)
        limits = [self.whole_numbers(evaluate, limit, "a limit of range") for limit in over.children]
        zeros = np.zeros(self.count, np.int64)
        start, stop, step = ([zeros, *limits] if len(limits) == 1 else limits)[:2] + (
            limits[2:] or [zeros + 1]
        )
        if not step.all():
            raise PriorError("the step of range cannot be 0.", over.span)
        lengths = np.maximum(np.ceil((stop.astype(float) - start) / step), 0)
        if lengths.sum() > MOST_COLUMNS:
            raise PriorError(f"a loop is limited to {MOST_COLUMNS:,} iterations.", over.span)
        lengths, count = lengths.astype(np.int64), int(lengths.sum())
        self.arrays.graph.spend(1 + count * (1 + len(self.indices)) / ELEMENTS_PER_OPERATION / 2)
        indices = {name: values.repeat(lengths) for name, values in self.indices.items()}
        within = np.arange(count) - (lengths.cumsum() - lengths).repeat(lengths)
        indices[loop.value] = start.repeat(lengths) + within * step.repeat(lengths)
        return Turns(self.arrays, self.outer, indices, count)


def turns_of(arrays: Arrays, evaluate: Evaluate, loops: Sequence[Tree], outer: Scope) -> Turns:
    turns = Turns(arrays, outer, {}, 1)
    for loop in loops:
        turns = turns.with_loop(evaluate, loop)
    return turns
