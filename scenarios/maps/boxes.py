"""Whether two oriented boxes overlap. It is plain arithmetic, so it serves numpy arrays and compiled loops alike."""

from typing import Any

HEADROOM_M = 3.0  # boxes further apart in height pass over each other


def boxes_overlap(east: Any, north: Any, first: tuple[Any, ...], second: tuple[Any, ...]) -> Any:
    """The second's centre lies `east` and `north` of the first's. A box is (cos, sin, half length, half width)."""
    cos_a, sin_a, long_a, wide_a = first
    cos_b, sin_b, long_b, wide_b = second
    aligned = abs(cos_a * cos_b + sin_a * sin_b)
    across = abs(cos_a * sin_b - sin_a * cos_b)
    return (
        (abs(east * cos_a + north * sin_a) < long_a + long_b * aligned + wide_b * across)
        & (abs(north * cos_a - east * sin_a) < wide_a + long_b * across + wide_b * aligned)
        & (abs(east * cos_b + north * sin_b) < long_b + long_a * aligned + wide_a * across)
        & (abs(north * cos_b - east * sin_b) < wide_b + long_a * across + wide_a * aligned)
    )
