"""Hyper-parameters: numbers with a default and a range, which the caller sets."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from priorjit.language.errors import PriorError
from priorjit.model.graph import Graph, Node, Stage
from priorjit.model.laws import arbitrary_point
from priorjit.model.views import Result
from priorjit.simd.elementary import HUGE

MOST_ENTRIES = 10_000
_TOTAL_TOLERANCE = 1e-6  # relative, as for the probabilities of a Categorical


@dataclass(frozen=True, eq=False)
class Range:
    """One call of Hyper. Its arrays all have the shape of its value."""

    nodes: tuple[Node, ...]
    default: np.ndarray
    low: np.ndarray
    high: np.ndarray
    total: float | None

    def problem(self, values: np.ndarray) -> tuple[int, str] | None:
        """The first of these rows of its entries that is out of range, and what is wrong with that."""
        low, high = np.maximum(self.low, -HUGE).ravel(), np.minimum(self.high, HUGE).ravel()
        is_sound = not values.size or (values.min() >= low.max() and values.max() <= high.min())
        for row, entry in () if is_sound else np.argwhere(~((values >= low) & (values <= high)))[:1]:
            ends = self.low.flat[entry], self.high.flat[entry]
            wanted = "a finite number" + f" from {ends[0]:.15g} to {ends[1]:.15g}" * bool(
                np.isfinite(ends).any()
            )
            which = f"entry {entry}" if self.default.ndim else "it"
            return int(row), f"must be {wanted}, but {which} is {values[row, entry]:.15g}"
        if self.total is not None:
            sums, sizes = values.sum(axis=1), abs(values).sum(axis=1)
            for row in np.flatnonzero(abs(sums - self.total) > _TOTAL_TOLERANCE * sizes)[:1]:
                return int(row), f"must sum to {self.total:.15g}, but it sums to {sums[row]:.9g}"
        return None


@dataclass(frozen=True, eq=False)
class Hyper(Range):
    name: str
    start: int  # in the flat vector of all of them

    @property
    def places(self) -> slice:
        return slice(self.start, self.start + len(self.nodes))


def declared(
    graph: Graph,
    value: float | np.ndarray,
    low: float | np.ndarray,
    high: float | np.ndarray,
    total: float | None,
) -> tuple[Result, dict[Node, Range]]:
    """The value of a call of Hyper, and the range for each of its nodes."""
    default = np.array(value)
    if default.ndim > 1 or not 1 <= default.size <= MOST_ENTRIES:
        raise PriorError(f"the value of Hyper must be a number, or a list of 1 to {MOST_ENTRIES:,} numbers.")
    if any(np.shape(end) not in ((), default.shape) for end in (low, high)):
        raise PriorError("`low` and `high` of Hyper must each be a number, or a list as long as its value.")
    lows, highs = np.full(default.shape, low), np.full(default.shape, high)
    if not (lows < highs).all():
        raise PriorError("in Hyper, `low` must be below `high`.")
    if total is not None and not default.ndim:
        raise PriorError("`total` of Hyper is for a list.")
    spans = zip(
        np.maximum(lows, -HUGE).ravel().tolist(), np.minimum(highs, HUGE).ravel().tolist(), strict=True
    )
    nodes = [
        graph.node(
            "hyper", (), span, stage=Stage.BINDING, witness=arbitrary_point(graph, *span), nonzero=True
        )
        for span in spans
    ]
    limits = Range(tuple(nodes), default, lows, highs, total)
    if problem := limits.problem(default.reshape(1, -1)):
        raise PriorError(f"the value of Hyper {problem[1]}.")
    return np.array(nodes, object) if default.ndim else nodes[0], dict.fromkeys(nodes, limits)
