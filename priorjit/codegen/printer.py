"""SymPy expressions as Python statements on the functions in `numerics`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import count

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.str import StrPrinter

from priorjit.derive.functions import Expr
from priorjit.simd.elementary import HUGE, TINY

# What generated code may call, by module.
LIBRARY = {
    "math": "inf nan",
    "priorjit.simd.elementary": """
        HUGE TINY acos acosh arccot asin asinh atan atan2 atanh ceil chain copysign cos cosh exp expm1 floor
        hypot just_above just_below leftover log log10 log1mexp log1p log2 log_abs log_mix log_near_one
        log_ratio logaddexp odds_of overshoot portion power relative_exp scaled_exp sign sin sinh sqrt
        square tan tanh tied times expit logit""",
    "priorjit.numerics.lookup": """linear_quantile listed_log_mass listed_log_tail listed_quantile
        panel_cdf panel_log_density panel_log_slope panel_log_tail table_quantile""",
    "priorjit.numerics.joint": "conditional_quantile log_part_sum part_sum_slopes",
    "priorjit.numerics.cumulative": "cumulative_table cumulative_value",
    "priorjit.numerics.increments": "solve_integral",
    "priorjit.numerics.quadrature": "log_integral log_mass_between mean_under",
    "priorjit.simd.entry_points": "outcome renamed tiling",
    "priorjit.numerics.roots": "past_ties rarely search_tail solve_log_tail solve_tail",
    "priorjit.numerics.scans": "bulk_distance negative_share next_change",
    "priorjit.numerics.sums": "log_sum_over mean_over",
    "priorjit.numerics.dots": "dot dot_transposed",
    "priorjit.simd.records": "constant gather",
    "priorjit.numerics.skew": "log_skew_tail",
    "priorjit.numerics.gamma": "digamma i0e i1e log_beta log_beta_tail log_gamma log_gamma_tail",
    "priorjit.simd.lanes": """all_in_cube any_lane clip inlined lane_least lane_sum maximum minimum where
        with_coordinate""",
    "priorjit.simd.memory": "advanced as_integers pointer release scratch zero_lanes",
    "priorjit.simd.rows": "load_column load_rows load_some store_rows store_some",
    "priorjit.numerics.normal": """erf erfc erfcx log_ndtr ndtr normal_quantile normal_quantile_of_log
        ndtri scaled_log_ndtr""",
}
CALLABLE = {name for names in LIBRARY.values() for name in names.split()}
_LIMITS = {TINY: "TINY", -TINY: "-TINY", HUGE: "HUGE", -HUGE: "-HUGE"}
_RENAMED = {
    "Abs": "abs",
    "absolute": "abs",
    "exponential": "exp",
    "loggamma": "log_gamma",
    "ceiling": "ceil",
    "grouped": "",
}


class UnsupportedFunctionError(ValueError):
    """A formula calls a function that kernels do not have."""


class _Printer(StrPrinter):
    printmethod = "_as_kernel_source"

    def _print(self, expr: Expr, **settings: object) -> str:
        if isinstance(expr, sp.Expr) and expr.is_number and not expr.has(sp.core.function.AppliedUndef):
            value = expr.evalf(20) if expr.is_finite else expr
            if value.is_Number or value is sp.zoo:
                return "nan" if value is sp.zoo else _LIMITS.get(float(value), repr(float(value)))
        return super()._print(expr, **settings)

    def _print_Mul(self, expr: Expr) -> str:
        # Numeric factors fold into one, and negative powers become a division.
        is_plain = lambda f: f.is_number and f.is_finite and f.evalf().is_Number  # noqa: E731
        number, rest = (
            sp.Mul(*part) for part in sp.sift(expr.args, lambda f: bool(is_plain(f)), binary=True)
        )
        above: list[str] = []
        below: list[str] = []
        for factor in sp.Mul.make_args(rest):
            divides = factor.is_Pow and factor.exp.is_Rational and factor.exp < 0
            shown = sp.Pow(factor.base, -factor.exp) if divides else factor
            text = self._print(shown)
            (below if divides else above).append(f"({text})" if shown.is_Add or shown.is_Mul else text)
        if abs(number) != 1 or not above:
            above.insert(0, self._print(abs(number)))
        return ("-" if number < 0 else "") + " / ".join([" * ".join(above), *below])

    def _print_Pow(self, expr: Expr, rational: bool = False) -> str:
        base, exponent = expr.args
        if not exponent.is_Rational or exponent.q > 2 or abs(exponent) > 64:
            return f"power({self._print(base)}, {self._print(exponent)})"
        text = f"sqrt({self._print(base)})" if exponent.q == 2 else self.parenthesize(base, PRECEDENCE["Pow"])
        product = text
        for bit in bin(abs(exponent.p))[3:]:
            product = f"(square({product}) * {text})" if bit == "1" else f"square({product})"
        return product if exponent > 0 else f"(1.0 / {product})"

    def _print_Function(self, expr: Expr) -> str:
        name = _RENAMED.get(type(expr).__name__, type(expr).__name__)
        if name not in CALLABLE | {"abs", ""} and not getattr(expr, "is_generated", False):
            raise UnsupportedFunctionError(f"kernels have no function `{name}`")
        return f"{name}({', '.join(map(self._print, expr.args))})"

    def _print_polygamma(self, expr: Expr) -> str:
        if expr.args[0] != 0:
            raise UnsupportedFunctionError("kernels have no derivative of the digamma function")
        return f"digamma({self._print(expr.args[1])})"

    def _print_Piecewise(self, expr: Expr) -> str:
        text = "nan"
        for value, condition in reversed(expr.args):
            shown = self._print(value)
            text = shown if condition == sp.true else f"where({self._print(condition)}, {shown}, {text})"
        return text

    def _print_Heaviside(self, expr: Expr) -> str:
        return f"(0.5 + 0.5 * sign({self._print(expr.args[0])}))"

    def _folded(self, name: str, arguments: Sequence[Expr]) -> str:
        first, *rest = arguments
        return f"{name}({self._print(first)}, {self._folded(name, rest)})" if rest else self._print(first)

    def _print_Max(self, expr: Expr) -> str:
        return self._folded("maximum", expr.args)

    def _print_Min(self, expr: Expr) -> str:
        return self._folded("minimum", expr.args)

    def _print_Tuple(self, expr: Expr) -> str:
        return f"({', '.join(map(self._print, expr.args))}{',' if len(expr.args) == 1 else ''})"

    def _print_Relational(self, expr: Expr) -> str:
        return f"{self._print(expr.lhs)} {expr.rel_op} {self._print(expr.rhs)}"

    def _print_And(self, expr: Expr) -> str:
        return " & ".join(f"({self._print(part)})" for part in expr.args)

    def _print_Or(self, expr: Expr) -> str:
        return " | ".join(f"({self._print(part)})" for part in expr.args)

    def _print_Not(self, expr: Expr) -> str:
        return f"~({self._print(expr.args[0])})"

    def _print_ITE(self, expr: Expr) -> str:
        return self._print(expr.to_nnf())


def expression(expr: Expr) -> str:
    """Symbols print as their names, so those must be identifiers that the generator chose."""
    return _Printer({"order": "none"}).doprint(sp.S(expr))


def temporaries(prefix: str) -> Iterator[sp.Symbol]:
    return (sp.Symbol(f"{prefix}{number}") for number in count())


def assignments(targets: Iterable[tuple[str, Expr]], names: Iterator[sp.Symbol]) -> list[str]:
    """Lines that give each target its value, with shared parts computed once under the given names.

    A target that ends in `+` is added to.
    """
    targets = list(targets)
    shared, results = sp.cse([sp.S(value) for _, value in targets], names, order="none")
    lines = [f"{name} = {expression(value)}" for name, value in shared]
    for (target, _), value in zip(targets, results, strict=True):
        lines.append(f"{target}{'' if target.endswith('+') else ' '}= {expression(value)}")
    return lines


def indented(lines: Iterable[str], depth: int = 1) -> list[str]:
    return ["    " * depth + line if line else line for line in lines]


def imports(body: str) -> list[str]:
    """The import lines for the functions of the library that `body` uses."""
    words = set(re.findall(r"\w+", re.sub(r"#.*", "", body)))
    used = {module: sorted(words & set(names.split())) for module, names in LIBRARY.items()}
    return [f"from {module} import {', '.join(names)}" for module, names in used.items() if names]
