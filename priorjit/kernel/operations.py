"""The steps that move numbers, or that work on a whole plate. `derive.operations` has the rest."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias

from priorjit.derive.operations import Derived

# A place is an int: of one element, or of the first of a run. Or else it is an array of indices.
Access: TypeAlias = Literal["element", "run", "indices"]


@dataclass(frozen=True)
class Apply:
    """One operation of the language. The schedule joins these into formulas."""

    function: str


@dataclass(frozen=True)
class Read:
    """(place) in the input."""

    access: Access


@dataclass(frozen=True)
class ReadHyper:
    """(place among all hyper-parameters, place among those that have a value for each row)."""

    by_row: bool


@dataclass(frozen=True)
class ReadDerived:
    """(place in a full row, width of the free columns): a derived column if the caller gave it, or NaN."""


@dataclass(frozen=True)
class Take:
    """(plate, place)."""

    access: Access


@dataclass(frozen=True)
class Write:
    """(value, place) in the output."""

    access: Access


@dataclass(frozen=True)
class Sum:
    """(plate, its size)."""


@dataclass(frozen=True)
class Scan:
    """(plate, its size): the running results of a function of two numbers."""

    function: str


@dataclass(frozen=True)
class ConstantProduct:
    """(vector, the matrix in panels, its transpose in panels, rows, columns)."""

    is_lower: bool


@dataclass(frozen=True)
class Dense:
    """A call of BLAS or LAPACK, on one row at a time. `numerics.dense` has the operands."""

    function: Literal["product", "solve_lower", "cholesky"]


Moving: TypeAlias = Read | ReadHyper | ReadDerived | Take | Write
OnWhole: TypeAlias = Sum | Scan | ConstantProduct | Dense
Operation: TypeAlias = Derived | Moving | OnWhole
