"""The compiled prior, as users hold it."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from priorjit.language.errors import PriorError
from priorjit.model.columns import Column
from priorjit.model.graph import ancestors
from priorjit.runtime import storage
from priorjit.runtime.building import built
from priorjit.runtime.collector import paused_collector
from priorjit.runtime.compiled import JOBS, Compiled
from priorjit.runtime.inputs import checked_rows
from priorjit.runtime.sampling import VALUES_AT_ONCE, sample
from priorjit.runtime.storage import Declaration

if TYPE_CHECKING:
    from priorjit.runtime.kernels import Kernels

Points = ArrayLike | Mapping[str, ArrayLike]  # or any table whose columns have names
Hypers = Mapping[str, ArrayLike] | None
_MOST_REMEMBERED = 16
_remembered: dict[str, Prior] = {}  # by digest: a pool's worker unpickles the same prior for every task


class _Quick:
    """The fastest way to a job, which takes the descriptor's place on first use."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name, self._job = name, name.removeprefix("_")

    def __get__(self, prior: Prior, owner: type | None = None) -> Callable[..., Any]:
        if prior is None:
            return self
        if prior.constrained and JOBS[self._job].reads != "columns":
            prior.refuse_constraints()
        quick = vars(prior)[self._name] = prior.compiled.caller(self._job).quick
        return quick


class Prior:
    """Made by `compile` or `load`. A point has the shape (ndim,) and a batch (n, ndim).

    Each method of points takes `hyper=`, a dict with one value for a hyper-parameter, or one for each row.
    """

    def __init__(self, declaration: Declaration) -> None:
        with paused_collector():
            model, laws = built(declaration)
        if not declaration.constrained:
            model = replace(model, requirements=[])
        if not (declaration.constrained and declaration.with_factors):
            model = replace(model, factors=[])
        compiled = Compiled(model, laws, declaration.hyper)
        self._begin(replace(declaration, data=model.used_data), compiled, {})

    def _begin(self, declaration: Declaration, compiled: Compiled, described: dict[str, Any]) -> None:
        self._declaration, self.compiled, self._described = declaration, compiled, described
        self.ndim: int = compiled.model.free_row.width
        self.constrained: bool = bool(compiled.model.requirements or compiled.model.factors)

    def _with(self, declaration: Declaration, compiled: Compiled) -> Prior:
        prior = object.__new__(Prior)
        prior._begin(declaration, compiled, self._described)
        return prior

    @cached_property
    def declaration(self) -> Declaration:
        """All that a pickle of this prior holds."""
        return replace(self._declaration, hyper=self.compiled.hyper if self.compiled.model.hypers else None)

    def _names(self, kind: str, keeps: Callable[[Column], bool]) -> tuple[str, ...]:
        """Made on first use, since there may be millions, and shared with what `at` gives."""
        if kind not in self._described:
            model = self.compiled.model
            self._described[kind] = model.row.names(filter(keeps, model.columns))
        return self._described[kind]

    @cached_property
    def names(self) -> tuple[str, ...]:
        """All columns, in the order of declaration."""
        return self._names("names", lambda column: True)

    @cached_property
    def free(self) -> tuple[str, ...]:
        """The columns that the cube drives, in the order of its coordinates."""
        return self._names("free", set(self.compiled.model.free).__contains__)

    @cached_property
    def periodic(self) -> tuple[str, ...]:
        """The free columns that wrap around."""
        return self._names("periodic", lambda column: "periodic" in column.notes)

    @cached_property
    def discrete(self) -> tuple[str, ...]:
        """The free columns that have a point mass."""
        with_mass = {owner.column for owner in self.compiled.model.owners if owner.law.has_mass}
        return self._names("discrete", lambda column: column.node in with_mass)

    def _notes(self, kind: str) -> dict[str, str]:
        noted = [(column, text) for column in self.compiled.model.columns if (text := column.notes.get(kind))]
        return {name: text for column, text in noted for name in column.labels()}

    @cached_property
    def labels(self) -> dict[str, str]:
        """The text for plots, of the columns that have one."""
        return self._notes("label")

    @cached_property
    def units(self) -> dict[str, str]:
        """The unit of each column that has one."""
        return self._notes("unit")

    @cached_property
    def slices(self) -> dict[str, slice]:
        """Where each name, or a whole plate, stands among the columns. A plate that is scattered has none."""
        return self.compiled.model.row.slices()

    @cached_property
    def constants(self) -> dict[str, Any]:
        """The names that depend on no draw, with their values at the current hyper-parameters."""
        model = self.compiled.model
        constants = copy.deepcopy(dict(model.constants))
        if model.bound:
            alone = replace(model, columns=model.bound, free=[], owners=[], requirements=[], factors=[])
            values = self.compiled.of_model(alone).caller("complete")(np.zeros(0), strict=False)
            constants |= zip(alone.row.names(), values.tolist(), strict=True)
        return constants

    @property
    def hyper(self) -> dict[str, Any]:
        """The current value of each hyper-parameter."""
        return self.compiled.binder.values(self.compiled.hyper)

    def at(self, /, **values: ArrayLike) -> Prior:
        """This prior with other values for some hyper-parameters. It shares the kernels."""
        compiled = self.compiled
        return self._with(
            self._declaration, compiled.at(compiled.binder.bound(compiled.hyper, values.items(), False).flat)
        )

    _transform, _from_normal, _pullback = _Quick(), _Quick(), _Quick()
    _inverse, _logpdf, _grad_logpdf = _Quick(), _Quick(), _Quick()

    def _under(self, hyper: Hypers, job: str) -> Callable[..., Any]:
        if JOBS[job].reads != "columns":
            self.refuse_constraints()
        compiled = self.compiled
        if hyper is None:
            return compiled.caller(job)
        return compiled.under(job, compiled.binder.of_table(compiled.hyper, hyper))

    def transform(self, u: Points, out: np.ndarray | None = None, hyper: Hypers = None) -> np.ndarray:
        """All columns, in the order of `names`, at points of the unit cube."""
        return self._transform(u, out) if hyper is None else self._under(hyper, "transform")(u, out=out)

    def from_normal(self, z: Points, out: np.ndarray | None = None, hyper: Hypers = None) -> np.ndarray:
        """As `transform(Φ(z))`, but accurate in both tails."""
        return self._from_normal(z, out) if hyper is None else self._under(hyper, "from_normal")(z, out=out)

    def inverse(self, x: Points, hyper: Hypers = None) -> np.ndarray:
        """The point of the cube for the free columns, or for all columns."""
        return self._inverse(x) if hyper is None else self._under(hyper, "inverse")(x)

    def logpdf(self, x: Points, hyper: Hypers = None) -> Any:
        """The log density of the free columns, which is -inf off the support. `x` may hold all columns."""
        return self._logpdf(x) if hyper is None else self._under(hyper, "logpdf")(x)

    def grad_logpdf(self, x: Points, hyper: Hypers = None) -> np.ndarray:
        """The gradient of `logpdf` by the free columns: 0 off the support, and for a discrete column."""
        return self._grad_logpdf(x) if hyper is None else self._under(hyper, "grad_logpdf")(x)

    def grad_hyper(self, x: Points, hyper: Hypers = None) -> np.ndarray:
        """The gradient of `logpdf` by the hyper-parameters, in the order of `hyper` with lists flattened."""
        if not self.compiled.model.hypers:
            raise PriorError(
                "this prior has no hyper-parameters.", hint="write, say, sigma = Hyper(1, low=0)."
            )
        self.compiled.refuse_moving_mass(None, "its gradient is not known")
        return self._under(hyper, "grad_hyper")(x)

    def log_factor(self, x: Points, hyper: Hypers = None) -> Any:
        """The sum of the factors, before normalising."""
        return self._under(hyper, "log_factor")(x)[..., 0][()]

    def pullback(self, u: Points, g: Points, hyper: Hypers = None) -> np.ndarray:
        """The gradient by `u` of a function whose gradient by the columns is `g`."""
        return self._pullback(u, g) if hyper is None else self._under(hyper, "pullback")(u, g)

    def jacobian(self, u: Points, hyper: Hypers = None) -> np.ndarray:
        """d names / d u, with the shape (len(names), ndim) for each point."""
        compiled, free = self.compiled, self.compiled.model.free_row
        count = compiled.model.row.width
        shape = self.transform(u, hyper=hyper).shape[:-1]  # which checks u, and names the row at fault
        if not count:
            return np.empty((*shape, 0, 0))
        points = np.asarray(checked_rows("u", u, free, free), float).reshape(-1, self.ndim)
        if hyper is None and not shape and count * count <= VALUES_AT_ONCE:
            return self._pullback(points.repeat(count, 0), self._identity)
        binding = compiled.binder.of_table(compiled.hyper, {} if hyper is None else hyper)
        pullback = (compiled if hyper is None else compiled.at(binding.flat)).caller(
            "pullback", binding.by_row
        )
        out = np.empty((len(points) * count, self.ndim))
        for start in range(0, len(out), size := max(8, VALUES_AT_ONCE // count)):
            point, column = np.divmod(np.arange(start, min(start + size, len(out))), count)
            units = np.zeros((len(point), count))
            units[np.arange(len(point)), column] = 1
            own = binding if binding.rows is None else binding._replace(rows=binding.rows[point])
            pullback(points[point], units, out[start : start + size], binding=own)
        return out.reshape(*shape, count, self.ndim)

    @cached_property
    def _identity(self) -> np.ndarray:
        return np.eye(self.compiled.model.row.width)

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

    def allowed(self, x: Points, hyper: Hypers = None) -> Any:
        """Whether the constraints hold, for the free columns or for all columns."""
        model = self.compiled.model
        if not model.requirements and hyper is None:
            return np.ones(checked_rows("x", x, model.free_row, model.row).shape[:-1], bool)[()]
        return (self._under(hyper, "allowed")(x, strict=False)[..., 0] > 0)[()]

    @property
    def log_mass(self) -> float:
        """The log of the share of the unconstrained prior that the constraints allow."""
        return self.compiled.mass.log

    @property
    def log_mass_error(self) -> float:
        """One standard error of `log_mass`."""
        return self.compiled.mass.error

    def without_constraints(self) -> Prior:
        """This prior with no `require` and no `factor`."""
        return self._unconstrained if self.constrained else self

    def without_factors(self) -> Prior:
        """This prior with no `factor`."""
        return self._unweighted if self.compiled.model.factors else self

    @cached_property
    def _unconstrained(self) -> Prior:
        model = replace(self.compiled.model, requirements=[], factors=[])
        return self._with(replace(self._declaration, constrained=False), self.compiled.of_model(model))

    @cached_property
    def _unweighted(self) -> Prior:
        model = replace(self.compiled.model, factors=[])
        return self._with(replace(self._declaration, with_factors=False), self.compiled.of_model(model))

    @cached_property
    def unrolled(self) -> Compiled:
        """The same with a node for each column, for what must take a plate apart."""
        own = self.compiled.model
        if not any(node.size for node in ancestors([*own.hosts, *own.constraints])):
            return self.compiled
        model, laws = built(self._declaration, unrolled=True)
        model = replace(
            model, requirements=own.requirements and model.requirements, factors=own.factors and model.factors
        )
        return Compiled(model, laws, self.compiled.hyper)

    def refuse_constraints(self) -> None:
        """Raises PriorError if the prior has constraints or factors."""
        if self.constrained:
            hint = "use an adapter in pj.samplers, or sample(); prior.without_constraints() drops them."
            what = "constraints (`require`)" if self.compiled.model.requirements else "factors"
            raise PriorError(f"this prior has {what}, which a map from the cube would ignore.", hint=hint)

    @cached_property
    def kernels(self) -> Kernels:
        """The same operations, to call from `@njit` code."""
        from priorjit.runtime.kernels import Kernels

        return Kernels(self)

    @property
    def source(self) -> str:
        """The generated Python of the transform."""
        from priorjit.display.captions import named_source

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
        row = self.compiled.model.row
        shown = ", ".join(map(row.name_at, range(min(row.width, 8)))) + (", ..." if row.width > 8 else "")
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
