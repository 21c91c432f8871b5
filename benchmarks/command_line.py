"""`priorjit sample` as a whole process, with its kernel cached, beside scripts that write the same CSV."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import Result, report

PRIOR = "a = Uniform(3.5, 4.7)\nb = LogUniform(0.01, 100)\nc = Normal(2, 0.3)\nd = Gamma(2.5, scale=2)\n"
DRAW = """
import sys
from scipy import stats
laws = [stats.uniform(3.5, 1.2), stats.loguniform(0.01, 100), stats.norm(2, 0.3), stats.gamma(2.5, scale=2)]
columns = {name: law.rvs(int(sys.argv[1])) for name, law in zip("abcd", laws)}
"""
PANDAS = DRAW + "import pandas; pandas.DataFrame(columns).to_csv(sys.stdout, index=False)"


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
        seconds, memory = measured(*sample, 10 * rows, repeats=1)
        print(f"`priorjit sample` of {10 * rows:,} rows: {seconds:.1f} s, {memory:.0f} MiB", file=sys.stderr)


if __name__ == "__main__":
    report(run())
