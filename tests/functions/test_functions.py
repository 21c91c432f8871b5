"""What the record of every operation owes: its rules agree with its values, and those with mpmath's."""

import mpmath as mp
import numpy as np
import pytest
import sympy as sp
from scipy import special, stats

import priorjit as pj
from priorjit.derive import functions as fn
from priorjit.derive.expressions import applied, number
from priorjit.derive.inverse_steps import inverse_of
from priorjit.functions.catalogue import FUNCTIONS
from priorjit.functions.function import Function

ENDS = [-7.5, -3, -2, -1, -0.6, 0, 0.3, 1, 1.4, 2, 3, 4, 5.5, 7]


def cases(function):
    """Intervals for the operands, some of a single number, and points inside them."""
    rng = np.random.default_rng(list(function.name.encode()))
    ends = [end for end in ENDS if end > 0 or function.name not in ("portion", "leftover")]
    for _ in range(60):
        starts = rng.integers(len(ends), size=function.arity)
        stops = np.minimum(starts + rng.choice([0, 1, 1, 2, 6], function.arity), len(ends) - 1)
        intervals = [(float(ends[a]), float(ends[b])) for a, b in zip(starts, stops, strict=True)]
        points = [rng.uniform(*interval, 5) for interval in intervals]
        with np.errstate(all="ignore"):
            yield intervals, points, np.asarray(function.value(*points), float)


def in_mpmath(symbols, formula):
    return sp.lambdify(symbols, fn.spelled_out(formula), "mpmath")


@pytest.mark.parametrize("name", FUNCTIONS)
def test_values_keep_to_the_form_and_the_interval(name):
    function, symbols = FUNCTIONS[name], sp.symbols(f"x:{FUNCTIONS[name].arity}", real=True)
    exact, compared = in_mpmath(symbols, number(applied(name, *symbols))), 0
    for intervals, points, values in cases(function):
        (low, high), finite = function.interval(*intervals), np.isfinite(values)
        assert ((values >= low) & (values <= high))[finite].all(), intervals
        if function.is_defined(*intervals) and (name, intervals) != ("lgamma", [(0, 0)]):
            assert not np.isnan(values).any(), intervals
        if finite[0]:
            compared += 1
            assert values[0] == pytest.approx(float(exact(*(mp.mpf(p[0]) for p in points))), rel=1e-12)
    assert compared >= 5


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_branch_undoes_the_operation(name):
    function, inverses = FUNCTIONS[name], {}
    y, offset, sign, *others = symbols = sp.symbols(f"x:{function.arity + 2}", real=True)
    for intervals, points, values in cases(function):
        for position in range(function.arity):
            branch, rest = function.branch(position, *intervals), [p[0] for p in points]
            wanted = rest.pop(position)
            is_constant = any(value in (0, 1) for value in rest) or np.ptp(intervals[position]) == 0
            if branch is not None and not is_constant:
                key = position, branch.kind
                if key not in inverses:
                    inverses[key] = in_mpmath(symbols, inverse_of(name, *key, y, offset, sign, others))
                with mp.workdps(50):
                    found = inverses[key](*map(mp.mpf, (values[0], branch.offset, branch.sign, *rest)))
                # Where a function is nearly flat its value has lost digits.
                again = function.value(*rest[:position], float(found), *rest[position:])
                assert found == pytest.approx(wanted, rel=1e-6) or (
                    name in ("erf", "erfc", "ndtr") and again == values[0]
                )


def test_an_incomplete_record_is_refused():
    with pytest.raises(TypeError, match="interval"):
        Function(name="cbrt", arity=1, value=np.cbrt, form=lambda m, x: m.cbrt(x), branch=lambda *_: None)


def test_link_functions_keep_their_tails():
    links = {
        "expit": lambda z: 1 / (1 + mp.exp(-z)),
        "softplus": lambda z: mp.log1p(mp.exp(z)),
        "ndtr": mp.ncdf,
    }
    for name, link in links.items():
        prior = pj.compile(f"x = {name}(N(0, 10))")
        z = np.array([-36.0, -3, 1e-9, 0.7, 3])
        x = np.array([[float(link(mp.mpf(v)))] for v in z])
        slopes = np.array([float(mp.diff(link, mp.mpf(v), h=1e-9)) for v in z])
        assert prior.from_normal(z[:, None] / 10) == pytest.approx(x, rel=1e-12, abs=0)
        assert prior.logpdf(x) == pytest.approx(stats.norm(0, 10).logpdf(z) - np.log(slopes), rel=1e-10)
    prior = pj.compile(
        "p = U(0, 1)\na = logit(p)\nb = ndtri(p)\nc = expit(2000 * p - 1000)\nd = clip(p, 0.3, 0.6)"
    )
    p = np.array([0, 1e-200, 0.1, 0.5 + 1e-12, 1 - 1e-15, 1])
    expected = np.c_[p, special.logit(p), special.ndtri(p), special.expit(2000 * p - 1000), p.clip(0.3, 0.6)]
    assert prior.transform(p[:, None]) == pytest.approx(expected, rel=1e-12, abs=0)
    assert prior.jacobian([0.1])[:, 0] == pytest.approx(
        [1, 1 / 0.09, 1 / stats.norm.pdf(special.ndtri(0.1)), 0, 0]
    )
