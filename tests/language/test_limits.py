"""Past a stated limit comes a PriorError, within a cap on memory and processor time."""

import itertools
import subprocess
import sys

import priorjit as pj

SCRIPT = r"""
import resource, priorjit as pj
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
]:
    try:
        pj.compile(text)
        print("accepted:", text[:60])
    except pj.PriorError as error:
        assert len(str(error)) < 500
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


def test_many_kinds_of_statement_make_a_bounded_kernel():
    forms = enumerate(itertools.product("+-*/", repeat=3))
    lines = ["a = U(1, 2)\nb = U(3, 4)\nc = U(5, 6)"]
    lines += [f"y{k} = ((a + {k}) {x} b) {y} (c {z} {k + 9})" for k, (x, y, z) in forms]
    prior = pj.compile("\n".join(lines))
    values = {"a": 1.5, "b": 3.5, "c": 5.5}
    assert prior.transform([0.5] * 3)[3:].tolist() == [eval(line.split("=")[1], values) for line in lines[1:]]
    assert len(prior.compiled.executable("transform").schedule.steps) < 15
