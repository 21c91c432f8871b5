"""The commands as whole processes, with their kernels cached, beside scripts that do the same."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Result, report

PRIOR = "a = Uniform(3.5, 4.7)\nb = LogUniform(0.01, 100)\nc = Normal(2, 0.3)\nd = Gamma(2.5, scale=2)\n"
LAWS = """
import sys
from scipy import stats
laws = [stats.uniform(3.5, 1.2), stats.loguniform(0.01, 100), stats.norm(2, 0.3), stats.gamma(2.5, scale=2)]
"""
DRAW = LAWS + 'columns = {name: law.rvs(int(sys.argv[1])) for name, law in zip("abcd", laws)}\n'
PANDAS = DRAW + "import pandas; pandas.DataFrame(columns).to_csv(sys.stdout, index=False)"
TABLE = LAWS + "for law in laws: print(law.support(), law.ppf([0.05, 0.5, 0.95]))"
CORNER = """
from matplotlib.figure import Figure
figure, x = Figure(), list(columns.values())
axes = figure.subplots(4, 4)
for i in range(4):
    axes[i, i].hist(x[i], 60)
    for j in range(i):
        axes[i, j].hist2d(x[j], x[i], 60)
figure.savefig(sys.argv[2])
"""
FORMULAS = """
import sympy
from sympy import stats
x = sympy.Symbol("x", positive=True)
laws = stats.Uniform("a", 3.5, 4.7), stats.Reciprocal("b", 0.01, 100)
for law in *laws, stats.Normal("c", 2, 0.3), stats.Gamma("d", 2.5, 2):
    print(stats.density(law)(x), stats.cdf(law)(x))
"""
BILBY_FILE = "a = Uniform(3.5, 4.7)\nb = LogUniform(0.01, 100)\nc = Gaussian(2, 0.3)\nd = Gamma(2.5, 2)\n"
BILBY = "import sys, bilby; print(bilby.core.prior.PriorDict(sys.argv[1]))"


def measured(*arguments, repeats=3):
    """The best seconds of a Python process whose output is thrown away, and its peak memory in MiB."""
    best = float("inf")
    for _ in range(repeats):
        start = time.perf_counter()
        with subprocess.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        best = min(best, time.perf_counter() - start)
    return best, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def other_commands(path):
    (bilby_file := path.with_suffix(".prior")).write_text(BILBY_FILE)
    picture = path.with_suffix(".png")
    for command, peer_name, peer in [
        (["check", path], "SciPy", [TABLE]),
        (["plot", path, "-o", picture], "SciPy with Matplotlib", [DRAW + CORNER, 2**18, picture]),
        (["show", path], "sympy.stats", [FORMULAS]),
        (["convert", bilby_file], "bilby, to read and print it", [BILBY, bilby_file]),
    ]:
        ours, theirs = measured("-m", "priorjit", *command)[0], measured("-c", *peer)[0]
        yield Result(f"`priorjit {command[0]}`, 4 parameters", ours, theirs, peer_name)


def run():
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "prior.pj").write_text(PRIOR)
        sample = "-m", "priorjit", "sample", path, "-n"
        measured(*sample, 10**6, repeats=1)
        for rows in (1000, 2 * 10**6):
            ours, memory = measured(*sample, rows)
            peer, peer_memory = measured("-c", PANDAS, rows, repeats=3 if rows == 1000 else 1)
            job = f"`priorjit sample`, {rows:,} rows of 4 ({memory:.0f} MiB against {peer_memory:.0f})"
            yield Result(job, ours, peer, "SciPy with pandas")
        yield from other_commands(path)
        seconds, memory = measured(*sample, 10 * rows, repeats=1)
        print(f"`priorjit sample` of {10 * rows:,} rows: {seconds:.1f} s, {memory:.0f} MiB", file=sys.stderr)


if __name__ == "__main__":
    report(run())
