"""Pictures of the fits."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

try:
    from matplotlib import pyplot
except ImportError as error:
    raise ImportError("a plot needs matplotlib: pip install 'priorjit[plot]'") from error

if TYPE_CHECKING:
    from priorjit.shrinkage.posteriors import Posterior
    from priorjit.shrinkage.regression import RegressionFit
    from priorjit.shrinkage.trend import TrendFit

_MOST_POINTS, _LISTED, _LONGEST_NAME = 20_000, 15, 28
_CALLED = 0.05


def _two_panels() -> tuple[Any, Any]:
    return pyplot.subplots(1, 2, figsize=(10, 4), layout="constrained", width_ratios=[3, 2])


def _has_signs(posterior: Any) -> bool:
    return posterior._prior._family().functions.HAS_TAILS


def _clearest(posterior: Any) -> np.ndarray:
    """Flat positions: by lfsr, and among the certain ones by size. Missing rows are left out."""
    mean = posterior.mean.ravel()
    doubt = posterior.lfsr.ravel().round(3) if _has_signs(posterior) else np.zeros(len(mean))
    return np.lexsort((-np.abs(mean), doubt))[: min(_LISTED, np.count_nonzero(~np.isnan(mean)))]


def _name(posterior: Any, position: int) -> str:
    place = np.unravel_index(position, posterior.mean.shape)
    parts = [axis[at] for axis, at in zip(posterior._axes, place, strict=True)] if posterior._axes else place
    name = ", ".join(map(str, parts))
    return name if len(name) <= _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"


def _list_effects(axis: Any, posterior: Any, chosen: np.ndarray) -> None:
    mean, rows = posterior.mean.ravel()[chosen], np.arange(len(chosen))
    if _has_signs(posterior):
        (low, high), what = posterior._interval_at(chosen, 0.95), "95% interval"
    else:
        (low, high), what = mean + np.outer([-2, 2], posterior.sd.ravel()[chosen]), "± 2 sd"
    axis.axvline(0, color="0.8", linewidth=1)
    axis.hlines(rows, low, high, color="C0")
    axis.plot(mean, rows, "o", color="C0", markersize=4)
    axis.set_yticks(rows, [_name(posterior, position) for position in chosen], parse_math=False)
    axis.invert_yaxis()
    axis.set(xlabel=f"posterior mean, with {what}", title="The clearest effects")


def normal_means(posterior: Posterior) -> Any:
    figure, (left, right) = _two_panels()
    x, mean, chosen = posterior._x, posterior.mean.ravel(), _clearest(posterior)
    is_called = posterior.lfsr.ravel() < _CALLED if _has_signs(posterior) else np.zeros(len(x), bool)
    is_shown = np.arange(len(x)) % (len(x) // _MOST_POINTS + 1) == 0
    is_shown[chosen] = True
    left.axline((0, 0), slope=1, color="0.8", linewidth=1, zorder=0)
    left.plot(x[is_shown & ~is_called], mean[is_shown & ~is_called], ".", color="0.55", markersize=3)
    if is_called.any():
        label = f"lfsr < {_CALLED}: {is_called.sum():,} of {np.count_nonzero(~np.isnan(mean)):,}"
        left.plot(x[is_shown & is_called], mean[is_shown & is_called], ".", markersize=3, label=label)
        left.legend(loc="upper left", frameon=False, markerscale=3)
    left.set(xlabel="estimate", ylabel="posterior mean", title="Shrinkage")
    _list_effects(right, posterior, chosen)
    return figure


def regression(fit: RegressionFit) -> Any:
    figure, (left, right) = _two_panels()
    pip, sets = fit.pip, fit._credible_sets or []
    left.plot(pip, ".", color="0.55", markersize=4)
    for number, each in enumerate(sets):
        label = f"set {number}: {len(each.columns)} column{'s' * (len(each.columns) > 1)}"
        left.plot(each.columns, pip[each.columns], "o", markerfacecolor="none", markersize=8, label=label)
    if 0 < len(sets) <= 10:
        figure.legend(loc="outside lower center", ncols=5, frameon=False)
    left.xaxis.get_major_locator().set_params(integer=True)
    left.set(
        xlabel="column",
        ylabel="inclusion probability",
        ylim=(-0.03, 1.05),
        title="Credible sets" * bool(sets),
    )
    _list_effects(right, fit.posterior, _clearest(fit.posterior))
    return figure


def trend(fit: TrendFit) -> Any:
    figure, axis = pyplot.subplots(figsize=(9, 3.6), layout="constrained")
    x = np.arange(len(fit.fitted)) if fit.x is None else fit.x
    if x.dtype.kind == "m":  # matplotlib would show a count of the type's own ticks
        unit, name = ("D", "days") if np.ptp(x) > np.timedelta64(2, "D") else ("s", "seconds")
        x = x / np.timedelta64(1, unit)  # type: ignore[call-overload]
        axis.set(xlabel=name)
    order, (low, high) = np.argsort(x, kind="stable"), fit.interval(0.95)
    if fit.y is not None:
        axis.plot(x, fit.y, ".", color="0.7", markersize=3, zorder=1)
    axis.fill_between(x[order], low[order], high[order], alpha=0.3, linewidth=0, label="95% band")
    axis.plot(x[order], fit.fitted[order], label="fitted")
    if 0 < len(fit.knots) <= 100:
        axis.plot(x[fit.knots], fit.fitted[fit.knots], "o", color="C3", markersize=4, label="knots")
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure
