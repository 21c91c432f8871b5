"""Any compiled prior of one column as a shrinkage prior. Pickles name this module."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np

from priorjit.kernel.mixture.jobs import Role
from priorjit.model.model import Model
from priorjit.model.outline import outline_of
from priorjit.prior import Prior
from priorjit.runtime.mixture_kernels import MixtureKernels, mixture_kernels
from priorjit.shrinkage.base import BoundedPrior
from priorjit.shrinkage.parameters import Space


class _Structure:
    """What all the values of one declaration's hyper-parameters share."""

    def __init__(self, model: Model) -> None:
        outline, self.constants = outline_of(model)

        def describe() -> Any:
            from priorjit.derive.convolution.declared import of_outline

            return of_outline(outline)

        self.kernels = mixture_kernels(outline, describe)
        self.hypers = model.hypers
        self.names = tuple(
            f"{hyper.name}[{index}]" if hyper.default.ndim else hyper.name
            for hyper in self.hypers
            for index in range(len(hyper.nodes))
        )
        low, high, default = (
            _joined([getattr(hyper, field) for hyper in self.hypers]) for field in ("low", "high", "default")
        )
        self.roles = np.array(self.kernels.functions.ROLES, np.intp)
        low[(self.roles == Role.POWER) & (default > 0) & (low < 0)] = 0.0
        high[(self.roles == Role.POWER) & (default < 0) & (high > 0)] = 0.0
        self.roles[(self.roles == Role.PROPORTION) & ~np.isfinite(high - low)] = Role.SHAPE
        for hyper in self.hypers:
            if hyper.total is None:
                continue
            most = hyper.total - (hyper.low.sum() - hyper.low) if np.isfinite(hyper.low).all() else np.inf
            if not np.all((most <= hyper.high) & (most < np.inf)):
                raise ValueError(
                    f"a fit needs `{hyper.name}`, which has a `total`, to have a `low` and no `high`"
                )
            high[hyper.places], self.roles[hyper.places] = most, Role.SHAPE
        self.space = Space(np.array([low, high]), outline.simplices)


_structures: weakref.WeakKeyDictionary[Model, _Structure] = weakref.WeakKeyDictionary()


def _joined(values: Any) -> np.ndarray:
    return np.concatenate([np.zeros(0), *map(np.ravel, values)])


class DeclaredPrior(BoundedPrior):
    """A compiled prior with the members of a shrinkage prior. `w` holds its hyper-parameters, flattened."""

    prior_type = "declared"
    _stored = ("_declared", "_w", "_w_init")

    def __init__(self, prior: Prior) -> None:
        if not isinstance(prior, Prior):
            raise TypeError(
                "`g` must be an Ash(...), PointNormal(...) or ShrinkagePrior(...), or a prior of one column "
                f"from pj.compile, not {prior!r}"
            )
        if len(prior.names) != 1:
            shown = ", ".join([*prior.names[:4], *["..."] * (len(prior.names) > 4)])
            raise ValueError(
                f"a shrinkage prior has one column, but this has {len(prior.names)} ({shown}); "
                "declare as Hyper(...) what the fit should learn"
            )
        if prior.constrained:
            raise ValueError("a shrinkage prior cannot have `require` or `factor`; for bounds, use Truncated")
        self._declared = prior
        self._w = self._w_init = np.array(prior.compiled.hyper, np.float64)
        self._limits = self._structure.space.limits[:2]

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._limits = self._structure.space.limits[:2]

    @functools.cached_property
    def _structure(self) -> _Structure:
        model = self._declared.compiled.model
        if model not in _structures:
            _structures[model] = _Structure(model)
        return _structures[model]

    def _family(self) -> MixtureKernels:
        return self._structure.kernels

    def _fixed(self) -> np.ndarray:
        return self._structure.constants

    def _space(self) -> Space:
        return self._structure.space

    def _roles(self) -> np.ndarray:
        return self._structure.roles

    def _is_linear(self) -> bool:
        return self._family().functions.IS_LINEAR and bool((self._limits.T == [0, 1]).all())

    def _checked(self, w: Any, name: str) -> np.ndarray:
        self._at_values(w)  # which refuses values out of range
        return np.array(w, dtype=np.float64)

    def _public(self) -> Prior:
        return self._at_values(np.clip(self._w, *self._limits))  # a map may round past a bound

    def _at_values(self, w: np.ndarray) -> Prior:
        values = {h.name: w[h.places].reshape(h.default.shape) for h in self._structure.hypers}
        return self._declared.at(**values) if values else self._declared

    @property
    def prior(self) -> Prior:
        """The compiled prior, at the values in `w`."""
        return self._public()

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        """A declared prior has none, so this raises ValueError."""
        raise ValueError("a declared prior has no list of normal components; use its declaration")

    def sample(self, size: Any, scale: float | None = None, seed: Any = None) -> np.ndarray:
        """Draw effects. `scale` is ignored, since a declared prior is never scaled."""
        return self._public().sample(int(np.prod(size)), seed).reshape(size)

    def __repr__(self) -> str:
        values = "".join(f" {name}={v:.6g}" for name, v in zip(self._structure.names, self._w, strict=True))
        return f"<DeclaredPrior of {self._declared.names[0]}{':' * bool(values)}{values}>"
