"""Directions, in radians."""

import math
from typing import Any

import numpy as np


def wrapped(angle: Any) -> Any:
    """The same direction, between -pi and pi. It takes a number or an array, and kernels compile it."""
    return angle - math.tau * np.rint(angle / math.tau)
