"""Every benchmark, worst ratio first: `python benchmarks/run.py [module ...]`."""

import importlib
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

from harness import report, row

MODULES = [
    *["transforms", "kernels", "plates", "loops", "hypers", "population", "gallery", "densities", "families"],
    *["composites", "samplers", "evidences", "bilby_files", "command_line", "shrinkage", "summaries"],
    *["joint", "declarations", "start_up", "machines"],
]


def save(name, path):
    results = []
    for result in importlib.import_module(name).run():
        print(row(result), file=sys.stderr, flush=True)
        results.append(result)
    Path(path).write_bytes(pickle.dumps(results))


def results(names):
    """Each module gets a process of its own, or one's peak memory would count against the next."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "results"
        for name in names:
            command = [sys.executable, "-c", f"import run; run.save({name!r}, {str(path)!r})"]
            subprocess.run(command, cwd=Path(__file__).parent, check=True)
            yield from pickle.loads(path.read_bytes())


if __name__ == "__main__":
    report(results(sys.argv[1:] or MODULES))
