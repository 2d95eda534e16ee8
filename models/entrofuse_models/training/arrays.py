"""The array types that training passes around."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.floating[Any]]  # rows are [rows, features], with NaN for an empty cell
Ints: TypeAlias = NDArray[np.integer[Any]]  # row numbers, or classes numbered from 0
Mask: TypeAlias = NDArray[np.bool_]
