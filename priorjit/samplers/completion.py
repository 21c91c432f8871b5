"""From the free columns to all columns, for samplers that store no derived ones."""

from __future__ import annotations

import functools

from priorjit.codegen.jobs import Job
from priorjit.model import plans
from priorjit.runtime.calls import Caller
from priorjit.runtime.compiled import Compiled
from priorjit.runtime.program import Program


@functools.lru_cache(32)
def completer(compiled: Compiled) -> Caller:
    model = compiled.model
    builder = plans._Builder(model, compiled.laws)
    inputs = [builder.add("input", detail=(), name=column.name) for column in model.free]
    builder.of_node.update((column.node, cell) for column, cell in zip(model.free, inputs, strict=True))
    for link in model.links:
        plans._undo(builder, link)
    outputs = [builder.add("copy", builder.cell(c.node)) for c in model.columns]
    plan = plans.Plan(
        builder.cells, inputs, outputs + ([builder.allowed()] if model.requirements else []), []
    )
    positions = {column.node: position for position, column in enumerate(model.columns)}
    job = Job("columns", "outputs", screened=bool(model.requirements))
    program = Program(job, plan, [positions[c.node] for c in model.free], len(positions))
    return Caller(program, [column.name for column in model.free])
