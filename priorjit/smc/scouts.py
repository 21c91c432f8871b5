"""Looking for mass that tempering has missed, with chains and climbers that need not be samples."""

from __future__ import annotations

import math

import numpy as np

from priorjit.smc.chains import Chains, Memory, Particles, Target
from priorjit.smc.lines import best_along_axes
from priorjit.smc.mixture import StudentMixture, log_sum
from priorjit.smc.moves import Coordinates, Differential, Guide
from priorjit.smc.populations import Estimate, Populations

_SCOUTS, _SCOUT_STEPS, _SCOUT_STEPS_A_DIMENSION, _SCOUT_POWER = 64, 20, 12, 500
_STRANDED_SHARE = 0.1  # of the scouts
_PARTICLES_A_CLIMBER, _CLIMBS, _CLIMBS_A_DIMENSION = 8, 24, 20
_FIRST_STRIDE = 0.05  # of the prior's width; longer ones would hop out of a small peak's basin
_MOST_PEAKS, _UNCOVERED = 8, 3  # the second in nats, by which a peak's importance weight tops any particle's
_CLOUD, _CLOUD_A_DIMENSION, _SPREADING_STEPS, _CLOUD_FITS = 128, 16, 24, 3


def may_hide_a_spike(populations: Populations, target: Target) -> bool:
    """No power below 1 feels a spike on a plateau or a hill, or the neck of a funnel.

    So scouts climb from the best particles under much higher powers. If the target's own moves cannot bring
    them back, then they are in a place that the particles could not have reached either.
    """
    particles, chart = populations.particles, populations.chart
    scores, ndim = np.sort(particles.score), len(particles.points)
    if scores[len(scores) // 2] == scores[0]:
        return True
    chains = Chains(ndim, populations.rng)
    guide = Guide(particles.points, populations.guiding(populations.halves[0].mixture))
    scouts, move = particles.take(particles.score.argsort()[-_SCOUTS:]), Differential()
    for power in np.geomspace(1, _SCOUT_POWER, _SCOUT_STEPS + _SCOUT_STEPS_A_DIMENSION * ndim):
        scouts = chains.step(move, scouts, target._replace(power=power), chart, guide)
    for _ in range(max(2, populations.last_runs)):
        scouts = chains.run(scouts, Memory(scouts), target, chart, guide, whole=True)
    return bool(np.mean(scouts.score > scores[-1 - len(scores) // 100]) > _STRANDED_SHARE)


class PeakSearch:
    """While the power is low, a narrow peak has next to no mass, and the particles can lose it for good."""

    def __init__(self, populations: Populations, target: Target) -> None:
        self._particles, self._chart, self._rng = populations.particles, populations.chart, populations.rng
        self._target, self._mixture = target, populations.guiding(populations.halves[0].mixture)
        self._shape = self._mixture.roots[self._mixture.weights.argmax()]

    def _log_density(self, particles: Particles) -> np.ndarray:
        return self._chart.log_prior(particles.points) + self._target.log_weight(particles)

    def _climbed(self, points: np.ndarray) -> Particles:
        """Each goes uphill alone, by the one-fifth rule, in turn with round steps and the known peak's."""
        ndim, count = points.shape
        shapes = np.diag(_FIRST_STRIDE * points.std(axis=1)), self._shape / math.sqrt(ndim)
        best, strides = self._target.at(points, self._chart), np.ones((2, count))
        heights = self._log_density(best)
        for step in range(_CLIMBS + _CLIMBS_A_DIMENSION * ndim):
            jumps = shapes[step % 2] @ self._rng.standard_normal(points.shape) * strides[step % 2]
            tried = self._target.at(best.points + jumps, self._chart)
            is_higher = (found := self._log_density(tried)) > heights
            best, heights = tried.where(is_higher, best), np.maximum(found, heights)
            strides[step % 2] *= np.where(is_higher, 1.5, 0.87)
        return best

    def _part_around(self, summit: Particles) -> StudentMixture:
        """Fitted to chains that spread out from one point."""
        ndim, setting = len(summit.points), (self._target, self._chart)
        cloud = summit.take(np.zeros(_CLOUD + _CLOUD_A_DIMENSION * ndim, int))
        chains, moves = Chains(ndim, self._rng), (Differential(), Coordinates())
        guide = Guide(self._shape @ self._rng.standard_normal(cloud.points.shape), self._mixture)
        for move in moves * _SPREADING_STEPS:  # the second for a peak that is narrow along one axis alone
            cloud = chains.step(move, cloud, *setting, guide)
        for _ in range(_CLOUD_FITS):
            guide = Guide(cloud.points, StudentMixture.around(cloud.points))
            cloud = chains.run(cloud, Memory(cloud), *setting, guide, whole=True)
        return StudentMixture.around(cloud.points)

    def _found_along_axes(self) -> np.ndarray:
        def log_weight(z: np.ndarray) -> np.ndarray:
            return self._target.log_weight(Particles(z, *self._target.evaluate(z)))

        typical = self._particles.score.argsort()[len(self._particles.score) // 2]
        start = self._chart.to_normal(self._particles.points[:, [typical]])
        try:
            return best_along_axes(log_weight, start[:, 0]).points
        except ValueError:  # the model is not valid in a far tail, which no particle has needed
            return start

    def covering(self, z: np.ndarray) -> StudentMixture:
        """The particles' mixture, and a part for each high peak outside it that a climb from `z` finds."""
        draws, mixture = z[:, ::_PARTICLES_A_CLIMBER], self._mixture
        summits = self._climbed(self._chart.from_normal(np.hstack([draws, self._found_along_axes()])))
        left = np.flatnonzero(summits.score > np.median(self._particles.score))

        def log_weights(particles: Particles) -> np.ndarray:
            return self._log_density(particles) - log_sum(mixture.log_parts(particles.points))

        for found in range(_MOST_PEAKS):
            # A few particles may have strayed into a rare slab, and must not pass for having covered it.
            own = log_weights(self._particles)
            usual, most = float(np.quantile(own, 0.99)), float(own.max())
            limits = np.where(left < draws.shape[1], most, usual) + _UNCOVERED
            left = left[log_weights(summits.take(left)) > limits]
            if not len(left):
                break
            highest = left[summits.score[left].argmax()]
            mixture = mixture.joined(self._part_around(summits.take(np.array([highest]))), 1 / (found + 2))
            left = left[left != highest]
        return mixture

    def importance_sample(self, mixture: StudentMixture) -> tuple[Particles, np.ndarray]:
        """As many points as there are particles, and their log weights."""
        points = mixture.sample(len(self._particles.score), self._rng)
        particles = self._target.at(points, self._chart)
        logs = self._log_density(particles) + self._chart.log_constant(len(points))
        return particles, logs - log_sum(mixture.log_parts(points)) - mixture.log_constant

    def mass(self, mixture: StudentMixture) -> Estimate:
        """By importance sampling, which may fall short, but hardly ever finds mass that is not there."""
        _, logs = self.importance_sample(mixture)
        weights = np.exp(logs - logs.max())
        error = weights.std() / weights.mean() / math.sqrt(len(weights))
        return Estimate(float(logs.max() + np.log(weights.mean())), float(error))
