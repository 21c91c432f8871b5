"""The draws of a joint Empirical: each column given the columns before it, so that modes stay separate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from priorjit.model.calls import Call
from priorjit.model.graph import Node, Operand, Value
from priorjit.model.laws import Law
from priorjit.model.table import Table
from priorjit.tables import layout

MOST_COLUMNS = 200


@dataclass(frozen=True, eq=False)
class JointTable(Table):
    """The mixture between some columns, with what a summary says of the whole fit."""

    fit: dict[str, Any]


def _tables(call: Call, fit: dict[str, Any], group: dict[str, Any]) -> tuple[Operand, ...]:
    """The mixture's and then the warps'. The turns of a plate share them."""
    if id(group) not in call.context.laws:
        warps = [Table(layout.linear(knots, heights)) for knots, heights in group["warps"]]
        tables = JointTable(layout.normal_parts(*group["mixture"]), fit), *warps
        call.context.laws[id(group)] = Law("Joint", tables, 0.0, 1.0)
    return call.context.laws[id(group)].own


def draws(
    call: Call, fit: dict[str, Any], low: np.ndarray, high: np.ndarray, periodic: np.ndarray
) -> list[Value]:
    """`derive.joint` gives the meaning of a law's arguments."""
    values: dict[int, Node] = {}
    most_earlier = max(len(group["columns"]) for group in fit["groups"]) - 1
    for group in fit["groups"]:
        (parts, *warps), latents = _tables(call, fit, group), list[Node]()
        for place, k in enumerate(group["columns"]):
            warp, knots = warps[place], group["warps"][place][0]
            cut = float(knots[0])
            ends = (float(low[k]), float(high[k])) if periodic[k] else (cut, float(knots[-1]))
            period = ends[1] - ends[0] if periodic[k] else 0.0
            earlier = latents + latents[-1:] * (most_earlier - place)  # padded, so that columns share a step
            arguments = parts, float(place), warp, *ends, cut, period, *earlier
            law = Law("Joint", arguments, *ends, detail=k == group["columns"][-1])
            if periodic[k]:
                call.context.circles.add(law)
            values[k] = call.draw(law)
            latents.append(
                call.graph.node("latent", (values[k], warp, cut, period), (0.0, 1.0), size=values[k].size)
            )
    return [values[k] for k in sorted(values)]
