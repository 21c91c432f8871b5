"""pdf, logpdf, cdf and quantile: a distribution as a function."""

from __future__ import annotations

import functools
import math
from typing import Any

from priorjit.derive.operations import LawValue
from priorjit.functions.function import Function, Interval, Particular
from priorjit.language.errors import PriorError
from priorjit.model.calls import Call
from priorjit.model.cholesky import dot
from priorjit.model.graph import Node, Uneven, Value, range_of
from priorjit.model.laws import Law, is_alike_by_element
from priorjit.model.table import Table

# Each with the name of its second argument.
LAW_FUNCTIONS = {"pdf": "x", "logpdf": "x", "cdf": "x", "quantile": "p"}
_RANGES = {"pdf": (0.0, math.inf), "logpdf": (-math.inf, math.inf), "cdf": (0.0, 1.0)}
_AT_A_LIMIT = {"pdf": 0.0, "logpdf": -math.inf}  # such as a scale of 0


def _form(step: LawValue, m: Any, *operands: Any) -> Any:
    from priorjit.derive.law_values import law_rule

    return law_rule(step, *operands).value


def _operation(call: Call, quantity: Any, law: Law) -> Particular:
    is_quantile = quantity not in _RANGES
    tables = [value for value in law.arguments if isinstance(value, Table)]
    step = LawValue(quantity, law.key, tuple(isinstance(value, Table) for value in law.arguments))
    is_formula = any(part.name in ("FromPdf", "FromCdf") for part in law.parts())

    def is_defined(x: Interval, *arguments: Interval) -> bool:
        return not is_formula and (quantity != "quantile" or 0 <= x[0] <= x[1] <= 1)

    record = Function(
        name=f"{quantity.split()[-1]}_of_{call.title}",
        arity=1 + len(law.arguments) - len(tables),
        value=functools.partial(call.context.numerics.evaluated, step, tables),
        form=functools.partial(_form, step),
        interval=lambda *operands: law.bounds if is_quantile else _RANGES[quantity],
        branch=lambda *operands: None,
        kind="piecewise",
        is_defined=is_defined,
        nonzero_with=() if is_quantile and not law.has_mass else None,
        step=step,
    )
    return Particular(repr(step), record, tables)


def _is_circular(law: Law) -> bool:
    """Whether it is a von Mises distribution, or a mixture that has one among its parts."""
    is_mixed = law.name == "Mixture" and not law.has_mass and any(map(_is_circular, law.inner))
    return is_mixed or law.name.startswith("VonMises")


def _of_mixture(name: str, call: Call, law: Law, x: Value) -> Value:
    """Part by part, since each has its own circle."""
    apply = call.graph.apply
    values = [evaluated(name, call, part, x) for part in law.inner]
    if name == "pdf":
        return dot(law.values, values)
    largest = functools.reduce(functools.partial(apply, "max"), values)
    return largest + apply("log", dot(law.values, [apply("exp", value - largest) for value in values]))


def _wrapped(call: Call, law: Law, x: Value) -> Value:
    """An angle on the law's own circle, whose density repeats with every turn."""
    apply = call.graph.apply
    turns = apply("floor", (x - law.low) / math.tau)
    return apply("min", apply("max", x - math.tau * turns, law.low), law.high)


def evaluated(name: str, call: Call, law: Law, x: Value) -> Value:
    """NaN where the call's checks fail."""
    graph, quantity = call.graph, name
    if call.context.arrays.turns and not is_alike_by_element(law):
        raise Uneven
    if name in _AT_A_LIMIT and _is_circular(law):
        if law.inner:
            return _of_mixture(name, call, law, x)
        x = _wrapped(call, law, x)
    if name == "quantile" and (range_of(x)[0] > 1 or range_of(x)[1] < 0):
        raise PriorError("`p` of quantile must be between 0 and 1.")
    if name == "quantile" and isinstance(x, Node) and x.operation == "ndtr":
        quantity, x = "normal quantile", x.parents[0]  # which keeps the upper tail
    try:
        law = call.context.numerics.tabulated(law, with_quantiles=name == "quantile")
    except ValueError as error:
        raise PriorError(f"in {call.title}: {error}", call.span) from None
    numbers = [value for value in law.arguments if not isinstance(value, Table)]
    value = graph.apply(_operation(call, quantity, law), x, *numbers)
    for strict, loose, _ in call.checks:
        if name in _AT_A_LIMIT and strict is not loose:
            value = graph.apply("where", strict, value, _AT_A_LIMIT[name])
        value = graph.apply("where", loose, value, math.nan)
    if isinstance(value, float) and math.isnan(value):
        raise PriorError("this value is undefined.")
    return value
