"""The named values of a model, and where they stand in a row."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from priorjit.language.syntax import Tree
from priorjit.model.graph import Node


def label(name: str, index: Iterable[int]) -> str:
    return f"{name}[{text}]" if (text := ",".join(map(str, index))) else name


@dataclass(frozen=True, eq=False)
class Column:
    """One column, or a plate of them."""

    name: str  # of a plate, without the index
    node: Node
    statement: Tree
    indices: np.ndarray | None = None  # of a plate: a row for each element. Without them, they count from 1
    suffix: str = ""  # of a plate: what follows the index
    loop: Hashable = None  # neighbouring plates of one loop take turns in the row

    @property
    def notes(self) -> dict[str, str | None]:
        return dict(self.statement.value)

    @property
    def count(self) -> int:
        return self.node.size or 1

    @property
    def title(self) -> str:
        return self.name + self.suffix

    def label(self, element: int = 0) -> str:
        if self.indices is None:
            return f"{self.title}{element + 1}" if self.node.size else self.name
        return label(self.name, self.indices[element]) + self.suffix

    def labels(self) -> list[str]:
        if self.indices is None:
            return [self.label(element) for element in range(self.count)]
        escaped = [text.replace("%", "%%") for text in (self.name, self.suffix)]
        template = f"{escaped[0]}[{','.join(['%d'] * self.indices.shape[1])}]{escaped[1]}"
        return [template % index for index in zip(*self.indices.T.tolist(), strict=True)]


class Row:
    """Columns in the order of a row."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns, self.width = columns, 0
        self.places: list[range] = []  # of each one's elements
        for loop, group in itertools.groupby(columns, lambda column: column.loop):
            members = list(group)
            for together in [[member] for member in members] if loop is None else [members]:
                end = self.width + len(together) * together[0].count
                self.places += [range(self.width + k, end, len(together)) for k in range(len(together))]
                self.width = end

    def names(self, chosen: Iterable[Column] | None = None) -> tuple[str, ...]:
        wanted = set(self.columns if chosen is None else chosen)
        names: list[str | None] = [None] * (self.width if wanted else 0)
        for column, places in zip(self.columns, self.places, strict=True):
            if column in wanted:
                names[places.start : places.stop : places.step] = column.labels()
        return tuple(filter(None, names))

    def slices(self) -> dict[str, slice]:
        """By name, and by plate if its elements are evenly spaced."""
        places: dict[str, list[range]] = {}
        for column, own in zip(self.columns, self.places, strict=True):
            stem, _, index = column.title.partition("[")
            is_element = index.endswith("]")
            for name in (
                [stem, column.title]
                if is_element and not column.node.size
                else [stem if is_element else column.title]
            ):
                places.setdefault(name, []).append(own)
        found = {}
        for name, ranges in places.items():
            at = np.sort(np.concatenate([np.arange(one.start, one.stop, one.step) for one in ranges]))
            if len(steps := np.unique(np.diff(at))) <= 1:
                step = int(steps[0]) if len(steps) and steps[0] > 1 else None
                found[name] = slice(int(at[0]), int(at[-1]) + 1, step)
        return found

    def all_at(self, positions: Iterable[int]) -> Iterator[tuple[Column, int]]:
        """The column that stands at each, and which of its elements that is."""
        starts = [places.start for places in self.places]
        for position in positions:
            earlier = range(bisect.bisect_right(starts, position) - 1, -1, -1)
            k = next(k for k in earlier if position in self.places[k])
            yield self.columns[k], self.places[k].index(position)

    def name_at(self, position: int) -> str:
        ((column, element),) = self.all_at([position])
        return column.label(element)

    def positions_in(self, whole: Row) -> np.ndarray:
        """Where each of its elements stands in a row that holds these columns and more."""
        there, positions = dict(zip(whole.columns, whole.places, strict=True)), np.empty(self.width, np.int64)
        for column, here in zip(self.columns, self.places, strict=True):
            places = there[column]
            positions[here.start : here.stop : here.step] = np.arange(places.start, places.stop, places.step)
        return positions
