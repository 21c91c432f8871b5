"""Calling a program from Python: shapes, conversion, threads, and errors that name the row."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np
from numpy import ascontiguousarray, empty, ndarray

from priorjit.kernel.jobs import BAD_INPUT, NO_GRADIENT
from priorjit.runtime.binding import Binding
from priorjit.runtime.inputs import checked_rows
from priorjit.runtime.program import Program
from priorjit.runtime.threads import PARALLEL_FROM

_FLOAT = np.dtype(float)
_CONVERTED_AT_ONCE = 2**18  # values
_LETTERS = {"from_cube": "u", "from_normal": "z", "columns": "x"}


def _checked_out(out: Any, shape: tuple[int, ...], arrays: Sequence[ndarray]) -> ndarray:
    if not isinstance(out, ndarray) or out.dtype != _FLOAT or out.shape != shape or not out.flags.writeable:
        found = (
            f"{out.dtype} with the shape {out.shape}"
            if isinstance(out, ndarray)
            else f"a {type(out).__name__}"
        )
        raise ValueError(f"`out` must be a writable float64 array with the shape {shape}, but it is {found}.")
    if any(np.may_share_memory(out, array) and np.shares_memory(out, array) for array in arrays):
        raise ValueError("`out` overlaps the input, which is never written to.")
    return out


def _is_plain(array: ndarray) -> bool:
    return array.dtype == _FLOAT and array.flags.c_contiguous and array.flags.aligned


class Caller:
    """The checked way to run a program on anything that a user passes."""

    def __init__(self, program: Program) -> None:
        self.program, self._executable = program, program.executable
        self.job = job = program.job
        width = self._executable.inputs if job.is_by_inputs else self._executable.outputs
        self.row_shape = () if job.gives == "density" else (width,)

    def _arrays(self, given: object, weights: object, binding: Binding | None) -> list[ndarray]:
        free, full, letter = self._executable.input_row, self._executable.model.row, _LETTERS[self.job.reads]
        arrays = [points := checked_rows(letter, given, free, full if self.job.reads == "columns" else free)]
        if self.job.gives == "pullback":
            shape = *points.shape[:-1], self._executable.outputs
            gradient = (
                checked_rows("g", weights, full, full) if full.width == shape[-1] else np.asarray(weights)
            )
            if gradient.shape not in (shape, shape[-1:]):
                raise ValueError(f"`g` must have the shape {shape}, but it has {gradient.shape}.")
            arrays.append(gradient if gradient.shape == shape else np.broadcast_to(gradient, shape))
        if binding and binding.rows is not None:
            if points.shape[:-1] != binding.rows.shape[:1]:
                found = f"has {len(points)}" if points.ndim == 2 else "is one point"
                raise ValueError(
                    f"`{binding.names[0]}` has {len(binding.rows)} rows, but `{letter}` {found}."
                )
            arrays.append(binding.rows)
        return arrays

    def __call__(
        self,
        given: object,
        weights: object = None,
        out: ndarray | None = None,
        strict: bool = True,
        binding: Binding | None = None,
    ) -> Any:
        """An array, or a float for the density of a point."""
        arrays = self._arrays(given, weights, binding)
        shape = arrays[0].shape[:-1] + self.row_shape
        out = empty(shape) if out is None else _checked_out(out, shape, arrays)
        status = self._rows(arrays, out) if arrays[0].ndim == 2 else self._point(arrays, out)
        if status and strict:
            self._raise_first_fault(arrays, out)
        return out if shape else float(out)

    def _point(self, arrays: list[ndarray], out: ndarray) -> bool:
        """Whether it failed."""
        program, result = self.program, empty(out.shape or 1)
        outcome = program.point(program.table, *(np.array(array, float) for array in arrays), result)
        out[...] = result if out.shape else outcome
        return outcome != outcome if self.job.has_density else outcome != 0

    def _rows(self, arrays: list[ndarray], out: ndarray) -> int:
        """Arrays that need converting go a piece at a time, so that memory does not grow with the batch."""
        program, status = self.program, 0
        if all(map(_is_plain, [*arrays, out])):
            return program.run_rows(*arrays, out)
        size = max(8, _CONVERTED_AT_ONCE // max(program.columns, program.outputs, 1))
        for start in range(0, len(out), size):
            rows = slice(start, start + size)
            result = out[rows] if _is_plain(out) else empty(out[rows].shape)
            status |= self._rows([np.array(array[rows], float, order="C") for array in arrays], result)
            if not _is_plain(out):
                out[rows] = result
        return status

    def _raise_first_fault(self, arrays: list[ndarray], out: ndarray) -> None:
        """A failed row holds NaN. So does one that was handed NaN to multiply, which is no fault of ours."""
        rows = [np.atleast_2d(array) for array in arrays]
        results = out.reshape(len(rows[0]), -1)
        for row in np.flatnonzero(np.isnan(results).any(axis=1)):
            status = self._rows([array[row : row + 1] for array in rows], empty((1, *self.row_shape)))
            if status and (status != NO_GRADIENT or all(np.isfinite(g[row]).all() for g in rows[1:])):
                place = f" in row {row}" if arrays[0].ndim == 2 else ""
                raise self._fault(status, rows[0][row], results[row], place)

    def _fault(self, status: int, point: ndarray, result: ndarray, place: str) -> ValueError:
        model, free = self._executable.model, self._executable.input_row
        if status == NO_GRADIENT:
            k = int(np.argmax(np.isnan(result)))
            by_hyper = self.job.gives == "hyper_gradient"
            name = [h.name for h in model.hypers for _ in h.nodes][k] if by_hyper else free.name_at(k)
            return ValueError(
                f"there is no derivative by `{name}`{place}: a formula has a cusp, pole or jump there."
            )
        if status != BAD_INPUT:
            step, element = self._executable.step_at(status)
            host = model.hosts.get(step.cell.node) if step.cell.node else None
            name = (
                "factor"
                if host is None
                else host.label(element)
                if step.cell.size == host.node.size
                else host.title
            )
            return ValueError(f"for `{name}`{place}: {step.cell.problem}.")
        in_cube = self.job.reads == "from_cube"
        k = int(np.argmin((point >= 0) & (point <= 1) if in_cube else point == point))
        letter, wanted = _LETTERS[self.job.reads], "from 0 to 1" if in_cube else "a number"
        return ValueError(
            f"`{letter}` must be {wanted}, but for `{free.name_at(k)}`{place} it is {point[k]}."
        )

    @cached_property
    def quick(self) -> Callable[..., Any]:
        """The same call, tried first straight on the kernel, which checks shapes itself.

        A sampler's call on one row takes under a microsecond, so each line here shows in its time.
        """
        checked, program, table, run_rows = self, self._executable, self.program.table, self.program.run_rows
        few = PARALLEL_FROM // max(program.work, 1)
        width, has_density = self.row_shape[0] if self.row_shape else 0, self.job.has_density

        def mapped(given: Any, out: Any = None) -> Any:
            if out is None and type(given) is ndarray and given.dtype is _FLOAT:
                try:
                    if given.ndim == 1:
                        result = empty(width)
                        status = program.unchecked_point(table, ascontiguousarray(given), result)
                        if status == status if has_density else not status:
                            return result
                    elif given.ndim == 2 and len(given) < few:
                        result = empty((len(given), width))
                        if not program.unchecked_batch(table, ascontiguousarray(given), result):
                            return result
                    elif given.flags.c_contiguous and given.shape[1] == program.inputs:
                        result = empty((len(given), width))
                        if not run_rows(given, result):
                            return result
                except (TypeError, IndexError):
                    pass
            return checked(given, None, out)

        def density(given: Any) -> Any:
            if type(given) is ndarray and given.dtype is _FLOAT:
                try:
                    if given.ndim == 1:
                        given = ascontiguousarray(given)
                        if (value := program.unchecked_point(table, given, given)) == value:
                            return value
                    elif (
                        given.ndim == 2
                        and len(given) < few
                        and not program.unchecked_batch(
                            table, ascontiguousarray(given), result := empty(len(given))
                        )
                    ):
                        return result
                except TypeError:
                    pass
            return checked(given)

        def pullback(given: Any, weights: Any) -> Any:
            if type(given) is ndarray and type(weights) is ndarray and given.size < few * width:
                kernel = program.point if given.ndim == 1 else program.batch
                try:
                    if not kernel(table, given, weights, result := empty(given.shape)):
                        return result
                except TypeError:
                    pass
            return checked(given, weights)

        return {"density": density, "pullback": pullback}.get(self.job.gives, mapped)  # type: ignore[return-value]
