"""Any text gives a prior or a PriorError, and a well-formed one agrees with mpmath.

PRIORJIT_TEST_DRAWS scales the number of cases, and PRIORJIT_TEST_SEED picks others.
"""

import contextlib
import os
import random
import re

import mpmath as mp
import numpy as np
import pytest

import priorjit as pj
from priorjit.model.expressions import PYTHON_NAMES

SCALE, SEED = int(os.environ.get("PRIORJIT_TEST_DRAWS", 4)), int(os.environ.get("PRIORJIT_TEST_SEED", 0))
VALID = [
    "a = U(1, 2)\nb = a + N(0, 0.1) {label='b'}\nrequire b > a and a < 2",
    "w[0] = N(0, 1)\nw[i] = w[i-1] + N(data[i], 1) for i in range(1, 3)\ns = sum(w) / len(w)",
    "x, y = MultivariateNormal([0, 1], [[1, 0.5], [0.5, 1]])\nf = Dirichlet([1, exp(x)])",
    "s = U(0, 1)\nk = Categorical([s, 1 - s], values=[0, 1])\nm = data[k]",
    "s = U(0, 1)\nt = Truncated(Mixture([N(s, 1), 0]), low=-s)",
    "s = U(1, 2)\nr = LKJ(2, s)\nz = MultivariateNormal([0, 0], sd=[s, 1], corr=r)\no = Ordered(N(0, s), 2)",
    "s = U(1, 2)\nk = FromPdf(v -> 1 / (v + s), low=0, high=9, points=[1])\ne = Empirical(data, bins=2)",
    "t = Tabulated([0, 1], [1, 2])\np[i, j] = where(i > j, t, U(0, 6)) for i in range(2) for j in range(2)",
    "f(a, b=2) = a * b\ns = U(0, 1)\nr = N(0, 1, size=3)\ny = f(r[1:] @ data[:2])\nfactor y ~ N(s, 1)",
    "h = Hyper(1, low=0)\ns = FromQuantiles([0, 1], [0, h])\ny = quantile(N(interp(s, data, data), h), s)",
]
WORDS = [
    *PYTHON_NAMES,
    *"()[]{},=~+-*/^%<@:",
    *["->", "//", "==", "and", "or", "not", "for", "in", "require", "factor", "len", "pow"],
]  # noqa: SIM905
WORDS += [
    "0",
    "1",
    "-1",
    "2.5",
    "1e308",
    "1e-320",
    "inf",
    "-inf",
    "pi",
    "data",
    "[]",
    "[[1]]",
    "'a'",
    "\n",
    "s",
    "i",
    "v",
    "\0",
    "é",
]


def mutated(rng, text, words):
    tokens = re.findall(r"'[^']*'|[\w.]+|\n|->|\S", text)
    for _ in range(rng.randint(1, 3)):
        k = rng.randrange(len(tokens))
        alike = [word for word in words if word[0].isalnum() == tokens[k][0].isalnum()]
        tokens[k : k + 1] = rng.choices(
            [[], [rng.choice(words), tokens[k]], [rng.choice(alike)], [rng.choice(tokens)]], [1, 1, 5, 1]
        )[0]
    return " ".join(tokens)


def test_mutated_declarations():
    rng, compiled = random.Random(SEED), 0
    for _ in range(500 * SCALE):
        text = mutated(rng, rng.choice(VALID), WORDS)
        try:
            prior = pj.compile(text, data={"data": [1, 2, 4]})
        except pj.PriorError:
            continue
        except Exception as error:
            raise AssertionError(text) from error
        compiled += prior.ndim > 0
    assert compiled > 5 * SCALE


def test_mutated_bilby_files(tmp_path):
    rng, compiled = random.Random(SEED), 0
    text = """a = bilby.core.prior.Uniform(0, maximum=2 * np.pi, boundary='periodic', latex_label='$a$')
        mass_1 = PowerLaw(2, 1, 5)\nmass_2 = Gaussian(mu=3, sigma=1, unit=None)
        mass_ratio = Constraint(0.1, 1)\nd = 4.0"""
    words = [
        *WORDS,
        *re.findall(r"[\w.]+", text),
        "None",
        "True",
        "dict",
        ":",
        "np.inf",
        "Sine",
        "DeltaFunction",
        "Interped",
    ]
    for _ in range(200 * SCALE):
        (tmp_path / "a.prior").write_text(changed := mutated(rng, text, words))
        try:
            with contextlib.suppress(pj.PriorError):
                compiled += pj.load(tmp_path / "a.prior").ndim > 0
        except Exception as error:
            raise AssertionError(changed) from error
    assert compiled > SCALE


def normal_quantile(u):
    return mp.sqrt(2) * mp.erfinv(2 * u - 1)


# Each form, with its value from its operands a and b and, for a draw, its coordinate u.
OPERATIONS = {
    "({} + {})": lambda a, b: a + b,
    "({} - {})": lambda a, b: a - b,
    "({} * {})": lambda a, b: a * b,
    "({} / (2 + cos({})))": lambda a, b: a / (2 + mp.cos(b)),
    "(tanh({}) - atan({}))": lambda a, b: mp.tanh(a) - mp.atan(b),
    "log(1.5 + abs({}) + {}^2)": lambda a, b: mp.log(1.5 + abs(a) + b**2),
    "max({}, -{})": lambda a, b: max(a, -b),
    "where({0} < 0.25, {1}, sin({0}))": lambda a, b: b if a < 0.25 else mp.sin(a),
}
DRAWS = {
    "N({0}, 1.5)": lambda a, b, u: a + 1.5 * normal_quantile(u),
    "N({}, exp(tanh({})))": lambda a, b, u: a + mp.exp(mp.tanh(b)) * normal_quantile(u),
    "U({0}, {0} + 1 + {1}^2)": lambda a, b, u: a + (1 + b**2) * u,
    "({} + (2 + sin({})) * Logistic(0, 1))": lambda a, b, u: a + (2 + mp.sin(b)) * mp.log(u / (1 - u)),
    "({} - sqrt(Exponential(rate=cosh(tanh({})))))": lambda a, b, u: (
        a - mp.sqrt(-mp.log(1 - u) / mp.cosh(mp.tanh(b)))
    ),
}


def random_expression(rng, names, depth):
    if depth == 0 or rng.random() < 0.2:
        if names and rng.random() < 0.8:
            name = rng.choice(names)
            return name, lambda values: values[name]
        number = round(rng.uniform(0.1, 2), 2)
        return str(number), lambda values: mp.mpf(number)
    form = rng.choice(list(OPERATIONS))
    (a, first), (b, second) = (random_expression(rng, names, depth - 1) for _ in range(2))
    return form.format(a, b), lambda values: OPERATIONS[form](first(values), second(values))


@pytest.mark.parametrize("case", range(SCALE // 2))
@pytest.mark.parametrize("plain", [False, True])
def test_random_models_against_mpmath(case, plain):
    """A plain model is small enough to be written out, and its steps repeat a few shapes."""
    rng, steps, lines = random.Random(1000 * SEED + case), {}, []
    for k in range(9):
        (a, first), (b, second) = (random_expression(rng, list(steps), 0 if plain else 2) for _ in range(2))
        form = rng.choice(list(DRAWS if k % 3 != 2 else OPERATIONS)[: 1 if plain else None])
        lines.append(f"x{k} = {form.format(a, b)}" + ("" if form in DRAWS else " + 0.5 * x0"))
        steps[f"x{k}"] = form, first, second
    rng.shuffle(lines)
    prior = pj.compile("\n".join(lines))
    assert set(prior.free) == {name for name, (form, *_) in steps.items() if form in DRAWS}

    def model(u):
        values = {}
        for name, (form, first, second) in steps.items():
            a, b = first(values), second(values)
            values[name] = (
                DRAWS[form](a, b, u[prior.free.index(name)])
                if form in DRAWS
                else OPERATIONS[form](a, b) + values["x0"] / 2
            )
        return mp.matrix([values[name] for name in prior.names])

    u = np.random.default_rng(case).uniform(0.01, 0.99, (3, prior.ndim))
    x, jacobians = prior.transform(u), prior.jacobian(u)
    with mp.workdps(40):
        for point, row, jacobian, log_pdf in zip(u, x, jacobians, prior.logpdf(x), strict=True):
            exact = model(point := mp.matrix(point.tolist()))
            slopes = [
                (model(point + mp.eye(prior.ndim)[:, k] * 1e-20) - exact) * 1e20 for k in range(prior.ndim)
            ]
            slopes = np.array([[float(v) for v in slope] for slope in slopes]).T
            assert np.allclose(row, [float(v) for v in exact], rtol=1e-10, atol=1e-11), lines
            assert np.allclose(jacobian, slopes, rtol=1e-8, atol=1e-9), lines
            free = [prior.names.index(name) for name in prior.free]
            assert log_pdf == pytest.approx(-np.linalg.slogdet(slopes[free])[1], abs=1e-7), lines
