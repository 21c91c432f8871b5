"""What the record of an operation consists of.

As for a family, its SymPy form is a function of `m`, so the records can be read without importing SymPy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

Interval = tuple[float, float]


class Branch(NamedTuple):
    """The operand is `offset + sign * inverse(result)`, for the principal inverse that SymPy derives."""

    offset: float = 0.0
    sign: float = 1.0
    # "only" has no offset or sign. "odd" is an odd power's root, which keeps the sign of the result.
    kind: Literal["only", "one of several", "odd"] = "only"


class Singularity(NamedTuple):
    """A value of one operand at which the slope is infinite."""

    # A root's value is continuous there, and a jump's is not. That of a log or a pole is infinite.
    kind: Literal["root", "jump", "log", "pole"]
    position: int
    point: float


@dataclass(frozen=True, kw_only=True)
class Function:
    """Every rule but `value` and `form` takes an interval for each operand."""

    name: str
    arity: int
    value: Callable[..., Any]  # of floats or arrays
    form: Callable[..., Any]  # of (m, *operands)
    interval: Callable[..., Interval]  # holds every result that is defined
    branch: Callable[..., Branch | None]  # of (position, *intervals), where it is monotone in that operand
    # An expression of analytic operations is 0 either everywhere or almost nowhere.
    kind: Literal["analytic", "piecewise", "logical"] = "analytic"
    conditions: int = 0  # how many of the first operands are read as true or false
    is_defined: Callable[..., bool] = lambda *operands: True
    survives_overflow: Callable[..., bool] = lambda *operands: True  # as inf - inf does not
    singular_at: Callable[..., Sequence[Singularity]] = lambda *operands: ()
    nonzero_with: tuple[int, ...] | None = None  # the result is not 0 if these operands are not
    exponential_in: int | None = None  # the operand whose ordinary values can carry it beyond the floats
    has_unit_slope: bool = False
    is_arithmetic: bool = False  # any float is a possible result
    has_slope: bool = True
    step: Any = None  # the kind of step that computes it, if that is no plain formula
    spellings: tuple[str, ...] = ()  # by which a declaration calls it

    def singularities(self, *operands: Interval) -> tuple[Singularity, ...]:
        """Those that an operand can reach, and move away from."""
        pairs = [(point, operands[point.position]) for point in self.singular_at(*operands)]
        return tuple(point for point, (low, high) in pairs if low <= point.point <= high and low < high)


class Particular(str):
    """The name of an operation that was made for one table, distribution or function of a user's.

    The name says all that a kernel's source depends on. The `tables` follow a node's other operands, and only
    the record's `form` is given them.
    """

    record: Function
    tables: tuple[Any, ...]

    def __new__(cls, name: str, record: Function, tables: Sequence[Any]) -> Particular:
        operation = super().__new__(cls, name)
        operation.record, operation.tables = record, tuple(tables)
        return operation


class Records(dict[str, Function]):
    """By name. A `Particular` brings its own."""

    def __missing__(self, name: str) -> Function:
        if isinstance(name, Particular):
            return name.record
        raise KeyError(name)

    def __contains__(self, name: object) -> bool:
        return isinstance(name, Particular) or super().__contains__(name)

    def get(self, name: str, default: Any = None) -> Any:
        return name.record if isinstance(name, Particular) else super().get(name, default)


@dataclass(frozen=True)
class Shorthand:
    """An operator that the model writes out in terms of others."""

    name: str
    value: Callable[..., Any]
    expansion: Callable[..., Any]  # of (apply, *operands), where `apply(name, *operands)` is any operation
    arity: int = 2
    spellings: tuple[str, ...] = ()
