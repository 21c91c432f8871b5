"""A model's programs, each built when it is first asked for."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from priorjit.kernel import dataflow
from priorjit.kernel.cells import Builder
from priorjit.kernel.jobs import Job
from priorjit.kernel.steps import refuse_missing_slopes
from priorjit.language.errors import PriorError
from priorjit.model.columns import Column
from priorjit.model.graph import Node, ancestors
from priorjit.model.laws import Law
from priorjit.model.model import Model
from priorjit.runtime.binding import Binder, Binding
from priorjit.runtime.callers import Caller
from priorjit.runtime.collector import paused_collector
from priorjit.runtime.constraints import Constraints
from priorjit.runtime.counting import Mass
from priorjit.runtime.cumulating import CumulatingCaller, cumulated_laws
from priorjit.runtime.program import Executable, Program


class Task(NamedTuple):
    job: Job
    goal: dataflow.Goal | None = None  # of a job that reads columns
    with_columns: bool = True  # else it reads only the few coordinates that the constraints need
    is_normalised: bool = False
    cumulates: bool = False  # see `runtime.cumulating`


TASKS = {
    "transform": Task(Job("from_cube", "outputs")),
    "from_normal": Task(Job("from_normal", "outputs")),
    "pullback": Task(Job("from_cube", "pullback")),
    "normal_pullback": Task(Job("from_normal", "pullback")),
    "posterior": Task(Job("from_normal", "posterior")),
    "screened_transform": Task(Job("from_cube", "outputs", screened=True)),
    "screened_from_normal": Task(Job("from_normal", "outputs", screened=True)),
    "screen": Task(Job("from_cube", "outputs", screened=True), with_columns=False),
    "inverse": Task(Job("columns", "outputs"), "cdf"),
    "levels": Task(Job("columns", "outputs"), "levels"),
    "allowed": Task(Job("columns", "outputs"), "allowed"),
    "log_factor": Task(Job("columns", "outputs"), "log_factor"),
    "complete": Task(Job("columns", "outputs"), "complete"),
    "screened_complete": Task(Job("columns", "outputs", screened=True), "complete"),
    "logpdf": Task(Job("columns", "density"), "density", is_normalised=True),
    "grad_logpdf": Task(Job("columns", "gradient"), "density", is_normalised=True),
    "grad_hyper": Task(Job("columns", "hyper_gradient"), "density"),
}
JOBS = {name: task.job for name, task in TASKS.items()}


class _Shared:
    """What all bindings of one model have in common."""

    def __init__(self, model: Model, laws: Mapping[Node, Law], centred: Collection[Node]) -> None:
        self.model, self.laws, self.centred = model, laws, centred
        self.binder = Binder(model.hypers)
        self.constraints: Constraints | None = None  # if no binding changes them
        self._executables: dict[tuple[Task, tuple[int, ...]], Executable] = {}

    @paused_collector()
    def executable(self, task: Task, by_row: tuple[int, ...]) -> Executable:
        if (found := self._executables.get((task, by_row))) is None:
            laws = {**self.laws, **self.cumulated} if task.cumulates else self.laws
            builder, job = Builder(self.model, laws, by_row), task.job._replace(by_row=bool(by_row))
            if task.goal:
                plan = dataflow.backward(builder, job, task.goal, self.centred)
            else:
                plan = dataflow.forward(builder, job, task.with_columns, self.centred)
            if job.has_reverse:
                refuse_missing_slopes(plan, job)
            found = self._executables[task, by_row] = Executable(job, plan, self.model)
        return found

    @cached_property
    def cumulated(self) -> Mapping[Node, Law]:
        return cumulated_laws(self.laws) if self.model.hypers else {}

    @cached_property
    def constraining(self) -> tuple[str, ...]:
        """The hyper-parameters on which the mass depends."""
        needed = set(ancestors(self.model.constraints))
        return tuple(hyper.name for hyper in self.model.hypers if not needed.isdisjoint(hyper.nodes))


class Compiled:
    """A model with values for its hyper-parameters."""

    def __init__(
        self,
        model: Model,
        laws: Mapping[Node, Law],
        hyper: np.ndarray | None = None,
        centred: Collection[Node] = (),
    ) -> None:
        self._begin(
            shared := _Shared(model, laws, centred), shared.binder.defaults if hyper is None else hyper
        )

    def _begin(self, shared: _Shared, hyper: np.ndarray) -> None:
        self._shared, self.model, self.laws, self.binder = shared, shared.model, shared.laws, shared.binder
        self.hyper = hyper
        self._callers: dict[tuple[str, tuple[int, ...]], Caller] = {}

    def at(self, hyper: np.ndarray) -> Compiled:
        other = object.__new__(Compiled)
        other._begin(self._shared, hyper)
        return other

    def of_model(self, model: Model) -> Compiled:
        """A model that is made of this one's nodes, under the same binding."""
        return Compiled(model, self.laws, self.hyper)

    def of_outputs(self, nodes: Sequence[Node]) -> Compiled:
        """With these nodes in the place of the columns, for the jobs that start from the cube or a normal."""
        columns = [Column("require", node, self.model.statements[node.statement]) for node in nodes]
        return self.of_model(replace(self.model, columns=columns))

    def centred(self, names: Collection[str]) -> Compiled:
        """Its jobs from normal values read these free columns themselves, each mapped to the whole line."""
        wanted, owners, nodes = set(names), {owner.column: owner for owner in self.model.owners}, set()
        for column in self.model.free:
            labels = column.labels()
            if chosen := wanted.intersection(labels):
                if len(chosen) < len(labels):
                    raise ValueError(
                        f"`{column.title}` is one plate, so it is centred as a whole or not at all."
                    )
                if owners[column.node].law.has_mass:
                    raise ValueError(f"`{column.title}` has a point mass, so it cannot be centred.")
                nodes.add(column.node)
                wanted -= chosen
        for name in wanted:
            raise ValueError(f"`{name}` is no free column, so it cannot be centred.")
        inside = {step.operand: node for node in nodes for step in owners[node].path}
        on_paths = {step.node for node in nodes for step in owners[node].path}
        for user in ancestors([*(column.node for column in self.model.columns), *self.model.constraints]):
            for part in (part for part in user.parents if part in inside and user not in on_paths):
                raise ValueError(
                    f"`{self.model.hosts[inside[part]].title}` shares its draw, so it cannot be centred."
                )
        return Compiled(self.model, self.laws, self.hyper, frozenset(nodes))

    def executable(self, name: str) -> Executable:
        return self._shared.executable(TASKS[name]._replace(is_normalised=False), ())

    def caller(self, name: str, by_row: tuple[int, ...] = ()) -> Caller:
        if (found := self._callers.get((name, by_row))) is None:
            task = TASKS[name]
            log_constant = -self.mass.log if task.is_normalised and self.model.constraints else 0.0
            task = task._replace(is_normalised=False) if task.is_normalised else task
            program = Program(self._shared.executable(task, by_row), self.hyper, log_constant)
            if task.goal == "density" and not by_row and self._shared.cumulated:
                found = CumulatingCaller(program, partial(self._cumulating, task, log_constant))
            else:
                found = Caller(program)
            self._callers[name, by_row] = found
        return found

    def _cumulating(self, task: Task, log_constant: float) -> Caller:
        executable = self._shared.executable(task._replace(cumulates=True), ())
        return Caller(Program(executable, self.hyper, log_constant))

    def program(self, name: str) -> Program:
        return self.caller(name).program

    def refuse_moving_mass(self, names: Collection[str] | None, what: str) -> None:
        """For a job that cannot follow the mass as these hyper-parameters, or by default any, change."""
        for name in self._shared.constraining:
            if names is None or name in names:
                raise PriorError(
                    f"the mass that the constraints or factors leave depends on `{name}`, so {what}.",
                    hint="use prior.at(...) for each value, or Truncated or dependent bounds for the limit.",
                )

    def under(self, name: str, binding: Binding) -> Callable[..., Any]:
        """The job's caller under another binding, which may have values for each row."""
        if TASKS[name].is_normalised:
            self.refuse_moving_mass(binding.names, "a value for each row cannot be normalised")
        return partial(self.at(binding.flat).caller(name, binding.by_row), binding=binding)

    @cached_property
    def constraints(self) -> Constraints:
        constraints = self._shared.constraints or Constraints(self)
        self._shared.constraints = None if self._shared.constraining else constraints
        return constraints

    @property
    def mass(self) -> Mass:
        return self.constraints.mass
