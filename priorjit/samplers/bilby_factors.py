"""A prior's factors as part of a likelihood, for bilby's nested samplers, which know only the cube."""

from __future__ import annotations

import inspect
from typing import Any

from bilby import Likelihood

from priorjit.prior import Prior
from priorjit.samplers.structure import dependencies


class WithFactors(Likelihood):
    """The likelihood times the factors, normalised over the points that the constraints allow."""

    def __init__(self, likelihood: Likelihood, prior: Prior, shift: float) -> None:
        super().__init__()
        self.likelihood, self._prior, self._shift = likelihood, prior, shift
        self._meta_data = likelihood.meta_data
        self._marginalized_parameters = likelihood.marginalized_parameters
        if "parameters" in vars(self):  # bilby 2.6 leaves it None, and later versions warn if it is set
            self.parameters: dict[str, Any] = {}

    def __getattr__(self, name: str) -> Any:
        """bilby's conversion functions read a likelihood's detectors, and more."""
        if name == "likelihood" or name.startswith("__"):
            raise AttributeError(name)
        return getattr(self.likelihood, name)

    def _with_factors(self, method: Any, parameters: Any) -> float:
        parameters = self.parameters if parameters is None else parameters
        read = dependencies(self._prior).constrained
        point = [parameters[name] if name in read else parameters.get(name, 0.0) for name in self._prior.free]
        factor = self._prior.log_factor(point)
        if factor == -float("inf"):
            return factor
        if "parameters" in inspect.signature(method).parameters:
            return method(parameters=parameters) + factor + self._shift
        self.likelihood.parameters.update(parameters)  # as likelihoods that were written for bilby 2.6 expect
        return method() + factor + self._shift

    def log_likelihood(self, parameters: Any = None) -> float:
        return self._with_factors(self.likelihood.log_likelihood, parameters)

    def log_likelihood_ratio(self, parameters: Any = None) -> float:
        return self.log_likelihood(parameters) - self.noise_log_likelihood()

    def noise_log_likelihood(self) -> float:
        return self.likelihood.noise_log_likelihood()
