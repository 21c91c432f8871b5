"""Adapters for samplers. Each imports its sampler only when it is called.

They share three options for `loglike`. By default it takes one point, as an array of all columns in the
order of `prior.names`. With `as_dict=True` it takes a dict of the columns, the constants and the
hyper-parameters, and with `vectorized=True` a batch. It is never called on a point that constraints forbid.
"""

from priorjit.samplers.ensemble import emcee
from priorjit.samplers.functions import all_columns
from priorjit.samplers.gradient import log_density
from priorjit.samplers.nested import bilby, cube_functions, dynesty, nautilus, pymultinest, ultranest
from priorjit.samplers.nuts import nutpie
from priorjit.samplers.sequential import smc

__all__ = [
    "all_columns",
    "bilby",
    "cube_functions",
    "dynesty",
    "emcee",
    "log_density",
    "nautilus",
    "nutpie",
    "pymultinest",
    "smc",
    "ultranest",
]
