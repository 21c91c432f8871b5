"""Source code for the maps between a family's parameters and the table that its kernels read."""

from __future__ import annotations

import sympy as sp

from priorjit.codegen.printer import assignments, expression, indented, temporaries
from priorjit.derive import functions as fn
from priorjit.shrinkage.families import Family, score, unit

# On a grid the parameters are the weights, and `fixed` holds the standard deviations.
_GRID_MAPS = """
@register_jitable
def make_table(w, fixed):
    unit, entries = max(fixed) or 1.0, np.empty((len(w), 2))
    for k in range(len(w)):
        entries[k, 0], entries[k, 1] = w[k], (fixed[k] / unit) ** 2
    return kernels.table(unit, entries)


@register_jitable
def chain(w, scores):
    return scores[:, 0].copy()


@register_jitable
def em_update(w, scores):
    counts = w * scores[:, 0]
    return counts / np.sum(counts)
"""


def maps_source(family: Family) -> str:
    """Functions from the parameters to the table, and back from slopes in the table.

    `null_mass` gives the slopes of the point mass's probability, and last that probability.
    """
    members = [member for group in family.groups for member in group.members or ()]
    if not members:
        return _GRID_MAPS
    cells = {(k, column): value for k, row in enumerate(members) for column, value in enumerate(row)}
    entries = {f"entries[{k}, {column}]": value for (k, column), value in cells.items()}
    slopes = {
        f"result[{index}]": sp.Add(*(fn.times(v.diff(p), score(*at)) for at, v in cells.items() if v.has(p)))
        for index, p in enumerate(family.parameters)
    }
    updates = {f"result[{family.parameters.index(p)}]": value for p, value in family.em_updates.items()}
    points = family.point_masses()
    at_zero = [mass for place, mass in points if place == 0]
    mass = sp.Add(*(at_zero or [mass for _, mass in points]))
    null = {f"result[{index}]": mass.diff(p) for index, p in enumerate(family.parameters)}
    start = [f"{p} = w[{index}]" for index, p in enumerate(family.parameters)]
    start += [f"{unit} = {expression(family.unit)}"]
    functions = [
        ("make_table(w, fixed)", f"entries = np.zeros(({len(members)}, {1 + family.slots}))", entries),
        ("chain(w, scores)", "result = w.copy()", slopes),
        ("em_update(w, scores)", "result = w.copy()", updates),
        ("null_mass(w)", "result = np.zeros(len(w) + 1)", null | {"result[-1]": mass}),
    ]
    text = f"HAS_POINT, HAS_ZERO, LOCATIONS = {bool(points)}, {bool(at_zero)}, {family.locations}\n"
    for signature, allocate, targets in functions:
        result = "kernels.table(unit, entries)" if targets is entries else "result"
        lines = [*start, allocate, *assignments(targets.items(), temporaries("part")), f"return {result}"]
        text += "\n".join(
            ["", '@register_jitable(error_model="numpy")', f"def {signature}:", *indented(lines), "", ""]
        )
    return text
