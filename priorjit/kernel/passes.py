"""A kernel's three passes over its steps: for a binding, forward for a row, and in reverse."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from priorjit.kernel import code, forward
from priorjit.kernel.cells import has_value
from priorjit.kernel.code import Assign, Body, If, Name, Origin, While
from priorjit.kernel.jobs import HEADER_SIZE, Job
from priorjit.kernel.quotes import formula, quoted
from priorjit.kernel.recipes import Recipe
from priorjit.kernel.reverse import Reverse
from priorjit.kernel.sites import Site
from priorjit.kernel.structure import Structure, Wired, stride
from priorjit.model.graph import Stage

Group = Sequence[Site]  # one step, or those of one loop


class Passes(NamedTuple):
    bind: Body
    forward: Body
    reverse: Body


def _joined(bodies: Iterable[Body]) -> Body:
    return tuple(itertools.chain.from_iterable(bodies))


def pruned(body: Body) -> Body:
    """Without what nothing reads, and without the marks of steps that have no code left."""
    assigned = {one.target for one in body if isinstance(one, Assign) and not one.operator}
    kept = code.pruned(body, lambda name: name.owner is not None and name in assigned)
    pairs = itertools.zip_longest(kept, kept[1:], fillvalue=Origin(0))
    return tuple(one for one, after in pairs if not (isinstance(one, Origin) and isinstance(after, Origin)))


def _each(group: Iterable[Site], statements: Callable[[Site], Body]) -> Body:
    return _joined((Origin(site.wired.number), *statements(site)) for site in group)


def _around(group: Group, turn: Body, opening: Body = (), closing: Body = ()) -> Body:
    """The statements for one element, in their loop if they have one."""
    first = group[0]
    if not first.form.is_loop:
        return *_each(group, forward.preamble), *turn
    if not (turn := pruned(turn)):
        return ()
    loop = forward.along_plate(first.count, turn)
    return *_each(group, forward.preamble), Origin(first.wired.number), *opening, *loop, *closing


def _computed(group: Group, job: Job) -> Body:
    return _around(group, _each(group, lambda site: forward.step(site, job)))


def _bind(group: Group, job: Job) -> Body:
    if group[0].form.stage is Stage.BINDING:
        return _computed(group, job)
    return _joined(map(forward.binding, group))


def _waits_for_reverse(group: Group, job: Job) -> bool:
    """A loop that nothing else reads need run only once, with its own reverse."""
    is_read = any(site.wired.is_kept or site.record is None for site in group)
    return job.has_reverse and not job.calls_likelihood and group[0].form.is_loop and not is_read


def _forward(group: Group, job: Job) -> Body:
    first = group[0]
    if first.form.stage is Stage.BINDING:
        return () if first.form.is_plate or first.record is None else first.load_value()
    return () if _waits_for_reverse(group, job) else _computed(group, job)


def _recalled(site: Site, job: Job, reverse: Reverse) -> Body:
    """What the reverse of a step reads, if the forward pass has left it in memory or in a loop."""
    form = site.form
    if not (form.is_loop or site.record is None) or (form.is_plate and not form.is_loop):
        return ()
    if not (site.wired.is_kept and has_value(form.operation)):
        return forward.value(site, job) if site.record is not None else forward.element_loads(site)
    adjoint = reverse.adjoint_from_memory(site) if form.is_active else ()
    return *forward.element_loads(site), *site.load_value(), *adjoint


def _reverse(group: Group, job: Job, reverse: Reverse) -> Body:
    if _waits_for_reverse(group, job):
        turn = _each(group, lambda site: forward.step(site, job))
    else:
        turn = _each(group, lambda site: _recalled(site, job, reverse))
    turn += _each(reversed(group), reverse.step)
    return _around(group, turn, _joined(map(reverse.opening, group)), _joined(map(reverse.closing, group)))


def _written_out(
    structure: Structure, wiring: Sequence[Sequence[Wired]], recipes: Sequence[Recipe]
) -> Passes:
    job, forms = structure.job, structure.forms
    in_table = sorted(itertools.chain(*wiring))
    strides = [stride(forms[one.form], recipes[one.form].layout) for one in in_table]
    records = list(itertools.accumulate(strides, initial=HEADER_SIZE))
    groups = [
        [
            Site(one, forms[one.form], recipes[one.form], records[one.number], {w.number for w in group})
            for one in group
        ]
        for group in wiring
    ]
    reverse = Reverse(job)
    return Passes(
        _joined(_bind(group, job) for group in groups),
        _joined(_forward(group, job) for group in groups),
        _joined(_reverse(group, job, reverse) for group in reversed(groups) if job.has_reverse),
    )


def _through_runs(sites: Sequence[Site], statements: Callable[[Group], Body], backward: bool) -> Body:
    """The table lists runs of steps, each as its form and the bounds of its records."""
    branches: Body = ()
    for number, site in reversed(list(enumerate(sites))):
        if not (body := pruned(statements([site]))):
            continue
        size = stride(site.form, site.recipe.layout)
        if backward:
            loop = (
                *quoted("at = last"),
                While(formula("at > first"), (*quoted("at -= size", size=size), *body)),
            )
        else:
            loop = (
                *quoted("at = first"),
                While(formula("at < last"), (*body, *quoted("at += size", size=size))),
            )
        branches = (If(formula("form == number", number=number), loop, branches),)
    opening = quoted("""
        listed = first_run + 3 * turn
        form, first, last = integer(table, listed), integer(table, listed + 1), integer(table, listed + 2)
    """)
    turns = formula("range(runs - 1, -1, -1)" if backward else "range(runs)")
    return (code.For(Name("turn"), turns, (*opening, *branches)),) if branches else ()


def _listed(structure: Structure, recipes: Sequence[Recipe]) -> Passes:
    job, sites = structure.job, []
    for number, (form, recipe) in enumerate(zip(structure.forms, recipes, strict=True)):
        sites.append(Site(Wired(number, number, (None,) * len(form.inputs), True, None), form, recipe, None))
    reverse = Reverse(job)
    return Passes(
        _through_runs(sites, lambda group: _bind(group, job), backward=False),
        _through_runs(sites, lambda group: _forward(group, job), backward=False),
        _through_runs(sites, lambda group: _reverse(group, job, reverse), backward=True)
        if job.has_reverse
        else (),
    )


def passes(structure: Structure, recipes: Sequence[Recipe]) -> Passes:
    if structure.groups is None:
        return _listed(structure, recipes)
    return _written_out(structure, structure.groups, recipes)
