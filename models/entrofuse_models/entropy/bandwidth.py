"""Bandwidth rules, and the floor that a sensor's resolution puts under them."""

import numpy as np

from entrofuse_models.entropy.series import Floats

RULES = ("silverman", "scott")

# A constant series shows no scale of its own. This one is below the step of any sensor, even in volts or amperes.
FINEST_RESOLUTION = 1e-15

# At half a step, kernels on neighbouring steps add up to a level density, to within 1.5 %.
BANDWIDTHS_PER_STEP = 2

_NORMAL_IQR = 1.349
_ROUNDING = 4 * np.finfo(np.float64).eps


def rule_bandwidth(rule: str, block: Floats, std: Floats, resolution: Floats) -> Floats:
    """The bandwidth for each sorted row."""
    if rule == "scott":
        spread = 1.06 * std
    else:
        spread = 0.9 * np.minimum(std, _quantile(block, 0.75) / _NORMAL_IQR - _quantile(block, 0.25) / _NORMAL_IQR)
    return np.asarray(np.maximum(spread * block.shape[1] ** -0.2, resolution / BANDWIDTHS_PER_STEP))


def seen_resolution(block: Floats) -> Floats:
    """The smallest step within each sorted row. The difference between 0.3 and 0.1 + 0.2 is no step."""
    with np.errstate(over="ignore"):
        steps = block[:, 1:] - block[:, :-1]
    steps[steps <= _ROUNDING * np.abs(block[:, 1:])] = np.inf
    smallest = steps.min(axis=1, initial=np.inf)
    return np.where(smallest < np.inf, smallest, FINEST_RESOLUTION)


def _quantile(block: Floats, share: float) -> Floats:
    """What np.quantile gives, without its cost, since the rows are sorted."""
    place = share * (block.shape[1] - 1)
    below = int(place)
    above = min(below + 1, block.shape[1] - 1)
    return np.asarray(block[:, below] * (1 - (place - below)) + block[:, above] * (place - below))
