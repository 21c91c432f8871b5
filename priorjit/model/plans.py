"""What each of a prior's jobs computes, as cells: from the cube to the columns, or from the columns back."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf

from priorjit.functions.catalogue import FUNCTIONS
from priorjit.model.cells import Builder, Plan
from priorjit.model.graph import Node, ancestors
from priorjit.model.laws import Law
from priorjit.model.model import Model
from priorjit.model.ownership import Link
from priorjit.model.recovery import OFF_SUPPORT, recover_draws
from priorjit.simd.elementary import HUGE, TINY

_NO_DISTRIBUTION = (
    "at these arguments its density is negative or improper, or its CDF jumps, "
    "or a narrow peak needs marking with `points=`"
)


def _is_formula(law: Law) -> bool:
    return any(part.name in ("FromPdf", "FromCdf") for part in law.parts())


def _keep_within_floats(builder: Builder, link: Link) -> None:
    """Where an exponential leaves the floats, the nearest float inside the support, as a family gives."""
    if any(FUNCTIONS[step.node.operation].exponential_in == step.position for step in link.path):
        (low, high), cell = link.column.range, builder.of_node[link.column]
        ends = ("max", {0.0: TINY, -inf: -HUGE}.get(low)), ("min", {0.0: -TINY, inf: HUGE}.get(high))
        for operation, end in ends:
            if end is not None:
                cell = builder.add(operation, cell, end, name=cell.name, problem=cell.problem)
        builder.of_node[link.column] = cell


def forward(model: Model, laws: Mapping[Node, Law], source: str, columns: bool, allowed: bool) -> Plan:
    """From the cube or from normal values, to the columns and then whether the constraints allow them.

    Without the columns, the inputs are only those that the constraints need.
    """
    builder = Builder(model, laws)
    roots = [column.node for column in model.columns] if columns else []
    nodes = ancestors(roots + (model.requirements if allowed else []))
    links, needed = {link.column: link for link in model.links}, set(nodes)
    free = [column for column in model.free if links[column.node].draw in needed]
    inputs = {links[column.node].draw: builder.add("input", detail=(), name=column.name) for column in free}
    for node in nodes:
        if not node.draw:
            builder.add_operation(node)
            if node in links and not laws[links[node].draw].has_mass:
                _keep_within_floats(builder, links[node])
            continue
        for check in node.draw.checks:
            builder.check(check.loose, model.hosts[node], check.text)
        problem = f"{node.draw.title} is undefined at these arguments"
        if source == "from_normal" and any(part.name == "Panels" for part in laws[node].parts()):
            problem += ", or `z` is beyond 37, where the table of a SciPy distribution ends"
        problem = _NO_DISTRIBUTION if _is_formula(laws[node]) else problem
        builder.of_node[node] = builder.law_step(source, node, inputs[node], problem)
    outputs = [builder.of_node[node] for node in roots] + ([builder.allowed()] if allowed else [])
    return Plan(builder.cells, list(inputs.values()), outputs, builder.effects)


def _add_jacobians(builder: Builder, link: Link) -> None:
    """A density stretches with its variable, and a mass does not."""
    law, steps = (
        builder.laws[link.draw],
        [s for s in link.path if not FUNCTIONS[s.node.operation].has_unit_slope],
    )
    if not (law.has_density and steps):
        return
    weight = builder.law_step("off_mass", link.draw, builder.of_node[link.draw]) if law.has_mass else 1.0
    for node, position, _ in steps:
        operands, name = map(builder.cell, node.operands), builder.model.hosts[link.draw]
        builder.effects.append(
            builder.add("stretch", weight, *operands, detail=(node.operation, position), name=name)
        )


def backward(model: Model, laws: Mapping[Node, Law], job: str) -> Plan:
    """From the free columns to their `cdf` or `density`, whether they are `allowed`, or a `complete` row."""
    builder = Builder(model, laws)
    inputs = [builder.add("input", detail=(), name=column.name) for column in model.free]
    builder.of_node.update((column.node, cell) for column, cell in zip(model.free, inputs, strict=True))
    recover_draws(builder, for_density=job == "density")
    if job == "allowed":
        return Plan(builder.cells, inputs, [builder.allowed()], [])

    if job == "complete":
        outputs = [builder.add("copy", builder.cell(column.node)) for column in model.columns]
        return Plan(builder.cells, inputs, outputs + ([builder.allowed()] if model.requirements else []), [])

    results = {}
    for link in model.links:
        draw, problem = link.draw, OFF_SUPPORT
        for check in draw.draw.checks:
            builder.check(check.strict, model.hosts[draw], check.text)
        if _is_formula(laws[draw]):
            problem = _NO_DISTRIBUTION if job == "density" else f"{OFF_SUPPORT}, or {_NO_DISTRIBUTION}"
        results[link.column] = builder.law_step(job, draw, builder.of_node[draw], problem)
        if job == "density":
            _add_jacobians(builder, link)
    if job == "cdf":
        return Plan(builder.cells, inputs, [results[column.node] for column in model.free], builder.effects)
    for condition in model.requirements:
        builder.check(condition, "require", "")
    return Plan(builder.cells, inputs, [], [*builder.effects, *results.values()])
