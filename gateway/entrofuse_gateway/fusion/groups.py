"""Sums and quantiles over the sources of each channel, for all of a zone's channels at once."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

TINY = 1e-30  # keeps a quotient finite, and is far below anything that a sensor resolves
MARGIN = 0.08  # a side must hold 58 % of the weight to have the middle to itself


class Groups:
    """Every method takes a value for each source, and gives each source the result for its channel."""

    def __init__(self, channel: Indices) -> None:
        self.channel = channel
        sizes = np.bincount(channel)
        self.size = sizes[channel]
        self._first = (sizes.cumsum() - sizes)[channel]

    def among(self, places: Indices) -> "Groups":
        return Groups(self.channel[places])

    def sum(self, values: Floats | Mask) -> Floats:
        return np.asarray(np.bincount(self.channel, values), dtype=np.float64)[self.channel]

    def shares(self, weights: Floats) -> Floats:
        return weights / np.maximum(self.sum(weights), TINY)

    def mean(self, values: Floats, weights: Floats) -> Floats:
        return self.sum(values * self.shares(weights))

    def middle(self, values: Floats, weights: Floats, margin: float) -> tuple[Indices, Indices]:
        """The sources at the weighted quantiles ½ − margin and ½ + margin. Weights must be positive."""
        order = np.lexsort((values, self.channel))
        reached = self.shares(weights)[order].cumsum()
        half = np.rint(reached[self._first + self.size - 1]) - 0.5  # each channel's shares add up to one
        return order[reached.searchsorted(half - margin)], order[reached.searchsorted(half + margin)]
