"""The operations that networks are assembled from. Like the others they use IEEE arithmetic alone."""

import numpy as np

from ..programs.primitives import F
from ..programs.registry import primitive, sensor

LARGEST_RATIO = 4.0
SHARPEST_CORNER = 0.75 * np.pi  # rad


@primitive
def sigmoid(a: float) -> float:
    """1 / (1 + exp(-a)), within 0.000001."""
    a = a if a > F(-16) else F(-16)
    eighth = (a if a < F(16) else F(16)) * F(0.125)
    # exp(a / 8) is rising / falling, by Padé's approximant, and three squarings make that exp(a).
    even, odd = F(1) + eighth * eighth * F(0.1), eighth * (F(0.5) + eighth * eighth * F(1 / 120))
    rising, falling = (even + odd) * (even + odd), (even - odd) * (even - odd)
    rising, falling = rising * rising, falling * falling
    return rising * rising / (rising * rising + falling * falling)


@primitive
def add_product(total: float, a: float, b: float) -> float:
    return total + a * b


@primitive
def add_products(total: float, a: float, b: float, c: float, d: float) -> float:
    return total + (a * b + c * d)


@primitive
def heading_ratio(direction: float, heading: float) -> float:
    """One angle over another, both taken from 0 to a whole turn. It is capped, and 1 where either is unknown."""
    above = direction - F(2 * np.pi) * np.floor(direction * F(0.5 / np.pi))
    below = heading - F(2 * np.pi) * np.floor(heading * F(0.5 / np.pi))
    ratio = min(max(above, F(0.001)) / max(below, F(0.001)), F(LARGEST_RATIO))
    return ratio if abs(direction) + abs(heading) < F(1e6) else F(1)


@sensor("rad")
def corner_angle(heading_error: float, next_heading_error: float) -> float:
    """How far left the route turns at its next waypoint, up to 135 degrees either way."""
    angle = next_heading_error - heading_error
    angle -= F(2 * np.pi) * np.rint(angle * F(0.5 / np.pi))
    return min(max(angle, F(-SHARPEST_CORNER)), F(SHARPEST_CORNER))
