"""A trend in one line of a terminal."""

from collections.abc import Iterable, Sequence

_BARS = "▁▂▃▄▅▆▇█"


def sparkline(values: Iterable[float | None], scale: Sequence[float]) -> str:
    """The bars run from the least to the greatest of `scale`. None leaves a gap."""
    low = min(scale, default=0)
    span = max(scale, default=0) - low or 1
    return "".join(" " if value is None else _BARS[round((value - low) / span * (len(_BARS) - 1))] for value in values)
