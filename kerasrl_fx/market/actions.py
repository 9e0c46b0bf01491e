"""An agent's actions and the lots that they stand for. These work on numbers and arrays, and inside Numba."""

from typing import TypeVar

import numpy as np
from numba.extending import register_jitable

_Values = TypeVar("_Values", float, np.ndarray)


@register_jitable(inline="always")
def to_lots(action: _Values, max_lots: float, continuous: bool) -> _Values:
    """Actions count from the full short position or, if continuous, are a share of the full one."""
    lots: _Values = np.rint(np.minimum(np.maximum(action, -1.0), 1.0) * max_lots) if continuous else action - max_lots
    return lots


@register_jitable(inline="always")
def to_action(lots: _Values, max_lots: float, continuous: bool) -> _Values:
    return lots / max_lots if continuous else lots + max_lots
