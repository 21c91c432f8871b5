"""From a new process to its first result, against one that imports Numba and compiles a line.

A ratio of 0.5 is twice that process's time, and each goal is the inverse of the multiple allowed.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Result, report

BASELINE = "import numba, numpy; numba.njit(lambda x: x + 1)(numpy.ones(3))"
FIVE_LINES = (
    "a = Uniform(3.5, 4.7)\nb = LogUniform(0.01, 100)\np0 = N(2, 1)\np1 = p0 + N(0, {})\ns = HalfNormal(2)"
)
FORMS = [
    "N({0}, 1)",
    "U(0, {0} + 1)",
    "x{1} + N(0, 0.1)",
    "LogUniform(1, {0} + 2)",
    "N(x{1}, 2)",
    "x{1} * 2 + {0}",
]
SOLVED = {
    "a dependent Gamma": "x = Gamma(a, scale=2)",
    "a dependent FromPdf": "x = FromPdf(v -> v^a / (exp(v) - 1), 0, inf)",
    "a dependent mixture": "x = Mixture([N(a, 1), StudentT(3, a, 2)], weights=[a / 4, 1 - a / 4])",
}
THOUSAND = "\n".join(f"x{k} = {FORMS[k % 6].format(k, k - 1)}" for k in range(1000))
HIERARCHY = (Path(__file__).parent.parent / "tests" / "workloads" / "hierarchy.pj").read_text()


def seconds(script, folder):
    start = time.perf_counter()
    subprocess.run(
        [sys.executable, "-c", script], check=True, env=os.environ | {"PRIORJIT_CACHE_DIR": folder}
    )
    return time.perf_counter() - start


def first_result(*texts, call="transform(u)"):
    """The time for the last text, after the others have run on a cache that starts empty."""
    with tempfile.TemporaryDirectory() as folder:
        scripts = [
            f"import priorjit as pj; p = pj.compile({text!r}); u = [0.3] * p.ndim; p.{call}" for text in texts
        ]
        return [seconds(script, folder) for script in scripts][-1]


def run():
    baseline, five = min(seconds(BASELINE, "") for _ in range(5)), FIVE_LINES.format(0.1)
    for job, texts, multiple in [
        ("five lines, empty cache", [five], 6),
        ("five lines, warm cache", [five, five], 2),
        ("five lines, a number changed", [five, FIVE_LINES.format(0.2)], 2),
        ("a thousand statements, empty cache", [THOUSAND], 12),
    ]:
        ours = min(first_result(*texts) for _ in range(3))
        yield Result(f"start-up, {job}", ours, baseline, "Numba on one line", 1 / multiple)
    large, small = (min(first_result(HIERARCHY.replace("1000", n)) for _ in range(3)) for n in ("1000", "10"))
    yield Result("start-up, hierarchy.pj, empty cache", large, small, "the same with 10 groups", 0.5)
    for title, statement in SOLVED.items():
        text, other = f"a = U(1, 3)\n{statement}", f"a = U(1, 3)\n{SOLVED['a dependent Gamma']} + a"
        for cache, texts in [("empty cache", [text]), ("after another prior's", [other, text])]:
            ours = first_result(*texts, call="pullback(u, [1, 1])")
            yield Result(
                f"start-up, the gradient of {title}, {cache}", ours, baseline, "Numba on one line", 0.1
            )


if __name__ == "__main__":
    report(run())
