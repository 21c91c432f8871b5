"""The two shrinkage priors that are built in. Pickles name this module."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from priorjit.shrinkage import checks, parameters
from priorjit.shrinkage.base import MOST_COMPONENTS, BoundedPrior, Prior, frozen
from priorjit.shrinkage.kernels import FamilyKernels, family_kernels
from priorjit.simd.elementary import HUGE, TINY


def _built_in(name: str) -> FamilyKernels:
    def describe() -> Any:
        from priorjit.shrinkage import families

        return getattr(families, name)()

    return family_kernels(name, describe)


class Ash(Prior):
    """Adaptive shrinkage: a mixture of zero-mean normals on a fixed grid, with weights to be learnt.

    `sk` holds **standard deviations**; 0 is a point mass, and None lets a fit choose the grid.
    `wk` gives the starting weights; otherwise the first is `sparsity` and the others are equal.
    `smbase` is the base of the softmax from `wmod` to `w`. If `scaled`, a regression reads `sk` in units
    of its residual standard deviation. A fitted prior keeps the unit of its grid as `sigma`.
    """

    _stored = ("_sk", "_w", "_w_init", "_sparsity", "smbase", "is_scaled", "sigma")

    def __init__(
        self,
        sk: Any = None,
        wk: Any = None,
        smbase: float = math.e,
        sparsity: float | None = None,
        scaled: bool = True,
    ) -> None:
        self.smbase = checks.number("smbase", smbase, TINY, HUGE, "positive")
        if self.smbase == 1:
            raise ValueError("`smbase` must not be 1, which would make all weights equal for ever")
        self._sparsity = (
            None if sparsity is None else checks.number("sparsity", sparsity, 0, 1, "from 0 to 1")
        )
        self.is_scaled = bool(scaled)
        self.sigma: float | None = None
        self._sk: Any = None
        self._w = self._w_init = None
        if sk is not None:
            self._set_grid(checks.vector("sk", np.atleast_1d(sk)), wk)
        elif wk is not None:
            raise ValueError("`wk` needs the grid `sk` that it gives weights to")

    def _set_grid(self, sk: np.ndarray, wk: Any = None) -> None:
        size = len(sk)
        if not 1 <= size <= MOST_COMPONENTS:
            raise ValueError(f"`sk` must have 1 to {MOST_COMPONENTS} entries, but has {size}")
        checks.require("sk", sk, sk >= 0, "a standard deviation, 0 or more")
        self._sk, self._w = sk.copy(), np.full(size, 1 / size)
        if wk is not None:
            self._w = self._checked(self._sized("wk", np.atleast_1d(wk)), "wk")
        elif self._sparsity is not None and size > 1:
            self._w = np.append(self._sparsity, np.full(size - 1, (1 - self._sparsity) / (size - 1)))
        self._w_init = self._w

    def _on_grid(self, sk: np.ndarray) -> Ash:
        prior = self._replaced()
        prior._set_grid(sk)
        return prior

    def _require_grid(self) -> None:
        if self._sk is None:
            raise ValueError("this Ash has no grid yet: give it `sk`, or use the `.prior` of a fit")

    def _checked(self, w: Any, name: str) -> np.ndarray:
        checks.require(name, w, w >= -1e-12, "0 or more")
        if abs(w.sum() - 1) > 1e-6:
            raise ValueError(f"`{name}` must sum to 1, but sums to {w.sum():.8g}")
        return np.maximum(w, 0) / np.maximum(w, 0).sum()

    def _family(self) -> FamilyKernels:
        return _built_in("ash")

    def _space(self) -> parameters.Space:
        return parameters.simplex(math.log(self.smbase))

    def _fixed(self) -> np.ndarray:
        self._require_grid()
        return self._sk * (1.0 if self.sigma is None else self.sigma)

    def _null_mass(self) -> tuple[float, np.ndarray] | None:
        if not self._has_mass_at_zero():
            return None
        first = np.argmin(self._sk)
        return float(self._w[first]), 1.0 * (np.arange(len(self._sk)) == first)

    def _has_mass_at_zero(self) -> bool:
        return bool(self._sk.min() == 0)

    def _pseudocounts(self, null_weight: float) -> np.ndarray:
        """The penalty as a Dirichlet prior: rows that are added to each component's count."""
        null = self._null_mass()
        return np.zeros(len(self._sk)) if null is None else (null_weight - 1) * null[1]

    @property
    def sk(self) -> np.ndarray | None:
        return None if self._sk is None else frozen(self._sk)

    @property
    def w(self) -> np.ndarray:
        """The weights; change them with `update_w`."""
        self._require_grid()
        return super().w

    @property
    def w_init(self) -> np.ndarray:
        self._require_grid()
        return super().w_init

    @property
    def prior_type(self) -> str:  # type: ignore[override]
        return "ash_scaled" if self.is_scaled else "ash"

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        return self.w.copy(), self._fixed()

    def __repr__(self) -> str:
        if self._sk is None:
            return f"Ash(scaled={self.is_scaled})"
        used = [
            f"{w:.3g} N(0, {sd:.3g}²)" for w, sd in zip(*self.normal_components(), strict=True) if w >= 5e-5
        ]
        return f"<Ash on {self.k} components: {' + '.join(used[:6])}{' + …' * (len(used) > 6)}>"


class PointNormal(BoundedPrior):
    """Spike and slab: mass `sparsity` at zero, and the rest on N(0, `s2`). `s2` is a variance.

    As in GradVI, `w` is [1 - sparsity, s2].
    """

    prior_type = "point_normal"
    _stored = ("_w", "_w_init")
    _names = ("1 - sparsity", "s2")
    _limits = np.array([[0.0, 0.0], [1.0, np.inf]])

    def __init__(self, sparsity: float = 0.5, s2: float = 1.0) -> None:
        sparsity = checks.number("sparsity", sparsity, 0, 1, "from 0 to 1")
        s2 = checks.number("s2", s2, TINY, HUGE, "a positive variance")
        self._w = self._w_init = np.array([1 - sparsity, s2])

    def _family(self) -> FamilyKernels:
        return _built_in("point_normal")

    @property
    def sparsity(self) -> float:
        # 1 - (1 - 0.1) is not 0.1, so prefer the short number that gives the same slab.
        exact = 1 - float(self._w[0])
        return round(exact, 15) if 1 - round(exact, 15) == self._w[0] else exact

    @property
    def s2(self) -> float:
        return float(self._w[1])

    def normal_components(self) -> tuple[np.ndarray, np.ndarray]:
        return np.array([self.sparsity, self._w[0]]), np.array([0.0, math.sqrt(self.s2)])

    def __repr__(self) -> str:
        return f"PointNormal(sparsity={self.sparsity:.6g}, s2={self.s2:.6g})"


def checked_prior(g: Any) -> Prior:
    """A private copy of the argument `g`, which defaults to an Ash with no grid."""
    if g is not None and not isinstance(g, Prior):
        raise TypeError(f"`g` must be an Ash(...), PointNormal(...) or ShrinkagePrior(...), not {g!r}")
    return Ash() if g is None else g.copy()
