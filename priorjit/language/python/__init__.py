"""Declarations written in Python, as the syntax trees that their text would give."""

from priorjit.language.python import arrays  # noqa: F401  # it fills in `Protocols`
from priorjit.language.python.imports import import_after

import_after("sympy", "priorjit.language.python.sympy_calls")
