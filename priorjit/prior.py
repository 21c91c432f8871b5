"""The compiled prior, as users hold it."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from priorjit.language.errors import PriorError
from priorjit.model.model import build
from priorjit.runtime import storage
from priorjit.runtime.calls import checked_rows
from priorjit.runtime.compiled import JOBS, Compiled
from priorjit.runtime.sampling import VALUES_AT_ONCE, sample
from priorjit.runtime.storage import Declaration
from priorjit.runtime.tabulation import tabulated_laws

if TYPE_CHECKING:
    from priorjit.runtime.kernels import Kernels

_MOST_REMEMBERED = 16
_remembered: dict[str, Prior] = {}  # by digest: a pool's worker unpickles the same prior for every task


def _quick(job: str) -> cached_property[Callable[..., Any]]:
    def load(prior: Prior) -> Callable[..., Any]:
        if JOBS[job].reads != "columns":
            prior.refuse_constraints()
        return prior.compiled.caller(job).quick

    return cached_property(load)


class Prior:
    """Made by `compile` or `load`. A point has the shape (ndim,) and a batch (n, ndim)."""

    def __init__(self, declaration: Declaration) -> None:
        with np.errstate(all="ignore"):
            sources = declaration.trees(), declaration.data, declaration.folder, declaration.stored
            model = build(*sources, declaration.strict)
            model = model if declaration.constrained else replace(model, requirements=[])
            self._begin(replace(declaration, data=model.used_data), Compiled(model, tabulated_laws(model)))

    def _begin(self, declaration: Declaration, compiled: Compiled) -> None:
        self.declaration, self.compiled, model = declaration, compiled, compiled.model
        self.names: tuple[str, ...] = tuple(column.name for column in model.columns)
        self.free: tuple[str, ...] = tuple(column.name for column in model.free)
        self.ndim: int = len(self.free)
        self.constants: dict[str, Any] = copy.deepcopy(model.constants)
        self.constrained: bool = bool(model.requirements)
        self.periodic: tuple[str, ...] = tuple(c.name for c in model.free if "periodic" in c.notes)
        self.labels = {c.name: text for c in model.columns if (text := c.notes.get("label"))}
        self.units = {c.name: text for c in model.columns if (text := c.notes.get("unit"))}
        with_mass = {link.column for link in model.links if link.draw.draw.law.has_mass}
        self.discrete: tuple[str, ...] = tuple(c.name for c in model.free if c.node in with_mass)

    _transform, _from_normal = _quick("transform"), _quick("from_normal")
    _pullback = _quick("pullback")
    _inverse, _logpdf, _grad_logpdf = _quick("inverse"), _quick("logpdf"), _quick("grad_logpdf")

    def transform(self, u: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
        """All columns, in the order of `names`, at points of the unit cube."""
        return self._transform(u, out)

    def from_normal(self, z: ArrayLike, out: np.ndarray | None = None) -> np.ndarray:
        """As `transform(Φ(z))`, but accurate in both tails."""
        return self._from_normal(z, out)

    def inverse(self, x: ArrayLike) -> np.ndarray:
        """The point of the cube for the free columns, or for all columns."""
        return self._inverse(x)

    def logpdf(self, x: ArrayLike) -> Any:
        """The log density of the free columns, which is -inf off the support. `x` may hold all columns."""
        return self._logpdf(x)

    def grad_logpdf(self, x: ArrayLike) -> np.ndarray:
        """The gradient of `logpdf` by the free columns: 0 off the support, and for a discrete column."""
        return self._grad_logpdf(x)

    def pullback(self, u: ArrayLike, g: ArrayLike) -> np.ndarray:
        """The gradient by `u` of a function whose gradient by the columns is `g`."""
        return self._pullback(u, g)

    def jacobian(self, u: ArrayLike) -> np.ndarray:
        """d names / d u, with the shape (len(names), ndim) for each point."""
        count = len(self.names)
        shape = self._transform(u).shape[:-1]  # which checks u, and names the row at fault
        if not count:
            return np.empty((*shape, 0, 0))
        points = np.asarray(checked_rows("u", u, self.free, self.free), float).reshape(-1, self.ndim)
        if not shape and count * count <= VALUES_AT_ONCE:
            return self._pullback(points.repeat(count, 0), self._identity)
        out = np.empty((len(points) * count, self.ndim))
        for start in range(0, len(out), size := max(8, VALUES_AT_ONCE // count)):
            point, column = np.divmod(np.arange(start, min(start + size, len(out))), count)
            units = np.zeros((len(point), count))
            units[np.arange(len(point)), column] = 1
            out[start : start + size] = self._pullback(points[point], units)
        return out.reshape(*shape, count, self.ndim)

    @cached_property
    def _identity(self) -> np.ndarray:
        return np.eye(len(self.names))

    def sample(self, n: int, rng: Any = None) -> np.ndarray:
        """`n` rows of all columns. `rng` is a seed, a NumPy Generator or a `scipy.stats.qmc` engine."""
        if not isinstance(n, int | np.integer) or n < 0:
            raise ValueError(f"`n` must be a whole number, at least 0, but it is {n!r}.")
        is_engine = hasattr(rng, "fast_forward")
        if is_engine and rng.d != self.ndim:
            raise ValueError(f"the engine has {rng.d} dimensions, but the prior has {self.ndim}.")
        if is_engine:
            return sample(self.compiled, n, rng.random)
        generator = np.random.default_rng(rng)
        return sample(self.compiled, n, lambda rows: generator.random((rows, self.ndim)))

    def allowed(self, x: ArrayLike) -> Any:
        """Whether the constraints hold, for the free columns or for all columns."""
        if not self.constrained:
            return np.ones(checked_rows("x", x, self.free, self.names).shape[:-1], bool)[()]
        return (self.compiled.caller("allowed")(x, strict=False)[..., 0] > 0)[()]

    @property
    def log_mass(self) -> float:
        """The log of the share of the unconstrained prior that the constraints allow."""
        return self.compiled.mass.log

    @property
    def log_mass_error(self) -> float:
        return self.compiled.mass.error

    def without_constraints(self) -> Prior:
        return self._unconstrained if self.constrained else self

    @cached_property
    def _unconstrained(self) -> Prior:
        prior, model = object.__new__(Prior), replace(self.compiled.model, requirements=[])
        prior._begin(replace(self.declaration, constrained=False), Compiled(model, self.compiled.laws))
        return prior

    def refuse_constraints(self) -> None:
        if self.constrained:
            hint = "use an adapter in pj.samplers, or sample(); prior.without_constraints() drops them."
            raise PriorError(
                "this prior has constraints (`require`), which a map from the cube would ignore.", hint=hint
            )

    @cached_property
    def kernels(self) -> Kernels:
        """The same operations, to call from `@njit` code."""
        from priorjit.runtime.kernels import Kernels

        return Kernels(self.compiled, self.refuse_constraints)

    @property
    def source(self) -> str:
        """The generated Python of the transform."""
        from priorjit.display.source import named_source

        return named_source(self.without_constraints().compiled.program("transform"))

    def explain(self) -> str:
        """The derived formulas: text, which a notebook shows as LaTeX."""
        from priorjit.display.formulas import explanation

        return explanation(self.compiled)

    def plot(self, *arguments: Any, **options: Any) -> Any:
        """A Matplotlib figure of the prior; `priorjit.display.plots.plot` lists the options."""
        from priorjit.display.plots import plot

        return plot(self, *arguments, **options)

    def summary(self) -> Any:
        """A table of each column's support, median and 90% range."""
        from priorjit.display.summary import summary

        return summary(self)

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    def sample_frame(self, n: int, rng: Any = None) -> Any:
        """`sample` as a pandas DataFrame."""
        import pandas

        return pandas.DataFrame(self.sample(n, rng), columns=self.names)

    def __repr__(self) -> str:
        shown = ", ".join([*self.names[:8], *["..."] * (len(self.names) > 8)])
        return f"<Prior of {shown}: {self.ndim} free{', constrained' * self.constrained}>"

    @cached_property
    def _stored(self) -> tuple[int, str, bytes]:
        payload = self.declaration.to_bytes()
        return storage.FORMAT, hashlib.sha256(payload).hexdigest(), payload

    def __reduce__(self) -> tuple[Any, ...]:
        _remember(self._stored[1], self)
        return restore, self._stored


def _remember(digest: str, prior: Prior) -> Prior:
    for old in list(_remembered)[:-_MOST_REMEMBERED]:
        _remembered.pop(old, None)
    return _remembered.setdefault(digest, prior)


def restore(version: int, digest: str, payload: bytes) -> Prior:
    """Every pickled prior names this function, so it stays here under this name."""
    return _remembered.get(digest) or _remember(digest, Prior(storage.from_bytes(version, payload)))
