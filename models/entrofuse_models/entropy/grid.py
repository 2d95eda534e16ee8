"""Sums of Gaussian kernels at every sample in linear time.

Samples are spread on a grid, the grid is convolved once, and the result is read back with the same weights. The
weights are a quadratic B-spline, whose variance is a quarter of a cell squared wherever in its cell a sample lies.
Taking that variance out of the kernel is therefore right for constant and stepped readings too, which linear binning
gets wrong. Every gap wider than the kernel's reach is shortened to it, so a spike costs a few cells and no accuracy.
"""

import math
from functools import lru_cache
from typing import Self

import numpy as np

from entrofuse_models.entropy.series import Floats, Indices

COARSE = 4  # cells a bandwidth
FINE = 24

_SPLINE_VARIANCE = 0.25
SLAB_CELLS = 1 << 18  # a longer grid, which needs sorted rows, is worked through in pieces to bound memory


def reach(count: int) -> float:
    """The distance, in bandwidths, at which `count` kernels together weigh a hundred-thousandth of one's peak."""
    return math.sqrt(2 * math.log(count * 1e5))


def close_gaps(block: Floats, unit: Floats, widest: float) -> Floats:
    """Each sorted row's positions in its own `unit`, from zero, with no gap wider than `widest`."""
    gaps = np.empty(block.shape)
    samples = block.ravel()
    with np.errstate(over="ignore"):
        np.subtract(samples[1:], samples[:-1], out=gaps.ravel()[1:])
        gaps /= unit[:, None]
    gaps[:, 0] = 0
    np.minimum(gaps, widest, out=gaps)
    return gaps.cumsum(axis=1, out=gaps)


class Grid:
    """Series laid end to end, out of each other's reach."""

    def __init__(self, positions: Floats, extents: Floats, fineness: int) -> None:
        """`positions` are in cells, from zero to each row's extent, and are used up."""
        self._shape = positions.shape
        self._fineness = fineness
        self._radius = _radius(positions.shape[1], fineness)
        ends = (extents + (self._radius + 3)).astype(np.intp).cumsum()
        self._size = int(ends[-1])
        whole = np.floor(positions)
        fraction = np.subtract(positions, whole, out=positions).ravel()
        cells = whole.astype(np.intp)
        cells[1:] += ends[:-1, None]
        self._cells = cells.ravel()
        # Twice the spline's weights on a sample's cell and the next two; the kernel makes up for the factor.
        left = np.square(1 - fraction)
        right = np.square(fraction, out=fraction)
        self._weights = left, 2 - left - right, right

    @classmethod
    def of_sorted(cls, block: Floats, bandwidth: Floats, fineness: int) -> Self:
        positions = close_gaps(block, bandwidth / fineness, _radius(block.shape[1], fineness) + 3)
        return cls(positions, positions[:, -1], fineness)

    def sums(self, masses: Floats | None = None, *, slope: bool = False) -> Floats:
        """At each sample, Σᵢ massᵢ · exp(−u²/2) for its distance u from sample i in bandwidths, or that sum's slope."""
        kernel = _kernel(self._fineness, self._radius, slope)
        cells, weights = self._cells, self._weights
        loads = weights if masses is None else tuple(weight * masses.ravel() for weight in weights)
        if self._size <= SLAB_CELLS:
            return _smooth(cells, self._size, loads, weights, kernel).reshape(self._shape)
        sums = np.empty(len(cells))
        margin = self._radius + 3
        for start in range(0, self._size, SLAB_CELLS):
            stop = start + SLAB_CELLS
            before, first, last, after = cells.searchsorted([start - margin, start, stop, stop + margin])
            if first < last:
                near = slice(before, after)
                slab = _smooth(
                    cells[near] - cells[before],
                    int(cells[after - 1] - cells[before]) + 3,
                    tuple(load[near] for load in loads),
                    tuple(weight[near] for weight in weights),
                    kernel,
                )
                sums[first:last] = slab[first - before : last - before]
        return sums.reshape(self._shape)


def _radius(count: int, fineness: int) -> int:
    return math.ceil(reach(count) * fineness)


def _smooth(
    cells: Indices, size: int, loads: tuple[Floats, ...], weights: tuple[Floats, ...], kernel: Floats
) -> Floats:
    radius = len(kernel) // 2
    grid = np.zeros(size + 2 * radius)
    for shift, load in enumerate(loads):
        np.add.at(grid[radius + shift :], cells, load)
    smooth = np.correlate(grid, kernel)
    sums: Floats = smooth.take(cells)
    sums *= weights[0]
    for shift in 1, 2:
        part = smooth[shift:].take(cells)
        part *= weights[shift]
        sums += part
    return sums


@lru_cache(maxsize=64)
def _kernel(fineness: int, radius: int, slope: bool) -> Floats:
    variance = fineness**2 - 2 * _SPLINE_VARIANCE  # once for spreading and once for reading back
    offsets = np.arange(-radius, radius + 1.0)
    kernel: Floats = np.exp(-0.5 * offsets**2 / variance) * (fineness / math.sqrt(variance) / 4)
    return kernel * offsets * (fineness / variance) if slope else kernel
