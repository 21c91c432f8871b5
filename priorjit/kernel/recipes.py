"""The statements for one form of step, each at the earliest stage that can compute it.

Its operands are `x0`, `x1`, ... by position. `forward` gives `value`, `term`, `valid` and `sound`, or
those of them that it has. `reverse` reads `adjoint` and gives `d0`, `d1`, ... for the operands.
"""

from __future__ import annotations

import functools
import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy as sp

from priorjit.derive import functions as fn
from priorjit.derive.derivatives import derivative, pulled_back
from priorjit.derive.operations import Arithmetic, Derived, OfLaw
from priorjit.derive.operators import TABLE, bare
from priorjit.derive.rule import Rule
from priorjit.derive.rules import rule_for
from priorjit.derive.trees import Expr, free_symbols, rebuilt
from priorjit.families.catalogue import ALL_FAMILIES
from priorjit.kernel import code
from priorjit.kernel.code import Body, Name
from priorjit.kernel.hoisting import Rewrite, hoisting
from priorjit.kernel.lowering import Lowering
from priorjit.kernel.structure import Input, Layout
from priorjit.model.graph import Stage
from priorjit.model.laws import LawKey

_ADJOINT = sp.Symbol("adjoint", real=True)


@dataclass(frozen=True)
class Recipe:
    layout: Layout = Layout((), 0, 1)
    constants: tuple[Name, ...] = ()  # which `prepare` returns, once for a prior
    prepare: Body = ()
    bound: tuple[Name, ...] = ()  # which `bind` gives, once for a binding
    tables: tuple[tuple[Name, int], ...] = ()  # which it fills, each with its place after those numbers
    bind: Body = ()
    before: Body = ()  # once for a row, before a loop along the plate
    forward: Body = ()
    reverse: Body = ()

    def gives(self, name: str) -> bool:
        targets = (one.target for one in (*self.forward, *self.reverse) if isinstance(one, code.Assign))
        return Name(name) in targets


def _argument_names(law: LawKey) -> Iterator[str]:
    family = ALL_FAMILIES.get(law.name)
    own = {"Truncated": ["low", "high"], "Mixture": ["weight"] * law.own, "Tabled": ["quantiles"]}.get(
        law.name, ["number"] * law.own
    )
    yield from family.arguments if family else own
    for inner in law.inner:
        yield from _argument_names(inner)


def _operand_names(operation: Derived, inputs: Sequence[Input]) -> list[str]:
    words = (
        ["point", *_argument_names(operation.law)]
        if isinstance(operation, OfLaw)
        else ["data" if one.is_plate else "number" for one in inputs]
    )
    seen, totals = Counter[str](), Counter(words)
    names = []
    for word in words:
        seen[word] += 1
        names.append(f"{word}_{seen[word]}" if totals[word] > 1 else word)
    return names


def _changes(rule: Rule, operands: Sequence[Expr], inputs: Sequence[Input]) -> list[tuple[str, Expr]]:
    changes = []
    for position, (operand, described) in enumerate(zip(operands, inputs, strict=True)):
        if not described.is_active:
            continue
        if rule.pulled is not None:
            change = pulled_back(rule.pulled, operand, sp.S.One)
        else:
            change = derivative(rule.term, operand) if rule.term is not None else sp.S.Zero
        if rule.slope:
            change += fn.chain(_ADJOINT, rule.slope(operand))
        elif rule.value is not None:
            change += pulled_back(rule.value, operand, _ADJOINT)
        if change != 0:
            changes.append((f"d{position}", change))
    return changes


class _Hoisted:
    """The parts of a step's formulas that one earlier stage computes."""

    def __init__(self, letter: str) -> None:
        self._letter = letter
        self.parts: dict[Expr, Expr] = {}

    def name(self, part: Expr) -> Expr:
        return self.parts.setdefault(part, sp.Symbol(f"{self._letter}{len(self.parts)}", real=True))

    def of(self, known: frozenset[Expr], needed: frozenset[Expr]) -> Rewrite:
        """Takes out the parts that read only `known` symbols, and at least one that is `needed`."""
        return hoisting(
            known, lambda part: self.name(part) if part.args and free_symbols(part) & needed else part
        )

    def assignments(self, lowering: Lowering) -> Body:
        targets = [(Name(symbol.name), part) for part, symbol in self.parts.items()]
        return lowering.assignments(targets, f"{self._letter}t")


def _without_tables(formula: Expr, name: Rewrite) -> Expr:
    """An operator that has `room` fills so many floats of the binding, and gives the pointer to them."""

    @functools.cache
    def visit(part: Expr) -> Expr:
        part = rebuilt(part, [visit(inner) for inner in part.args])
        return name(part) if hasattr(part, "room") else part

    return visit(formula)


def _filled(table: Expr, pointer: Name, lowering: Lowering) -> Body:
    *shared, last = lowering.assignments([(pointer, table)], f"{pointer.text}_")
    assert isinstance(last, code.Assign) and isinstance(last.value, code.Invocation)
    return *shared, code.Effect(code.call(last.value.function, pointer, *last.value.operands))


def recipe(operation: Derived, inputs: Sequence[Input], is_loop: bool, lowering: Lowering) -> Recipe:
    operands = [
        sp.Symbol(f"{'a' if one.stage is Stage.FIXED else 'x'}{k}", real=True) for k, one in enumerate(inputs)
    ]
    rule = rule_for(operation, operands, [one.stage for one in inputs])

    def symbols(stage: Stage, in_plates: bool | None = None) -> frozenset[Expr]:
        pairs = zip(operands, inputs, strict=True)
        return frozenset(v for v, one in pairs if one.stage is stage and in_plates in (None, one.is_plate))

    results = {"value": rule.value, "term": rule.term, "sound": None if rule.sound == sp.true else rule.sound}
    groups = [
        [(name, formula) for name, formula in results.items() if formula is not None],
        [] if rule.valid == sp.true else [("valid", rule.valid)],
        _changes(rule, operands, inputs),
    ]

    def rewrite_all(rewrite: Rewrite) -> None:
        groups[:] = [[(name, rewrite(bare(sp.S(formula)))) for name, formula in group] for group in groups]

    constants, tables, bound, before = map(_Hoisted, ["c", "cumulated", "h", "k"])
    fixed, along = symbols(Stage.FIXED), symbols(Stage.FIXED, in_plates=True)
    if isinstance(operation, Arithmetic):
        # Nothing here is known earlier but the operands, and x / c is not to become x * (1 / c).
        names = {operand: constants.name(operand) for operand in operands if operand in fixed}
        rewrite_all(lambda formula: formula.xreplace(names))
    else:
        rewrite_all(functools.partial(_without_tables, name=tables.name))
        prepared = hoisting(fixed | {TABLE}, lambda part: part if part == TABLE else constants.name(part))
        rewrite_all(prepared)
        tables.parts = {part.func(*map(prepared, part.args)): name for part, name in tables.parts.items()}
        known = frozenset(
            {TABLE, *(c for part, c in constants.parts.items() if not free_symbols(part) & along)}
        )
        if hypers := symbols(Stage.BINDING, in_plates=False) | set(tables.parts.values()):
            rewrite_all(bound.of(known | hypers, hypers))
        if is_loop and (parents := symbols(Stage.ROW, in_plates=False)):
            rewrite_all(before.of(known | hypers | parents | set(bound.parts.values()), parents))

    values, checks, reverse = (
        lowering.assignments([(Name(name), formula) for name, formula in group], prefix)
        for group, prefix in zip(groups, "tsr", strict=True)
    )
    words = dict(zip(operands, _operand_names(operation, inputs), strict=True))
    plain = {
        Name(symbol.name): Name(words[part]) for part, symbol in constants.parts.items() if part in words
    }
    prepare = lowering.function_body([v for v in operands if v in fixed], sp.Tuple(*constants.parts))
    is_array = tuple(bool(free_symbols(part) & along) for part in constants.parts)
    early = before.assignments(lowering)
    places = list(itertools.accumulate((part.room for part in tables.parts), initial=len(bound.parts)))
    filling = [one for part, name in tables.parts.items() for one in _filled(part, Name(name.name), lowering)]
    return Recipe(
        layout=Layout(is_array, places[-1], lowering.cost((*early, *values, *checks, *reverse))),
        constants=tuple(plain.get(Name(c.name), Name(c.name)) for c in constants.parts.values()),
        prepare=code.substituted(prepare, {Name(v.name): Name(word) for v, word in words.items()}),
        bound=tuple(Name(symbol.name) for symbol in bound.parts.values()),
        tables=tuple(zip((Name(name.name) for name in tables.parts.values()), places, strict=False)),
        bind=code.substituted((*filling, *bound.assignments(lowering)), plain),
        before=code.substituted(early, plain),
        forward=code.substituted((*values, *checks), plain),
        reverse=code.substituted(reverse, plain),
    )
