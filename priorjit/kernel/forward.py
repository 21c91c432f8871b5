"""The statements that give a step its value, its term of the density and its checks."""

from __future__ import annotations

from priorjit.kernel import operations as op
from priorjit.kernel.cells import has_value
from priorjit.kernel.code import Assign, Body, Effect, Expression, For, Invocation, Name, Number, Origin
from priorjit.kernel.jobs import Job
from priorjit.kernel.quotes import formula, quoted
from priorjit.kernel.sites import Site
from priorjit.numerics.products import FULL, LOWER

INPUT_NAMES = {"from_cube": Name("u"), "from_normal": Name("z"), "columns": Name("x")}
_LOADS = {
    "element": "memory[place]",
    "run": "load(memory, place, i)",
    "indices": "load_at(memory, table, place, i)",
}
_STORES = {
    "element": "memory[place] = value",
    "run": "store(memory, place, value, i)",
    "indices": "store_at(memory, table, place, value, i)",
}


def place_of(site: Site) -> Expression:
    known = site.wired.place
    return site.listed(len(site.form.inputs) - 1) if known is None else Number(known)


def fetched(site: Site, access: op.Access, memory: Expression) -> Expression:
    return formula(_LOADS[access], memory=memory, place=place_of(site))


def stored(site: Site, access: op.Access, memory: Expression, value: Expression) -> Body:
    return quoted(_STORES[access], memory=memory, place=place_of(site), value=value)


def input_check(job: Job, value: Expression, is_loop: bool) -> Body:
    """After these, `seen` and `seen_lanes` show whether the input was in the cube, or was not NaN."""
    templates = {
        "from_cube": "seen = with_coordinate(seen, value)",
        "from_normal": "seen += clip(value, 0.0, 0.0)",
    }
    if job.reads not in templates:
        return ()
    return quoted(templates[job.reads], seen=Name("seen_lanes" if is_loop else "seen"), value=value)


def along_plate(count: Expression, body: Body) -> Body:
    opening = quoted("i = start, count, zero")
    loop = For(Name("start"), formula("range(0, count, plate_step(zero))"), (*opening, *body))
    return Assign(Name("count"), count), loop


def preamble(site: Site) -> Body:
    """What a step reads or computes once, however long its plate."""
    bound = [
        Assign(site.own(name.text), formula("constant(bound, slot)", slot=site.bound_slot(k)))
        for k, name in enumerate(site.recipe.bound)
    ]
    return (
        *site.load_operands(plates=False),
        *site.load_constants(plates=False),
        *site.table_pointers(),
        *bound,
        *site.placed(site.recipe.before),
    )


def element_loads(site: Site) -> Body:
    if isinstance(site.form.operation, op.Take | op.OnWhole):
        return ()
    return *site.load_operands(plates=True), *site.load_constants(plates=True)


def scan_pointers(site: Site) -> Body:
    return Assign(site.own("running"), site.plate()), Assign(site.own("terms"), site.plate(0))


def in_scan(site: Site, template: str) -> Body:
    """Statements of a scan, under its own names."""
    words = "x0", "x1", "d0", "d1", "adjoint", "running", "terms", "running_adjoints", "term_adjoints"
    return quoted(template, value=site.own(), **{word: site.own(word) for word in words})


def _on_whole(site: Site, operation: op.OnWhole) -> Body:
    if isinstance(operation, op.Sum):
        return quoted(
            "value = sum_of(plate, count, zero)", value=site.own(), plate=site.plate(0), count=site.listed(1)
        )
    out = site.plate()
    if isinstance(operation, op.Scan):
        turn = in_scan(site, "x0, x1 = running[place - 1], terms[place]") + site.placed(site.recipe.forward)
        turn += in_scan(site, "running[place] = value")
        loop = For(Name("place"), formula("range(1, count)", count=site.listed(1)), turn)
        return *scan_pointers(site), *in_scan(site, "running[0] = terms[0]"), loop
    if isinstance(operation, op.ConstantProduct):
        part, sizes = Number(LOWER if operation.is_lower else FULL), (site.listed(3), site.listed(4))
        return (
            Effect(
                Invocation(
                    "panel_product",
                    (out, site.plate(1), site.plate(0), *sizes, part, Number(False), Name("zero")),
                )
            ),
        )
    return (Effect(Invocation(operation.function, (out, *dense_operands(site)))),)


def dense_operands(site: Site) -> list[Expression]:
    return [site.plate(k) if one.is_plate else site.listed(k) for k, one in enumerate(site.form.inputs)]


def _moved(site: Site, operation: op.Moving, job: Job) -> Expression:
    if isinstance(operation, op.Read):
        return fetched(site, operation.access, INPUT_NAMES[job.reads])
    if isinstance(operation, op.Take):
        return fetched(site, operation.access, site.plate(0))
    if isinstance(operation, op.ReadHyper):
        return formula("hyper[place]", place=site.listed(int(operation.by_row)))
    template = (
        "derived_along(given, row, table, place, free, i)"
        if site.form.is_plate
        else "derived(given, row, place, free, zero)"
    )
    return formula(template, place=site.listed(0), free=site.listed(1))


def value(site: Site, job: Job) -> Body:
    """All that the step computes, with nothing stored or added up."""
    operation = site.form.operation
    if isinstance(operation, op.Write):
        return element_loads(site)
    if isinstance(operation, op.Moving):
        return (Assign(site.own(), _moved(site, operation, job)),)
    if isinstance(operation, op.OnWhole):
        return _on_whole(site, operation)
    return *element_loads(site), *site.placed(site.recipe.forward)


def effects(site: Site, job: Job) -> Body:
    form, recipe, operation = site.form, site.recipe, site.form.operation
    body: Body = ()
    if site.wired.is_kept and has_value(operation) and (form.is_loop or not form.is_plate):
        body += site.store_value()
    if isinstance(operation, op.Read) and site.record is not None:
        body += input_check(job, site.own(), form.is_loop)
    if isinstance(operation, op.Write) and (job.calls_likelihood or not job.has_reverse):
        body += stored(
            site, operation.access, Name("x" if job.calls_likelihood else "result"), site.operand(0)
        )
    if recipe.gives("term"):
        body += quoted(
            "total_lanes += live(term, i)" if form.is_loop else "total += term", term=site.own("term")
        )
    template = (
        "status = check_each(status, holds, at, i)" if form.is_loop else "status = check(status, holds, at)"
    )
    for condition, status in [("valid", "fault"), ("sound", "failure")]:
        if recipe.gives(condition):
            body += quoted(template, status=Name(status), holds=site.own(condition), at=site.position())
    return body


def step(site: Site, job: Job) -> Body:
    return *value(site, job), *effects(site, job)


def binding(site: Site) -> Body:
    """What a step of the row has computed for it once a binding."""
    if not site.recipe.layout.bound:
        return ()
    stores = [
        Assign(formula("bound[slot]", slot=site.bound_slot(k)), site.own(name.text))
        for k, name in enumerate(site.recipe.bound)
    ]
    loads = *site.load_operands(plates=False), *site.load_constants(plates=False), *site.table_pointers()
    return Origin(site.wired.number), *loads, *site.placed(site.recipe.bind), *stores
