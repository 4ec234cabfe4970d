"""Motion along the road: the one rule that the learner, fleets and stations share."""

from ..protocol.jit import scalar
from ..protocol.observation import STEP_S

BRAKE_LIMIT = -9.0  # m/s^2: what a car can do
THROTTLE_LIMIT = 4.0  # m/s^2


@scalar
def advance(speed: float, acceleration: float) -> tuple[float, float]:
    """The new speed in m/s and the metres covered in one step. It computes in the precision of `speed`."""
    real = type(speed)
    acceleration = min(max(real(acceleration), real(BRAKE_LIMIT)), real(THROTTLE_LIMIT))
    new_speed = max(speed + acceleration * real(STEP_S), real(0.0))
    return new_speed, (speed + new_speed) * real(STEP_S / 2)
