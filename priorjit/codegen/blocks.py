"""The loop body for one shape of step, forward and in reverse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from priorjit.codegen.jobs import Job
from priorjit.codegen.lowering import Helpers, bare, hoisting
from priorjit.derive import functions as fn
from priorjit.derive.functions import Expr
from priorjit.derive.operators import TABLE
from priorjit.derive.rules import VALUE, Rule, rule_for
from priorjit.derive.trees import derivative, free_symbols

_ADJOINT = sp.Symbol("adjoint", real=True)
_COSTS = {"solve_tail": 100, "search_tail": 30, "log_integral": 1000, "mean_under": 1000}
_COSTS |= {function.__name__: 30 for function in fn.LOG_TAILS}


class Block(NamedTuple):
    """A step's record in the table is its slot, the slots that it reads, and the numbers from `prepare`.

    In the lines, `{slots[k]}` stands for one of those slots and `{record[k]}` for a position in the table.
    """

    stride: int
    forward: list[str]
    reverse: list[str]
    prepare: list[str]
    cost: int  # roughly, against a plain step

    def lines(self, backward: bool, slots: Sequence[Any], record: Sequence[Any]) -> list[str]:
        return [
            line.format(slots=slots, record=record) for line in (self.reverse if backward else self.forward)
        ]


_DOT = Block(
    stride=4,
    forward=[
        "start = advanced(values, {slots[1]})",
        "values[{slots[0]}] = dot(start, table, table[{record[2]}], table[{record[3]}])",
    ],
    reverse=[
        "start, adjoint = advanced(adjoints, {slots[1]}), adjoints[{slots[0]}]",
        "dot_transposed(start, table, table[{record[2]}], table[{record[3]}], adjoint)",
    ],
    prepare=["return operands"],
    cost=1,
)


def _reverse_targets(rule: Rule, reads: list[Expr]) -> list[tuple[str, Expr]]:
    targets = []
    for position, read in enumerate(reads):
        change = derivative(rule.term, read) if rule.term is not None else sp.S.Zero
        if rule.value is not None:
            slope = rule.slope(read) if rule.slope else derivative(rule.value, read)
            change += _ADJOINT * slope if not free_symbols(slope) else fn.times(_ADJOINT, slope)
        if change != 0:
            targets.append((f"adjoints[{{slots[{position + 1}]}}] +", change))
    return targets


def block(shape: Any, job: Job, helpers: Helpers) -> Block:
    if shape[0] == "dot":
        return _DOT
    varies = shape[2]
    operands = [sp.Symbol(f"{'x' if v else 'a'}{k}", real=True) for k, v in enumerate(varies)]
    reads = [operand for operand, v in zip(operands, varies, strict=True) if v]
    given = [operand for operand in operands if operand not in reads]
    rule = rule_for(shape, operands)

    numbers: dict[Expr, Expr] = {}

    def number(part: Expr) -> Expr:
        return part if part == TABLE else numbers.setdefault(part, sp.Symbol(f"c{len(numbers)}", real=True))

    if shape[0] in ("value", "column", "check"):
        # Nothing here is constant but the operands, and x / c is not to become x * (1 / c).
        def rewrite(expr: Expr) -> Expr:
            return expr.xreplace({operand: number(operand) for operand in given})
    else:
        rewrite = hoisting(frozenset([*given, TABLE]), number)  # type: ignore[assignment]

    def lines(*groups: list[tuple[str, Expr]]) -> list[str]:
        groups = tuple([(name, rewrite(bare(sp.S(value)))) for name, value in group] for group in groups)
        used = frozenset().union(*(free_symbols(value) for group in groups for _, value in group))
        loads = [f"{read} = values[{{slots[{k}]}}]" for k, read in enumerate(reads, 1) if read in used]
        loads += [
            f"{c} = constant(table, {{record[{k}]}})"
            for k, c in enumerate(numbers.values(), 1 + len(reads))
            if c in used
        ]
        if _ADJOINT in used:
            loads += ["adjoint = adjoints[{slots[0]}]"] + ["value = values[{slots[0]}]"] * (VALUE in used)
        return loads + [
            line for group, prefix in zip(groups, "st", strict=False) for line in helpers.lines(group, prefix)
        ]

    results = [("value", rule.value)] * (rule.value is not None) + [("total +", rule.term)] * (
        rule.term is not None
    )
    checked = rule.valid != sp.true
    forward = lines(results, [("valid", rule.valid)] * checked)
    forward += ["values[{slots[0]}] = value"] * (rule.value is not None)
    forward += ["fault = where(valid, fault, minimum(fault, {record[0]}))"] * checked
    reverse = lines(_reverse_targets(rule, reads)) if job.has_reverse else []
    cost = max(
        (cost for name, cost in _COSTS.items() for line in forward + reverse if name in line), default=1
    )
    return Block(
        1 + len(reads) + len(numbers), forward, reverse, helpers.body(given, sp.Tuple(*numbers)), cost
    )
