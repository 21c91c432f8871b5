"""Pictures of a prior: a corner plot, a page of marginals, or one density with its CDF."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib import colors, pyplot, transforms

from priorjit.display.marginals import Marginals, chosen_columns
from priorjit.display.panels import ACCENT, INK, Panel

if TYPE_CHECKING:
    from priorjit.prior import Prior

_ROWS = 2**20
_CORNER_UP_TO, _PAGE_UP_TO = 8, 48  # by default
_MOST_PANELS = {"corner": 20, "marginals": 200, "density": 1}
_LABEL_DROP = 0.3  # inches below a panel, which clears one line of tick labels
_SHADES = colors.LinearSegmentedColormap.from_list("priorjit", ["white", "#9dc1e4", INK, "#0c2947"])


def _marginal(axes: Any, panel: Panel, ticks: int, margin: float) -> None:
    panel.apply(axes, "x", ticks, margin)
    panel.draw(axes)
    axes.set_yticks([])
    axes.spines[["left", "top", "right"]].set_visible(False)


def _density(panels: list[Panel]) -> Any:
    (panel,) = panels
    figure, axes = pyplot.subplots(figsize=(6, 3.6), layout="constrained")
    panel.apply(axes, "x", 7, 0.04)
    panel.draw(axes)
    axes.set_xlabel(panel.label)
    axes.set_ylabel(panel.height_label, color=INK)
    panel.draw_cdf(right := axes.twinx())
    right.set_ylabel("CDF", color=ACCENT)
    return figure


def _page(panels: list[Panel]) -> Any:
    across = min(len(panels), 6, max(3, math.ceil(math.sqrt(len(panels)))))
    down = math.ceil(len(panels) / across)
    figure = pyplot.figure(figsize=(2.4 * across, 1.85 * down + 0.2), layout="constrained")
    figure.get_layout_engine().set(h_pad=0.1, w_pad=0.08)
    for number, panel in enumerate(panels, 1):
        _marginal(axes := figure.add_subplot(down, across, number), panel, 4, 0.04)
        axes.set_title(panel.label, size=10)
        axes.tick_params(labelsize=8)
        axes.xaxis.get_offset_text().set_size(8)
    return figure


def _joint(axes: Any, x: Panel, y: Panel, x_bins: np.ndarray, y_bins: np.ndarray) -> None:
    across, down = len(x.edges), len(y.edges)  # each with one more bin, for what is off the axis
    counts = np.bincount(y_bins * across + x_bins, minlength=across * down).reshape(down, across)[1:, 1:]
    filled = counts[counts > 0] if counts.any() else np.ones(1)
    darkest = max(1.25 * np.quantile(filled, 0.99), 3 * filled.mean())  # a flat density stays pale
    norm = colors.PowerNorm(0.75, vmin=0, vmax=darkest)
    axes.pcolormesh(x.value_edges, y.value_edges, counts, cmap=_SHADES, norm=norm, rasterized=True)


def _corner(panels: list[Panel]) -> Any:
    count, bins = len(panels), [panel.bins() for panel in panels]
    side = 1.25 + count * (2.0 if count < 4 else 1.45)
    figure = pyplot.figure(figsize=(side, side))
    # Fixed margins, since a layout engine takes seconds over so many axes.
    near, far = 1.0 / side, 1 - 0.25 / side
    grid = figure.add_gridspec(
        count, count, left=near, bottom=near, right=far, top=far, wspace=0.18, hspace=0.18
    )
    for row, column in zip(*np.tril_indices(count), strict=True):
        axes, x, y = figure.add_subplot(grid[row, column]), panels[column], panels[row]
        # Left to find a label's place, even for no label, Matplotlib measures all ticks of a row or column.
        below = axes.transAxes + transforms.ScaledTranslation(0, -_LABEL_DROP, figure.dpi_scale_trans)
        axes.xaxis.set_label_coords(0.5, 0, below)
        if not column == 0 < row:
            axes.yaxis.set_label_coords(0, 0.5)
        if row == column:
            _marginal(axes, x, 3, 0.02)
        else:
            x.apply(axes, "x", 3, 0.02)
            y.apply(axes, "y", 3, 0.02)
            _joint(axes, x, y, bins[column], bins[row])
        for axis, panel, is_outer in [(axes.xaxis, x, row == count - 1), (axes.yaxis, y, column == 0 < row)]:
            axis.set_tick_params(which="both", labelsize=8, label1On=is_outer)
            axis.get_offset_text().set_visible(False)
            if is_outer:
                # Matplotlib's own place for an offset such as +1.1e9 is on top of the next panel.
                axis.get_major_formatter().set_locs(axis.get_majorticklocs())
                offset = axis.get_major_formatter().get_offset()
                size = 10 if len(panel.label) < 20 or "$" in panel.label else 8
                axis.set_label_text(panel.label + f"\n({offset})" * bool(offset), size=size)
    figure.align_ylabels()
    return figure


def plot(
    prior: Prior,
    names: str | Iterable[str] | None = None,
    *,
    kind: str | None = None,
    log: Iterable[str] | None = None,
    n: int | None = None,
    rng: Any = 0,
) -> Any:
    """A Matplotlib figure of the columns or plates in `names`.

    `kind` is "density" (the default for one column), "corner" (for up to eight) or "marginals".
    `log` lists the columns that get a log axis; by default, those that need one do.
    What is not known exactly comes from `n` samples, drawn with `rng`.
    """
    if not prior.ndim:
        raise ValueError("there is nothing to plot: every entry of this prior is fixed.")
    columns = chosen_columns(prior, names)
    columns = columns[:_PAGE_UP_TO] if names is None else columns
    kind = kind or (
        "density" if len(columns) == 1 else "corner" if len(columns) <= _CORNER_UP_TO else "marginals"
    )
    if kind not in _MOST_PANELS:
        raise ValueError(f"`kind` must be one of {', '.join(_MOST_PANELS)}, but it is {kind!r}.")
    if len(columns) > _MOST_PANELS[kind]:
        raise ValueError(f"a {kind} plot is limited to {_MOST_PANELS[kind]} column(s): choose them by name.")
    if n is not None and not (isinstance(n, int | np.integer) and n > 1):
        raise ValueError(f"`n` must be a whole number, at least 2, but it is {n!r}.")
    logarithmic = chosen_columns(prior, log) if log else []
    marginals = Marginals(prior, columns, n or _ROWS, rng, capped=n is None)
    panels = [Panel(marginals, k, None if log is None else k in logarithmic) for k in columns]
    figure = {"density": _density, "corner": _corner, "marginals": _page}[kind](panels)
    if names is None and len(columns) < len(prior.names):
        figure.suptitle(f"{len(columns)} of {len(prior.names)} columns", x=0.98, ha="right", size=9)
    return figure
