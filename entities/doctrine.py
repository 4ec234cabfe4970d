"""The engineer's driver: IDM (Treiber, Hennecke and Helbing 2000) with signal and turn rules, and waypoint steering.

It drives background traffic, and stands in for any context that a log never exercised.
"""

from typing import Annotated

from pydantic import Field

from ..protocol.documents import Model
from .programs.expression import Expression, parse, substitute

Positive = Annotated[float, Field(gt=0, le=1000)]

_FREE_ROAD = "max_acceleration * (1 - square(square(limit_share / limit_factor)))"


def _interaction(gap: str, rest_gap: str, closing: str) -> str:
    dynamic = f"speed * (time_headway + {closing} / (2 * sqrt(max_acceleration * comfortable_braking)))"
    return f"max_acceleration * square(({rest_gap} + max({dynamic}, 0)) / {gap})"


_TURN_SPEED_SQUARED = "turn_grip * turn_length / max(turn_size, 0.01)"
_TURN_BRAKING = f"(square(speed) - {_TURN_SPEED_SQUARED}) / (2 * max(turn_distance - turn_length / 2, 0.5 * speed + 1))"
_TURN_IS_NEAR = f"max(0.6 * comfortable_braking < {_TURN_BRAKING}, turn_distance < turn_length / 2)"

# Rules by the name that a hierarchy's `doctrine` key gives. `free_road` is the first major context's action.
RULES = {
    "cruise": {"action": f"max({_FREE_ROAD}, -comfortable_braking)"},
    "turn": {
        "action": f"min(otherwise, -{_TURN_BRAKING})",
        "enter": f"min(-turn_length / 2 < turn_distance, {_TURN_IS_NEAR})",
        "leave": "turn_distance < -turn_length / 2",
    },
    "stop": {
        "action": f"min(otherwise, free_road - {_interaction('light_distance', 'stop_margin', 'speed')})",
        "enter": "braking_to_stop < select(light_red, max(yellow_braking, 6), yellow_braking)",
    },
    "follow": {"action": f"free_road - {_interaction('lead_gap', 'standstill_gap', 'closing_speed')}"},
}


class Doctrine(Model):
    """The parameters of the doctrine speed rules."""

    max_acceleration: Positive = 2.0  # m/s^2
    comfortable_braking: Positive = 2.0  # m/s^2
    time_headway: Positive = 1.2  # s
    standstill_gap: Positive = 2.0  # m behind a leader
    stop_margin: Positive = 1.5  # m before a stop line
    limit_factor: Positive = 1.0  # desired speed over the limit
    yellow_braking: Positive = 3.0  # m/s^2: runs a yellow light that needs harder braking than this
    turn_grip: Positive = 2.5  # m/s^2 sideways in a turn
    turn_length: Positive = 16.0  # m over which a turn's angle is taken

    def rules(self, name: str) -> dict[str, Expression]:
        return {kind: substitute(parse(text), dict(self)) for kind, text in RULES[name].items()}


class WaypointSteering(Model):
    """Holds the route's centre line, and turns toward the next leg once near the waypoint, as ModSAF does."""

    switch_distance: Positive = 5.0  # m
    look_ahead: Positive = 10.0  # m
    gain: Positive = 1.0  # rad/s for each radian of error

    def yaw_rate(self, parameters: dict[str, Expression] | None = None) -> Expression:
        """Calibration passes names for the parameters."""
        to_centre_line = "heading_error - clamp(centre_offset / look_ahead, -0.8, 0.8)"
        text = f"on_route * gain * select(waypoint_distance < switch_distance, next_heading_error, {to_centre_line})"
        return substitute(parse(text), parameters or self.model_dump())
