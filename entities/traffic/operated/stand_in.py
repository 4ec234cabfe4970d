"""A scripted stand-in for a person at a station. It is a simulated driver, and must be labelled as one.

It is built unlike the doctrine driver, so that learning from it is a fair test. It acts on what it saw a moment ago,
aims for a speed that wanders, follows by Helly's (1959) linear rule, brakes at a steady rate once something looms,
makes its mind up once at each yellow light, and rounds each corner on an arc of its own.
"""

import math
import random
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass

from ....protocol import observation as column
from ....protocol.observation import GREEN, STEP_S
from ....scenarios.scenario import Scenario
from .seat import COASTING_M_S2, Controls


@dataclass(frozen=True)
class Habits:
    reaction: float  # s
    pace: float  # of the speed limit
    eagerness: float  # m/s^2 when pulling away
    braking: float  # m/s^2 that it likes to brake at
    runs_yellow_above: float  # m/s^2 that stopping would take
    stops_short: float  # m before a line or a standing leader
    headway: float  # s
    corner_speed: float  # m/s through a right angle
    corner_radius: float  # m


STYLES = {
    "careful": Habits(0.8, 0.92, 1.4, 1.5, 4.2, 5.0, 1.9, 5.2, 13.0),
    "average": Habits(0.6, 1.02, 1.9, 2.0, 3.4, 3.5, 1.4, 6.3, 14.0),
    "hasty": Habits(0.5, 1.14, 2.6, 2.7, 2.7, 3.0, 1.1, 7.6, 14.5),
}
PEDAL_LAG_S = 0.3
STEERING_PREVIEW_S = 0.1


class _Wander:
    """Noise with a memory (Ornstein-Uhlenbeck)."""

    def __init__(self, source: random.Random, spread: float, memory_s: float) -> None:
        self._source, self._value = source, 0.0
        self._kept = math.exp(-STEP_S / memory_s)
        self._kick = spread * math.sqrt(1 - self._kept**2)

    def __call__(self) -> float:
        self._value = self._kept * self._value + self._source.gauss(0.0, self._kick)
        return self._value


class StandIn:
    """For the scenario's operator number `index`, in its style."""

    def __init__(self, scenario: Scenario, index: int) -> None:
        operator = scenario.operators[index]
        self._habits = STYLES[operator.stand_in]
        self._kind = scenario.types_in_use[operator.vehicle]
        self._random = random.Random(f"{scenario.seed} {index}")
        self._pace_noise = _Wander(self._random, 0.025, 12.0)
        self._pedal_noise = _Wander(self._random, 0.08, 1.5)
        self._line_noise = _Wander(self._random, 0.15, 4.0)
        self._seen: deque[tuple[Sequence[float], float]] = deque(maxlen=round(self._habits.reaction / STEP_S) + 1)
        self._odometer = 0.0  # m
        self._pedal = 0.0  # m/s^2
        self._stops: bool | None = None  # its choice at this light
        self._braking_for: set[str] = set()
        self._last_corner = 0.0, 0.0  # its angle, and the odometer abreast of its waypoint on the way out
        self._next_corner = 0.0, 0.0  # its angle, and the metres to its waypoint along the entry line
        self._segment_heading = math.nan

    def controls(self, observation: Sequence[float]) -> Controls:
        speed = observation[column.SPEED]
        self._odometer += speed * STEP_S
        self._seen.append((observation, self._odometer))
        seen, seen_at = self._seen[0]
        wanted = self._acceleration(seen, speed, self._odometer - seen_at)
        self._pedal += (wanted - self._pedal) * STEP_S / PEDAL_LAG_S
        push = self._pedal + (self._pedal_noise() if speed > 1.0 else 0.0) + COASTING_M_S2
        kind = self._kind
        throttle, brake = max(push, 0.0) / (kind.acceleration + COASTING_M_S2), max(-push, 0.0) / kind.braking
        return Controls(throttle, brake, self._steering(observation))

    def _acceleration(self, seen: Sequence[float], speed: float, moved: float) -> float:
        """`seen` is a reaction time old, and it has `moved` metres since."""
        habits = self._habits
        cruise = seen[column.SPEED_LIMIT] * habits.pace * (1 + self._pace_noise())
        wanted = max(habits.eagerness * math.tanh((cruise - speed) / 4.0), -habits.braking / 2)
        return min(
            wanted,
            self._for_turn(seen, speed, moved),
            self._for_light(seen, speed, moved),
            self._for_leader(seen, speed, moved),
        )

    def _approach(self, what: str, speed: float, target_speed: float, distance: float) -> float:
        """Keeps going until being down to the target speed in time would take its usual braking, then holds that."""
        room = max(distance - speed * PEDAL_LAG_S, 0.3 * speed, 0.1)
        needed = (speed * speed - target_speed * target_speed) / (2 * room)
        if needed > self._habits.braking:
            self._braking_for.add(what)
        elif needed < 0.3 * self._habits.braking:
            self._braking_for.discard(what)
        if what in self._braking_for:
            return -needed
        allowed = math.sqrt(target_speed**2 + 2 * self._habits.braking * max(distance, 0.0))
        return 0.8 * (allowed - speed) + (1.0 if distance > 8.0 else 0.0)

    def _for_turn(self, seen: Sequence[float], speed: float, moved: float) -> float:
        angle = abs(seen[column.TURN_ANGLE])
        angle_behind, left_at = self._last_corner
        leaving = self._odometer - left_at < self._tangent(angle_behind) - 3.0
        gently = 0.8 * (1.1 * self._corner_speed(abs(angle_behind)) - speed) if leaving else math.inf
        if math.isnan(angle):
            return gently
        to_entry = seen[column.TURN_DISTANCE] - moved - self._habits.corner_radius * angle / 2
        approach = self._approach("turn", speed, self._corner_speed(angle), to_entry)
        return min(gently, max(approach, -1.5 * self._habits.braking))

    def _corner_speed(self, angle: float) -> float:
        liked = self._habits.corner_speed * (math.pi / 2 / max(angle, 0.05)) ** 0.35
        radius = self._radius(angle)
        possible = math.sqrt(0.75 * self._kind.grip * radius)
        return min(liked, possible, 0.7 * self._kind.pivot_rate * radius if self._kind.model == "tracked" else math.inf)

    def _for_light(self, seen: Sequence[float], speed: float, moved: float) -> float:
        distance = seen[column.LIGHT_DISTANCE] - moved
        if not distance > 0.0 or seen[column.LIGHT_STATE] == GREEN:
            self._stops = None
            return math.inf
        if self._stops is None:
            limit = self._habits.runs_yellow_above * self._random.gauss(1.0, 0.08)
            needed = speed * speed / (2 * max(distance - speed * PEDAL_LAG_S - 1.0, 0.01))
            self._stops = speed < 1.0 or needed < (limit if seen[column.LIGHT_STATE] == column.YELLOW else 6.0)
        return self._to_rest("light", speed, 0.0, distance) if self._stops else math.inf

    def _to_rest(self, what: str, speed: float, target_speed: float, distance: float) -> float:
        # It gives up its margin before it brakes hard.
        short = min(self._habits.stops_short, distance - speed * speed / 9.0)
        if speed < 1.0 and target_speed < 0.5 and distance < self._habits.stops_short + 2.0:
            return -1.0
        return self._approach(what, speed, target_speed, distance - max(short, 0.8))

    def _for_leader(self, seen: Sequence[float], speed: float, moved: float) -> float:
        habits, lead_speed = self._habits, seen[column.LEAD_SPEED]
        if math.isnan(lead_speed):
            return math.inf
        gap = seen[column.LEAD_GAP] - moved + lead_speed * habits.reaction
        following = 0.55 * (lead_speed - speed) + 0.18 * (gap - habits.stops_short - habits.headway * speed)
        return min(max(following, -1.5 * habits.braking), self._to_rest("leader", speed, lead_speed, gap))

    def _radius(self, angle: float) -> float:
        """A slight corner is taken on a wider arc, which cuts it by no more."""
        return self._habits.corner_radius * max(1.0, 0.8 / max(abs(angle), 0.2))

    def _tangent(self, angle: float) -> float:
        return self._radius(angle) * math.tan(min(abs(angle), 2.6) / 2)

    def _steering(self, observation: Sequence[float]) -> float:
        speed, offset = observation[column.SPEED], observation[column.CENTRE_OFFSET]
        segment_heading = observation[column.SEGMENT_HEADING]
        turned = math.remainder(segment_heading - self._segment_heading, math.tau)
        if abs(turned) > max(abs(self._next_corner[0]) / 2, 0.02):
            self._last_corner = self._next_corner[0], self._odometer - self._next_corner[1]
        self._segment_heading = segment_heading
        angle = math.remainder(observation[column.NEXT_HEADING] - segment_heading, math.tau)
        to_waypoint = math.sqrt(max(observation[column.WAYPOINT_DISTANCE] ** 2 - offset**2, 0.0))
        self._next_corner = angle, to_waypoint

        # Its line is an arc into the next corner, or out of the last one.
        preview = speed * STEERING_PREVIEW_S
        corner, into_arc, direction = angle, self._tangent(angle) - to_waypoint, 1.0
        if into_arc < -preview:
            corner, direction = self._last_corner[0], -1.0
            into_arc = self._tangent(corner) - (self._odometer - self._last_corner[1])
        radius, side = self._radius(corner), math.copysign(1.0, corner)
        swept = math.asin(min(max(into_arc, 0.0) / radius, 1.0))
        line_offset = side * radius * (1 - math.cos(swept)) + self._line_noise()
        line_heading = direction * side * swept  # from the segment's
        heading_error = math.remainder(observation[column.HEADING] - segment_heading - line_heading, math.tau)
        settling = 3.0 + 0.5 * speed  # m
        closing = min(max((line_offset - offset) / (2 * settling), -0.6), 0.6)
        curvature = side / radius * (into_arc + direction * preview > 0.0) + 2 * (closing - heading_error) / settling
        kind = self._kind
        if kind.model == "tracked":
            return curvature * speed / kind.pivot_rate
        return math.atan(curvature * kind.wheelbase) / kind.steering_lock
