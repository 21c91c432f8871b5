"""A mixture's functions of one row, and the sweeps of regressions and trends that call them."""

from __future__ import annotations

from collections.abc import Iterator

import sympy as sp

from priorjit.derive import operators as op
from priorjit.derive.convolution.integrals import Integral, offset, z
from priorjit.derive.functions import Expr
from priorjit.kernel.code import Assign, Body, Definition, Expression, For, If, Name, Return, operation
from priorjit.kernel.hoisting import hoisting
from priorjit.kernel.lowering import Lowering, expression
from priorjit.kernel.mixture.loops import Loops
from priorjit.kernel.quotes import formula, quoted
from priorjit.numerics.posterior_nodes import RULE_ROOM

_ROW = ("estimate", "error", "table", "work")
_OPENING = "unit, count, zero = table[0], int(table[1]), 0.0; x, s = estimate / unit, error / unit"
_PICK = """
    if remaining >= 0.0:
        chosen, centre, spread = k, own_mean, own_variance
    remaining -= record[0] * density
"""
_NORMAL_DRAW = """
    if spread > 0.0:
        centre += sqrt(spread) * normal_quantile(level - 0.5, clip(level, 1e-17, 1.0 - level))
    return unit * centre, chosen
"""
_SWEEPS = {
    "sweep": (
        "design which order norms sigma table work theta coef residual",
        """ascent_sweep(
            mean_of_one, design, which, order, norms, sigma, pointer(table), pointer(work),
            theta, coef, residual,
        )""",
    ),
    "sweep_knots": (
        "y steps first least table work uniforms sites messages report",
        """knot_sweep(
            draw_component, y, steps, first, least, pointer(table), pointer(work),
            uniforms, sites, messages, report,
        )""",
    ),
}
_DRAWING_SWEEPS = {
    "gibbs": (
        "design which norms sigma null numbers space moves theta coef labels residual",
        """
        visited, pairs, products, for_sweep, for_swaps = moves
        model, state = (design, which, norms, sigma), (coef, labels, residual)
        table, work = pointer(numbers), pointer(space)
        gibbs_sweep(draw_effect, model, null, table, work, visited, for_sweep, theta, state)
        gibbs_swaps(draw_effect, log_marginal_of_one, model, table, work, pairs, products, for_swaps, state)
        return 0
        """,
    ),
    "draws": (
        "x s table work uniforms out",
        """
        for row in range(len(x)):
            pick, level = uniforms[0, row], uniforms[1, row]
            out[row] = draw_effect(x[row], s[row], pointer(table), pointer(work), pick, level)[0]
        """,
    ),
}


class posterior_rule(op.Operator):
    """The function of `numerics.posterior_nodes`."""


def integral_function(integral: Integral, lowering: Lowering) -> Definition:
    curve, (estimate, error, threshold) = integral.curve, integral.row
    body: Body = (Assign(expression(sp.Tuple(*integral.operands)), Name("operands")),)
    body += quoted(
        "rule, cuts = scratch(0.0, room)[0], scratch(0.0, most)[0]", room=RULE_ROOM, most=len(curve.marks) + 8
    )
    prior, marks = sp.Tuple(curve.low, curve.high, *curve.bulk), sp.Tuple(threshold, *curve.marks)
    rule = posterior_rule(
        sp.Lambda(z, curve.log_density), estimate, error, prior, marks, *sp.symbols("cuts rule")
    )
    body += lowering.assignments([(formula("blocks, log_total, middle, miss"), rule)], "start")

    steady: dict[Expr, Expr] = {}
    known = frozenset().union(*(value.free_symbols for value in integral.integrands.values())) - {z, offset}
    rewrite = hoisting(
        known, lambda part: steady.setdefault(part, sp.Symbol(f"steady{len(steady)}", real=True))
    )
    terms = [(Name(f"{name}_term"), rewrite(value)) for name, value in integral.integrands.items()]
    body += lowering.assignments([(Name(name.name), value) for value, name in steady.items()], "shared")
    inner = quoted("z, offset, weight = rule_block(rule, block)") + lowering.assignments(terms, "node")
    sums: Body = ()
    for name, (term, _) in zip(map(expression, integral.integrands), terms, strict=True):
        lanes = Name(f"{term.text}s")
        body += (Assign(lanes, formula("zero_lanes()")),)
        inner += quoted("lanes += times(weight, term)", lanes=lanes, term=term)
        sums += quoted("name = lane_sum(lanes)", name=name, lanes=lanes)
    body += (For(Name("block"), formula("range(blocks)"), inner), *sums)
    results: list[tuple[Expression, Expr]] = [
        (Name(f"result{index}"), value) for index, value in enumerate(integral.results)
    ]
    body += (*lowering.assignments(results, "end"), Return(operation(",", *(name for name, _ in results))))
    summary = "One component's log marginal, moments, tails and slopes, by quadrature."
    return Definition(integral.name.name, ("x", "s", "b", "operands"), body, Name("called"), summary)


def _of_one_row(name: str, extra: tuple[str, ...], body: Body, summary: str) -> Definition:
    return Definition(name, (*_ROW, *extra), quoted(_OPENING) + body, Name("inlined"), summary)


def _pick(loops: Loops) -> Body:
    """Choose a component by the uniform `pick`, and note its posterior mean and variance."""
    body, places, _ = loops.densities(["mean", "variance"])
    body += quoted("remaining, chosen, centre, spread = pick * total, 0, 0.0, 0.0")
    return body + loops.over_components([quoted(_PICK, **place) for place in places], True)


def _drawing_functions(loops: Loops) -> Iterator[Definition]:
    """Exact draws from one row's posterior: a component, and then a quantile of it."""
    body = loops.densities([]).body + quoted("return log(total) + peak - log(unit)")
    yield _of_one_row("log_marginal_of_one", (), body, "One log marginal.")
    inversions: list[Body] = []
    for number, group in enumerate(loops.mixture.groups):
        inversions.append(())
        if not group.component.is_normal:
            assert group.component.tails
            cdf = loops.read_slots(group) + loops.assignments({"below": group.component.tails[0]}, "part")
            name = f"cdf_{number}"
            yield Definition(name, ("b", "x", "s", "record"), cdf + quoted("return below"), Name("called"))
            inversion = "return unit * component_quantile(cdf, level, centre, spread, x, s, record), chosen"
            inversions[-1] = quoted(inversion, cdf=Name(name))
    body = _pick(loops) + quoted("record = advanced(table, 2 + chosen * n)", n=loops.stride)
    if loops.mixture.is_grid:
        body += loops.by_form(inversions)
    else:
        for inversion_body, (first, last) in zip(inversions, loops.ranges(), strict=True):
            is_chosen = formula("first <= chosen and chosen < last", first=first, last=last)
            body += (If(is_chosen, inversion_body),) if inversion_body else ()
    summary = "A draw of the effect, and its component."
    yield _of_one_row("draw_effect", ("pick", "level"), body + quoted(_NORMAL_DRAW), summary)


def row_functions(loops: Loops, has_tails: bool) -> Iterator[Definition]:
    body = loops.densities(["mean"]).body + quoted("return mean * unit")
    yield _of_one_row("mean_of_one", (), body, "One posterior mean.")
    body = _pick(loops) + quoted("return centre * unit, spread * unit * unit")
    summary = "The posterior mean and variance under one component, drawn with its probability."
    yield _of_one_row("draw_component", ("pick",), body, summary)
    if has_tails:
        yield from _drawing_functions(loops)
    for name, (parameters, template) in (_SWEEPS | _DRAWING_SWEEPS if has_tails else _SWEEPS).items():
        yield Definition(name, tuple(parameters.split()), quoted(template))
