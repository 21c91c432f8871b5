"""A declaration in Python means what its text means, whichever library's functions it is written with."""

import copy
import math
import pickle
import subprocess
import sys

import numpy as np
import pandas
import pytest
import scipy.special
import sympy
from scipy import special

import priorjit as pj
from priorjit.language.python.statements import converted


def derived(make, u=(0.3, 0.8)):
    """The value of make(a, b) for a = 0.6 and b = 1.6."""
    a, b = pj.U(0, 2), pj.U(0, 2)
    return pj.compile({"a": a, "b": b, "y": make(a, b)}).transform(u)[2:]


@pytest.mark.parametrize("exp", [pj.exp, np.exp, sympy.exp])
def test_an_offset_stays_inside_the_exponential(exp):
    t = pj.U(59000, 59010)
    assert pj.compile({"t": t, "y": exp(-(59020.0 - t) / 50.0)}).transform([0.5])[1] == pytest.approx(
        np.exp(-0.3)
    )
    edge = pj.FromPdf(lambda v: 1 / (1 + exp((v - 50) / 0.05)), low=0, high=100)
    assert pj.compile({"m": edge}).transform([0.9])[0] == pytest.approx(45)


def test_what_sympy_evaluated_first_is_restored_or_refused():
    x = sympy.Symbol("x")
    edge = 1 / (1 + sympy.exp((x - 50) / 0.05))
    prior = pj.compile({"m": pj.FromPdf(lambda v: edge.subs(x, v), low=0, high=100)})
    assert prior.transform([0.9])[0] == pytest.approx(45)
    with pytest.raises(pj.PriorError, match="no float can hold"):
        pj.compile({"y": ((1e-30 * x) ** 20).subs(x, pj.U(0, 1e30))})
    # It would take every other expression for a constant.
    for calculus in (sympy.diff, sympy.integrate, lambda f, v: sympy.exp(f).subs(v, 0)):
        with pytest.raises(ValueError):
            pj.FromPdf(lambda v: calculus(v**2, v), 0, 1)  # noqa: B023


def test_a_condition_is_a_number():
    a, b = pj.Bernoulli(0.5), pj.Bernoulli(0.5)
    conditions = [
        a == b,
        a + b == 2,
        a > 0,
        a != b,
        (a > 0) & ~(b > 0),
        (a > 0) == (b > 0),
        (a < 1) | (b < 1),
    ]
    prior = pj.compile({"a": a, "b": b, "c": [5 * condition for condition in conditions]})
    assert prior.transform([0.9, 0.9])[2:].tolist() == [5, 5, 5, 0, 0, 5, 0]


@pytest.mark.parametrize(
    "misuse",
    [
        lambda k: 5 if k else 0,
        lambda k: k == 1 and k > 0,
        lambda k: 0 < k < 2,
        lambda k: max(k, 0.5),
        lambda k: k in (0, 1),
        lambda k: math.exp(k),
        lambda k: [3, 4][k],
        lambda k: np.array([k, k]) == 1,
        lambda k: np.sort([k, 0.5]),
        lambda k: np.spacing(k),
        lambda k: bool((k > 0) == True),  # noqa: E712
        lambda k: (k > 0) in (True, False),
        lambda k: 5 if sympy.exp(k) == 1 else 0,
        lambda k: 5 if sympy.sqrt(k) != 1 else 0,
        lambda k: 5 if sympy.Eq(k, 1) else 0,
    ],
)
def test_python_cannot_decide_on_a_draw(misuse):
    with pytest.raises(TypeError):
        misuse(pj.Bernoulli(0.5))


def test_equality_through_sympy_is_a_condition():
    k, j, (x, y) = pj.Bernoulli(0.5), pj.Bernoulli(0.5), sympy.symbols("x y")
    ones_at_zero = [
        *[sympy.exp(k), sympy.sqrt(1 - k), sympy.Max(k, 0) + 1, sympy.Add(k, 1), sympy.Pow(2, k)],
        *[sympy.Piecewise((1, k < 1), (2, True)), sympy.Lt(k, 1), sympy.Not(sympy.Eq(k, 1))],
        *[(x + 1).subs(x, k), (x + y).subs(x, k).subs({y: j}), (x + 1).xreplace({x: k})],
        sympy.Lambda(x, x + 1)(k),
    ]
    equal = [value == one for value in ones_at_zero for one in (1, sympy.cos(j - 1))]
    equal += [sympy.Integer(0) == k, sympy.Float(0) == k, sympy.pi == k + np.pi, (k < 1) == True]  # noqa: E712
    unequal = [value != 1 for value in ones_at_zero]
    prior = pj.compile({"k": k, "j": j, "y": [5 * c for c in equal] + [5 - 5 * c for c in unequal]})
    assert set(prior.transform([0.1, 0.9])[2:]) == {5} and set(prior.transform([0.9, 0.9])[2:]) == {0}


def test_whole_division_is_exact():
    k = pj.DiscreteUniform(49, 50)
    forms = [k // 49, np.floor(k / 49), sympy.floor(sympy.Abs(k) / 49), 1 + k % 49]
    assert pj.compile({"k": k, "a": forms}).transform([0.1]).tolist() == [49, 1, 1, 1, 1]


def test_arguments_are_read_at_the_call():
    peaks = {f"x{mu}": pj.FromPdf(lambda v: pj.exp(-((v - mu) ** 2)), -10, 40) for mu in (0, 10, 20)}  # noqa: B023
    assert pj.compile(peaks).transform([0.5] * 3) == pytest.approx([0, 10, 20], abs=1e-8)
    mean, parts = np.zeros(2), [pj.N(0, 1)]
    declared = {"a": pj.N(mean, 1), "b": pj.N(0, 1) + mean, "c": pj.Mixture(parts)}
    mean += 100
    parts.append(50)
    assert pj.compile(declared).transform([0.5] * 4) == pytest.approx([0] * 5, abs=1e-9)


def test_a_named_draw_is_a_value_and_an_unnamed_one_a_distribution():
    n, base = pj.N(0, 1), pj.N(0, 1)
    prior = pj.compile({"n": n, "m": pj.Mixture([n, pj.N(10, 1)])})
    assert prior.transform([0.3, 0.1]) == pytest.approx([special.ndtri(0.3)] * 2)
    prior = pj.compile({"a": pj.Truncated(base, low=0), "b": pj.Truncated(base, high=0)})
    assert prior.transform([0.5, 0.5]) == pytest.approx(special.ndtri([0.75, 0.25]))
    with pytest.raises(pj.PriorError, match="a call of a distribution"):
        pj.compile({"n": n, "t": pj.Truncated(n, low=0)})


def test_a_recurrence_is_as_long_as_it_was_written():
    w = pj.N(0, 1)
    for _ in range(3000):
        w = pj.where(w > 0, 0.5 * w, -0.3 * w) + pj.N(0, 1)
    assert len(converted({"w": w}, (), (), {}, {})[0]) == 6 * 3000 + 2
    assert len(repr(w)) < 300

    def doubling(v):
        for _ in range(40):
            v = v * v
        return v

    with pytest.raises(pj.PriorError, match="limited"):
        pj.compile({"x": pj.FromPdf(doubling, 0, 1)})


def test_numpy_gives_what_it_gives_on_numbers():
    def forms(a, b, pair):
        matrix = np.array([[1.0, 2.0], [3.0, 5.0]])
        return [
            *[np.sin(a), np.arctan2(a, b), np.maximum(a, b), np.square(b), np.radians(b), special.erf(a)],
            *[np.where(a > b, 1, a), np.clip(b, 0, 1), np.logaddexp(a, 900 * b), np.float64(2) ** a],
            *[*np.exp(np.array([a, b])), *(matrix @ pair), *np.where(pair > 1, pair, 0), *np.cumsum(pair)],
            *[
                np.sum(pair),
                np.mean(pair),
                pair.max(),
                np.dot(pair, pair),
                np.linalg.norm(pair),
                *np.diff(pair),
            ],
            *[np.nan_to_num(np.sqrt(a - b)), *np.nan_to_num(np.log(pair - 1), nan=7)],
            *np.nan_to_num(np.exp(900 * pair) * (1 - pair), neginf=-3),
            *[*(matrix * a).sum(axis=0), *np.sign(np.concatenate([pair, [2]]) - 1), *np.outer(pair, pair)[0]],
        ]

    with np.errstate(all="ignore"):
        expected = forms(0.6, 1.6, np.array([0.6, 1.6]))
    assert derived(lambda a, b: forms(a, b, pj.abs([a, b]))) == pytest.approx(np.delete(expected, -3))


def test_a_draw_picks_from_a_list():
    k, x = pj.DiscreteUniform(0, 1), pj.U(0, [2, 4])
    prior = pj.compile({"k": k, "x": x, "a": np.choose(k, [5, 7]), "b": x[k]})
    assert prior.transform([0.9, 0.5, 0.5]).tolist() == [1, 1, 2, 7, 2]


def test_sympy_gives_what_it_gives_on_numbers():
    def forms(a, b):
        return [
            sympy.Piecewise((a, a > b), (2 * b, (a < b) & (b > 1)), (0, True)),
            sympy.Piecewise((a, sympy.Eq(a + b, 1)), (b, sympy.Or(a > 1, sympy.Not(b > 2))), (0, True)),
            sympy.Piecewise((a, sympy.sin(a) < b), (b, True)),
            sympy.Max(a, b, 1) - sympy.Min(a, 1) / sympy.sqrt(b),
            sympy.pi * a + sympy.Rational(1, 3) * sympy.log(b, 10) / sympy.cosh(a) ** 2,
            sympy.atan2(a, b) + sympy.loggamma(b) * sympy.ceiling(a) + sympy.Mod(b, a),
            (a * sympy.Matrix([[1, 2], [3, 4]]) * sympy.Matrix([a, b]) * b)[1],
            sympy.Matrix([a])[0] + sympy.Add(a, b, 1),
        ]

    assert derived(forms) == pytest.approx([float(value) for value in forms(0.6, 1.6)])
    a, b = pj.Bernoulli(0.5), pj.Bernoulli(0.5)
    prior = pj.compile({"a": a, "b": b}, require=[sympy.Eq(a + b, 1), sympy.And(a >= b, b < 1) & (a < 2)])
    assert prior.allowed([[0, 0], [0, 1], [1, 0], [1, 1]]).tolist() == [False, False, True, False]


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_declaration_can_be_copied(duplicate):
    x = pj.U(0, [2, 4])
    declared = {"x": x, "y": pj.where(x[0] > 0.5, sympy.exp(x[1]), 0)}
    assert pj.compile(duplicate(declared)).transform([0.5, 0.5]) == pytest.approx([1, 2, np.exp(2)])


def test_sympy_is_imported_only_by_its_users():
    script = """if True:
        import sys, numpy as np, priorjit as pj
        from priorjit.language.python.statements import converted
        a = pj.N(0, 1)
        condition = a > 0
        converted({"a": a, "b": pj.FromPdf(lambda v: np.exp(-v) * condition, 0, 1)}, [a == 1], (), {}, {})
        assert "sympy" not in sys.modules
        import sympy
        assert not isinstance(sympy.exp(a) == 1, bool)
        sympy.Piecewise((a, condition), (0, True))
    """
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_empirical_draw_keeps_its_names_when_others_use_it():
    pair = pj.Empirical(np.random.default_rng(0).normal([0, 10], 1, (200, 2)))
    prior = pj.compile({"sum": pair[0] + pair[1], ("x", "y"): pair, "again": pair})
    total, x, y, *again = prior.transform([0.5, 0.5])
    assert prior.free == ("x", "y") and (total, again) == (x + y, [x, y]) and y == pytest.approx(10, abs=0.3)


def test_a_table_is_matched_by_name_as_in_text():
    frame = pandas.DataFrame(
        np.random.default_rng(0).normal([0, 10, 20], 1, (200, 3)), columns=["y", "z", "x"]
    )
    prior = pj.compile({("x", "y"): pj.Empirical(frame), "z": pj.Truncated(pj.Empirical(frame), low=0)})
    assert prior.transform([0.5] * 3) == pytest.approx([20, 0, 10], abs=0.3)


@pytest.mark.parametrize("parts", [lambda: [5 + pj.N(0, 1), pj.N(0, 1)], lambda: pj.N([0, 5], 1)])
def test_an_unnamed_draw_is_no_point_mass(parts):
    with pytest.raises(pj.PriorError, match="holds a new draw"):
        pj.compile({"m": pj.Mixture(parts())})


def test_a_grid_between_draws():
    a, b = pj.U(0, 2), pj.U(4, 6)
    prior = pj.compile({"a": a, "b": b, "grid": np.linspace(a, b, 3), "p": scipy.special.expit(a - 1)})
    assert prior.transform([0.5, 0.5]).tolist() == [1, 5, 1, 3, 5, 0.5]


def test_a_copy_of_a_draw_is_that_draw():
    a = pj.N(0, 1)
    assert pj.compile({"a": a, "b": copy.copy(a) + copy.deepcopy([a])[0]}).ndim == 1


def assigned(x):
    y = x.reshape(2, 3) * 1
    row, column = y[1], y.T[0]
    y[0][1] = 7
    y[:, 2] += x[:2]
    row *= 2
    return np.concatenate([y.ravel(), column])


ARRAY_FORMS = [
    assigned,
    lambda x: x[::-2] + x[-3:] + x[[0, -1, 2]] + x[np.arange(6) > 2] + x[-1],
    lambda x: x.reshape(2, 3).T @ np.array([1.0, 2]) + x.reshape(2, 3).max(axis=0) + x.reshape(3, 2)[..., 0],
    lambda x: x[:, None] * x[None, :2] + np.std(x) + (x > 0.8).any(),
    lambda x: np.cumsum(x.reshape(2, 3), axis=1).ravel() + np.interp(x, [0, 0.5, 1], [0, 2, 3]),
    lambda x: np.stack([np.diff(x, 2), np.linspace(x[0], x[1], 4, endpoint=False)]),
]


def test_an_array_of_draws_acts_as_one_of_numbers():
    u, x = np.array([0.1, 0.9, 0.3, 0.7, 0.45, 0.6]), pj.U(0, 1, size=6)
    prior = pj.compile({"x": x, **{f"y{k}": x[0] + form(x) for k, form in enumerate(ARRAY_FORMS)}})
    expected = np.concatenate([u, *(np.ravel(u[0] + form(u)) for form in ARRAY_FORMS)])
    assert prior.transform(u) == pytest.approx(expected)


def test_a_long_array_is_a_few_statements():
    scale, z = pj.Hyper(1, low=0), pj.N(0, 1, size=10**6)
    statements, _, _ = converted({"s": scale, "z": z, "y": np.cumsum(scale * z)[::1000] @ np.ones(1000)})
    assert len(statements) < 12
