"""Coordinates for the particles: normal scores, or the cube along some axes, with circles turned."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

_CUBE_REACH = 5.5  # further out, the cube has too few digits to lead back to the same normal score
_LEAST_GAIN = 0.05  # nats a point, for which another chart is worth fitting anew
_NO_AXES = np.empty(0, int)


class Axes(NamedTuple):
    ndim: int
    uniform: np.ndarray = _NO_AXES  # on which a ridge that is straight in the columns is straight in the cube
    periodic: np.ndarray = _NO_AXES


class Chart(NamedTuple):
    cube: np.ndarray = _NO_AXES
    turned: np.ndarray = _NO_AXES
    turns: np.ndarray = np.empty((0, 1))

    def from_normal(self, z: np.ndarray) -> np.ndarray:
        points = z.copy()
        points[self.turned] = ndtri((ndtr(z[self.turned]) + self.turns) % 1)
        points[self.cube] = ndtr(points[self.cube])
        return points

    def to_normal(self, points: np.ndarray) -> np.ndarray:
        if len(self.cube) + len(self.turned) == 0:
            return points
        z = points.copy()
        z[self.cube] = ndtri(points[self.cube])
        z[self.turned] = ndtri((ndtr(z[self.turned]) - self.turns) % 1)
        return z

    def holds(self, points: np.ndarray) -> np.ndarray:
        cube = points[self.cube]
        return (cube.min(axis=0, initial=0.5) > 0) & (cube.max(axis=0, initial=0.5) < 1)

    def log_prior(self, points: np.ndarray) -> np.ndarray:
        """The standard normal's density in this chart, up to a constant."""
        squares = np.einsum("dn,dn->n", points, points)
        if not len(self.cube):
            return -0.5 * squares
        cube = points[self.cube]
        return np.where(self.holds(points), -0.5 * (squares - np.einsum("dn,dn->n", cube, cube)), -np.inf)

    def log_constant(self, ndim: int) -> float:
        """What `log_prior` lacks."""
        return (len(self.cube) - ndim) * math.log(2 * math.pi) / 2

    def prior_precision(self, ndim: int) -> np.ndarray:
        return np.diag(np.where(np.isin(np.arange(ndim), self.cube), 12.0, 1.0))

    def _misfit(self, z: np.ndarray) -> float:
        """The cross-entropy of the normal distribution that fits the points best in this chart."""
        points = self.from_normal(z)
        spread = np.linalg.slogdet(np.atleast_2d(np.cov(points)))[1] / 2
        return spread + self.log_prior(points).mean() + self.log_constant(len(z))

    def improved(self, z: np.ndarray, axes: Axes) -> Chart:
        """The chart in which the points look most normal. A circle is cut opposite to where they gather."""
        if len(axes.uniform) + len(axes.periodic) == 0:
            return self
        directions = np.exp(2j * np.pi * ndtr(z[axes.periodic])).mean(axis=1)
        gathered = np.abs(directions) > 0.1
        turned = Chart(
            _NO_AXES, axes.periodic[gathered], 0.5 - np.angle(directions[gathered, None]) / (2 * np.pi)
        )
        reach = np.abs(turned.from_normal(z)).max(axis=1)
        candidates = [turned, turned._replace(cube=axes.uniform[reach[axes.uniform] < _CUBE_REACH])]
        misfits = [chart._misfit(z) for chart in candidates]
        must_change = (reach[self.cube] >= _CUBE_REACH).any()
        if must_change or min(misfits) < self._misfit(z) - _LEAST_GAIN:
            return candidates[int(np.argmin(misfits))]
        return self
