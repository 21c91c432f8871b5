"""Running the generated kernels of a shrinkage prior from Python."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import types

from priorjit.codegen.source import source
from priorjit.kernel.mixture.jobs import BLOCK, JOBS
from priorjit.kernel.parallel import sharing
from priorjit.runtime.cache import GeneratedModule, load_module
from priorjit.runtime.fixed_kernels import Kernel, compiled
from priorjit.runtime.threads import Balancer, on_threads
from priorjit.simd.entry_points import MATRIX, POINT, VECTOR

if TYPE_CHECKING:
    from priorjit.derive.convolution.mixture import Mixture

NO_EXTRA = np.zeros(0)
_QUADRATURE_COST = 300  # against a closed form
_BATCH = (*[POINT] * 4, MATRIX, MATRIX, types.intp, types.intp)
_SIGNATURES = {
    **dict.fromkeys(JOBS, _BATCH),
    **dict.fromkeys(["fill_table", "features"], (POINT, POINT, VECTOR)),
    "chain_rule": (POINT, POINT, MATRIX, VECTOR),
    "em_update": (POINT, POINT, MATRIX.copy(readonly=True), MATRIX, VECTOR),
    "draws": (POINT, POINT, VECTOR, VECTOR, MATRIX, VECTOR),
    "sweep_knots": (VECTOR, MATRIX, types.intp, types.float64, VECTOR, VECTOR, *[MATRIX] * 4),
}
_PARALLEL = sharing(
    {**dict.fromkeys(["x", "s", "extra", "table"], "POINT"), "out": "MATRIX", "sums": "MATRIX"},
    count="len(sums)",
    step=1,
    arguments=["x", "s", "extra", "table", "out", "sums", "first", "last"],
)


@cache
def parameter_map(name: str) -> Kernel:
    """One of those in `kernel.mixture.parameter_maps`."""

    def generate() -> str:
        from priorjit.kernel.mixture.parameter_maps import parameter_module

        return source(parameter_module())

    module = load_module("parameter maps", generate)
    return compiled(module, name, name, (MATRIX.copy(readonly=True), POINT, VECTOR))


@cache
def elbo_slopes() -> Any:
    """The module of `kernel.mixture.elbo`."""

    def generate() -> str:
        from priorjit.kernel.mixture.elbo import elbo_module

        return source(elbo_module())

    return load_module("slopes of the ELBO", generate).namespace


@cache
def _weights_module() -> GeneratedModule:
    def generate() -> str:
        from priorjit.kernel.mixture.weights import weights_module

        return source(weights_module())

    return load_module("derivatives in the weights", generate)


def weight_formulas() -> Any:
    """The module of `kernel.mixture.weights`."""
    return _weights_module().namespace


@cache
def information_kernel() -> Kernel:
    name, signature = "add_information", (MATRIX, types.float64, MATRIX)
    return compiled(_weights_module(), name, name, signature, fastmath={"reassoc", "contract"})


class Outcome(NamedTuple):
    rows: np.ndarray  # a row for each of the job's outputs
    loglik: float
    error_score: float  # the slope in the logarithm of all the standard errors
    scores: np.ndarray  # slopes in each component's weight and slots


class NotFiniteError(ValueError):
    """The prior's formulas overflow or are undefined at some row."""


class MixtureKernels:
    """`functions` is the generated module, whose constants `kernel.mixture.module` lists."""

    def __init__(self, module: GeneratedModule) -> None:
        self.module, self.functions = module, module.namespace
        self.kernel = cache(self._kernel)  # the look-up costs as much as a small sweep
        self._balancers: dict[str, Balancer] = {}
        self._cost = _QUADRATURE_COST if self.functions.HAS_QUADRATURE else 1

    def _kernel(self, name: str, variant: str = "", signature: Callable[[str], Any] | None = None) -> Kernel:
        """A function with several signatures takes the name of one, and what gives it."""
        kinds = signature(variant) if signature else _SIGNATURES[name]
        # A map must round as it is written, or the two ends of an empty interval could differ.
        options = {"fastmath": {"contract"}} if name in JOBS else {}
        return compiled(self.module, name, name + variant, kinds, **options)

    @cached_property
    def _fill_table(self) -> Kernel:
        return self.kernel("fill_table")

    def table(self, w: np.ndarray, fixed: np.ndarray) -> np.ndarray:
        table = np.empty(2 + (self.functions.COMPONENTS or len(w)) * self.functions.STRIDE)
        self._fill_table(w, fixed, table)
        return table

    def serial(self, job: str) -> Kernel:
        kernel = self.kernel(job)
        return lambda *arrays: kernel(*arrays, 0, len(arrays[-1]))

    def parallel(self, job: str) -> Kernel:
        return on_threads(self.kernel(job), _PARALLEL)

    def work_space(self, table: np.ndarray) -> np.ndarray:
        """What a sweep needs to work on one row."""
        return np.empty(int(table[1]) * self.functions.ROOM)

    def sums(
        self, job: str, x: np.ndarray, s: np.ndarray, extra: np.ndarray, table: np.ndarray, out: np.ndarray
    ) -> np.ndarray:
        """Fill `out`, and give the count of faulty rows, the log-likelihood and the scores."""
        count, blocks = int(table.item(1)), -(-len(x) // BLOCK)
        sums = np.zeros((blocks or 1, 3 + count * self.functions.SCORED))
        # Short jobs sit between NumPy's products, whose threads would fight ours.
        if blocks <= 1 or blocks * self._cost <= 8:
            self.kernel(job)(x, s, extra, table, out, sums, 0, blocks)
        else:
            if job not in self._balancers:
                self._balancers[job] = Balancer(self.serial(job), lambda: self.parallel(job))
            self._balancers[job](len(x) * count * self._cost, x, s, extra, table, out, sums)
        return sums[0] if blocks <= 1 else sums.sum(axis=0)

    def run(
        self, job: str, x: np.ndarray, s: np.ndarray, table: np.ndarray, extra: np.ndarray = NO_EXTRA
    ) -> Outcome:
        """Run a job on contiguous vectors of one length."""
        count = int(table.item(1))
        out = np.empty((JOBS[job].output_rows(count), len(x)))
        totals = self.sums(job, x, s, extra, table, out)
        faults, loglik, error_score = totals[:3].tolist()
        if faults:
            raise self._fault(job, x, s, table, extra)
        return Outcome(out, loglik, error_score, totals[3:].reshape(count, -1))

    def _fault(
        self, job: str, x: np.ndarray, s: np.ndarray, table: np.ndarray, extra: np.ndarray
    ) -> NotFiniteError:
        """It names the first faulty row, unless some row is no estimate at all."""
        if not (np.isfinite(x).all() and (s >= 0).all()):
            return NotFiniteError("a row is not an estimate with its standard error")
        low, high = 0, len(x)
        while high - low > 1:
            rows = slice(low, (low + high) // 2)
            out = np.empty((JOBS[job].output_rows(int(table[1])), rows.stop - low))
            is_faulty = self.sums(job, x[rows], s[rows], extra[rows], table, out)[0]
            low, high = (low, rows.stop) if is_faulty else (rows.stop, high)
        return NotFiniteError(
            f"the prior's marginal overflows or is undefined at row {low} (x = {x[low]:g}, s = {s[low]:g})"
        )


_loaded: dict[Any, MixtureKernels] = {}


def mixture_kernels(key: Any, describe: Callable[[], Mixture]) -> MixtureKernels:
    """The kernels of the mixture that `key` determines. `describe` builds it in SymPy, if none are cached."""

    def generate() -> str:
        from priorjit.kernel.mixture.module import mixture_module

        return source(mixture_module(describe()))

    if key not in _loaded:
        _loaded[key] = MixtureKernels(load_module(f"shrinkage {key!r}", generate))
    return _loaded[key]
