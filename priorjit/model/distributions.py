"""Every name that a declaration can call for a draw, with its arguments and what it builds."""

from __future__ import annotations

import functools
from collections.abc import Callable
from math import inf, tau
from typing import Any, NamedTuple

import numpy as np

from priorjit.families.catalogue import ALIASES, FAMILIES, VON_MISES_FROM
from priorjit.families.family import BOUND, NON_NEGATIVE, ORDERED, POSITIVE, PROBABILITY, REAL, SCALE, Family
from priorjit.language.errors import PriorError
from priorjit.model import laws, multivariate, sampled, shrinkage_laws, tabulated
from priorjit.model.calls import REQUIRED, Call
from priorjit.model.graph import Node, Operand, Uneven, Value, ancestors, is_literal_power, range_of
from priorjit.model.hypers import declared
from priorjit.model.laws import MOST_ALIKE, MOST_PARTS, Law
from priorjit.model.views import Result, is_fixed_array

MOST_IN_FORMULA = 200


class Distribution(NamedTuple):
    signature: dict[str, Any]
    build: Callable[[Call], Law | Result | list[Value]]  # a list is the elements of a multivariate draw
    by_keyword: tuple[str, ...] = ()
    summary: str = ""
    scipy: str = ""
    bilby: str = ""
    broadcasts: bool = False  # a list among its arguments gives a list of independent draws


class Lambda(NamedTuple):
    """`v -> body`, with the node that stands for v."""

    variable: Node
    body: Value


def _family(family: Family, call: Call) -> Law:
    if family.takes_rate:
        if (call.values["scale"] is None) == (call.values["rate"] is None):
            raise PriorError(f"{call.title} needs `scale=` or `rate=`, and only one of them.", call.span)
        if call.values["rate"] is not None:
            call.values["scale"] = 1 / call.number("rate", POSITIVE)
    values = {name: call.number(name, rule) for name, rule in family.arguments.items()}
    for rule in family.rules:
        call.relate(rule, values)
    return laws.of_family(family, list(values.values()))


def _von_mises(call: Call) -> Law:
    centred = _family(FAMILIES["VonMises"], call)
    if call.values["low"] is None:
        return centred
    (mu, kappa), low = centred.values, call.number("low", REAL)
    return laws.of_family(VON_MISES_FROM, [low, call.graph.apply("mod", mu - low, tau), kappa])


def _bounds(call: Call) -> tuple[Value, Value]:
    values = {name: call.number(name, BOUND) for name in ("low", "high")}
    call.relate(ORDERED, values)
    return values["low"], values["high"]


def _truncated(call: Call, law: Law | None = None) -> Law:
    law = law or call.values["dist"]
    bounds = (call.number("low", BOUND), call.number("high", BOUND)) if law.has_mass else _bounds(call)
    cut = laws.truncated(call.graph, law, *bounds)
    overlaps = cut.low <= cut.high
    text = f"in {call.title}, the window from `low` to `high` must hold some of the distribution"
    call.require(overlaps if law.has_mass else cut.low < cut.high, overlaps, text, "low")
    return cut


def _truncated_normal(call: Call) -> Law:
    return _truncated(
        call, laws.of_family(FAMILIES["Normal"], [call.number("mu", REAL), call.number("sigma", SCALE)])
    )


def _normalised(call: Call, name: str, weights: list[Value]) -> list[Value]:
    total = sum(weights)
    call.require(total > 0, total > 0, f"`{name}` of {call.title} must not all be 0", name)
    return [weight / total for weight in weights]


def _mixture(call: Call) -> Law:
    parts = [part if isinstance(part, Law) else laws.point(part) for part in call.values["dists"]]
    if not 1 <= len(parts) <= MOST_ALIKE:
        raise call.error("dists", f"must have from 1 to its limit of {MOST_ALIKE:,} parts.")
    call.context.points += [
        (part, call.place("dists")) for part in call.values["dists"] if isinstance(part, Node)
    ]
    if any(part.name == "Point" and part.low in (-inf, inf) for part in parts):
        raise call.error("dists", "has a point mass at infinity.")
    equal = call.values["weights"] is None
    weights = [1.0] * len(parts) if equal else call.array("weights", NON_NEGATIVE, len(parts)).tolist()
    return laws.mixture(call.graph, parts, _normalised(call, "weights", weights))


def _categorical(call: Call) -> Law:
    p = call.array("p", PROBABILITY, None).tolist()
    total = sum(p)
    sums_to_one, found = (
        abs(total - 1) <= 1e-6,
        "" if isinstance(total, Node) else f", but it sums to {total:.9g}",
    )
    call.require(sums_to_one, sums_to_one, f"`p` of {call.title} must sum to 1", "p", found)
    if call.values["values"] is None:
        call.values["values"] = np.arange(float(len(p)))
    call.array("values", None, len(p))
    return laws.categorical(call.array("values", REAL, None), _normalised(call, "p", p))


def _custom(name: str, call: Call) -> Law:
    function = next(iter(call.values.values()))
    varying = {function.variable}
    for node in ancestors([function.body], lambda node: node.order < function.variable.order):
        if any(operand in varying for operand in node.operands if isinstance(operand, Node)):
            varying.add(node)
    if any(node.draw for node in varying):
        raise PriorError(
            f"the formula of {name} cannot draw from a distribution of its own variable.", call.span
        )
    positions: dict[Operand, int] = {function.variable: 0}
    budget = iter(range(MOST_IN_FORMULA))

    def shape(value: Operand, literal: bool = False) -> Any:
        # SymPy must see a 1 to find expm1 and log1p. Other numbers stay out, so a change compiles nothing.
        if literal or value in (0.0, 1.0):
            return value
        if not isinstance(value, Node) or value not in varying or value is function.variable:
            return positions.setdefault(value, len(positions))
        if next(budget, None) is None:
            raise PriorError(f"the formula of {name} is limited to {MOST_IN_FORMULA} operations.", call.span)
        operands = enumerate(value.operands)
        return value.operation, *(shape(v, is_literal_power(value.operation, k, v)) for k, v in operands)

    body, (low, high) = shape(function.body), _bounds(call)
    if isinstance(call.values["points"], float | Node):
        call.values["points"] = np.array([call.values["points"]])
    points = [] if call.values["points"] is None else call.array("points", REAL, None).tolist()
    if len(points) > MOST_PARTS:
        raise call.error("points", f"is limited to {MOST_PARTS} entries.")
    detail = body, len(points), call.context.strict
    return Law(name, (low, high, *points, *list(positions)[1:]), low, high, detail=detail)


def _hyper(call: Call) -> Result:
    if call.context.arrays.turns:
        raise Uneven
    for name, value in call.values.items():
        if not (value is None or isinstance(value, float) or is_fixed_array(value)):
            raise call.error(name, "must be a constant.")
    total = None if call.values["total"] is None else range_of(call.number("total", REAL))[0]
    value, ranges = declared(call.graph, call.values["value"], call.values["low"], call.values["high"], total)
    call.context.hypers |= ranges
    return value


def _of_family(family: Family) -> Distribution:
    signature = _required(*family.arguments) | {name: float(value) for name, value in family.defaults.items()}
    by_keyword = ("scale", "rate") if family.takes_rate else ()
    build = functools.partial(_family, family)
    notes = family.summary, family.scipy, family.bilby
    return Distribution(signature | dict.fromkeys(by_keyword), build, by_keyword, *notes, broadcasts=True)


def _required(*names: str) -> dict[str, Any]:
    return dict.fromkeys(names, REQUIRED)


_WINDOW = {"low": -inf, "high": inf}
DISTRIBUTIONS = {
    **{name: _of_family(family) for name, family in FAMILIES.items()},
    "VonMises": _of_family(FAMILIES["VonMises"])._replace(
        signature=_required("mu", "kappa") | {"low": None}, build=_von_mises
    ),
    "TruncatedNormal": Distribution(
        _required("mu", "sigma") | _WINDOW,
        _truncated_normal,
        summary="`mu` and `sigma` are those before the cut.",
        scipy="truncnorm((low - mu) / sigma, (high - mu) / sigma, mu, sigma)",
        bilby="TruncatedGaussian(mu=mu, sigma=sigma, minimum=low, maximum=high)",
        broadcasts=True,
    ),
    "Categorical": Distribution(
        _required("p") | {"values": None},
        _categorical,
        summary="The values are 0 to K - 1 unless given. `p` must sum to 1.",
        scipy="rv_discrete(values=(values, p))",
    ),
    "Truncated": Distribution(_required("dist") | _WINDOW, _truncated, summary="Both ends are included."),
    "Mixture": Distribution(
        _required("dists") | {"weights": None},
        _mixture,
        summary="A number among `dists` is a point mass. Weights are normalised, and equal by default.",
    ),
    "Ash": Distribution(
        _required("sk") | {"wk": None, "sparsity": None, "parts": "normal", "mode": 0.0},
        shrinkage_laws.ash,
        ("sparsity", "parts", "mode"),
        "The [shrinkage prior](shrinkage.md#priors): parts of the sizes `sk`, with the weights `wk`.",
    ),
    "PointNormal": Distribution(
        {"sparsity": 0.5, "s2": 1.0},
        shrinkage_laws.point_normal,
        summary="The mass `sparsity` at 0, and the rest on a normal with the variance `s2`.",
    ),
    "Ordered": Distribution(
        _required("dist", "k"), multivariate.ordered, summary="k independent draws, sorted."
    ),
    "MultivariateNormal": Distribution(
        _required("mean") | dict.fromkeys(["cov", "sd", "corr"]),
        multivariate.normal,
        ("sd", "corr"),
        "`corr` is a matrix, or the correlations below its diagonal as LKJ gives them.",
        "multivariate_normal(mean, cov)",
    ),
    "MultivariateStudentT": Distribution(
        _required("df", "mean", "scale"),
        multivariate.student,
        summary="`scale` is a matrix, like a covariance.",
        scipy="multivariate_t(mean, scale, df)",
    ),
    "Dirichlet": Distribution(
        _required("alpha"),
        multivariate.dirichlet,
        summary="The last column is derived.",
        scipy="dirichlet(alpha)",
    ),
    "ZeroSumNormal": Distribution(
        _required("sigma", "k"),
        multivariate.zero_sum_normal,
        summary="k draws from N(0, sigma), less their mean. The last column is derived.",
    ),
    "LKJ": Distribution(
        _required("k", "eta"), multivariate.lkj, summary="The correlations below the diagonal, row by row."
    ),
    "Empirical": Distribution(
        _required("samples") | dict.fromkeys([*sampled.OPTIONS, *sampled.KEYWORDS]),
        sampled.empirical,
        sampled.KEYWORDS,
        summary="From an array or a file, in one dimension or several.",
    ),
    "FromQuantiles": Distribution(
        _required("levels", "values"),
        tabulated.from_quantiles,
        summary="The CDF is straight between the values. The levels run from 0 to 1.",
    ),
    "Tabulated": Distribution(
        _required("x") | dict.fromkeys(["density", "column", "low", "high", "points"]),
        tabulated.tabulated,
        ("low", "high", "points"),
        summary="A density that is straight between the points. `x` may be a file, or a Python function.",
        bilby="Interped(xx=x, yy=density)",
    ),
    "FromPdf": Distribution(
        _required("pdf") | _WINDOW | {"points": None},
        functools.partial(_custom, "FromPdf"),
        summary="`pdf` is `v -> formula`, and need not be normalised.",
    ),
    "FromCdf": Distribution(
        _required("cdf") | _WINDOW | {"points": None},
        functools.partial(_custom, "FromCdf"),
        summary="`cdf` is `v -> formula`, and is rescaled to run from 0 to 1.",
    ),
}
# No text can name this one.
PANELS = "<scipy>"
CALLABLE = DISTRIBUTIONS | {alias: DISTRIBUTIONS[name] for alias, name in ALIASES.items()}
CALLABLE["Hyper"] = Distribution(_required("value") | _WINDOW | {"total": None}, _hyper, ("total",))
CALLABLE[PANELS] = Distribution(
    _required("knots", "coefficients", "low", "high", "whole", "location", "scale"), tabulated.panels
)
