"""The Kernel stage by itself: nothing here is compiled to machine code."""

import math

import numpy as np
import pytest
import sympy as sp

import priorjit as pj
from priorjit.codegen.source import source
from priorjit.kernel import code
from priorjit.kernel.lowering import Lowering, UnsupportedFunctionError
from priorjit.kernel.module import module_of
from priorjit.kernel.quotes import quoted

x, y = sp.symbols("x y", real=True)


def structure(text, job="transform", **data):
    return pj.compile(text, data).compiled.executable(job).schedule.structure


def calls(body):
    return {part.function for part in code.parts_in(body) if isinstance(part, code.Invocation)}


def loops_along_plates(function):
    loops = (one for one in code.statements_in(function.body) if isinstance(one, code.For))
    return [loop for loop in loops if "plate_step" in calls([code.Effect(loop.value)])]


@pytest.mark.parametrize(
    "formula",
    [
        -x * y / (x + y) ** 2 - 3 * sp.exp(-x * y) - 2,
        x ** sp.Rational(-5, 2) + y**7 - sp.pi * sp.sqrt(2) / x,
        sp.Piecewise((x, (x < y) & (y > 0)), (-y, True)) + sp.Max(x, y, 1) - sp.log(2) * sp.Min(x, y),
    ],
)
def test_lowering_keeps_a_formula(formula):
    function, namespace = code.Definition("f", ("operands",), Lowering().function_body([x, y], formula)), {}
    exec(source(code.Module("", (function,))), namespace)
    for point in (0.3, 1.7), (2.5, -0.4):
        assert namespace["f"](np.array(point)) == pytest.approx(
            float(formula.subs(zip((x, y), point, strict=True)))
        )


def test_a_function_that_kernels_lack_is_named():
    with pytest.raises(UnsupportedFunctionError, match="zeta"):
        Lowering().function_body([x], sp.zeta(x))


def test_pruning_keeps_what_is_read():
    body = quoted("a = 1\nb = a\nc = 2\nc += b\nd = 3\nd += c\nout[0] = c")
    assert code.pruned(body, lambda name: True) == quoted("a = 1\nb = a\nc = 2\nc += b\nout[0] = c")


def test_a_structure_holds_no_name_number_or_length():
    one = structure("s = HalfNormal(2)\ny[i] = w[i] + s * N(0, 1) for i in range(3)", w=[1, 2, 4])
    other = structure("t = HalfNormal(9)\nb[k] = v[k] + t * N(3, 2) for k in range(500)", v=np.arange(500))
    assert one == other


def test_a_plate_and_its_reverse_are_one_loop_with_its_invariants_outside():
    text = "s = U(1, 2)\ny = N(0, s, size=20)\nz = y + N(0, s, size=20)"
    (loop,) = loops_along_plates(module_of(structure(text, "grad_logpdf")).functions[0])
    assert "log" not in calls(loop.body)


def test_each_part_is_computed_at_its_own_stage():
    text = "shape = Hyper(2, low=0)\nx = Gamma(shape, scale=1)\ny = Weibull(1.5, x)"
    functions = {function.name: function for function in module_of(structure(text, "logpdf")).functions}
    assert "log_gamma" in calls(functions["binding"].body) - calls(functions["run"].body)
    table = pj.compile(text).compiled.executable("logpdf").table
    assert np.isclose(table, math.log(1.5)).any()
