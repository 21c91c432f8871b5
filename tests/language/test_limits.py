"""Past a stated limit comes a PriorError, within a cap on memory and processor time."""

import itertools
import subprocess
import sys

import numpy as np

import priorjit as pj

SCRIPT = r"""
import functools, resource, numpy as np, priorjit as pj
pj.compile("x = N(0, 1)")
size = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (size + 2**30, size + 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for text in [
    "x[i] = N(0, 1) for i in range(10**10)",
    "x[i] = N(0, 1) for i in range(10**300)",
    "x[i, j] = N(0, 1) for i in range(10**4) for j in range(10**4)",
    "x = N(0, 1) + sum(sum(i * j for i in range(10**5)) for j in range(10**5))",
    "x = " + "(" * 100_000 + "N(0, 1)" + ")" * 100_000,
    "x = " + "-" * 100_000 + "N(0, 1)",
    "x = N(0, 1)" + "**2" * 100_000,
    "x = a" + "[0]" * 100_000,
    "x = " + "Truncated(Mixture([0, " * 30 + "N(0, 1)" + "]))" * 30,
    "x = N(9**9**9**9, 1)",
    "x = LKJ(100000, 1)",
    "x = Ordered(N(0, 1), 10**9)",
    "x = Empirical([1, 2, 3], bins=10**12)",
    "x = Mixture([N(i, 1) for i in range(5000)])",
    "x = FromPdf(v -> sum(v**i for i in range(5000)), low=0, high=1)",
    "x = N(0, 1)\na0 = [1, 1]\n" + "\n".join(f"a{k + 1} = [{f'a{k}, ' * 30}]" for k in range(40)),
    "a[i] = i for i in range(30000)\nb[i, j] = i for i in range(30000) for j in range(1)\nx = N(a + b, 1)",
    "x = N(0, 1)\n" + "#" * 3_000_000,
    "x = N(0, 1, size=[0, 10**300])",
    "x = N(0, 1, size=2 * ones(3000000))",
    "x = N(ones(ones(100)), 1)",
    "x = N(eye(10**6), 1)",
    "x = N(outer(ones(10**6), ones(10**6)), 1)",
    "a = N(0, 1, size=[1000, 1000])\nx = a @ a",
    "h = Hyper(zeros(10**6))\nx = N(h, 1)",
    "x = Tabulated(linspace(0, 1, 3e6), ones(3e6))",
    "x = FromQuantiles(linspace(0, 1, 3e6), linspace(0, 1, 3e6))",
    "x = interp(U(0, 1), linspace(0, 1, 3e6), ones(3e6))",
    "x = f40(N(0, 1))\nf0(x) = x\n" + "\n".join(f"f{k + 1}(x) = f{k}(f{k}(x))" for k in range(40)),
    "x = f900(N(0, 1))\nf0(x) = x\n" + "\n".join(f"f{k + 1}(x) = f{k}(x)" for k in range(900)),
]:
    try:
        pj.compile(text)
        print("accepted:", text[:60])
    except pj.PriorError as error:
        assert len(str(error)) < 500
a = pj.N(0, 1, size=10**6)
for number, make in enumerate([
    lambda: pj.N(0, 1, size=np.full(3000000, 2)),
    lambda: pj.eye(10**6),
    lambda: pj.zeros(10**12),
    lambda: pj.linspace(0, 1, 10**12),
    lambda: pj.outer(a, a),
    lambda: np.subtract.outer(a, a),
    lambda: (a[:, None] * a).T,
    lambda: np.var(a),
    lambda: sum(a),
    lambda: pj.Hyper(np.zeros(10**6)),
    lambda: functools.reduce(lambda x, _: [x, x], range(40), a[0]),
    lambda: functools.reduce(lambda x, _: pj.Mixture([x, x]), range(40), pj.N(0, 1)),
]):
    try:
        pj.compile({"x": make()})
        print("accepted: Python", number)
    except pj.PriorError as error:
        assert "limit" in str(error) or "10,000" in str(error), error
"""


def test_past_the_limits():
    result = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, ""), result.stderr[-2000:]


def test_below_them_depth_and_order_do_not_matter():
    count = 3000
    lines = [f"total = {' + '.join(f'x{k}' for k in range(count))}"]
    lines += [f"x{k} = x{k + 1} + U(0, 2)" for k in range(count)] + [f"x{count} = 0"]
    prior = pj.compile("\n".join(lines))
    assert prior.transform([0.5] * count)[:2].tolist() == [count * (count + 1) / 2, count]
    assert prior.compiled.model.columns[0].node.graph.spent < 20 * count


def test_large_arrays_stay_whole():
    a, b = pj.N(0, 1, size=[1000, 1000]), pj.N(0, 1, size=600)
    prior = pj.compile({"a": a, "b": b, "c": pj.N(a.T, 1), "d": np.subtract.outer(b, b)})
    assert len(prior.compiled.model.columns) == 4


def test_a_tall_matrix_times_a_matrix():
    m, u = np.arange(6.0).reshape(3, 2), np.random.default_rng(0).random((10**5, 3))
    prior = pj.compile("a = U(0, 1, size=[10**5, 3])\nx = a @ m", data={"m": m})
    assert np.allclose(prior.transform(u.ravel())[u.size :], (u @ m).ravel(), 1e-14, 0)


def test_many_kinds_of_statement_make_a_bounded_kernel():
    forms = enumerate(itertools.product("+-*/", repeat=3))
    lines = ["a = U(1, 2)\nb = U(3, 4)\nc = U(5, 6)"]
    lines += [f"y{k} = ((a + {k}) {x} b) {y} (c {z} {k + 9})" for k, (x, y, z) in forms]
    prior = pj.compile("\n".join(lines))
    values = {"a": 1.5, "b": 3.5, "c": 5.5}
    assert prior.transform([0.5] * 3)[3:].tolist() == [eval(line.split("=")[1], values) for line in lines[1:]]
    assert len(prior.compiled.executable("transform").schedule.steps) < 15
