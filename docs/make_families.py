"""Writes families.md from the definitions."""

import math
from pathlib import Path

import sympy

from priorjit.derive.formulas import of_family
from priorjit.families.catalogue import ALIASES, FAMILIES
from priorjit.model.calls import REQUIRED
from priorjit.model.distributions import DISTRIBUTIONS

PAGE = Path(__file__).with_name("families.md")
OPENING = """# Families

Any argument may depend on other parameters, except sizes, samples, tables and Categorical's `values`.
An argument followed by `=` alone must be given by name, as with `scale=` or `rate=`,
on which libraries disagree.
Any family of one dimension takes `size=`, for that many independent draws.
`docs/make_families.py` writes this page.

A quantile is *derived* by SymPy from the CDF, *numeric* where it is solved for or searched for, or
*stated* in the family's definition. The stated ones are those whose derived form would lose digits, at a
removable singularity or where two terms cancel, and Bernoulli's, which has two values. Tests hold all three
kinds to the same [accuracy](accuracy.md).

| family | support | quantile | notes | `scipy.stats` | bilby |
|---|---|---|---|---|---|
"""


def number(value):
    return (
        str(sympy.nsimplify(value, [sympy.pi]))
        if isinstance(value, float) and math.isfinite(value)
        else str(value)
    )


def call(name):
    distribution = DISTRIBUTIONS[name]
    arguments = [
        argument
        if default is REQUIRED
        else f"{argument}="
        if argument in distribution.by_keyword
        else f"{argument}={number(default)}"
        for argument, default in distribution.signature.items()
    ]
    aliases = "".join(f", also `{alias}`" for alias, target in ALIASES.items() if target == name)
    return f"`{name}({', '.join(arguments)})`{aliases}"


def support(name):
    if name not in FAMILIES:
        return ""
    family = FAMILIES[name]
    location, scale, shapes = family.split(sympy.symbols(list(family.arguments), real=True))
    ends = (sympy.nsimplify(end, [sympy.pi]) for end in family.support(*shapes))
    ends = (end if end.is_infinite else location + scale * end for end in ends)
    shown = ["(see notes)" if end.has(sympy.Abs) else str(end).replace("oo", "inf") for end in ends]
    return "integers, " * family.whole + " to ".join(shown)


def quantile(name):
    if name not in FAMILIES:
        return ""
    family = FAMILIES[name]
    formulas = of_family(family, sympy.symbols(list(family.arguments), real=True))
    return "stated" if family.quantile else "derived" if formulas.direct else "numeric"


def page():
    rows = [
        [
            call(name),
            support(name),
            quantile(name),
            known.summary,
            *(f"`{text}`" if text else "" for text in (known.scipy, known.bilby)),
        ]
        for name, known in DISTRIBUTIONS.items()
    ]
    return OPENING + "".join(f"| {' | '.join(row)} |\n" for row in rows)


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
