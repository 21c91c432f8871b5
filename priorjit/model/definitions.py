"""Which turn of which statement defines each element of a name."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.language.syntax import Tree
from priorjit.model.columns import label
from priorjit.model.loops import Turns
from priorjit.model.views import Result

_MOST_INDEX = 2**62  # of all of a name's indices together


def targets_of(statement: Tree) -> Sequence[Tree]:
    if statement.kind == "hidden":
        return [Tree("target", statement.value, (), statement.span)]
    return statement.children[0].children if statement.kind == "definition" else ()


@dataclass(eq=False)
class Run:
    """A statement with its loops worked out."""

    number: int
    statement: Tree
    turns: Turns
    indices: list[np.ndarray]  # for each target, a row for each turn
    is_whole: bool  # its turns are evaluated at once, under the key None
    values: dict[int | None, list[Result]] = field(default_factory=dict)  # by turn, and then by target

    def label(self, target: int, turn: int) -> str:
        return label(targets_of(self.statement)[target].value, self.indices[target][turn])


class Definer(NamedTuple):
    run: Run
    target: int


class Definitions:
    """Of one name. Its elements are numbered as they come: by part, and then by turn."""

    def __init__(self, name: str, parts: Sequence[Definer]) -> None:
        self.name, self.parts = name, [part for part in parts if part.run.turns.count]
        indices = [run.indices[target] for run, target in self.parts] or [np.zeros((0, 1), np.int64)]
        self.rank = indices[0].shape[1]
        self.starts = np.cumsum([0, *map(len, indices)])
        for start, own in zip(self.starts, indices, strict=False):
            if own.shape[1] != self.rank:
                raise self._twice(0, start)
        listed = np.concatenate(indices)
        for element in np.flatnonzero((listed < 0).any(axis=1))[:1]:
            raise self._error(element, "has a negative index.")
        self.shape = tuple((listed.max(axis=0, initial=-1) + 1).tolist())
        if math.prod(self.shape) > _MOST_INDEX:
            raise self._error(int(listed.max(axis=1).argmax()), "has too large an index.")
        self._strides = [math.prod(self.shape[axis + 1 :]) for axis in range(self.rank)]
        codes = listed @ np.array(self._strides, np.int64)
        self.in_order = np.argsort(codes, kind="stable")
        self._codes = codes[self.in_order]
        if len(repeats := np.flatnonzero(self._codes[1:] == self._codes[:-1])):
            repeat = repeats[self.in_order[repeats + 1].argmin()]
            raise self._twice(self.in_order[repeat], self.in_order[repeat + 1])

    def place(self, element: int) -> tuple[Definer, int]:
        """Its part and its turn."""
        number = int(self.starts.searchsorted(element, "right")) - 1
        return self.parts[number], int(element - self.starts[number])

    def _error(self, element: int, problem: str, hint: str | None = None) -> PriorError:
        (run, target), turn = self.place(element)
        return PriorError(
            f"`{run.label(target, turn)}` {problem}", targets_of(run.statement)[target].span, hint
        )

    def _twice(self, first: int, second: int) -> PriorError:
        (earlier, _), (later, target) = self.place(first)[0], self.place(second)[0]
        hint = None
        if earlier is not later:
            hint = f"it is also defined on line {earlier.statement.span.line}."
        elif later.turns.indices and not later.indices[target].shape[1]:
            hint = f"give it an index, as in {self.name}[i]."
        return self._error(second, "is defined twice.", hint)

    def _undefined(self, index: Sequence[int]) -> PriorError:
        return PriorError(f"`{label(self.name, index)}` is not defined.", hint="check the range of its loop.")

    def element(self, index: Sequence[int]) -> int:
        if all(0 <= k < length for k, length in zip(index, self.shape, strict=True)):
            code = sum(k * stride for k, stride in zip(index, self._strides, strict=True))
            place = self._codes.searchsorted(code)
            if place < len(self._codes) and self._codes[place] == code:
                return int(self.in_order[place])
        raise self._undefined(index)

    def elements(self, indices: np.ndarray) -> np.ndarray:
        """The same for rows of indices."""
        is_inside = ((indices >= 0) & (indices < self.shape)).all(axis=1)
        codes = np.where(is_inside, indices @ np.array(self._strides, np.int64), -1)
        places = codes if self.is_array else self._codes.searchsorted(codes)
        for row in np.flatnonzero(np.append(self._codes, -2)[places] != codes)[:1]:
            raise self._undefined(indices[row])
        return self.in_order[places]

    @property
    def is_array(self) -> bool:
        return math.prod(self.shape) == len(self._codes)
