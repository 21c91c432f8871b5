"""A prior's kernels with its table bound in, for users' own `@njit` code."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numba import types

from priorjit.runtime.compiled import JOBS
from priorjit.runtime.program import Executable
from priorjit.runtime.rebinding import call_with_hyper, settings
from priorjit.runtime.wrappers import (
    call_allowed,
    call_density,
    call_gradient,
    call_jacobian,
    call_mapping,
    call_pullback,
)
from priorjit.simd.addresses import address_of
from priorjit.simd.kernel_type import CallForm, Kernel

if TYPE_CHECKING:
    from priorjit.prior import Prior

Wrapper = Callable[..., Any]
_ALWAYS_ALLOWED = CallForm(call_allowed, (1, 1), types.intp), 0


def _code(executable: Executable, entry: str, wrapper: Wrapper) -> tuple[CallForm, int]:
    code = getattr(executable, entry)
    (signature,) = code.nopython_signatures
    arrays = signature.args[1:]
    form = CallForm(wrapper, tuple(array.ndim for array in arrays), signature.return_type, arrays[-1].mutable)
    return form, address_of(code)


def restored(prior: Prior, path: str) -> Kernel:
    """A pickled kernel names this function."""
    return operator.attrgetter(path)(prior)


def _kernel(job: str, entry: str, wrapper: Wrapper) -> cached_property[Kernel]:
    def load(kernels: _Operations) -> Kernel:
        prior = kernels._prior
        if JOBS[job].reads != "columns":
            prior.refuse_constraints()
        has_code = job != "allowed" or bool(prior.compiled.model.requirements)
        form, address = _code(prior.compiled.executable(job), entry, wrapper) if has_code else _ALWAYS_ALLOWED
        form, table = kernels._bind(form, job if has_code else None)
        return Kernel(form, address, table, (restored, (prior, f"{kernels._PATH}.{loader.attrname}")))

    loader = cached_property(load)
    return loader


class _Operations:
    _PATH = "kernels"

    def __init__(self, prior: Prior) -> None:
        self._prior = prior

    def _bind(self, form: CallForm, job: str | None) -> tuple[CallForm, np.ndarray]:
        return form, self._prior.compiled.program(job).table if job else np.empty(0)

    transform = _kernel("transform", "point", call_mapping)
    transform_batch = _kernel("transform", "batch", call_mapping)
    from_normal = _kernel("from_normal", "point", call_mapping)
    from_normal_batch = _kernel("from_normal", "batch", call_mapping)
    inverse = _kernel("inverse", "point", call_mapping)
    inverse_batch = _kernel("inverse", "batch", call_mapping)
    logpdf = _kernel("logpdf", "point", call_density)
    logpdf_batch = _kernel("logpdf", "batch", call_mapping)
    logpdf_and_grad = _kernel("grad_logpdf", "point", call_mapping)
    grad_logpdf = _kernel("grad_logpdf", "point", call_gradient)
    grad_logpdf_batch = _kernel("grad_logpdf", "batch", call_mapping)
    pullback = _kernel("pullback", "point", call_pullback)
    pullback_batch = _kernel("pullback", "batch", call_pullback)
    normal_pullback = _kernel("normal_pullback", "point", call_pullback)
    jacobian = _kernel("pullback", "point", call_jacobian)
    allowed = _kernel("allowed", "point", call_allowed)


class KernelsWithHyper(_Operations):
    """The same kernels, each with the flat vector of the hyper-parameters first, which must be in range."""

    _PATH = "kernels.with_hyper"
    grad_hyper = _kernel("grad_hyper", "point", call_gradient)
    grad_hyper_batch = _kernel("grad_hyper", "batch", call_mapping)

    def _bind(self, form: CallForm, job: str | None) -> tuple[CallForm, np.ndarray]:
        compiled = self._prior.compiled
        if job and JOBS[job].has_density:
            compiled.refuse_moving_mass(None, "a kernel cannot follow it")
        table = settings(compiled.model.hypers, compiled.program(job) if job else None)
        return form._replace(wrapper=call_with_hyper, inner=form.wrapper), table


class Kernels(_Operations):
    """Each is compiled on first use, and never raises. It has the same Numba type for every prior.

    One that fills `out` returns 0, or else a status that is not 0: it fills a bad row with NaN, and
    leaves `out` alone if a shape is wrong. A `_batch` takes rows, and runs on the calling thread.
    """

    @cached_property
    def with_hyper(self) -> KernelsWithHyper:
        return KernelsWithHyper(self._prior)
