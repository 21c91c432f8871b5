"""Slopes by differences, each with a measured error, so that a check of them raises no false alarm."""

import numpy as np

STEPS = 0.01 * 0.25 ** np.arange(10)


def disagreements(function, points, scales, claimed, noise, floor):
    """Where the claimed slopes are certainly wrong, and the slopes by differences.

    `function` maps rows like `points` to rows of values. `scales` is how far each coordinate must move to
    matter, `noise` is each value's rounding error, and `floor` is a change in it that is of no account.
    The slopes have the axes row, value and coordinate.
    """
    rows, width = points.shape
    centre = function(points)[:, :, None]
    moves = STEPS[:, None, None, None] * scales[:, :, None] * np.eye(width)
    above, below = points[:, None] + moves, points[:, None] - moves
    spans = np.diagonal(above - below, axis1=2, axis2=3)[:, :, None, :]  # as rounding left them
    up, down = (
        function(side.reshape(-1, width)).reshape(len(STEPS), rows, width, -1).swapaxes(2, 3)
        for side in (above, below)
    )
    central, noise = (up - down) / spans, noise[:, :, None]
    slopes = (16 * central[1:] - central[:-1]) / 15  # Richardson's extrapolation
    rounding = 4 * noise / spans[1:]

    # A second difference falls 16 times a step, but only 4 times across a kink, and not at all across a jump.
    bends = abs(up + down - 2 * centre)
    smooth = bends[1:] <= bends[:-1] / 8 + 4 * noise
    changes = abs(np.diff(slopes, axis=0))
    errors = np.maximum(changes[1:], changes[:-1]) + rounding[1:-1]
    errors = np.where(smooth[:-2] & smooth[1:-1] & smooth[2:] & np.isfinite(errors), errors, np.inf)
    # A value that moves only at the larger steps may be a staircase of rounding errors.
    errors[((central == 0) & (central != 0).any(axis=0))[2:-1]] = np.inf
    best = errors.argmin(axis=0)[None]
    slope, error = (np.take_along_axis(values, best, 0)[0] for values in (slopes[1:-1], errors))

    least = floor[:, :, None] / scales[:, None, :]
    miss = abs(claimed - slope)
    wrong = np.isfinite(error) & ~(miss <= 10 * error + 1e-5 * abs(slope) + least)
    # A feature finer than the best step shows only in the smaller ones.
    wrong &= ~(abs(central[1:] - claimed) + rounding < miss / 10).any(axis=0)
    return wrong, slope
