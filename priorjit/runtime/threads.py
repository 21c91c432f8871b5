"""The choice between a serial kernel and its parallel version."""

from __future__ import annotations

import functools
import math
import multiprocessing
import os
import threading
from collections.abc import Callable
from time import perf_counter
from typing import Any

import numba

from priorjit.codegen.source import source
from priorjit.kernel.code import Module
from priorjit.runtime.cache import load_module
from priorjit.simd.addresses import address_of

PARALLEL_FROM = 10_000  # values; below this a launch costs about what it saves
_RANK_COUNTS = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS")
_IN_MPI = any(os.environ.get(name, "1") != "1" for name in _RANK_COUNTS)
LONG = 10_000_000  # values; such a job outlasts any wait for a core
_PATIENCE, _MOST_CREDIT = 20.0, 0.05  # a multiple, and seconds
_FIRST_CREDIT = 0.01  # seconds, so that one early stall does not pass for busy cores

# Numba's workqueue layer aborts if two Python threads launch at once.
_launching = threading.Lock()
if hasattr(os, "register_at_fork"):
    # Under OpenMP a forked child dies in its first parallel call, so it never gets the lock.
    os.register_at_fork(after_in_child=lambda: _launching.acquire(blocking=False))


def threads_allowed() -> bool:
    """False in a pool's worker or an MPI rank, whose siblings already fill the cores."""
    in_pool = multiprocessing.parent_process() is not None
    return not (in_pool or _IN_MPI) and numba.config.NUMBA_NUM_THREADS > 1


def on_threads(serial: Any, sharing: Module) -> Callable[..., Any]:
    """The parallel version of a serial kernel, from a module that `kernel.parallel` made."""
    kernel = load_module(repr(sharing), lambda: source(sharing)).kernel("parallel")
    return functools.partial(kernel, address_of(serial), numba.config.NUMBA_NUM_THREADS)


class Balancer:
    """Runs a job on threads while they are safe and measurably help.

    The first two large jobs are serial, and a few later ones: they set the pace to beat, and a one-off
    call compiles nothing more. When other processes hold the cores a launch can wait for milliseconds,
    so once losses outweigh recent gains the serial kernel runs for twenty times the time that was lost.
    """

    def __init__(self, serial: Callable[..., Any], load_parallel: Callable[[], Callable[..., Any]]) -> None:
        self._serial, self._load_parallel = serial, load_parallel
        self._parallel: Callable[..., Any] | None = None
        self._serial_pace, self._calls = math.inf, 0
        self._penalty, self._credit = 0.0, _FIRST_CREDIT

    def __call__(self, work: int, *arguments: Any) -> Any:
        """Call one of the kernels; `work` is roughly the number of values that it computes."""
        if work < PARALLEL_FROM:
            return self._serial(*arguments)
        self._calls += work < LONG
        sets_pace = self._calls <= 2 or self._calls % 128 == 0
        promising = work >= LONG or not (sets_pace or self._penalty > 0)
        if promising and threads_allowed() and _launching.acquire(False):
            try:
                return self._run_parallel(work, arguments)
            finally:
                _launching.release()
        start = perf_counter()
        result = self._serial(*arguments)
        elapsed = perf_counter() - start
        self._serial_pace = min(elapsed / work, 1.2 * self._serial_pace)  # a slow call is likely a fluke
        self._penalty = max(self._penalty - elapsed, 0.0)
        return result

    def _run_parallel(self, work: int, arguments: tuple[Any, ...]) -> Any:
        if self._parallel is None:
            self._parallel = self._load_parallel()
            return self._parallel(*arguments)  # not timed: it starts the threads
        start = perf_counter()
        result = self._parallel(*arguments)
        if work >= LONG:
            return result
        balance = self._credit + self._serial_pace * work - (perf_counter() - start)
        self._credit, self._penalty = min(max(balance, 0.0), _MOST_CREDIT), -_PATIENCE * balance
        return result
