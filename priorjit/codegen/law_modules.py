"""The source of a law's formulas in standard form, to run on NumPy arrays when its tables are built."""

from __future__ import annotations

import re
from typing import Any

import sympy as sp

from priorjit.codegen.lowering import Helpers, hoisting
from priorjit.codegen.printer import imports, indented
from priorjit.derive.laws import standard_formulas
from priorjit.derive.operators import next_point, sign_changes
from priorjit.model.laws import argument_count


def _is_costly(quantile: Any, arguments: Any) -> bool:
    """Whether a table beats this closed form, as it does one of two or more logs, exponentials and the like.

    A normal quantile stays, since `from_normal` can leave it out.
    """
    text = "\n".join(Helpers().body([], hoisting(frozenset(arguments), lambda part: sp.Dummy())(quantile)))
    costs = re.findall(r"\b(power|log\w*|\w*exp\w*|a?tan2?)\(", text)
    return (
        "_quantile" not in text and sum(2 if name in ("power", "atan2", "tan") else 1 for name in costs) >= 2
    )


def law_source(key: Any, part: str) -> str:
    """For `part` "density", the log density as written. For "quantile", what tabulating that needs.

    For "guide", the law's rough centre and spread with its bounds, and its log tail.
    """
    arguments = sp.symbols(f"a:{argument_count(key)}", real=True)
    x, side, p, q = sp.symbols("x side p q", real=True)
    law = standard_formulas(key, arguments, normalise=part != "density")
    functions = {"bounds": ("", sp.Tuple(law.low, law.high))}
    if part == "density":
        functions |= {"log_density": ("x, ", law.log_density(x)), "rise": ("", law.rise)}
        scans, listed = sp.sift(law.points, lambda point: isinstance(point, sign_changes), binary=True)
        functions["points"] = "", sp.Tuple(law.centre, *listed)
        functions["change_after"] = "x, ", next_point(x, scans)
    elif part == "guide":
        law = law.placed()
        functions |= {
            "bulk": ("", sp.Tuple(law.centre, law.spread, law.low, law.high)),
            "log_tail": ("x, side, ", law.log_tail(x, side)),
        }
    elif not law.direct or _is_costly(law.direct(p, q), arguments):
        functions["quantile"] = "p, q, ", law.quantile(p, q)
        functions |= {"log_tail": ("x, side, ", law.log_tail(x, side))} if law.whole else {}
    helpers = Helpers()
    texts = [
        "\n".join([f"def {name}({variables}table, operands):", *indented(helpers.body(arguments, value))])
        for name, (variables, value) in functions.items()
    ]
    body = "\n\n\n".join([*helpers.source(), *texts])
    return "\n".join(imports(body)) + f"\n\n\n{body}\n"
