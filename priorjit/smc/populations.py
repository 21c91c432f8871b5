"""Populations of particles, and the mass that each has measured on its way from the standard normal."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from priorjit.smc.chains import FADED, Chains, Memory, Particles, Target
from priorjit.smc.charts import Axes, Chart
from priorjit.smc.mixture import StudentMixture
from priorjit.smc.moves import Guide

POPULATIONS = 32
_GOOD_RATE = 0.6  # of independent proposals; below it the mixture tries more parts
_PEAKS_SHARE = 0.3  # of the proposals
_FITTED_POINTS, _FITTED_A_DIMENSION = 2048, 100
_ENOUGH_SHARE, _LEAST_FOUND = 0.1, 64  # of the particles and in all, in a search for points above a floor
_MOST_SEARCHED = 2**22  # evaluations, roughly
_STUDENT = 1.1  # with it, three errors from the populations' scatter cover as much as three known ones


class Lost(Exception):
    """The particles cannot go on to the target."""


class TooFew(Lost):
    def __init__(self, found: int, tried: int) -> None:
        super().__init__(f"only {found} of {tried:,}" if found else f"none of {tried:,}")


class Estimate(NamedTuple):
    log: float
    error: float  # one standard error of the log


class Weighted(NamedTuple):
    """Particles, each with its population and its part of that one's mass."""

    particles: Particles
    owners: np.ndarray
    log_masses: np.ndarray

    def take(self, chosen: np.ndarray) -> Weighted:
        return Weighted(self.particles.take(chosen), self.owners[chosen], self.log_masses[chosen])

    @staticmethod
    def joined(parts: Sequence[Weighted]) -> Weighted:
        particles, owners, log_masses = zip(*parts, strict=True)
        return Weighted(Particles.joined(particles), np.concatenate(owners), np.concatenate(log_masses))


class Half:
    """Half of the populations. Its proposals come from the other half: its own would bias the mass."""

    def __init__(self, ndim: int, rng: np.random.Generator) -> None:
        self.chains, self.mixture = Chains(ndim, rng), StudentMixture.standard(ndim)
        self._tries, self._failures, self._rest = 0, 0, 0

    def fitted(self, own: Particles, others: Particles) -> StudentMixture:
        """To the `others`. Its `own` particles only judge whether the mixture needs more parts."""
        stride = max(1, len(own.score) // max(_FITTED_POINTS, _FITTED_A_DIMENSION * len(own.points)))
        points, scores = others.points[:, ::stride], others.score[::stride]
        self.mixture = self.mixture.refitted(points)
        self._rest -= 1
        if self.chains.independent.rate < _GOOD_RATE and self._rest < 0:
            larger = self._larger(points, scores)
            if larger.is_better(self.mixture, own.points[:, ::stride]):
                self.mixture, self._failures = larger, 0
            else:
                self._failures += 1
                self._rest = min(self._failures // 3, 4)
        return self.mixture

    def _larger(self, points: np.ndarray, scores: np.ndarray) -> StudentMixture:
        """In turn: across a long axis for a bend, by the score for a funnel, and anew for many peaks."""
        mixture, rng = self.mixture, self.chains.rng
        self._tries += 1
        if self._tries % 3 == 1:
            return mixture.split(points, mixture.covariances @ rng.standard_normal(mixture.ndim) @ points)
        if self._tries % 3 == 2:
            return mixture.split(points, scores.argsort().argsort())
        return mixture.clustered(points, rng)


class Populations:
    """`each` maps a function over the two halves, perhaps on threads. `report` hears of every stage."""

    def __init__(
        self,
        axes: Axes,
        particles: int,
        most_runs: int,
        rng: np.random.Generator,
        each: Callable[..., Any] = map,
        report: Callable[[Target], None] = lambda target: None,
    ) -> None:
        self.axes, self.most_runs, self.each, self.report = axes, most_runs, each, report
        self.rng, self.size = rng, math.ceil(particles / POPULATIONS)
        self.halves = [Half(axes.ndim, np.random.default_rng(rng.integers(2**63))) for _ in range(2)]
        self.chart, self.log_masses = Chart(), np.zeros(POPULATIONS)
        self.target: Target | None = None
        self.particles = self._prior_draws()
        self.least_variance = 0.0  # of the log mass, if every stage had begun with independent points
        self.last_runs = 0  # that the latest move took
        self._unit = Estimate(0.0, 0.0)
        self.peaks: StudentMixture | None = None  # those found under the power 1, in a chart that then stays
        self.missed_mass = False  # whether there is more than the particles have measured
        self.met_plateau = False  # whether much of the mass has the very highest score
        self.correlation = 0.0  # the most that the score has kept over a stage

    def _prior_draws(self) -> Particles:
        count = POPULATIONS * self.size
        return Particles(self.rng.standard_normal((self.axes.ndim, count)), np.zeros(count), np.zeros(count))

    def fork(self) -> Populations:
        """A copy that goes its own way."""
        other = copy.copy(self)
        other.halves = copy.deepcopy(self.halves)
        for half in other.halves:
            half.chains.rng = np.random.default_rng(self.rng.integers(2**63))
        return other

    def return_to(self, earlier: Populations) -> None:
        vars(self).update(vars(earlier.fork()))

    def mass(self) -> Estimate:
        top = self.log_masses.max()
        masses = np.exp(self.log_masses - top)
        variance = max(masses.var(ddof=1) / masses.mean() ** 2 / POPULATIONS, self.least_variance)
        return Estimate(float(top + math.log(masses.mean())), _STUDENT * math.sqrt(variance))

    def whole_mass(self) -> Estimate:
        """Relative to the standard normal, even after `restart_mass`."""
        mass = self.mass()
        return Estimate(mass.log + self._unit.log, math.hypot(mass.error, self._unit.error))

    def restart_mass(self) -> None:
        """From here on, measures relative to the present target."""
        self._unit = self.whole_mass()
        self.pool()
        self.log_masses, self.least_variance = np.zeros(POPULATIONS), 0.0

    def weighted(self, log_weights: np.ndarray | float = 0.0) -> Weighted:
        owners = np.arange(POPULATIONS).repeat(self.size)
        return Weighted(self.particles, owners, self.log_masses[owners] - math.log(self.size) + log_weights)

    def resample(self, candidates: Weighted) -> None:
        """Systematically, each population from its own. One with none left keeps the mass 0."""
        top = candidates.log_masses.max()
        weights = np.exp(candidates.log_masses - top)
        kept = np.flatnonzero(weights)
        kept = kept[np.argsort(candidates.owners[kept], kind="stable")]
        weights, owners = weights[kept], candidates.owners[kept]
        totals = np.bincount(owners, weights, POPULATIONS)
        starts = np.maximum(np.cumsum(totals > 0) - 1, 0)
        marks = starts[:, None] + (np.arange(self.size) + self.rng.random((POPULATIONS, 1))) / self.size
        ends = np.cumsum(weights / totals[owners])
        self.particles = candidates.particles.take(kept[np.searchsorted(ends[:-1], marks.ravel())])
        self.log_masses = top + np.log(totals)

    def reweigh(self, log_weights: np.ndarray) -> None:
        weights = np.exp(log_weights - log_weights.max())
        self.least_variance += weights.var() / weights.mean() ** 2 / len(weights)
        self.resample(self.weighted(log_weights))

    def replace(self, particles: Particles, log_weights: np.ndarray) -> None:
        """By an importance sample of the target, whose weights are relative to the standard normal."""
        self.particles, self.log_masses = particles, np.full(POPULATIONS, -self._unit.log)
        self.least_variance, self.correlation = self._unit.error**2, 0.0
        self.reweigh(log_weights)

    def pool(self) -> None:
        """Gives all particles the same weight, by mixing the populations of each half."""
        if np.ptp(self.log_masses) == 0:
            return
        candidates, share = self.weighted(), POPULATIONS // 2
        dealt = self.rng.integers(share, size=len(candidates.owners))
        self.resample(candidates._replace(owners=candidates.owners // share * share + dealt))
        self.move()

    def change_chart(self, chart: Chart) -> None:
        old = self.particles.points
        new = chart.from_normal(self.chart.to_normal(old))
        for half, *points in zip(self.halves[::-1], np.hsplit(old, 2), np.hsplit(new, 2), strict=True):
            half.mixture = half.mixture.carried(*points)
        self.chart, self.particles = chart, self.particles._replace(points=new)

    def _choose_chart(self) -> None:
        stride = max(1, len(self.particles.score) // max(512, 20 * self.axes.ndim))
        chart = self.chart.improved(self.chart.to_normal(self.particles.points[:, ::stride]), self.axes)
        if chart is not self.chart:
            self.change_chart(chart)

    def guiding(self, mixture: StudentMixture) -> StudentMixture:
        """With the peaks that are known, each as wide as it would be under the present power."""
        if self.peaks is None or self.target is None:
            return mixture
        precision = self.chart.prior_precision(self.axes.ndim)
        return mixture.joined(self.peaks.tempered(self.target.power, precision), _PEAKS_SHARE)

    def move(self, faded: float = FADED, keep_chart: bool = False, most_runs: int | None = None) -> None:
        """Runs the chains on the target, until they have forgotten their start or have had `most_runs`."""
        if (target := self.target) is None:
            self.particles = self._prior_draws()
            return

        def run(half: Half, memory: Memory, own: Particles, others: Particles) -> Particles:
            with np.errstate(all="ignore"):
                guide = Guide(others.points, self.guiding(half.fitted(own, others)))
                return half.chains.run(own, memory, target, self.chart, guide)

        if not keep_chart and self.peaks is None:
            self._choose_chart()
        parts = [self.particles.take(rows) for rows in np.arange(POPULATIONS * self.size).reshape(2, -1)]
        memories = [Memory(part, faded) for part in parts]
        self.last_runs = 0
        while self.last_runs < (most_runs or self.most_runs):
            self.last_runs += 1
            parts = list(self.each(run, self.halves, memories, parts, parts[::-1]))
            self.report(target)
            if all(memory.has_faded for memory in memories):
                break
        self.particles = Particles.joined(parts)
        self.correlation = max(self.correlation, *(memory.correlation[-1] for memory in memories))

    def restrict(self, target: Target) -> bool:
        """Keeps the points at or above a target's floor, and says if any were lost.

        Where they are few, it first moves the particles about to find more.
        """
        count, rounds, found = POPULATIONS * self.size, 0, list[Weighted]()
        most_rounds = max(2, _MOST_SEARCHED // count // (1 if self.target is None else 16))
        while True:
            candidates, points = self.weighted(), self.particles.points
            if self.target is None or self.target.evaluate is not target.evaluate:
                scored = Particles(points, *target.evaluate(self.chart.to_normal(points)))
                candidates = candidates._replace(particles=scored)
            found.append(candidates.take(np.flatnonzero(candidates.particles.score >= target.floor)))
            rounds, hits = rounds + 1, sum(len(part.owners) for part in found)
            if hits >= _ENOUGH_SHARE * count or rounds == most_rounds:
                break
            self.move(keep_chart=True)
        if hits < min(_LEAST_FOUND, _ENOUGH_SHARE * count):
            raise TooFew(hits, rounds * count)
        candidates = Weighted.joined(found)
        self.resample(candidates._replace(log_masses=candidates.log_masses - math.log(rounds)))
        self.least_variance += 1 / hits - 1 / (rounds * count)
        self.target = target
        return hits < rounds * count
