"""The steps that SymPy gives formulas for. They hold none of the prior's numbers, and need no SymPy."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from priorjit.model.laws import LawKey

# In an expression, an int is the position of an operand, and a float is itself.
Term: TypeAlias = "int | float | Applied"
# "from_score" is "from_normal" with a term: the standard normal's log density at its point.
Source: TypeAlias = Literal["from_cube", "from_normal", "from_score"]
Quantity: TypeAlias = Source | Literal["cdf", "density", "off_mass", "atom_below"]


class Applied(NamedTuple):
    function: str
    operands: tuple[Term, ...]


@dataclass(frozen=True)
class Arithmetic:
    """Operations of the language, in the order in which the user wrote them."""

    expression: Term
    role: Literal["value", "column", "check", "factor"]  # a column must not be NaN


@dataclass(frozen=True)
class OfLaw:
    """Its operands are a point and then the law's arguments."""

    quantity: Quantity
    law: LawKey


@dataclass(frozen=True)
class LawValue:
    """Its operands are a point, the law's arguments that are numbers, and then those that are tables."""

    quantity: Literal["pdf", "logpdf", "cdf", "quantile", "normal quantile"]
    law: LawKey
    are_tables: tuple[bool, ...]


@dataclass(frozen=True)
class Inverse:
    """An operand of a function, from the result and the other operands; or a bound on its rounding error."""

    function: str
    position: int
    branch: str
    gives: Literal["operand", "bounded operand", "error"]


@dataclass(frozen=True)
class LogJacobian:
    """The term that a change of variables adds to the log density."""

    function: str
    position: int


@dataclass(frozen=True)
class Repair:
    """Puts back what rounding took from a recovered draw, or marks a value as flat."""

    rule: Literal["settle", "last_share", "discrete"]


Derived: TypeAlias = Arithmetic | OfLaw | LawValue | Inverse | LogJacobian | Repair
