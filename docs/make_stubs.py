"""Writes the stub file from which editors complete the names of the language."""

import inspect
import subprocess
import sys
from pathlib import Path

import priorjit as pj
from priorjit.model.expressions import PYTHON_NAMES

STUBS = Path(__file__).parents[1] / "priorjit" / "language" / "python" / "names.pyi"
OPENING = (
    "# Written by docs/make_stubs.py.\n# ruff: noqa: E501\nfrom math import inf\nfrom typing import Any\n"
)


def stub(name):
    function = getattr(pj, name)
    parameters = [one.replace(annotation="Any") for one in inspect.signature(function).parameters.values()]
    signature = str(inspect.Signature(parameters)).replace("'Any'", "Any")
    return f'def {name}{signature} -> Any:\n    """{function.__doc__}"""\n'


def text():
    names = [name for name in PYTHON_NAMES if inspect.isfunction(getattr(pj, name))]
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", STUBS]
    return subprocess.check_output(command, input=OPENING + "".join(map(stub, names)), encoding="utf-8")


if __name__ == "__main__":
    STUBS.write_text(text(), "utf-8")
