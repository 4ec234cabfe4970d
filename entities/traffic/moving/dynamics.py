"""What a vehicle can do: a kinematic bicycle for wheels, skid steering for tracks, and a limit of grip for both."""

from ....protocol.observation import STEP_S
from ..world.arrays import Row
from ..world.compiling import inlined

TRACK_SLIP = 1.5  # tracks skid, so they must differ in speed by this much more than wheels at the same gauge would


@inlined
def possible_acceleration(kind: Row, speed: float, wanted: float) -> float:
    return max(min(wanted, kind.acceleration, (kind.top_speed - speed) / STEP_S), -kind.braking)


@inlined
def possible_yaw_rate(kind: Row, speed: float, wanted: float) -> float:
    """Wheels turn no tighter than their lock, so not at all at rest. Tracks pivot, but neither passes its top speed."""
    if kind.tracked:
        most = min(kind.pivot_rate, 2 * max(kind.top_speed - speed, 0.0) / (kind.track_gauge * TRACK_SLIP))
    else:
        most = speed * kind.tightest_curvature
    if most * speed > kind.grip:
        most = kind.grip / speed
    return min(max(wanted, -most), most)


@inlined
def speed_left_for_turn(kind: Row, yaw_rate: float) -> float:
    """Near its top speed a tracked vehicle can turn only by slowing the inner track."""
    if not kind.tracked:
        return kind.top_speed
    return kind.top_speed - min(abs(yaw_rate), kind.pivot_rate) * kind.track_gauge * TRACK_SLIP / 2


@inlined
def speed_to_stop_within(room: float, speed: float, next_speed: float, braking: float) -> float:
    """`next_speed`, or less if that is needed to stop within `room`, braking no harder than it must."""
    if (speed + next_speed) * (STEP_S / 2) * braking + next_speed * next_speed / 2 <= room * braking:
        return next_speed
    if room <= speed * (STEP_S / 2):
        return 0.0
    braking = max(braking, speed * speed / (2 * room))
    half_step = braking * (STEP_S / 2)
    return min(next_speed, (half_step * half_step + 2 * braking * (room - speed * (STEP_S / 2))) ** 0.5 - half_step)
