"""A kernel's source under the user's names. All priors of one structure share the copy that is compiled."""

from __future__ import annotations

import builtins
import itertools
import keyword
import re
import unicodedata
from collections.abc import Iterator, Sequence

from priorjit.codegen.source import Captions, source
from priorjit.derive.operations import Arithmetic
from priorjit.kernel import code
from priorjit.kernel import operations as op
from priorjit.kernel.cells import Cell
from priorjit.kernel.library import HOMES
from priorjit.kernel.module import CLOSING, module_of
from priorjit.kernel.parallel import parallel_module
from priorjit.kernel.steps import Step
from priorjit.model.model import Model
from priorjit.runtime.program import Program

_LONGEST_COMMENT, _MOST_STATEMENTS = 100, 3


def _identifier(text: str) -> str:
    word = re.sub(r"[\W_]+", "_", unicodedata.normalize("NFKC", text)).strip("_")[:30]
    return word if word.isidentifier() else "value"


def _name(step: Step, model: Model, is_alone: bool, written: set[Cell]) -> str:
    node, kind = step.cell.node, step.form.operation
    if isinstance(kind, op.ReadHyper):
        return _identifier(next(hyper.name for hyper in model.hypers if node in hyper.nodes))
    named = {column.node: column for column in model.bound}
    if node is None or not (host := named.get(node) or model.hosts.get(node)):
        return "part"
    title = _identifier(host.title if is_alone else host.name.partition("[")[0])
    if isinstance(kind, op.Read):
        return f"{title}_u"
    if isinstance(kind, op.Write):
        return f"{title}_out"
    if isinstance(kind, Arithmetic) and kind.role == "check":
        return f"{title}_check"
    if isinstance(kind, op.OnWhole | op.Take) and step.cell not in written:
        return f"{title}_part"
    return title if host.node is node else f"{title}_draw" if node.draw else f"{title}_part"


def _statement(step: Step, model: Model) -> str | None:
    if (node := step.cell.node) is None:
        return None
    span = (model.hosts[node].statement if node in model.hosts else model.statements[node.statement]).span
    text = " ".join("".join(c if c.isprintable() else " " for c in span.text).split())
    return f"line {span.line}: {text}" if span.line else text


def _comment(steps: Sequence[Step], model: Model) -> str:
    lines = list(dict.fromkeys(filter(None, (_statement(step, model) for step in steps))))
    shown = [line if len(line) <= _LONGEST_COMMENT else f"{line[:_LONGEST_COMMENT]}..." for line in lines]
    return "; ".join(shown[:_MOST_STATEMENTS]) + ("; ..." if lines[_MOST_STATEMENTS:] else "")


def _distinct(wanted: Sequence[str], module: code.Module) -> Iterator[str]:
    """A name for each step, such that no two variables of the printed source are spelt alike."""
    by_function = [code.names_in(function.body) for function in module.functions]
    names = {name for own in by_function if any(name.owner is not None for name in own) for name in own}
    taken = {name.text for name in names if name.owner is None} | {*HOMES, *vars(builtins), *keyword.kwlist}
    for owner, word in enumerate(wanted):
        endings = [f"_{name.text}" if name.text else "" for name in names if name.owner == owner]
        for candidate in itertools.chain([word], (f"{word}{number}" for number in itertools.count(2))):
            if taken.isdisjoint(spelt := {candidate + ending for ending in endings}):
                taken |= spelt
                yield candidate
                break


def _constant_values(program: Program, module: code.Module) -> dict[code.Name, str]:
    values = {}
    for statement in code.statements_in(one for function in module.functions for one in function.body):
        match statement:
            case code.Assign(
                code.Name() as name, code.Invocation("constant", (code.Name("table"), code.Number(at)))
            ):
                values[name] = f"{program.executable.table[int(at)]:.15g}"
    return values


def named_source(program: Program) -> str:
    model, schedule = program.executable.model, program.executable.schedule
    is_listed = schedule.structure.groups is None
    owners = schedule.steps if is_listed else [[step] for steps in schedule.steps for step in steps]
    writes = (step for steps in owners for step in steps if isinstance(step.form.operation, op.Write))
    written = {cell for step in writes for cell in step.parents}
    module = module_of(schedule.structure)
    names = _distinct([_name(steps[0], model, len(steps) == 1, written) for steps in owners], module)
    comments = {owner: text for owner, steps in enumerate(owners) if (text := _comment(steps, model))}
    comments[CLOSING] = "A row with a fault is filled with NaN."
    serial = source(module, Captions(dict(enumerate(names)), comments, _constant_values(program, module)))
    return f"{serial}\n\n# A module of its own, with `parallel=True`:\n{source(parallel_module(program.job))}"
