"""`Ash(...)` and `PointNormal(...)` in a declaration."""

from __future__ import annotations

from priorjit.families.catalogue import FAMILIES
from priorjit.families.family import NON_NEGATIVE, PROBABILITY, REAL, SCALE
from priorjit.model import laws
from priorjit.model.calls import Call
from priorjit.model.graph import Node, Value
from priorjit.model.laws import MOST_ALIKE, Law
from priorjit.model.shrinkage import PARTS, ash_part


def _weights(call: Call, count: int) -> list[Value]:
    if call.values["wk"] is not None:
        weights = call.array("wk", NON_NEGATIVE, count).tolist()
        total = sum(weights)
        sums_to_one = abs(total - 1) <= 1e-6
        found = "" if isinstance(total, Node) else f", but it sums to {total:.9g}"
        call.require(sums_to_one, sums_to_one, f"`wk` of {call.title} must sum to 1", "wk", found)
        return [weight / total for weight in weights]
    if call.values["sparsity"] is None or count == 1:
        return [1 / count] * count
    sparsity = call.number("sparsity", PROBABILITY)
    return [sparsity, *[(1 - sparsity) / (count - 1)] * (count - 1)]


def ash(call: Call) -> Law:
    parts, mode = call.values["parts"], call.number("mode", REAL)
    if not isinstance(parts, str) or parts not in PARTS:
        raise call.error("parts", f"must be one of {', '.join(map(repr, PARTS))}.")
    # Which side a part lies on must be plain, so only a constant may be negative.
    is_signed = parts == "half-uniform" and any(
        isinstance(size, float) and size < 0 for size in call.array("sk", REAL, None).tolist()
    )
    sizes = call.array("sk", None if is_signed else NON_NEGATIVE, None).tolist()
    reaches = [(size, 0.0) if is_signed and size < 0 else (0.0, size) for size in sizes]
    if parts == "half-uniform" and not is_signed:
        reaches += [(-size, 0.0) for size in sizes if size != 0]
    if len(reaches) > MOST_ALIKE:
        raise call.error("sk", f"is limited to {MOST_ALIKE:,} parts.")

    def part(below: Value, above: Value) -> Law:
        name, arguments = ash_part(parts, mode, below, above)
        return laws.point(mode) if below == above == 0 else laws.of_family(FAMILIES[name], arguments)

    if isinstance(mode, Node) and 0 in sizes:
        call.context.points.append((mode, call.place("mode")))
    return laws.mixture(call.graph, [part(*reach) for reach in reaches], _weights(call, len(reaches)))


def point_normal(call: Call) -> Law:
    sparsity, sd = call.number("sparsity", PROBABILITY), call.graph.apply("sqrt", call.number("s2", SCALE))
    parts = [laws.point(0.0), laws.of_family(FAMILIES["Normal"], [0.0, sd])]
    return laws.mixture(call.graph, parts, [sparsity, 1 - sparsity])
