"""Operations on numbers and arrays. Each is one node where it can be, and else a node for each element."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from priorjit.functions.catalogue import value_of
from priorjit.language.errors import MOST_DIMENSIONS, MOST_UNROLLED, TOO_MANY_DIMENSIONS, PriorError
from priorjit.model import plates
from priorjit.model.graph import (
    ELEMENTS_PER_OPERATION,
    Graph,
    Node,
    Stage,
    Uneven,
    Value,
    size_of,
    stage_of,
    witness_of,
)
from priorjit.model.views import (
    WHOLE_FROM,
    Array,
    Result,
    View,
    holds_objects,
    is_fixed_array,
    items_of,
    shape_of,
    unrolled,
)

_FOLDED_PER_OPERATION = 100  # elements of an array of constants
_PRODUCTS_PER_OPERATION = 1000  # multiplications in a product by `@`
_MOST_BY_ROWS = 64
T = TypeVar("T")


def require_few(turns: int) -> None:
    if turns > MOST_UNROLLED:
        raise PriorError(
            "a loop whose iterations depend on each other, or differ in kind, "
            f"is limited to {MOST_UNROLLED:,} iterations."
        )


def as_array(items: Sequence[Result]) -> np.ndarray:
    shapes = {shape_of(item) for item in items}
    if len(shapes) > 1:
        raise PriorError("the rows of this list differ in length.")
    if any(len(shape) >= MOST_DIMENSIONS for shape in shapes):
        raise PriorError(TOO_MANY_DIMENSIONS)
    rows = [unrolled(item) for item in items]
    varies = any(isinstance(row, Node) or holds_objects(row) for row in rows)
    return np.array(rows, object if varies else float)


def common_shape(operands: Sequence[Result]) -> tuple[int, ...]:
    shapes = [operand.shape for operand in operands if isinstance(operand, np.ndarray | View)]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise PriorError(f"these lists do not match in size: {' and '.join(map(str, shapes))}.") from None


def rearranged(array: Array, change: Callable[[np.ndarray], np.ndarray]) -> Result:
    """After a change that only moves elements, such as a slice or a transposition."""
    if isinstance(array, View):
        view = array.at(change(array.codes))
        return view.simplest() if view.ndim else items_of(view)[0]
    result = change(array)
    if holds_objects(result) and not any(isinstance(item, Node) for item in result.flat):
        result = result.astype(float)
    if isinstance(result, np.ndarray) and not result.ndim:
        return result.item()
    return float(result) if isinstance(result, np.generic) else result


def transposed(matrix: Array) -> Array:
    return as_listed(rearranged(matrix, np.transpose))


def rows_of(array: Array) -> list[Any]:
    """Its entries along the first axis."""
    return [rearranged(array, operator.itemgetter(k)) for k in range(len(array))]


def _refuse_undefined(result: float | np.ndarray, operands: Sequence[Result]) -> None:
    """A constant that is NaN, or that overflows, is a mistake."""
    if np.isnan(result).any():
        raise PriorError("this value is undefined.")
    numbers = [witness_of(v) if isinstance(v, Node) and v.stage is Stage.FIXED else v for v in operands]
    was_finite = all(isinstance(v, Node | View) or np.isfinite(v).all() for v in numbers)
    if was_finite and np.isinf(result).any():
        raise PriorError("this value is infinite, or too large for a float.")


class Arrays:
    """While the turns of a loop are evaluated at once, a node that has a size is a number for each turn."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.turns: int | None = None  # of that loop
        self.keeps_whole = True  # else no new plate is made

    def attempt(self, turns: int, evaluate: Callable[[], T]) -> T | None:
        """The value for all turns at once, or None if they must be taken one by one.

        So they must after a mistake: it may lie in a branch that no turn takes, or else its turn names it.
        """
        self.turns = turns
        try:
            return evaluate()
        except Uneven as uneven:
            if uneven.statements:
                raise
        except PriorError:
            if turns > MOST_UNROLLED:
                raise
        finally:
            self.turns = None
        return None

    @contextmanager
    def one_by_one(self) -> Iterator[None]:
        before, self.keeps_whole = self.keeps_whole, False
        try:
            yield
        finally:
            self.keeps_whole = before

    def can_be_whole(self, count: int, operands: Sequence[Result]) -> bool:
        if not self.keeps_whole or not count:
            return False
        views = [operand for operand in operands if isinstance(operand, View)]
        is_by_turn = any(isinstance(operand, Node) and operand.size for operand in operands)
        if is_by_turn or any(map(holds_objects, operands)) or not all(view.is_joinable for view in views):
            return False
        return bool(views) or count >= WHOLE_FROM

    def flattened(self, value: Result, shape: tuple[int, ...]) -> Value:
        """The value, spread to the shape, as one number or one plate."""
        self.graph.require_room(math.prod(shape) / ELEMENTS_PER_OPERATION)
        if isinstance(value, View):
            return (value if value.shape == shape else value.at(np.broadcast_to(value.codes, shape))).joined()
        return self.graph.constant(np.broadcast_to(value, shape)) if isinstance(value, np.ndarray) else value

    def each(
        self, function: Callable[..., Result], operands: Sequence[Result], shape: tuple[int, ...]
    ) -> Array:
        """The function of each element's operands in turn."""
        self.graph.spend(math.prod(shape))
        columns = [np.broadcast_to(np.array(unrolled(v), object), shape).ravel().tolist() for v in operands]
        rows = zip(*columns, strict=True) if columns else [()] * math.prod(shape)
        return as_array([function(*row) for row in rows]).reshape(shape)

    def _on_numbers(self, operation: str, *operands: Value) -> Value:
        result = self.graph.apply(operation, *operands)
        if isinstance(result, Node):
            if result.stage is Stage.FIXED:
                _refuse_undefined(result.values, operands)
        elif not math.isfinite(result):
            _refuse_undefined(result, operands)
        return result

    def apply(self, operation: str, *operands: Result) -> Result:
        numbers = [operand for operand in operands if not isinstance(operand, np.ndarray | View)]
        if len(numbers) == len(operands):
            return self._on_numbers(operation, *numbers)
        shape = common_shape(operands)
        if all(is_fixed_array(operand) or isinstance(operand, float) for operand in operands):
            self.graph.spend(math.prod(shape) / _FOLDED_PER_OPERATION)
            result = np.asarray(value_of(operation)(*operands), float)
            _refuse_undefined(result, operands)
            return result
        if self.can_be_whole(math.prod(shape), operands):
            plate = self._on_numbers(operation, *(self.flattened(operand, shape) for operand in operands))
            return View.of(self.graph, plate, shape)
        return self.each(functools.partial(self._on_numbers, operation), operands, shape)

    def folded(self, operation: str, operands: Sequence[Result]) -> Result:
        self.graph.spend(len(operands))
        return functools.reduce(functools.partial(self.apply, operation), operands)

    def reduced(self, operation: str, array: Array) -> Result:
        """All its elements, joined by an operation in `plates.SCANS`."""
        if isinstance(array, View) and array.size > 1 and self.can_be_whole(array.size, [array]):
            plate = array.plate()
            if operation == "add":
                return plates.total(plate)
            return plates.take(plates.scan(operation, plate), array.size - 1)
        if isinstance(array, np.ndarray) and not (holds_objects(array) and array.size):
            self.graph.spend(array.size / _FOLDED_PER_OPERATION)
            return self.apply("copy", float(plates.SCANS[operation].reduce(array.astype(float), axis=None)))
        return self.folded(operation, items_of(array))

    def running(self, operation: str, vector: Array) -> Array:
        if isinstance(vector, View) and self.can_be_whole(vector.size, [vector]):
            return View.of(self.graph, plates.scan(operation, vector.plate()), vector.shape)
        if isinstance(vector, np.ndarray) and not holds_objects(vector):
            self.graph.spend(vector.size / _FOLDED_PER_OPERATION)
            _refuse_undefined(result := plates.SCANS[operation].accumulate(vector), [vector])
            return result
        return as_array(
            [*itertools.accumulate(items_of(vector), functools.partial(self._on_numbers, operation))]
        )

    def plate(self, array: Array) -> Node:
        return array.plate() if isinstance(array, View) else self.graph.fixed_plate(np.ravel(array))

    def _times_vectors(self, matrix: Array, vectors: Sequence[Array]) -> list[Result]:
        self.graph.spend(matrix.size * len(vectors) / _PRODUCTS_PER_OPERATION)
        plate = functools.cache(lambda: self.plate(matrix))

        def times(vector: Array) -> Result:
            if is_fixed_array(matrix) and is_fixed_array(vector):
                return self.matmul(matrix, vector)
            if self.can_be_whole(matrix.size, [matrix, vector]):
                return View.of(self.graph, plates.product(plate(), self.plate(vector)), [len(matrix)])
            pairs = zip(rows_of(transposed(matrix)), items_of(vector), strict=True)
            return self.folded("add", [self.apply("mul", column, item) for column, item in pairs])

        return [times(vector) for vector in vectors]

    def _times_matrix(self, left: Array, right: Array) -> Array:
        """By rows, or by columns if there are many more rows: each is an operation of its own."""
        if len(left) > max(right.shape[1], _MOST_BY_ROWS):
            return transposed(self._times_matrix(transposed(right), transposed(left)))
        return self.stacked(self._times_vectors(transposed(right), rows_of(left)))

    def matmul(self, left: Result, right: Result) -> Result:
        """As NumPy's `@` on vectors and matrices."""
        if not (isinstance(left, np.ndarray | View) and isinstance(right, np.ndarray | View)):
            raise PriorError("`@` needs a list or a matrix on each side.", hint="to scale, write `*`.")
        if max(left.ndim, right.ndim) > 2 or left.shape[-1] != right.shape[0] or not left.size * right.size:
            raise PriorError(f"the shapes {left.shape} and {right.shape} do not fit in a product by `@`.")
        if is_fixed_array(left) and is_fixed_array(right):
            entries = left.size * right.size / len(right) ** 2
            self.graph.spend(entries * (1 + len(right) / _FOLDED_PER_OPERATION) / _FOLDED_PER_OPERATION)
            _refuse_undefined(result := left @ right, [left, right])
            return result if result.ndim else float(result)
        if left.ndim == right.ndim == 1:
            return self.reduced("add", as_listed(self.apply("mul", left, right)))
        if right.ndim == 1:
            return self._times_vectors(left, [right])[0]
        if left.ndim == 1:
            return self._times_vectors(transposed(right), [left])[0]
        return self._times_matrix(left, right)

    def stacked(self, items: Sequence[Result]) -> Array:
        """A list of the items. Plates among them stay whole."""
        views = [item for item in items if isinstance(item, View)]
        if not views or len(views) < len(items) or len({view.shape for view in views}) > 1:
            self.graph.spend(sum(math.prod(shape_of(item)) for item in items if shape_of(item)) / 10)
            return as_array(items)
        self.graph.spend(sum(view.size for view in views) / ELEMENTS_PER_OPERATION)
        if views[0].ndim >= MOST_DIMENSIONS:
            raise PriorError(TOO_MANY_DIMENSIONS)
        return concatenated(self.graph, [view.at(view.codes[None]) for view in views])

    def of_turns(self, value: Result, count: int) -> Array:
        """A loop's array, from the value of its turns when they are evaluated at once."""
        self.graph.spend(count * math.prod(shape_of(value)) / ELEMENTS_PER_OPERATION)
        if isinstance(value, View):
            return value.at(np.broadcast_to(value.codes, (count, *value.shape)))
        return View.stacked(self.graph, np.array(value, object), count).simplest()

    def by_turn(self, array: Array) -> Result:
        """The reverse: an array whose first axis is the turns, as each turn's number or array."""
        if holds_objects(array):
            array = as_view(self.graph, array)
        columns = np.reshape(array.codes if isinstance(array, View) else array, (len(array), -1)).T
        self.graph.spend(len(columns))
        if isinstance(array, View):
            items = [array.at(column).joined() for column in columns]
        else:
            items = [self.graph.constant(column) for column in columns]
        return as_array(items).reshape(array.shape[1:]) if array.ndim > 1 else items[0]


def as_listed(value: Result) -> Array:
    assert isinstance(value, np.ndarray | View)
    return value


def as_view(graph: Graph, value: Result) -> View:
    """Of a value that is the same at every turn."""
    if isinstance(value, View):
        return value
    if isinstance(value, np.ndarray) and is_fixed_array(value) and value.size:
        return View(graph, (graph.fixed_plate(value.ravel()),), np.arange(value.size).reshape(value.shape))
    items = items_of(value)
    if any(size_of(item) for item in items):
        raise PriorError("an index that varies along a loop cannot pick from a list that also does.")
    places = {item: place for place, item in enumerate(dict.fromkeys(items))}
    return View(
        graph, tuple(places), np.array([places[item] for item in items], int).reshape(shape_of(value))
    )


def concatenated(graph: Graph, views: Sequence[View]) -> View:
    """Along the first axis."""
    offsets = np.cumsum([0, *(view.starts[-1] for view in views)])
    codes = np.concatenate([view.codes + offset for view, offset in zip(views, offsets, strict=False)])
    return View(graph, tuple(source for view in views for source in view.sources), codes)


def is_fixed(value: Result) -> bool:
    """Whether it is one known number, at each turn."""
    return not isinstance(value, np.ndarray | View) and stage_of(value) is Stage.FIXED
