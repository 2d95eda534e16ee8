"""The model of a healthy sensor: how far from the consensus it may be, once its gain and offset are corrected."""

import math
from typing import NamedTuple

import numpy as np

from entrofuse_gateway.fusion.groups import MARGIN, TINY, Floats, Groups
from entrofuse_gateway.fusion.memory import Rows
from entrofuse_gateway.fusion.spans import DAY, Spans

PAIR = 4 * math.sqrt(2)  # a tolerance is four standard deviations of the difference between two sources
RELATIVE_NOISE = 3.0  # noise grows with the reading faster than a tolerance does, whose absolute part is generous
FEW_WINDOWS = 8  # noise learned from n windows is taken as 1 + 8 / n times as much
NEGLIGIBLE = 0.25  # this share of the tolerance is no fault, however well the sources agreed before
ROUNDING = 1.5  # nor are this many of the sensor's steps
NONLINEARITY = 0.03  # of the distance from the levels at which it was calibrated

# Healthy sensors also wander apart slowly, but that takes hours. So a young source's noise is believed only as far as
# its jitter bears it out; otherwise an early drift would be learned as noise faster than it grew.
NOISE_PER_JITTER = 4.0
SLOW_ERROR_SECONDS = DAY / 2  # for a slow error to fill the tolerance

PRIOR_FADE = 0.75  # each learned window takes a quarter off the variance that the tolerance stands for
SCATTER = 3.0  # at first, an outlier must also be this many times as far off as its peers are from each other
MAX_WIDENING = 2.5  # which can widen the tolerance by this factor

# For a channel with no known unit, as shares of the reading
UNKNOWN_TOLERANCE = 0.4
UNKNOWN_NEGLIGIBLE = 0.005


class Expected(NamedTuple):
    tolerance: Floats
    scale: Floats  # the unit in which noise is learned, at this level
    settled: Floats  # variance about the consensus in still air, at a familiar level
    variance: Floats  # at this level
    jitter: Floats  # variance of that distance's change from one window to the next


def tolerance_at(past: Rows, level: Floats) -> Floats:
    tolerance: Floats = past["absolute"] + past["relative"] * np.abs(level)
    return tolerance


def prior_tolerance(past: Rows, level: Floats, spread: Floats) -> Floats:
    """How far apart two uncalibrated sources may be."""
    return np.where(past["known"], tolerance_at(past, level), UNKNOWN_TOLERANCE * np.abs(level) + 4 * spread)


def expect(
    past: Rows,
    groups: Groups,
    value: Floats,
    credit: Floats,
    level: Floats,
    spread: Floats,
    roughness: Floats,
    step: Floats,
    spans: Spans,
) -> Expected:
    fit, learned = past["fit"], past["learned"]
    scale = tolerance_at(past, RELATIVE_NOISE * level)
    prior = prior_tolerance(past, level, spread)
    jitter = past["jitter"] * scale**2
    slow = (prior / PAIR) ** 2 * learned * (spans.window_seconds / SLOW_ERROR_SECONDS)
    noise = np.minimum(past["noise"] * scale**2, NOISE_PER_JITTER * jitter + slow)
    unknown = UNKNOWN_NEGLIGIBLE * np.abs(level) + NEGLIGIBLE * np.sqrt(fit["level_var"])
    negligible = np.maximum(np.where(past["known"], NEGLIGIBLE * tolerance_at(past, level), unknown), ROUNDING * step)
    allowance = noise * FEW_WINDOWS / (learned + 1) + (negligible / PAIR) ** 2 + TINY
    unlearned = PRIOR_FADE ** np.minimum(learned, 1000)
    if unlearned.max() > 1e-12:
        distance = np.abs(value - level)
        scatter = distance[groups.middle(distance, credit, MARGIN)[0]]
        # With one sample a window, only the change between windows shows how noisy the sensors are.
        wide = np.maximum(prior, SCATTER * roughness[groups.middle(roughness, credit, MARGIN)[0]])
        allowance += unlearned * (np.minimum(wide + SCATTER * scatter, MAX_WIDENING * wide) / PAIR) ** 2
    extrapolation = (learned > 0) * (past["slope_var"] + NONLINEARITY**2) * (level - fit["level"]) ** 2
    settled = noise + allowance
    return Expected(prior, scale, settled, settled + extrapolation, jitter + allowance)
