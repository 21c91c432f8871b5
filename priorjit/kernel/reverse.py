"""Reverse mode: the statements that pass a step's adjoint on to its operands."""

from __future__ import annotations

from collections.abc import Iterator

from priorjit.kernel import forward
from priorjit.kernel import operations as op
from priorjit.kernel.code import Assign, Body, Effect, Expression, For, Invocation, Name, Number, operation
from priorjit.kernel.jobs import Job
from priorjit.kernel.quotes import formula, quoted
from priorjit.kernel.sites import Site
from priorjit.numerics.products import FULL, UPPER

_ADDS = {
    "element": "memory[place] += change",
    "run": "store(memory, place, load(memory, place, i) + change, i)",
    "indices": "add_at(memory, table, place, change, i)",
}


def _added(site: Site, access: op.Access, memory: Expression) -> Body:
    return quoted(_ADDS[access], memory=memory, place=forward.place_of(site), change=site.own("adjoint"))


def _through_scan(site: Site) -> Body:
    adjoints = (
        Assign(site.own("running_adjoints"), site.plate(adjoints=True)),
        Assign(site.own("term_adjoints"), site.plate(0, adjoints=True)),
    )
    turn = forward.in_scan(site, "x0, x1, value = running[place - 1], terms[place], running[place]")
    turn += forward.in_scan(site, "adjoint = running_adjoints[place]") + site.placed(site.recipe.reverse)
    turn += forward.in_scan(site, "running_adjoints[place - 1] += d0\nterm_adjoints[place] += d1")
    loop = For(Name("place"), formula("range(count - 1, 0, -1)", count=site.listed(1)), turn)
    return (
        *forward.scan_pointers(site),
        *adjoints,
        loop,
        *forward.in_scan(site, "term_adjoints[0] += running_adjoints[0]"),
    )


def _through_whole(site: Site, whole: op.OnWhole) -> Body:
    if isinstance(whole, op.Scan):
        return _through_scan(site)
    if isinstance(whole, op.Sum):
        operands = [site.plate(0, adjoints=True), site.listed(1), site.own("adjoint"), Name("zero")]
        return (Effect(Invocation("add_to_each", tuple(operands))),)
    own = site.plate(adjoints=True)
    if isinstance(whole, op.ConstantProduct):
        part, sizes = Number(UPPER if whole.is_lower else FULL), (site.listed(4), site.listed(3))
        operands = [site.plate(0, adjoints=True), site.plate(2), own, *sizes, part, Name("zero")]
        return (Effect(Invocation("add_adjoints", tuple(operands))),)
    targets = [
        operation(",", Number(one.is_active), site.plate(k, adjoints=True) if one.is_active else own)
        for k, one in enumerate(site.form.inputs)
        if one.is_plate
    ]
    operands = [own, site.plate(), *forward.dense_operands(site), operation(",", *targets)]
    return (Effect(Invocation(f"{whole.function}_adjoints", tuple(operands))),)


class Reverse:
    """One reverse pass. An adjoint that is not in memory is a name, which its first share assigns."""

    def __init__(self, job: Job) -> None:
        self._job = job
        self._begun: set[Name] = set()

    def _changes(self, site: Site) -> Iterator[tuple[int, Expression]]:
        """Each operand that gets a share, and the share."""
        moving = site.form.operation
        if isinstance(moving, op.Write):
            yield 0, forward.fetched(site, moving.access, Name("seeds"))
        for k in range(len(site.form.inputs)) if site.form.is_derived else ():
            if site.recipe.gives(f"d{k}"):
                yield k, site.own(f"d{k}")

    def _passed(self, site: Site, k: int, change: Expression) -> Body:
        if site.is_in_memory(k):
            return site.add_in_memory(k, change)
        adjoint = Name("adjoint", site.wired.sources[k])
        is_first = adjoint not in self._begun
        self._begun.add(adjoint)
        return (Assign(adjoint, change, "" if is_first else "+"),)

    def _summed(self, site: Site) -> list[int]:
        """The single numbers that every element of the step's plate gives a share to."""
        shared = (k for k, _ in self._changes(site) if not site.form.inputs[k].is_plate)
        return list(shared) if site.form.is_loop and site.form.is_active else []

    def opening(self, site: Site) -> Body:
        return tuple(Assign(site.own(f"sum{k}"), formula("zero_lanes()")) for k in self._summed(site))

    def closing(self, site: Site) -> Body:
        sums = [(k, formula("plate_sum(lanes, zero)", lanes=site.own(f"sum{k}"))) for k in self._summed(site)]
        return tuple(statement for k, total in sums for statement in self._passed(site, k, total))

    def adjoint_from_memory(self, site: Site) -> Body:
        self._begun.add(site.own("adjoint"))
        return site.load_adjoint()

    def _into_gradient(self, site: Site, read: op.Read | op.ReadHyper) -> Body:
        adjoint, result = site.own("adjoint"), Name("result")
        if isinstance(read, op.ReadHyper):
            body = quoted("result[place] = adjoint", place=site.listed(0), adjoint=adjoint)
        else:
            body = forward.stored(site, read.access, result, adjoint)
        size = Name("size_lanes" if site.form.is_loop else "size")
        return *body, *quoted("size += abs(adjoint)", size=size, adjoint=adjoint)

    def step(self, site: Site) -> Body:
        """It needs the step's operands and value under their names."""
        form, kind = site.form, site.form.operation
        if not form.is_active:
            return ()
        adjoint = site.own("adjoint")
        body: Body = () if adjoint in self._begun else (Assign(adjoint, Name("zero")),)
        if isinstance(kind, op.Read | op.ReadHyper):
            return *body, *self._into_gradient(site, kind)
        if isinstance(kind, op.Take):
            return *body, *_added(site, kind.access, site.plate(0, adjoints=True))
        if isinstance(kind, op.OnWhole):
            return *body, *_through_whole(site, kind)
        body += site.placed(site.recipe.reverse)
        summed = self._summed(site)
        for k, change in self._changes(site):
            if k in summed:
                body += quoted("lanes += live(change, i)", lanes=site.own(f"sum{k}"), change=change)
            else:
                body += self._passed(site, k, change)
        return body
