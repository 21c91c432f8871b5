"""SymPy's view of interpolation in a table, and of other people's functions."""

from __future__ import annotations

import sympy as sp

from priorjit.derive.trees import TABLE as TABLE
from priorjit.derive.trees import Expr


class _Flat(sp.Function):
    def _eval_is_extended_real(self) -> bool:
        return True

    def fdiff(self, argindex: int = 1) -> Expr:
        return sp.S.Zero


class curve_piece(_Flat):
    """(table, position, x)."""


class curve_slope(_Flat):
    """(table, position, x)."""


class grid_entry(_Flat):
    """(table, position, a whole number)."""


class curve_value(_Flat):
    """(table, position, that of its inverse if it has one, x)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        table, at, _, x = self.args
        return curve_slope(table, at, x) if argindex == 4 else sp.S.Zero


class external_slope(_Flat):
    """(address, which argument, arguments...)."""


class external(_Flat):
    """(address, arguments...)."""

    def fdiff(self, argindex: int = 1) -> Expr:
        address, *arguments = self.args
        return external_slope(address, argindex - 1, *arguments) if argindex > 1 else sp.S.Zero
