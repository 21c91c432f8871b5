"""A model's programs, each built when it is first asked for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from priorjit.codegen.jobs import Job
from priorjit.model import plans
from priorjit.model.laws import Law
from priorjit.model.model import Model
from priorjit.runtime.calls import Caller
from priorjit.runtime.constraints import Mass, allowed_mass
from priorjit.runtime.program import Program

JOBS = {
    "transform": Job("from_cube", "outputs"),
    "from_normal": Job("from_normal", "outputs"),
    "pullback": Job("from_cube", "pullback"),
    "normal_pullback": Job("from_normal", "pullback"),
    "screened_transform": Job("from_cube", "outputs", screened=True),
    "screened_from_normal": Job("from_normal", "outputs", screened=True),
    "screen": Job(
        "from_cube", "outputs", screened=True
    ),  # from the few coordinates that the constraints need
    "inverse": Job("columns", "outputs"),
    "allowed": Job("columns", "outputs"),
    "complete": Job("columns", "outputs"),
    "screened_complete": Job("columns", "outputs", screened=True),
    "logpdf": Job("columns", "density"),
    "grad_logpdf": Job("columns", "gradient"),
}
_BACKWARD = {"inverse": "cdf", "logpdf": "density", "grad_logpdf": "density"}


class Compiled:
    def __init__(self, model: Model, laws: dict[Any, Law]) -> None:
        self.model, self.laws = model, laws
        self.caller: Callable[[str], Caller] = functools.cache(self._caller)

    def _caller(self, name: str) -> Caller:
        job, model = JOBS[name], self.model
        if job.reads == "columns":
            plan = plans.backward(model, self.laws, _BACKWARD.get(name, name.removeprefix("screened_")))
        else:
            plan = plans.forward(model, self.laws, job.reads, columns=name != "screen", allowed=job.screened)
        positions = {column.node: position for position, column in enumerate(model.columns)}
        free = [positions[column.node] for column in model.free]
        log_constant = -self.mass.log if job.has_density else 0.0
        program = Program(job, plan, free, len(positions), log_constant, model.has_loops)
        return Caller(program, [cell.name for cell in plan.inputs], [c.name for c in model.columns])

    def program(self, name: str) -> Program:
        return self.caller(name).program

    @functools.cached_property
    def mass(self) -> Mass:
        return allowed_mass(self.caller("screen")) if self.model.requirements else Mass(0.0, 0.0)
