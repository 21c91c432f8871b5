"""Declare a prior once; get fast, tail-accurate Numba kernels for any sampler.

    prior = priorjit.compile("x = Normal(0, 1)")   # or load("model.pj"), or load("bilby.prior")
    prior.transform(u), prior.logpdf(x), prior.grad_logpdf(x), prior.sample(n), prior.plot()

`Prior` lists the methods, and `samplers` has the samplers and adapters. `Normal`, `exp` and so on build a
declaration in Python. `fit_normal_means`, `fit_regression` and `fit_trend` learn a prior from data.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

from priorjit.language.errors import PriorError as PriorError

if TYPE_CHECKING:
    from priorjit import samplers as samplers
    from priorjit.api import compile as compile
    from priorjit.api import load as load
    from priorjit.language.python.draws import draw as draw
    from priorjit.language.python.external import function as function
    from priorjit.language.python.names import *  # noqa: F403
    from priorjit.prior import Prior as Prior
    from priorjit.shrinkage import Ash as Ash
    from priorjit.shrinkage import PointNormal as PointNormal
    from priorjit.shrinkage import ShrinkagePrior as ShrinkagePrior
    from priorjit.shrinkage import fit_normal_means as fit_normal_means
    from priorjit.shrinkage import fit_regression as fit_regression
    from priorjit.shrinkage import fit_trend as fit_trend
    from priorjit.shrinkage import posterior as posterior

__version__ = "0.2.0"

# Each name loads on first use, so that `import priorjit` costs neither Numba nor SymPy.
_HOMES = {
    "priorjit.api": "compile load",
    "priorjit.language.python.draws": "draw",
    "priorjit.language.python.external": "function",
    "priorjit.prior": "Prior",
    "priorjit.shrinkage": """Ash PointNormal ShrinkagePrior
        fit_normal_means fit_regression fit_trend posterior""",
}
_HOME_OF = {name: home for home, names in _HOMES.items() for name in names.split()}


def __getattr__(name: str) -> Any:
    if name in ("samplers", "shrinkage", "sklearn"):
        return importlib.import_module(f"priorjit.{name}")
    if name in _HOME_OF:
        globals()[name] = getattr(importlib.import_module(_HOME_OF[name]), name)
    elif not name.startswith("_") and name in __dir__():
        globals()[name] = importlib.import_module("priorjit.language.python.builders").builder(name)
    else:
        raise AttributeError(f"module 'priorjit' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    from priorjit.model.expressions import PYTHON_NAMES

    return sorted({*_HOME_OF, *PYTHON_NAMES, "PriorError", "samplers"})
