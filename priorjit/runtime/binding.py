"""Values for hyper-parameters, checked and put in one flat vector."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorjit.language.errors import nearest
from priorjit.model.hypers import Hyper
from priorjit.runtime.inputs import names_in, real_numbers
from priorjit.simd.elementary import HUGE

_BLOCK = 2**15  # numbers


class Binding(NamedTuple):
    flat: np.ndarray  # of all hyper-parameters
    by_row: tuple[int, ...] = ()  # the places of those that have a value for each row
    rows: np.ndarray | None = None  # those values
    names: tuple[str, ...] = ()  # and their names


def _side_by_side(parts: Sequence[np.ndarray]) -> np.ndarray:
    """A block of rows at a time, so that each is still in the cache for its next column."""
    rows = np.empty((len(parts[0]), sum(part.shape[1] for part in parts)))
    size = max(1, _BLOCK // rows.shape[1])
    for block in (slice(start, start + size) for start in range(0, len(rows), size)):
        np.concatenate([part[block] for part in parts], axis=1, out=rows[block])
    return rows


class Binder:
    def __init__(self, hypers: Sequence[Hyper]) -> None:
        self._hypers = {hyper.name: hyper for hyper in hypers}
        self.defaults = np.concatenate([*(hyper.default.ravel() for hyper in hypers), []])
        # For the usual case, which takes no NumPy.
        self._singles = {
            hyper.name: (hyper.start, max(float(hyper.low), -HUGE), min(float(hyper.high), HUGE))
            for hyper in hypers
            if not hyper.default.ndim
        }

    def values(self, flat: np.ndarray) -> dict[str, float | np.ndarray]:
        return {
            name: flat[hyper.places].copy() if hyper.default.ndim else float(flat[hyper.start])
            for name, hyper in self._hypers.items()
        }

    def _checked(self, name: str, value: object, may_vary: bool) -> np.ndarray:
        if name not in self._hypers:
            known = f"it has {', '.join(self._hypers):.200}." if self._hypers else "it has none."
            raise ValueError(
                f"the prior has no hyper-parameter `{name}`; {nearest(str(name), self._hypers) or known}"
            )
        hyper, array = self._hypers[name], real_numbers(name, value).astype(float, copy=False)
        shape = hyper.default.shape
        if array.shape != shape and not (may_vary and array.shape[1:] == shape):
            wanted = f"a list of {shape[0]} numbers" if shape else "one number"
            others = (
                ", or that for each row" if may_vary else " (pass hyper= to a method for one in each row)"
            )
            raise ValueError(f"`{name}` must be {wanted}{others}, but its shape is {array.shape}.")
        if problem := hyper.problem(array.reshape(-1, hyper.default.size)):
            place = f" in row {problem[0]}" if array.shape != shape else ""
            raise ValueError(f"`{name}`{place} {problem[1]}.")
        return array

    def bound(self, flat: np.ndarray, values: Iterable[tuple[str, object]], may_vary: bool) -> Binding:
        flat, varying = flat.copy(), dict[Hyper, np.ndarray]()
        for name, value in values:
            single = self._singles.get(name)
            if single and isinstance(value, float) and single[1] <= value <= single[2]:
                flat[single[0]] = value
                continue
            array, hyper = self._checked(name, value, may_vary), self._hypers[name]
            if array.shape == hyper.default.shape:
                flat[hyper.places] = array
            else:
                varying[hyper] = array.reshape(len(array), hyper.default.size)
        if not varying:
            return Binding(flat)
        first, *others = ordered = sorted(varying, key=lambda hyper: hyper.start)
        for other in (other for other in others if len(varying[other]) != len(varying[first])):
            raise ValueError(
                f"`{first.name}` has {len(varying[first])} rows, "
                f"but `{other.name}` has {len(varying[other])}."
            )
        places = tuple(place for hyper in ordered for place in range(len(flat))[hyper.places])
        rows = _side_by_side([varying[hyper] for hyper in ordered]) if others else varying[first]
        return Binding(flat, places, rows, tuple(hyper.name for hyper in ordered))

    def of_table(self, flat: np.ndarray, table: Any) -> Binding:
        names = names_in(table)
        if not names and not hasattr(table, "keys"):
            raise ValueError(f"`hyper` must be a dict or a table, by name, not a {type(table).__name__}.")
        return self.bound(flat, ((name, table[name]) for name in names), may_vary=True)
