"""A value that depends on draws. It records each operation as it was written, and simplifies nothing."""

from __future__ import annotations

import itertools
import numbers
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar, NoReturn

import numpy as np

from priorjit.functions.catalogue import VALUES
from priorjit.language.errors import PriorError

_serials = itertools.count()


def _operator(operation: str, swap: bool = False) -> Callable[[Expression, Any], Any]:
    def method(self: Expression, other: Any) -> Any:
        if not (is_scalar(other) or isinstance(other, list | tuple | range) or _is_array(other)):
            return NotImplemented
        pair = (other, self) if swap else (self, other)
        return apply(operation, *pair) if is_scalar(other) else Protocols.elementwise(operation, *pair)

    return method


class Protocols:
    """How an expression answers NumPy and SymPy. `arrays` and `sympy_bridge` fill these in."""

    ufuncs: ClassVar[dict[str, Callable[..., Any]]]
    elementwise: ClassVar[Callable[..., Any]]
    call_ufunc: ClassVar[Callable[..., Any]]
    call_function: ClassVar[Callable[..., Any]]
    to_sympy: ClassVar[Callable[..., Any]]
    from_sympy: ClassVar[Callable[..., Any]]


class Expression:
    """`operation` is one of the language's or a kind of syntax, or else a subclass says what the value is.

    One that has a `shape` reaches the user inside an `ExpressionArray`.
    """

    __slots__ = ("operation", "operands", "shape", "serial", "variables", "stand_in")
    is_correlations: Any = False
    _op_priority = 0.0  # its presence makes SymPy's operators leave the arithmetic to ours

    def __init__(self, operation: str, operands: Iterable[Operand] = (), shape: tuple[int, ...] = ()) -> None:
        self.operation, self.operands, self.shape = operation, tuple(operands), shape
        self.serial = next(_serials)  # operands always come earlier
        self.variables: frozenset[int] = _NO_VARIABLES  # of the formulas that it is part of, by serial
        self.stand_in: Any = None  # for SymPy
        for operand in self.operands:
            if isinstance(operand, Expression) and operand.variables:
                self.variables |= operand.variables

    __add__, __radd__ = _operator("add"), _operator("add", swap=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", swap=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", swap=True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", swap=True)
    __floordiv__, __rfloordiv__ = _operator("floor_div"), _operator("floor_div", swap=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", swap=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", swap=True)
    __and__, __rand__ = _operator("and"), _operator("and", swap=True)
    __or__, __ror__ = _operator("or"), _operator("or", swap=True)
    __lt__, __le__, __gt__, __ge__ = map(_operator, ["lt", "le", "gt", "ge"])
    __eq__, __ne__ = _operator("eq"), _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__

    def __copy__(self) -> Expression:
        return self  # a copy of a draw would be an independent one

    def __deepcopy__(self, memo: dict[int, Any]) -> Expression:
        return self

    def __neg__(self) -> Operand:
        return apply("neg", self)

    def __pos__(self) -> Operand:
        return self

    def __abs__(self) -> Operand:
        return apply("abs", self)

    def __invert__(self) -> Operand:
        return apply("not", self)

    def __floor__(self) -> Operand:
        return apply("floor", self)

    def __ceil__(self) -> Operand:
        return apply("ceil", self)

    def __bool__(self) -> bool:
        raise TypeError(
            "a value that depends on a draw is neither true nor false. For `if`, use pj.where; for `and`, "
            "`or`, `not` and `a < b < c`, use &, | and ~; for `min` and `max`, use pj.min and pj.max."
        )

    def __float__(self) -> NoReturn:
        raise TypeError("a value that depends on a draw is not one number; use pj.exp and so on, or NumPy's.")

    def __index__(self) -> NoReturn:
        raise TypeError("a draw cannot be Python's index or count; to pick from a list, use np.choose.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        return Protocols.call_ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, arguments: Any, options: Any) -> Any:
        return Protocols.call_function(function, arguments, options)

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """On a plain array of objects, `np.exp` calls each element's method `exp`."""
        if name not in Protocols.ufuncs:
            raise AttributeError(f"a value that depends on a draw has no attribute {name!r}")
        return lambda *others: Protocols.ufuncs[name](self, *others)

    def _sympy_(self) -> Any:
        return Protocols.to_sympy(self)

    def __repr__(self) -> str:
        return self.shown(depth=3)

    def shown(self, depth: int) -> str:
        if not depth or len(self.operands) > 4:
            return f"{self.operation}(...)"
        parts = [v.shown(depth - 1) if isinstance(v, Expression) else repr(v) for v in self.operands]
        return f"{self.operation}({', '.join(parts)})"


Operand = Expression | float
_NO_VARIABLES = frozenset[int]()


class Data(Expression):
    """Numbers that go into the declaration's data: an array, a table, or a quantity with its unit."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        super().__init__("data", shape=getattr(value, "shape", ()))
        self.value = value


class Text(Expression):
    """A "string", such as a path or a column, or a "name" of the declaration that a SymPy symbol spells."""

    __slots__ = ("text",)

    def __init__(self, kind: str, text: str) -> None:
        super().__init__(kind)
        self.text = text


class Variable(Expression):
    """What the formula of FromPdf or FromCdf is a function of."""

    __slots__ = ()

    def __init__(self) -> None:
        super().__init__("variable")
        self.variables = frozenset([self.serial])


def is_sympy(value: Any) -> bool:
    return "sympy" in sys.modules and getattr(value, "__sympy__", None) is True


def _is_array(value: Any) -> bool:
    return hasattr(value, "__array__") and not hasattr(value, "is_Matrix")


def is_scalar(value: Any) -> bool:
    if isinstance(value, Expression | numbers.Number | np.bool_):
        return True
    return is_sympy(value) and not hasattr(value, "__len__")


def operand(value: Any) -> Operand:
    """A scalar of any kind as ours."""
    if isinstance(value, Expression):
        return value
    if is_sympy(value):
        return Protocols.from_sympy(value)
    if not is_scalar(value):
        raise PriorError(f"a {type(value).__name__} is not a number, a draw or an expression.")
    try:
        if not isinstance(value, complex | np.complexfloating) and (number := float(value)) == number:
            return number
    except OverflowError:
        raise PriorError("this number is too large for a float.", hint="write np.inf for no bound.") from None
    raise PriorError(f"{value} is not a real number.")


def folded(operation: str, operands: Sequence[Any]) -> Any:
    with np.errstate(all="ignore"):
        result = np.asarray(VALUES[operation](*operands), float)
    if np.isnan(result).any():
        raise PriorError(f"this value of `{operation}` is undefined.")
    if np.isinf(result).any() and all(np.isfinite(value).all() for value in operands):
        raise PriorError(f"this value of `{operation}` is infinite, or too large for a float.")
    return result if result.ndim else float(result)


def apply(operation: str, *scalars: Any) -> Operand:
    operands = [operand(value) for value in scalars]
    if not any(isinstance(value, Expression) for value in operands):
        return folded(operation, operands)
    return Expression(operation, operands)


def shape_of(value: Operand) -> tuple[int, ...]:
    return value.shape if isinstance(value, Expression) else ()
