"""One column in a plot: its axis, and its marginal drawn along that axis."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from matplotlib import mathtext, ticker

from priorjit.display.marginals import LEVELS, Marginals

INK, ACCENT = "#1f5a96", "#c8551b"
_BINS = 60
_MOST_STEMS = 60
_LEAST_ATOM = 0.004  # the probability from which a repeated value is a point mass
_SKEWED = 4.2  # an exponential has 3.6, and a log-uniform over two decades 6


class _ExactOffset(ticker.ScalarFormatter):
    """Matplotlib rounds an axis's offset to ten digits, which drops the fraction of a GPS second."""

    def format_data(self, value: float) -> str:
        digits = np.format_float_scientific(value, precision=14, trim="-", exp_digits=1)
        return self.fix_minus(digits.replace("e+", "e").removesuffix("e0"))


def as_text(text: str) -> str:
    """Mathtext stays if Matplotlib can set it. Otherwise the dollars are shown, since drawing would fail."""
    text = "".join(c if c.isprintable() else " " for c in text)
    try:
        mathtext.MathTextParser("path").parse(text)
    except (ValueError, RecursionError):
        return text.replace("$", r"\$")
    return text


class Panel:
    """Densities are by the distance along the axis, so on any scale an area is a probability."""

    def __init__(self, marginals: Marginals, k: int, log: bool | None) -> None:
        self._marginals, self._k, prior = marginals, k, marginals.prior
        name = prior.names[k]
        unit = f" [{as_text(prior.units[name])}]" if name in prior.units else ""
        self.label = as_text(prior.labels.get(name, name)) + unit
        self._curve = marginals.curves.get(k)
        if self._curve is None:
            self._values = np.sort(marginals.defined_samples(k))
            if not len(self._values):
                raise ValueError(f"`{name}` cannot be plotted: it is never a finite number.")
            self._levels = (np.arange(len(self._values)) + 0.5) / len(self._values)
        else:
            self._values, self._levels = self._curve, LEVELS
        self._masses = np.diff(np.r_[0, (self._levels[1:] + self._levels[:-1]) / 2, 1])

        distinct, which, counts = np.unique(self._values, return_inverse=True, return_counts=True)
        masses = np.bincount(which, self._masses)
        self._is_whole = bool((distinct % 1 == 0).all() and np.ptp(distinct) < 1e6)
        self.is_discrete = self._is_whole or masses[counts > 1].sum() > 0.99
        is_atom = (counts > 2) & (masses > _LEAST_ATOM) | self.is_discrete
        self._atoms, self._atom_masses, self._in_atom = distinct[is_atom], masses[is_atom], is_atom[which]

        if log and self._values[0] <= 0:
            raise ValueError(f"`{name}` cannot have a log axis: it is not always positive.")
        self._choose_scale(log)
        self._choose_limits(*marginals.supports[k])

    def _at(self, *levels: float) -> np.ndarray:
        return self._values[np.minimum(np.searchsorted(self._levels, levels), len(self._values) - 1)]

    def _choose_scale(self, log: bool | None) -> None:
        low, lower, median, upper, high = self._at(0.05, 0.25, 0.5, 0.75, 0.95)
        is_skewed = self._values[0] > 0 and high > 15 * low and high - median > _SKEWED * (median - low)
        self.scale, self._width = "log" if log or (log is None and is_skewed) else "linear", 1.0
        is_two_sided = high - low > 50 * (upper - lower) and abs(median) < upper - lower
        is_mirrored = self._values[-1] < 0 and low < 15 * high and median - low > _SKEWED * (high - median)
        if log is None and self.scale == "linear" and (is_two_sided or is_mirrored) and not len(self._atoms):
            # Many decades, not all positive. The axis is straight only where next to nothing lies.
            sizes = np.abs(self._at(*np.linspace(0.001, 0.999, 400)))
            self.scale, self._width = "asinh", float(sizes[sizes > 0].min()) / 10

    def along(self, x: Any) -> Any:
        """The position on the axis."""
        if self.scale == "asinh":
            return np.arcsinh(x / self._width)
        return np.log10(x) if self.scale == "log" else x

    def _value(self, position: Any) -> Any:
        if self.scale == "asinh":
            return self._width * np.sinh(position)
        return 10.0**position if self.scale == "log" else position

    def _choose_limits(self, low: float, high: float) -> None:
        """Out to the support's ends if they are near, and not far into a heavy tail."""
        far_low, near_low, near_high, far_high = self.along(self._at(0.0005, 0.05, 0.95, 0.9995))
        reach = 0.75 * (near_high - near_low)
        start, stop = max(far_low, near_low - reach), min(far_high, near_high + reach)
        if self.is_discrete and len(self._atoms) <= _MOST_STEMS or not start < stop:
            start, stop = far_low, far_high
        with np.errstate(all="ignore"):
            low, high, slack = self.along(low), self.along(high), 0.25 * (stop - start)
        start, stop = low if start - low <= slack else start, high if high - stop <= slack else stop
        if self._is_whole and self.scale == "linear":
            step = math.ceil((stop - start + 1) / _BINS)
            self.edges = np.arange(math.ceil(start) - 0.5, stop + step, step)
        else:
            margin = 0 if start < stop else max(abs(start) * 1e-3, 0.5)
            self.edges = np.linspace(start - margin, stop + margin, _BINS + 1)
        self.value_edges = self._value(self.edges)

    def bins(self) -> np.ndarray:
        """Each sample's bin, from 1 on. One that is off the axis has 0."""
        count = len(self.edges) - 1
        with np.errstate(all="ignore"):
            position = self.along(self._marginals.samples[self._k]) - self.edges[0]
            position /= np.ptp(self.edges)  # in place, and then as small integers: fresh memory is slow
            is_shown = (position >= 0) & (position <= 1)
            position *= count
            return (np.minimum(position.astype(np.int16), count - 1) + 1) * is_shown

    def apply(self, axes: Any, side: str, ticks: int, margin: float = 0.0) -> None:
        """Give the x or the y `side` this column's scale, limits and ticks."""
        axis, extra = getattr(axes, f"{side}axis"), margin * np.ptp(self.edges)
        options = {"linear_width": self._width} if self.scale == "asinh" else {}
        getattr(axes, f"set_{side}scale")(self.scale, **options)
        limits = self._value(self.edges[[0, -1]] + [-extra, extra])
        getattr(axes, f"set_{side}lim")(*limits)
        if self.scale == "linear":
            axis.set_major_locator(
                ticker.MaxNLocator(ticks, steps=[1, 2, 2.5, 5, 10], integer=self._is_whole)
            )
            axis.set_major_formatter(_ExactOffset(useMathText=False, usetex=False))
            axis.get_major_formatter().set_powerlimits((-3, 5))
        elif self.scale == "log":
            axis.set_major_locator(ticker.LogLocator(numticks=ticks + 1))
            if np.ptp(self.edges) > ticks - 0.5:  # minor ticks would be a smear, and slow to draw
                axis.set_minor_locator(ticker.NullLocator())
            elif np.ptp(self.edges) > 1.2:
                axis.set_minor_formatter(ticker.NullFormatter())
        else:
            even = self._value(np.linspace(self.edges[0], self.edges[-1], 2 * ((ticks - 1) | 1) + 1)[1::2])
            decades = np.round(np.log10(np.maximum(np.abs(even), self._width)))
            axis.set_major_locator(
                ticker.FixedLocator(np.sign(even) * 10**decades * (np.abs(even) > self._width))
            )
            axis.set_minor_locator(ticker.NullLocator())

    @property
    def height_label(self) -> str:
        if self.is_discrete:
            return "probability"
        return {"linear": "density", "log": "density per decade", "asinh": "density along the axis"}[
            self.scale
        ]

    def _exact_density(self) -> tuple[np.ndarray, np.ndarray]:
        x, density = self._values, self._marginals.density(self._k)
        stretch = {"linear": 1, "log": x * math.log(10), "asinh": np.hypot(x, self._width)}[self.scale]
        keep = ~self._in_atom & np.isfinite(density) & (density > 0)
        x, density, levels = x[keep], (density * stretch)[keep], self._levels[keep]
        # Between two points that hold far less than their densities promise, the support has a gap.
        promised = np.minimum(density[1:], density[:-1]) * np.diff(self.along(x))
        gaps = np.flatnonzero(promised > 4 * np.diff(levels))
        places = np.repeat(gaps + 1, 2)
        x, density = np.insert(x, places, np.c_[x[gaps], x[gaps + 1]].ravel()), np.insert(density, places, 0)
        return np.r_[x[:1], x, x[-1:]], np.r_[0, density, 0]

    def draw(self, axes: Any) -> None:
        position = self.along(self._values)
        shown = (self._value(self.edges[0]) <= self._atoms) & (self._atoms <= self._value(self.edges[-1]))
        has_stems = shown.sum() <= _MOST_STEMS
        rest = ~self._in_atom | (not has_stems)
        widths = np.diff(self.edges)
        if self._is_whole and self.scale == "linear":  # the last bin may reach past the support
            widths[-1] = np.clip(self._marginals.supports[self._k][1] + 0.5 - self.edges[-2], 1, widths[-1])
        heights = np.histogram(position[rest], self.edges, weights=self._masses[rest])[0] / widths
        top = heights.max()
        if self._curve is not None and not self.is_discrete:
            x, density = self._exact_density()
            axes.fill_between(x, density, color=INK, alpha=0.18, linewidth=0)
            axes.plot(x, density, color=INK, linewidth=1.4)
            top = min(density.max(), 2 * top)  # a pole would flatten the rest
        elif rest.any():
            if self._curve is not None:  # too many values for stems: the curve gives each bin's mass
                heights = np.diff(np.interp(self.edges, position, self._levels)) / widths
                top = heights.max()
            axes.stairs(heights, self.value_edges, fill=True, color=INK, alpha=0.18)
            axes.stairs(heights, self.value_edges, color=INK, linewidth=1)
        if has_stems and shown.any():
            atoms, masses = self._atoms[shown], self._atom_masses[shown]
            colour, lengths = (
                (INK, masses) if self.is_discrete else (ACCENT, masses / masses.max() * (top or 1))
            )
            axes.vlines(atoms, 0, lengths, color=colour, linewidth=1.6)
            axes.plot(atoms, lengths, "o", color=colour, markersize=3.5)
            for atom, mass, length in (
                zip(atoms, masses, lengths, strict=True) if not self.is_discrete else ()
            ):
                axes.annotate(
                    f"{mass:.1%}", (atom, length), (4, 2), textcoords="offset points", size=8, color=colour
                )
            top = max(top, lengths.max())
        axes.set_ylim(0, 1.18 * top)
        outside = self._masses[(position < self.edges[0]) | (position > self.edges[-1])].sum()
        if outside > 0.005:
            axes.text(
                0.98,
                0.86,
                f"{outside:.1%} off the axis",
                transform=axes.transAxes,
                ha="right",
                va="top",
                size=7,
            )

    def draw_cdf(self, axes: Any) -> None:
        every = max(1, len(self._values) // 4000)
        x, levels = self._values[::every], self._levels[::every]
        ends = min(x[0], axes.get_xlim()[0]), max(x[-1], axes.get_xlim()[1])
        axes.plot(
            np.r_[ends[0], x, ends[1]],
            np.r_[0, levels, 1],
            color=ACCENT,
            drawstyle="steps-post",
            scalex=False,
        )
        axes.set_ylim(0, 1.02)
