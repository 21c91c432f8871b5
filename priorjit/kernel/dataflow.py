"""What each of a prior's jobs computes, as cells: from the cube to the columns, or from the columns back."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from math import inf
from typing import Literal

from priorjit.derive.operations import Source
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.kernel.cells import Builder, Dataflow, Operand
from priorjit.kernel.centring import add_centred, level_of
from priorjit.kernel.cusps import add_alarms
from priorjit.kernel.jobs import Job
from priorjit.kernel.recovery import OFF_SUPPORT, log_jacobians, recover_draws
from priorjit.model.columns import Row
from priorjit.model.graph import Node, ancestors
from priorjit.model.laws import Law
from priorjit.model.ownership import Owner
from priorjit.simd.elementary import HUGE, TINY

_NO_DISTRIBUTION = (
    "at these arguments its density is negative or improper, or its CDF jumps, "
    "or a narrow peak needs marking with `points=`"
)
Goal = Literal["cdf", "density", "allowed", "complete", "log_factor", "levels"]


def _is_formula(law: Law) -> bool:
    return any(part.name in ("FromPdf", "FromCdf") for part in law.parts())


def _keep_within_floats(builder: Builder, owner: Owner) -> None:
    """Where an exponential leaves the floats, the nearest float inside the support, as a family gives."""
    functions = [(FUNCTIONS.get(step.node.operation), step.position) for step in owner.path]
    if any(function and function.exponential_in == position for function, position in functions):
        column = owner.column
        (low, high), cell = column.range, builder.of_node[column]
        problem = getattr(cell, "problem", "")
        ends = ("max", {0.0: TINY, -inf: -HUGE}.get(low)), ("min", {0.0: -TINY, inf: HUGE}.get(high))
        for operation, end in ends:
            if end is not None:
                cell = builder.add(operation, cell, end, node=column, problem=problem, is_node=True)
        builder.of_node[column] = cell


def _add_draw(builder: Builder, draw: Node, source: Source, level: Operand) -> None:
    for check in draw.drawn.checks:
        builder.check(check.loose, draw, check.text)
    law, problem = builder.laws[draw], f"{draw.drawn.title} is undefined at these arguments"
    if source != "from_cube" and any(part.name == "Panels" for part in law.parts()):
        problem += ", or `z` is beyond 37, where the table of a SciPy distribution ends"
    builder.of_node[draw] = builder.of_law(
        source, draw, level, _NO_DISTRIBUTION if _is_formula(law) else problem
    )


def _write_rest(builder: Builder, width: int, values: Sequence[Operand]) -> int:
    for place, value in enumerate(values, width):
        builder.write(value, range(place, place + 1))
    return width + len(values)


def _verdicts(builder: Builder) -> list[Operand]:
    return [builder.log_factor(), builder.allowed()] if builder.model.factors else [builder.allowed()]


def forward(builder: Builder, job: Job, with_columns: bool, centred: Collection[Node] = ()) -> Dataflow:
    """From the cube or from normal values to the columns.

    A screened job also gives the log factor, if there is one, and whether the row is allowed. A posterior
    has the log density of its inputs.
    The inputs are only those that the outputs need. A `centred` column's input is its own value, unbounded.
    """
    assert job.reads != "columns"
    model = builder.model
    row = model.row if with_columns else Row([])
    roots = [column.node for column in row.columns]
    nodes = ancestors(
        [*roots, *model.factors, *model.requirements] if job.screened or job.has_density else roots
    )
    owners, needed = {owner.column: owner for owner in model.owners}, set(nodes)
    inputs = Row([column for column in model.free if owners[column.node].draw in needed])
    levels = {
        owners[column.node].draw: builder.read(column, places, owners[column.node].draw)
        for column, places in zip(inputs.columns, inputs.places, strict=True)
    }
    inverted = {step.operand for node in centred for step in owners[node].path}
    places = dict(zip((column.node for column in row.columns), row.places, strict=True))
    for node in nodes:
        if node in centred:
            add_centred(builder, owners[node], levels[owners[node].draw], job.has_density)
        elif node.draw and node not in inverted:
            _add_draw(builder, node, "from_score" if job.has_density else job.reads, levels[node])
        elif node not in inverted and node not in builder.of_node:
            builder.add_operation(node)
            if node in owners and not builder.laws[owners[node].draw].has_mass:
                _keep_within_floats(builder, owners[node])
        if node in places:
            builder.write(builder.of_node[node], places[node], node)
    if job.has_density:
        builder.add_constraints()
    outputs = _write_rest(builder, row.width, _verdicts(builder) if job.screened else [])
    add_alarms(builder, job)
    return builder.plan(inputs.columns, outputs, list(levels.values()))


def _add_laws(builder: Builder, goal: Literal["cdf", "density"]) -> None:
    row = builder.model.free_row
    places = dict(zip((column.node for column in row.columns), row.places, strict=True))
    for owner in builder.model.owners:
        draw, problem = owner.draw, OFF_SUPPORT
        for check in draw.drawn.checks:
            builder.check(check.strict, draw, check.text)
        if _is_formula(builder.laws[draw]):
            problem = _NO_DISTRIBUTION if goal == "density" else f"{OFF_SUPPORT}, or {_NO_DISTRIBUTION}"
        result = builder.of_law(goal, draw, builder.of_node[draw], problem)
        if goal == "cdf":
            builder.write(result, places[owner.column], draw)
        else:
            log_jacobians(builder, owner)


def backward(builder: Builder, job: Job, goal: Goal, centred: Collection[Node] = ()) -> Dataflow:
    """From the free columns to their `cdf` or `density`, a `complete` row, or what the constraints say.

    Or to their `levels`: the unbounded inputs that `forward` takes for the `centred` ones.
    """
    model, row = builder.model, builder.model.free_row
    inputs = [
        builder.read(column, places, column.node)
        for column, places in zip(row.columns, row.places, strict=True)
    ]
    builder.of_node.update((column.node, cell) for column, cell in zip(row.columns, inputs, strict=True))
    recover_draws(builder, for_density=goal == "density")
    outputs = row.width
    if goal in ("allowed", "log_factor"):
        outputs = _write_rest(builder, 0, [builder.allowed() if goal == "allowed" else builder.log_factor()])
    elif goal == "levels":
        owners = {owner.column: owner for owner in model.owners}
        for column, places, cell in zip(row.columns, row.places, inputs, strict=True):
            level = level_of(builder, owners[column.node]) if column.node in centred else cell
            builder.write(builder.add("copy", level), places, column.node)
    elif goal == "complete":
        for column, places in zip(model.columns, model.row.places, strict=True):
            builder.write(builder.add("copy", builder.cell(column.node)), places, column.node)
        outputs = _write_rest(builder, model.row.width, _verdicts(builder) if model.constraints else [])
    else:
        _add_laws(builder, "cdf" if goal == "cdf" else "density")
    if goal == "density":
        builder.add_constraints()
        outputs = len(builder.hypers) if job.gives == "hyper_gradient" else 0
    kept = {"gradient": inputs, "hyper_gradient": builder.hypers}.get(job.gives, [])
    add_alarms(builder, job)
    return builder.plan(row.columns, outputs, kept)
