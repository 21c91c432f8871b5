"""Random rows of a model, with those that its constraints forbid left out."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from priorjit.runtime.compiled import Compiled

VALUES_AT_ONCE = 2**18


def sample(compiled: Compiled, n: int, points: Callable[[int], np.ndarray]) -> np.ndarray:
    """`n` rows of all columns. `points(rows)` gives the next points of the cube."""
    width, constrained = compiled.model.row.width, bool(compiled.model.requirements)
    out, done, tried = np.empty((n, width)), 0, 0
    most = 2 ** max(3, (VALUES_AT_ONCE // max(width, 1)).bit_length())
    while done < n:
        rows = min(most, 2 ** int(max(n - done, tried) + 63).bit_length() if constrained else n - done)
        if constrained:
            screened = compiled.caller("screened_transform").quick(points(rows))
            kept = screened.take((screened[:, -1] > 0).nonzero()[0][: n - done], axis=0)[:, :-1]
            out[done : done + len(kept)], rows, tried = kept, len(kept), tried + rows
            if tried > 10_000 * (done + rows + 1):
                _ = compiled.mass  # which raises if too little is allowed
        else:
            compiled.caller("transform")(points(rows), out=out[done : done + rows])
        done += rows
    return out
