"""A running straight-line fit of a source's error (its reading less the consensus) against the consensus level."""

import numpy as np
from numpy.typing import NDArray

from entrofuse_gateway.fusion.groups import TINY, Floats

FIT = np.dtype([(name, "<f8") for name in ("weight", "level", "error", "level_var", "cov", "error_var")])
Fit = NDArray[np.void]

GAIN_PRIOR = 0.15  # the standard deviation of gain among units of one kind
LEAST_GAIN, GREATEST_GAIN = 0.2, 5.0
WINDOWS_PER_LOOK = 10  # errors last, so this many windows make one independent look at the gain
MAX_LOOKS = 100


def add_point(fit: Fit, level: Floats, error: Floats, weight: Floats, memory: float) -> None:
    """Update the means and moments in place. Older points fade once there are `memory` of them."""
    total = fit["weight"] + weight
    rate = weight / np.maximum(total, TINY)
    kept, level_step, error_step = 1 - rate, level - fit["level"], error - fit["error"]
    fit["weight"] = np.minimum(total, memory)
    fit["level"] += rate * level_step
    fit["error"] += rate * error_step
    fit["level_var"] = kept * (fit["level_var"] + rate * level_step**2)
    fit["cov"] = kept * (fit["cov"] + rate * level_step * error_step)
    fit["error_var"] = kept * (fit["error_var"] + rate * error_step**2)


def cautious_slope(fit: Fit, noise: Floats) -> tuple[Floats, Floats]:
    """Gain less one, and its variance. The gain stays near one until the level has varied by more than `noise`."""
    looks = np.minimum(1 + fit["weight"] / WINDOWS_PER_LOOK, MAX_LOOKS)
    # The level holds some of the source's own noise. The second term keeps that from passing for gain in still air.
    ridge = noise / (GAIN_PRIOR**2 * looks) + noise
    total = fit["level_var"] + ridge
    return limit_slope(fit["cov"] / total), GAIN_PRIOR**2 * ridge / total


def limit_slope(slope: Floats) -> Floats:
    return np.minimum(np.maximum(slope, LEAST_GAIN - 1), GREATEST_GAIN - 1)


def least_squares(fit: Fit) -> tuple[Floats, Floats]:
    """The plain slope, and the standard deviation about it."""
    slope = fit["cov"] / (fit["level_var"] + TINY)
    return slope, np.sqrt(np.maximum(fit["error_var"] - slope * fit["cov"], 0))


def error_at(fit: Fit, slope: Floats, level: Floats) -> Floats:
    error: Floats = fit["error"] + slope * (level - fit["level"])
    return error
