"""Hooks in bilby for columns that are tied to others, by a dependence or a constraint.

bilby takes every entry for independent, and asks it the same way for a plot as for an evidence. So a tied
column refuses, unless a method named here is running. One that bilby adds or renames is refused.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any

from bilby.bilby_mcmc.proposals import PriorProposal
from bilby.core.prior import PriorDict
from bilby.core.result import Result

marginals_serve = ContextVar("marginals_serve", default=False)

_SERVED_BY_MARGINALS = {
    Result: ("plot_corner", "plot_single_density", "calculate_prior_values"),
    # A Metropolis proposal may have any distribution, as long as its draws and its density agree.
    PriorProposal: ("__init__", "propose"),
}


@contextlib.contextmanager
def _serving_marginals() -> Iterator[None]:
    token = marginals_serve.set(True)
    try:
        yield
    finally:
        marginals_serve.reset(token)


def _preceded_by(check: Callable[[PriorDict], None], method: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(method)
    def checked(priors: PriorDict, *arguments: Any, **options: Any) -> Any:
        check(priors)
        return method(priors, *arguments, **options)

    return checked


def install(check_dict: Callable[[PriorDict], None]) -> None:
    """`check_dict` sees each of bilby's dicts when it is made, when it draws, and when it weighs."""
    for owner, names in _SERVED_BY_MARGINALS.items():
        for name in filter(vars(owner).__contains__, names):
            setattr(owner, name, _serving_marginals()(getattr(owner, name)))
    for name in "convert_floats_to_delta_functions", "evaluate_constraints":
        setattr(PriorDict, name, _preceded_by(check_dict, getattr(PriorDict, name)))
