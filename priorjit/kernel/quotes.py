"""The fixed parts of a kernel, written in Python's syntax and read into its statements.

Only the generator's own literals come here. Whatever varies is passed as an expression, by keyword.
"""

from __future__ import annotations

import ast
import functools
import textwrap

from priorjit.kernel import code
from priorjit.kernel.code import Body, Expression, Name, Number, Operation, Statement

_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "//", ast.Mod: "%"},
    **{ast.BitAnd: "&", ast.BitOr: "|", ast.And: "and", ast.Or: "or"},
    **{ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!="},
    **{ast.USub: "-", ast.Invert: "~", ast.Not: "not"},
}
Hole = Expression | int | float


def _expression(node: ast.expr) -> Expression:
    def of(operator: str, *operands: ast.expr) -> Operation:
        return Operation(operator, tuple(map(_expression, operands)))

    match node:
        case ast.Name():
            return Name(node.id)
        case ast.Constant(value=int() | float() as value):
            return Number(value)
        case ast.Constant(value=str() as text):
            return code.String(text)
        case ast.Slice(lower=ast.expr() as start, upper=ast.expr() as stop, step=None):
            return of(":", start, stop)
        case ast.Call(func=ast.Name(id=function), keywords=[]):
            return code.Invocation(function, tuple(map(_expression, node.args)))
        case ast.BinOp():
            return of(_OPERATORS[type(node.op)], node.left, node.right)
        case ast.BoolOp():
            return of(_OPERATORS[type(node.op)], *node.values)
        case ast.UnaryOp():
            return of(_OPERATORS[type(node.op)], node.operand)
        case ast.Compare(ops=[operator]):
            return of(_OPERATORS[type(operator)], node.left, *node.comparators)
        case ast.Subscript():
            return of("[]", node.value, node.slice)
        case ast.Tuple():
            return of(",", *node.elts)
        case ast.Attribute():
            return of(f".{node.attr}", node.value)
    raise SyntaxError(f"a kernel cannot hold `{ast.unparse(node)}`")


def _statement(node: ast.stmt) -> Statement:
    match node:
        case ast.Assign(targets=[target]):
            return code.Assign(_expression(target), _expression(node.value))
        case ast.AugAssign():
            return code.Assign(_expression(node.target), _expression(node.value), _OPERATORS[type(node.op)])
        case ast.Expr():
            return code.Effect(_expression(node.value))
        case ast.Return(value=ast.expr() as value):
            return code.Return(_expression(value))
        case ast.If():
            return code.If(_expression(node.test), _body(node.body), _body(node.orelse))
        case ast.For():
            return code.For(_expression(node.target), _expression(node.iter), _body(node.body))
        case ast.While():
            return code.While(_expression(node.test), _body(node.body))
    raise SyntaxError(f"a kernel cannot hold `{ast.unparse(node)}`")


def _body(nodes: list[ast.stmt]) -> Body:
    return tuple(map(_statement, nodes))


@functools.cache
def _parsed(template: str) -> Body:
    return _body(ast.parse(textwrap.dedent(template)).body)


def quoted(template: str, /, **holes: Hole) -> Body:
    """The template's statements, with each keyword's value in the place of that name."""
    values = {Name(name): Number(v) if isinstance(v, int | float) else v for name, v in holes.items()}
    return code.substituted(_parsed(template), values)


def formula(template: str, /, **holes: Hole) -> Expression:
    """The same for one expression."""
    (statement,) = quoted(template, **holes)
    assert isinstance(statement, code.Effect)
    return statement.value
