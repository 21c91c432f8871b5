"""A function of a tail's mass as polynomials, picked by the leading bits of that mass.

It needs no log, root or division, which makes it the fastest way to a quantile.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
from llvmlite import ir

from priorjit.simd.lanes import Real, minimum, where
from priorjit.simd.records import RECORD, read_polynomial
from priorjit.simd.tracing import FLOAT, Traced

USUAL_BITS, _BINADES = 4, 12  # a binade has 2**bits cells
NEAREST = 0.5 / 2**_BINADES
_BELOW = NEAREST * (1 - 2**-20)
# Chebyshev's extreme points on [0, 1]: they include both ends, so neighbouring polynomials meet.
NODES = (1 - np.cos(np.pi * np.arange(RECORD) / (RECORD - 1))) / 2


def fitted(values: np.ndarray) -> np.ndarray:
    """The coefficients of the polynomial through each row of values at NODES."""
    records = np.linalg.solve(np.vander(NODES, increasing=True), (values - values[:, :1]).T).T
    records[:, 0] = values[:, 0]
    return records


def near_tails(shares: np.ndarray, bits: int = USUAL_BITS) -> np.ndarray:
    """A row for each cell, with the masses at these shares of its width.

    The first cell is for all that is below NEAREST, and the last for a half exactly.
    """
    binade, step = np.divmod(np.arange(-1, (_BINADES << bits) + 1)[:, None], 2**bits)
    return np.minimum(NEAREST * 2.0**binade * (1 + (step + shares) / 2**bits), 0.5)


def near_records(values: np.ndarray) -> np.ndarray:
    """From the function's values at `near_tails(NODES)`."""
    return np.r_[np.full((1, RECORD), np.nan), fitted(values[1:])]


def near_value(table: Traced, start: Real, tail: Traced, bits: Real = USUAL_BITS) -> Traced:
    """The function at `tail`, from the records at the integer position `start`."""
    held = minimum(where(tail > _BELOW, tail, _BELOW), 0.5).bits()
    cell = (held >> (52 - bits)) - (tail.wrap(FLOAT(_BELOW)).bits() >> (52 - bits))
    share = (((held << bits) & (2**52 - 1)) | (1023 << 52)).from_bits() - 1.0
    return read_polynomial(table, cell * RECORD + start, share)


def constant_table(beside: Traced, name: str, compute: Callable[[], np.ndarray]) -> Traced:
    """A pointer to numbers that are stored with the machine code."""
    module, name = beside.builder.module, f"priorjit_table_{name}"
    if name not in module.globals:
        content = bytearray(compute().tobytes())
        stored = ir.GlobalVariable(module, ir.ArrayType(ir.IntType(8), len(content)), name)
        stored.initializer = stored.value_type(content)
        stored.linkage, stored.global_constant, stored.align = "internal", True, 64
    return beside.wrap(beside.builder.bitcast(module.globals[name], FLOAT.as_pointer()))
