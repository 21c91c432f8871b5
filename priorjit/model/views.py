"""Arrays whose elements lie in a few nodes, so that reshaping and slicing them costs no operation."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias, TypeGuard

import numpy as np

from priorjit.model.graph import Graph, Node, Stage, Uneven, Value, size_of, stage_of
from priorjit.model.plates import take

MOST_SOURCES = 8  # that are joined into one node
WHOLE_FROM = 8  # elements; a shorter list is faster as single numbers, which stay in registers


@dataclass(frozen=True, eq=False)
class View:
    graph: Graph
    sources: tuple[Value, ...]
    codes: np.ndarray  # in the array's shape: each element's place among those of the sources, end to end

    @classmethod
    def of(cls, graph: Graph, value: Value, shape: Sequence[int]) -> Array:
        """The elements of a plate in this shape, or else one number in every place."""
        codes = np.arange(size) if (size := size_of(value)) else np.zeros(shape, np.int64)
        return cls(graph, (value,), codes.reshape(shape)).simplest()

    @classmethod
    def stacked(cls, graph: Graph, items: np.ndarray, count: int) -> View:
        """The array for all turns of a plate, from its items at each turn."""
        view = cls(graph, tuple(items.ravel().tolist()), np.zeros(0, np.int64))
        advances = np.array([size_of(source) is not None for source in view.sources])
        codes = view.starts[:-1] + np.multiply.outer(np.arange(count), advances)
        return view.at(codes.reshape(count, *items.shape))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    @property
    def ndim(self) -> int:
        return self.codes.ndim

    @property
    def size(self) -> int:
        return self.codes.size

    def __len__(self) -> int:
        return len(self.codes)

    @functools.cached_property
    def starts(self) -> np.ndarray:
        return np.cumsum([0, *(size_of(source) or 1 for source in self.sources)])

    def at(self, codes: np.ndarray) -> View:
        view = View(self.graph, self.sources, np.asarray(codes))
        vars(view)["starts"] = self.starts
        return view

    @functools.cached_property
    def _by_source(self) -> list[tuple[Value, np.ndarray, np.ndarray]]:
        """Each source that is used, with the flat positions that it fills and its elements for them."""
        codes = self.codes.ravel()
        if len(self.sources) == 1:
            return [(self.sources[0], np.arange(len(codes)), codes)]
        owners = np.searchsorted(self.starts, codes, "right") - 1
        order = np.argsort(owners, kind="stable")
        groups = np.split(order, np.flatnonzero(np.diff(owners[order])) + 1) if len(codes) else []
        return [(self.sources[owners[at[0]]], at, codes[at] - self.starts[owners[at[0]]]) for at in groups]

    def simplest(self) -> Array:
        """An array of floats if every element is fixed."""
        if self.size and any(stage_of(source) is not Stage.FIXED for source, _, _ in self._by_source):
            return self
        values = np.empty(self.size)
        for source, places, elements in self._by_source:
            values[places] = source.values[elements] if isinstance(source, Node) else source
        return values.reshape(self.shape)

    @property
    def is_joinable(self) -> bool:
        return len(self._by_source) <= MOST_SOURCES

    def joined(self) -> Value:
        """Its elements by rows, as one plate, or as one number if they are all that."""
        if not self.is_joinable:
            raise Uneven
        result: Value = 0.0
        for number, (source, places, elements) in enumerate(self._by_source):
            picks, is_here = np.full(self.size, elements[0]), np.zeros(self.size)
            picks[places], is_here[places] = elements, 1
            part = take(source, picks)
            result = self.graph.apply("where", self.graph.constant(is_here), part, result) if number else part
        return result

    def plate(self) -> Node:
        """Its elements by rows, as a node of their number."""
        value = self.joined()
        assert isinstance(value, Node)
        return value if value.size else self.graph.elementwise("copy", [value], self.size)

    @functools.cached_property
    def unrolled(self) -> np.ndarray:
        """An array with a node or a float for each element."""
        self.graph.spend(self.size)
        items = np.empty(self.size, object)
        for source, places, elements in self._by_source:
            items[places] = [take(source, element) for element in elements.tolist()]
        return items.reshape(self.shape)


# An array of NumPy's holds floats, or else objects: floats and nodes.
Array: TypeAlias = np.ndarray | View
Result: TypeAlias = "Value | Array"


def unrolled(value: Result) -> Value | np.ndarray:
    return value.unrolled if isinstance(value, View) else value


def shape_of(value: Result) -> tuple[int, ...]:
    return value.shape if isinstance(value, np.ndarray | View) else ()


def holds_objects(value: Result) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == object


def is_fixed_array(value: object) -> TypeGuard[np.ndarray]:
    return isinstance(value, np.ndarray) and value.dtype != object


def items_of(value: Result) -> list[Value]:
    return np.array(unrolled(value), object).ravel().tolist()
