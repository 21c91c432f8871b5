"""Numbers, draws and arrays of either, as operands; and operations on them, element by element."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.language.errors import MOST_DIMENSIONS, MOST_OPERATIONS, TOO_MANY_DIMENSIONS, PriorError
from priorjit.language.python.expression import (
    Data,
    Expression,
    Operand,
    Protocols,
    apply,
    folded,
    is_scalar,
    operand,
    shape_of,
)
from priorjit.language.units import has_unit
from priorjit.model.graph import ELEMENTS_PER_OPERATION
from priorjit.model.multivariate import is_matrix_beside

_METHODS = (
    "sum mean prod min max cumsum cumprod dot clip ravel transpose squeeze repeat take var std trace all any"
)


_MOST_ELEMENTS = MOST_OPERATIONS * ELEMENTS_PER_OPERATION
_MOST_SEPARATE = MOST_OPERATIONS // 4  # each costs a statement, a pick, and its use
Change = Callable[[np.ndarray], Any]


def require_room(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > _MOST_ELEMENTS:
        raise PriorError(
            f"an array is limited to {_MOST_ELEMENTS:,} elements, but this has the shape {shape}."
        )


def _require_few(count: int) -> None:
    if count > _MOST_SEPARATE:
        raise PriorError(
            f"this takes {count:,} parts of an array one by one, and the limit is {_MOST_SEPARATE:,}.",
            hint="arithmetic, indices, `@` and the language's own functions take an array whole.",
        )


def require_shallow(value: Any) -> None:
    """Lists that share their rows may be far too large to walk."""
    for _ in range(MOST_DIMENSIONS + 1):
        if not (isinstance(value, list | tuple) and value):
            return
        value = value[0]
    raise PriorError(TOO_MANY_DIMENSIONS)


@dataclass
class _Memory:
    """What an array shares with its views."""

    edits: int = 0
    has_views: bool = False


class ExpressionArray(np.lib.mixins.NDArrayOperatorsMixin):
    """An array that depends on draws. It stays one expression until its elements are asked for."""

    __array_priority__ = 100.0
    __pandas_priority__ = 5000
    __hash__ = None  # type: ignore[assignment]
    dtype = np.dtype(object)

    def __init__(self, expression: Expression) -> None:
        self.shape, self.ndim, self.size = (
            expression.shape,
            len(expression.shape),
            math.prod(expression.shape),
        )
        require_room(self.shape)
        self._expression, self._memory, self._edits = expression, _Memory(), 0
        self._source: tuple[ExpressionArray, Change] | None = None  # if it is a view
        self._elements: np.ndarray | None = None

    @property
    def _is_current(self) -> bool:
        return self._edits == self._memory.edits

    @property
    def expression(self) -> Expression:
        if not self._is_current:
            self._expression, self._edits = listed(self.elements), self._memory.edits
        return self._expression

    @property
    def elements(self) -> np.ndarray:
        """Those of a view share their memory with its source's, so that an assignment reaches both."""
        if self._elements is None and self._source:
            self._elements = self._source[1](self._source[0].elements)
        elif self._elements is None:
            self._elements = elements_of(self._expression)
        return self._elements

    def _viewed(self, result: Any, change: Change) -> Any:
        if isinstance(result, ExpressionArray):
            result._source, result._memory, result._edits = (self, change), self._memory, self._memory.edits
            self._memory.has_views = True
        return result

    def __getstate__(self) -> dict[str, Any]:
        return vars(self.copy())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return self.elements.astype(dtype or object)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return Protocols.call_function(function, arguments, options)

    def __len__(self) -> int:
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        _require_few(len(self))
        for k in range(len(self)):
            yield self[k]

    def __bool__(self) -> bool:
        return bool(self.expression)  # which says why not

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if len(parts) == 2 and self._is_current and self._expression.is_correlations:
            return wrapped(corr_matrix(self._expression))[key]
        if any(isinstance(part, Expression | ExpressionArray) for part in parts):
            first = (
                choose(parts[0], self)
                if isinstance(parts[0], Expression | ExpressionArray)
                else self[parts[0]]
            )
            return first[(slice(None),) * isinstance(parts[0], slice) + parts[1:]] if parts[1:] else first
        if not all(type(part) is int or isinstance(part, np.integer | slice) for part in parts):
            return self.rearranged(lambda array: array[key])
        if not self._is_current or self._expression.operation == "list":
            result = packed(self.elements[key])
        else:
            shape = np.broadcast_to(0, self.shape)[key].shape
            indices = [_index(part, length) for part, length in zip(parts, self.shape, strict=False)]
            result = wrapped(Expression("index", (self._expression, *indices), shape))
        return self._viewed(result, lambda array: array[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        is_replaced = key is Ellipsis and isinstance(value, ExpressionArray) and value.shape == self.shape
        if is_replaced and not self._memory.has_views:
            self._expression, self._elements, self._edits = value.expression, None, self._memory.edits
        else:
            self.elements[key] = operand(value) if is_scalar(value) else as_array(value)
            self._memory.edits += 1

    def rearranged(self, change: Change) -> Any:
        """After a change that only moves elements. It is a view where NumPy's result would be."""
        numbered = np.arange(self.size).reshape(self.shape)
        places = change(numbered)
        require_room(np.shape(places))
        if self.expression.operation == "list":
            result = packed(change(self.elements))
        else:
            indices = [whole(axis) for axis in np.unravel_index(places, self.shape)]
            result = wrapped(Expression("index", (self.expression, *indices), np.shape(places)))
        return self._viewed(result, change) if np.may_share_memory(places, numbered) else result

    @property
    def T(self) -> Any:
        return self.rearranged(np.transpose)

    @property
    def flat(self) -> Any:
        return self.rearranged(np.ravel)

    def reshape(self, *shape: Any, **options: Any) -> Any:
        return self.rearranged(lambda places: places.reshape(*shape, **options))

    def flatten(self) -> Any:
        return self.flat.copy()

    def astype(self, kind: Any) -> Any:
        if np.dtype(kind).kind not in "fO":
            raise TypeError("an array of draws holds floats; use np.floor, or a comparison.")
        return self.copy()

    def copy(self) -> ExpressionArray:
        return ExpressionArray(self.expression)

    __copy__ = copy

    def tolist(self) -> list[Any]:
        return self.elements.tolist()

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _METHODS.split():
            raise AttributeError(f"an array of draws has no attribute {name!r}")
        return lambda *arguments, **options: getattr(np, name)(self, *arguments, **options)

    def __repr__(self) -> str:
        return f"<{self.expression!r}, of the shape {self.shape}>"


def _index(part: int | np.integer | slice, length: int) -> Operand:
    """With no negative index, which the language refuses."""
    if not isinstance(part, slice):
        return float(part % length)
    start, stop, step = part.indices(length)
    return Expression("slice", [float(start), float(stop) if stop >= 0 else Expression("none"), float(step)])


def listed(items: Sequence[Any] | np.ndarray) -> Expression:
    parts = [whole(item) for item in items]
    if len(shapes := set(map(shape_of, parts))) > 1:
        raise PriorError("the rows of this list differ in length.")
    return Expression("list", parts, (len(parts), *next(iter(shapes), ())))


def whole(value: Any) -> Operand:
    """A value of any shape as one operand, copied so that no later change to it reaches the prior."""
    if isinstance(value, ExpressionArray):
        return value.expression
    if (
        is_scalar(value)
        or isinstance(value, str | bytes | dict | set | frozenset)
        or not hasattr(value, "__len__")
    ):
        return operand(value)  # which refuses what is no number
    require_shallow(value)
    if np.ma.is_masked(value):
        raise PriorError("this array has masked entries.", hint="pass its .compressed().")
    if has_unit(value):
        return Data(value.copy())
    if hasattr(value, "is_Matrix"):
        return listed(value.tolist())
    if hasattr(value, "__array__") or all(isinstance(item, int | float) for item in value):
        value = np.asarray(value)
        if not value.ndim:
            return operand(value.item())
        if value.dtype.kind in "fiub":
            return Data(value.astype(float))
    parts = listed(value)
    numbers = [as_numbers(part) for part in parts.operands]
    return parts if any(part is None for part in numbers) else Data(np.array(numbers))


def as_numbers(value: Operand) -> Any:
    """A float or an array of them, or None if it has a unit or depends on a draw."""
    if isinstance(value, Data):
        return value.value if type(value.value) is np.ndarray else None
    return None if isinstance(value, Expression) else value


def elements_of(value: Operand) -> np.ndarray:
    """A new plain array: of floats, or of objects if any element is no number."""
    if (numbers := as_numbers(value)) is not None:
        return np.array(numbers)
    assert isinstance(value, Expression)
    _require_few(math.prod(value.shape))
    items = np.empty(value.shape, object)
    if value.operation == "list":
        for k, part in enumerate(value.operands):
            items[k] = elements_of(part) if shape_of(part) else part
    else:
        for index in np.ndindex(value.shape):
            items[index] = Expression("index", (value, *map(float, index))) if index else value
    return items


def as_array(value: Any) -> np.ndarray:
    return value.elements if isinstance(value, ExpressionArray) else elements_of(whole(value))


def wrapped(value: Operand) -> Any:
    """As a user holds it."""
    if not isinstance(value, Expression) or not value.shape:
        return value
    if (numbers := as_numbers(value)) is not None:
        return numbers
    return ExpressionArray(value) if all(value.shape) else np.empty(value.shape)


def packed(result: Any) -> Any:
    """What NumPy gave for plain arrays of objects, as a user holds it."""
    return wrapped(whole(result)) if isinstance(result, np.ndarray) and result.dtype == object else result


def common_shape(operands: Sequence[Operand]) -> tuple[int, ...]:
    shapes = [shape_of(value) for value in operands]
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        shown = " and ".join(str(shape) for shape in shapes if shape)
        raise PriorError(f"these lists do not match in size: {shown}.") from None


def corr_matrix(below: Operand) -> Expression:
    size = (1 + math.isqrt(1 + 8 * math.prod(shape_of(below)))) // 2
    return Expression("corr_matrix", [below], (size, size))


def as_matrix(value: Operand) -> Operand:
    """The correlations of an LKJ stand for their matrix wherever one is called for."""
    return corr_matrix(value) if isinstance(value, Expression) and value.is_correlations else value


def elementwise(operation: str, *values: Any) -> Any:
    if all(map(is_scalar, values)):
        return apply(operation, *values)
    operands = [whole(value) for value in values]
    for k, value in enumerate(operands if len(operands) == 2 else ()):
        is_correlations = isinstance(value, Expression) and value.is_correlations and value.shape
        if is_correlations and is_matrix_beside(shape_of(value)[0], shape_of(operands[1 - k])):
            operands[k] = corr_matrix(value)
    shape, numbers = common_shape(operands), [as_numbers(value) for value in operands]
    require_room(shape)
    if not any(value is None for value in numbers):
        return folded(operation, numbers)
    return wrapped(Expression(operation, operands, shape))


def choose(index: Any, choices: Any) -> Any:
    """The entry that a discrete draw picks, as `choices[index]` in text."""
    if is_scalar(index) and isinstance(position := operand(index), Expression):
        options = whole(choices)
        return wrapped(Expression("index", (options, position), shape_of(options)[1:]))

    def pick(position: Any, *options: Any) -> Any:
        return choose(position, options) if isinstance(position, Expression) else options[int(position)]

    return packed(np.frompyfunc(pick, 1 + len(choices), 1)(as_array(index), *map(as_array, choices)))
