"""Reading the tables that `priorjit.tables` builds.

All of a prior's tables lie in one array, and `at` is where one starts. A table opens with the
positions of its parts. Every key is forced into range first, since a bad row may hold any NaN.
"""

from __future__ import annotations

from math import inf

import numpy as np
from numba import types

from priorjit.numerics.roots import saturated
from priorjit.simd.binades import near_value
from priorjit.simd.elementary import TINY, copysign, floor, log, moved_exp, polynomial, sqrt
from priorjit.simd.inlining import called
from priorjit.simd.lanes import FLOATS, Real, any_lane, clip, inlined, maximum, minimum, primitive, where
from priorjit.simd.records import RECORD, gather, gather_record, read_record, record_value, whole

BINADE_BITS, BRANCHES = 5, 8
CELLS, DEEPEST = 300, 704.0  # cells on each side, and the value of 1 - log(2 p) where they end


@primitive()
def _within(x: Real, top: Real) -> Real:
    return where(x > 0.0, minimum(x, top), 0.0)


@primitive()
def _part(table: Real, at: Real, number: Real) -> Real:
    return at + gather(table, at + number)


@called
def _bisect(table: Real, keys: Real, key: Real, first: Real, last: Real) -> Real:
    while any_lane(first < last):
        middle = floor(0.5 * (first + last))
        below = (gather(table, keys + middle) < key) & (first < last)
        first, last = where(below, middle + 1.0, first), where(below, last, middle)
    return first


@primitive(
    lambda table, guide, place: gather_record(table, guide + 2 * np.rint(place)),
    lambda table, guide, place: types.UniTuple(FLOATS(place), RECORD),
)
def _guide_entry(table: Real, guide: Real, place: Real) -> Real:
    return read_record(table, whole(place) * 2 + whole(guide))


@inlined
def _guided(table: Real, at: Real, key: Real, place: Real) -> Real:
    """A guide of equal cells gives the count before each cell and its one key, or NaN if it has several.

    `place` is the key on the guide's own scale.
    """
    start, scale, cells, keys = gather_record(table, at)[:4]
    first, pivot, last = _guide_entry(table, at + 4.0, _within((place - start) * scale, cells))[:3]
    if any_lane(~(pivot <= inf)):
        return _bisect(table, at + keys, key, first, last)
    return first + where(pivot < key, 1.0, 0.0)


@inlined
def locate(table: Real, at: Real, key: Real) -> Real:
    """How many of a sorted list's keys are below `key`."""
    return _guided(table, at, key, key)


@primitive()
def squashed(x: Real, centre: Real, per_width: Real) -> Real:
    """A scale on which a long tail does not crowd the rest into few cells. Its rounding is monotone."""
    distance = (x - centre) * per_width
    return copysign(1.0 - 1.0 / (1.0 + abs(distance)), distance)


@primitive()
def _signed_tail(p: Real, q: Real) -> Real:
    """One key that keeps the precision of both tails."""
    return where(p <= q, maximum(p, TINY), -q)


def _cell_of_arrays(v: Real) -> tuple[Real, Real]:
    fraction, exponent = np.frexp(v)
    within, cell = np.modf((2 * fraction - 1) * 2**BINADE_BITS)
    return cell + (exponent - 1) * 2**BINADE_BITS, within


@primitive(_cell_of_arrays, lambda v: types.UniTuple(FLOATS(v), 2))
def _cell(v: Real) -> tuple[Real, Real]:
    """For v >= 1: the cell that its leading bits name, and how far through that cell it is."""
    cell = ((v.bits() >> (52 - BINADE_BITS)) | (1075 << 52)).from_bits() - (2.0**52 + (1023 << BINADE_BITS))
    return cell, (((v.bits() << BINADE_BITS) & (2**52 - 1)) | (1023 << 52)).from_bits() - 1.0


@called
def _far_quantile(table: Real, at: Real, p: Real, q: Real) -> Real:
    """A record holds a log distance as a polynomial, or NaN and the position of its finer records."""
    lower = p < q
    cell, s = _cell(1.0 + _within(-log(2.0 * minimum(p, q)), DEEPEST - 1.001))
    position = at + RECORD * (cell + where(lower, 1.0, 1.0 + CELLS))
    y = record_value(table, position, s)
    while any_lane(~(y <= inf)):
        branch = floor(s * BRANCHES)
        position = where(y <= inf, position, at + gather(table, position + 1.0) + RECORD * branch)
        s = where(y <= inf, s, s * BRANCHES - branch)
        y = record_value(table, position, s)
    size = where(lower, gather(table, at), gather(table, at + 3.0))
    start = where(lower, gather(table, at + 1.0), gather(table, at + 4.0))
    origin = where(lower, gather(table, at + 2.0), gather(table, at + 5.0))
    return saturated(moved_exp(y, size, start, origin))


@primitive(lambda table, at, p, q: np.nan * p)
def _near_quantile(table: Real, at: Real, p: Real, q: Real) -> Real:
    start = where(p < q, whole(at + RECORD), whole(_part(table, at, 1.0)))
    return near_value(table, start, minimum(p, q), whole(gather(table, at)))


@inlined
def table_quantile(table: Real, at: Real, p: Real, q: Real) -> Real:
    """Most values come straight from a polynomial in p. Far tails and rough places take a log and an exp."""
    x = _near_quantile(table, at, p, q)
    if any_lane(~(x <= inf)):
        return where(x <= inf, x, _far_quantile(table, _part(table, at, 2.0), p, q))
    return x


@inlined
def _rank(table: Real, at: Real, p: Real, q: Real) -> Real:
    return locate(table, at + RECORD, _signed_tail(p, q))


@inlined
def listed_quantile(table: Real, at: Real, p: Real, q: Real) -> Real:
    return gather(table, _part(table, at, 1.0) + _rank(table, at, p, q))


@inlined
def _listed_record(table: Real, at: Real, x: Real) -> Real:
    """For the last value that x reaches: how far it extends, and the logs of its mass and its tails."""
    return gather_record(table, _part(table, at, 3.0) + 4.0 * locate(table, _part(table, at, 2.0), x))


@inlined
def listed_log_mass(table: Real, at: Real, x: Real) -> Real:
    record = _listed_record(table, at, x)
    return where(x <= record[0], record[1], -inf)


@inlined
def listed_log_tail(table: Real, at: Real, x: Real, side: Real) -> Real:
    record = _listed_record(table, at, x)
    return where(side < 0.0, record[2], record[3])


@inlined
def linear_quantile(table: Real, at: Real, p: Real, q: Real) -> Real:
    """The quantile of a density that is straight between knots."""
    record = gather_record(table, _part(table, at, 1.0) + 6.0 * _rank(table, at, p, q))
    origin, width, before, per_mass, height, growth = record[:6]
    share = (minimum(p, q) - before) * per_mass
    root = sqrt(maximum(height * height + growth * share, 0.0))
    return origin + width * clip(2.0 * share / maximum(height + root, TINY), 0.0, 1.0)


@inlined
def _panel(table: Real, at: Real, x: Real) -> tuple[Real, Real]:
    """The number of x's panel, and its record: both ends, then the masses beyond them."""
    search = _part(table, at, 2.0)
    number = _guided(table, search + 2.0, x, squashed(x, gather(table, search), gather(table, search + 1.0)))
    return number, gather_record(table, _part(table, at, 3.0) + 4.0 * number)


@inlined
def _seen_from(table: Real, at: Real, x: Real, panel: Real, from_left: Real) -> tuple[Real, Real]:
    """The position of the panel's polynomial about one of its ends, and x on that scale."""
    number, record = panel
    s = where(from_left, x - record[0], record[1] - x) / (record[1] - record[0])
    return where(from_left, _part(table, at, 4.0), _part(table, at, 5.0)) + RECORD * number, clip(s, 0.0, 1.0)


@primitive()
def _record_integral(table: Real, position: Real, s: Real) -> Real:
    return s * polynomial(s, [c * (1 / (k + 1)) for k, c in enumerate(gather_record(table, position))])


@primitive()
def _record_slope(table: Real, position: Real, s: Real) -> Real:
    return polynomial(s, [c * k for k, c in enumerate(gather_record(table, position))][1:])


@inlined
def _panel_tail(table: Real, at: Real, x: Real, side: Real) -> Real:
    panel = _panel(table, at, x)
    position, s = _seen_from(table, at, x, panel, side < 0.0)
    beyond = where(side < 0.0, panel[1][2], panel[1][3])
    return clip(beyond + _record_integral(table, position, s), 0.0, 1.0)


@inlined
def panel_log_tail(table: Real, at: Real, x: Real, side: Real) -> Real:
    return log(_panel_tail(table, at, x, side))


@called
def panel_cdf(table: Real, at: Real, x: Real) -> Real:
    return _panel_tail(table, at, x, -1.0)


@inlined
def panel_log_density(table: Real, at: Real, x: Real) -> Real:
    panel = _panel(table, at, x)
    left, right = panel[1][:2]
    position, s = _seen_from(table, at, x, panel, x - left < right - x)
    height = where((x >= left) & (x <= right), maximum(record_value(table, position, s), 0.0), 0.0)
    return log(height) - log(right - left)


@inlined
def panel_log_slope(table: Real, at: Real, x: Real) -> Real:
    panel = _panel(table, at, x)
    left, right = panel[1][:2]
    from_left = x - left < right - x
    position, s = _seen_from(table, at, x, panel, from_left)
    run = where(from_left, right - left, left - right)
    return _record_slope(table, position, s) / record_value(table, position, s) / run
