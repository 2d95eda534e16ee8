"""Sums of Gaussian kernels at every sample in linear time.

Samples are spread on a grid, the grid is convolved once, and the result is read back with the same weights. The
weights are a quadratic B-spline, whose variance is a quarter of a cell squared wherever in its cell a sample lies.
Taking that variance out of the kernel is therefore right for constant and stepped readings too, which linear binning
gets wrong. Every gap wider than the kernel's reach is shortened to it, so a spike costs a few cells and no accuracy.
"""

import math
from functools import lru_cache

import numpy as np

from entrofuse_models.entropy.series import Floats

COARSE = 4  # cells a bandwidth
FINE = 24

_SPLINE_VARIANCE = 0.25
_SLAB_CELLS = 1 << 18  # a longer grid is worked through in pieces, which bounds memory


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
    """Sorted series, laid end to end and out of each other's reach."""

    def __init__(self, block: Floats, bandwidth: Floats, fineness: int) -> None:
        self._shape = block.shape
        self._fineness = fineness
        self._radius = math.ceil(reach(block.shape[1]) * fineness)
        margin = self._radius + 3
        positions = close_gaps(block, bandwidth / fineness, margin)
        cells = positions.astype(np.intp)
        positions -= cells
        lengths = cells[:, -1] + margin
        cells += (lengths.cumsum() - lengths)[:, None]
        self._cells = cells.ravel()
        # Twice the spline's weights on a sample's cell and the next two; the kernel makes up for the factor.
        fraction = positions.ravel()
        left = np.square(1 - fraction)
        right = np.square(fraction, out=fraction)
        self._weights = left, 2 - left - right, right

    def sums(self, masses: Floats | None = None, *, slope: bool = False) -> Floats:
        """Σᵢ massᵢ · exp(−u²/2) at each sample, u being its distance from sample i in bandwidths; or that sum's slope."""
        kernel = _kernel(self._fineness, self._radius, slope)
        cells, weights = self._cells, self._weights
        loads = weights if masses is None else tuple(weight * masses.ravel() for weight in weights)
        end = int(cells[-1]) + 1
        if end <= _SLAB_CELLS:
            return _smooth(cells, loads, weights, kernel).reshape(self._shape)
        sums = np.empty(len(cells))
        margin = self._radius + 3
        for start in range(0, end, _SLAB_CELLS):
            stop = start + _SLAB_CELLS
            before, first, last, after = cells.searchsorted([start - margin, start, stop, stop + margin])
            if first < last:
                near = slice(before, after)
                slab = _smooth(
                    cells[near] - cells[before],
                    tuple(load[near] for load in loads),
                    tuple(weight[near] for weight in weights),
                    kernel,
                )
                sums[first:last] = slab[first - before : last - before]
        return sums.reshape(self._shape)


def _smooth(cells: np.ndarray, loads: tuple[Floats, ...], weights: tuple[Floats, ...], kernel: Floats) -> Floats:
    radius = len(kernel) // 2
    grid = np.zeros(cells[-1] + 3 + 2 * radius)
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
