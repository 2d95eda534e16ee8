"""What a node can tell about its own channels, with no peers to compare."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray


class SelfCheck:
    def update(self, channels: Sequence[str], stats: NDArray[np.float64]) -> list[str]:
        return ["ok" if count else "silent" for count in stats[:, 0].tolist()]
