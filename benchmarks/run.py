"""Every benchmark, worst ratio first: `python benchmarks/run.py [module ...]`."""

import importlib
import sys

from harness import report, row

MODULES = [
    "transforms",
    "densities",
    "families",
    "samplers",
    "bilby_files",
    "command_line",
    "shrinkage",
    "start_up",
    "machines",
]


def results(names):
    for name in names:
        for result in importlib.import_module(name).run():
            print(row(result), file=sys.stderr, flush=True)
            yield result


if __name__ == "__main__":
    report(results(sys.argv[1:] or MODULES))
