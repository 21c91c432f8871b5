"""The loop body for one shape of step, forward and in reverse."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import sympy as sp

from priorjit.codegen.jobs import Job
from priorjit.codegen.lowering import Helpers, hoisting
from priorjit.derive import functions as fn
from priorjit.derive.derivatives import derivative, pulled_back
from priorjit.derive.functions import Expr
from priorjit.derive.operators import TABLE, bare, log_integral, log_sum_over
from priorjit.derive.rule import VALUE, Rule
from priorjit.derive.rules import rule_for
from priorjit.derive.trees import free_symbols, parts_of_kind

_ADJOINT = sp.Symbol("adjoint", real=True)
_COSTS = {"solve_tail": 100, "search_tail": 30, "log_integral": 1000, "mean_under": 1000, "sum_over": 1000}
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
    may_fail: bool = False  # to give a density, at a point that may have one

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
# A derived column as the caller gave it, or NaN if the rows hold only the free columns.
_GIVEN = Block(
    stride=3,
    forward=[
        "values[{slots[0]}] = zero + nan",
        "if width > table[{record[2]}]:",
        "    start = advanced(pointer(given), row * width + int(table[{record[1]}]))",
        "    values[{slots[0]}] = load_column(zero, start, width, rows - row)",
    ],
    reverse=[],
    prepare=["return operands"],
    cost=1,
)


def _reverse_targets(rule: Rule, reads: list[Expr]) -> list[tuple[str, Expr]]:
    targets = []
    for position, read in enumerate(reads):
        change = derivative(rule.term, read) if rule.term is not None else sp.S.Zero
        if rule.slope:
            change += fn.chain(_ADJOINT, rule.slope(read))
        elif rule.value is not None:
            change += pulled_back(rule.value, read, _ADJOINT)
        if change != 0:
            targets.append((f"adjoints[{{slots[{position + 1}]}}] +", change))
    return targets


def block(shape: Any, job: Job, helpers: Helpers) -> Block:
    if shape[0] in ("dot", "given"):
        return _DOT if shape[0] == "dot" else _GIVEN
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
    checked, may_fail = rule.valid != sp.true, rule.sound != sp.true
    results += [("sound", rule.sound)] * may_fail
    forward = lines(results, [("valid", rule.valid)] * checked)
    forward += ["values[{slots[0]}] = value"] * (rule.value is not None)
    forward += ["fault = where(valid, fault, minimum(fault, {record[0]}))"] * checked
    forward += ["failure = where(sound, failure, {record[0]})"] * may_fail
    reverse = lines(_reverse_targets(rule, reads)) if job.has_reverse else []
    # A solver multiplies the cost of what it solves for.
    text = "\n".join(forward + reverse)
    cost = max((cost for name, cost in _COSTS.items() if name in text), default=1)
    if "solve_tail" in text and parts_of_kind(bare(sp.S(rule.value or 0)), log_integral | log_sum_over):
        cost = 10_000
    prepare = helpers.body(given, sp.Tuple(*numbers))
    return Block(1 + len(reads) + len(numbers), forward, reverse, prepare, cost, may_fail)
