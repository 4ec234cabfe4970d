"""What rules read: general physical quantities, derived from observations and finite whatever those hold.

NaN fails every comparison, so `x if x > low else default` covers a missing observation too.
"""

import numpy as np

from ...protocol.observation import GREEN, RED, SIGHT_M, STEP_S, YELLOW
from .primitives import F
from .registry import sensor

NO_LIGHT = -1
TOP_SPEED = 100.0  # m/s
FAR_M = 200.0  # the gap to a leader that is not in sight
LONG_S = 60.0  # times are counted up to here
TURN_EXIT_M = 20.0  # a turn is remembered this far past its middle
TREND_S = 0.5  # the time over which the leader's acceleration is judged


@sensor("")
def running() -> float:
    """Always 1, so that its previous value tells the first step from the rest."""
    return F(1)


@sensor("")
def haste(previous_haste: float, previous_running: float, draw: float, haste_time: float) -> float:
    """A slow random drift with unit variance, or 0 when the agent's variability is off."""
    rate = F(STEP_S) / haste_time
    drifted = previous_haste * (F(1) - rate) + draw * np.sqrt(rate * (F(2) - rate))
    return min(max(drifted if previous_running > F(0) else draw, F(-2.5)), F(2.5))


@sensor("m/s")
def speed(observed_speed: float) -> float:
    """Own speed."""
    return min(observed_speed, F(TOP_SPEED)) if observed_speed > F(0) else F(0)


@sensor("m/s")
def speed_limit(observed_speed_limit: float, usual_limit: float, haste: float, speed_spread: float) -> float:
    """The limit or ordered speed; where it is unknown, the one that the driver is used to."""
    limit = min(observed_speed_limit, F(TOP_SPEED)) if observed_speed_limit >= F(0) else usual_limit
    return max(limit * (F(1) + haste * speed_spread), F(0.01))


@sensor("")
def limit_share(speed: float, speed_limit: float) -> float:
    """Speed divided by the limit."""
    return speed / speed_limit


@sensor("m/s")
def below_limit(speed: float, speed_limit: float) -> float:
    """The limit less own speed."""
    return speed_limit - speed


@sensor("m/s²")
def acceleration(speed: float, previous_speed: float, previous_running: float) -> float:
    """Own acceleration over the last step."""
    return (speed - previous_speed) * F(1 / STEP_S) * previous_running


@sensor("")
def light_shown(observed_light_distance: float, observed_light_state: float) -> float:
    """What the light ahead shows: -1 none, 0 green, 1 yellow, 2 red."""
    state = min(observed_light_state, F(RED)) if observed_light_state > F(GREEN) else F(GREEN)
    return state if observed_light_distance >= F(0) else F(NO_LIGHT)


@sensor("s")
def light_age(previous_light_age: float, light_shown: float, previous_light_shown: float) -> float:
    """Time since the light ahead changed or came into sight."""
    return min(previous_light_age + F(STEP_S), F(LONG_S)) if light_shown == previous_light_shown else F(0)


@sensor("")
def light_noticed(
    previous_light_noticed: float, previous_running: float, light_shown: float, light_age: float, reaction_time: float
) -> float:
    """The light as the driver knows it, a reaction time after each change."""
    no_change_to_notice = (min(light_shown, previous_light_noticed) < F(GREEN)) | (previous_running == F(0))
    noticed = light_age > reaction_time - F(STEP_S / 2)
    return light_shown if noticed | no_change_to_notice else previous_light_noticed


@sensor("")
def light_in_sight(light_shown: float) -> float:
    """A light is ahead."""
    return F(1) if light_shown >= F(GREEN) else F(0)


@sensor("")
def light_green(light_noticed: float) -> float:
    """The light ahead is green."""
    return F(1) if light_noticed == F(GREEN) else F(0)


@sensor("")
def light_not_green(light_noticed: float) -> float:
    """The light ahead is yellow or red."""
    return F(1) if light_noticed >= F(YELLOW) else F(0)


@sensor("")
def light_red(light_noticed: float) -> float:
    """The light ahead is red."""
    return F(1) if light_noticed == F(RED) else F(0)


@sensor("m")
def light_distance(observed_light_distance: float) -> float:
    """From the bumper to the stop line."""
    return min(observed_light_distance, F(SIGHT_M)) if observed_light_distance >= F(0) else F(SIGHT_M)


@sensor("s")
def time_to_light(light_distance: float, speed: float) -> float:
    """Time to reach the stop line at the present speed."""
    return min(light_distance / max(speed, F(0.001)), F(LONG_S))


@sensor("m/s²")
def braking_to_stop(light_distance: float, speed: float) -> float:
    """The steady braking that would stop the vehicle on the line."""
    return speed * speed / (F(2) * max(light_distance, F(0.1)))


@sensor("m")
def turn_distance(
    observed_turn_distance: float, previous_turn_distance: float, previous_running: float, speed: float
) -> float:
    """To the middle of the turn; negative on the way out of it."""
    ahead = min(observed_turn_distance, F(SIGHT_M)) if observed_turn_distance >= F(0) else F(FAR_M)
    behind = min(previous_turn_distance - speed * F(STEP_S), F(-0.001))
    was_at_the_middle = (previous_turn_distance < F(1) + speed * F(2 * STEP_S)) & (previous_running > F(0))
    leaving = was_at_the_middle & (behind > F(-TURN_EXIT_M)) & (ahead > F(2 * TURN_EXIT_M))
    return behind if leaving else ahead


@sensor("")
def turn_in_sight(turn_distance: float) -> float:
    """A turn is ahead, or the vehicle is on its way out of one."""
    return F(1) if turn_distance <= F(SIGHT_M) else F(0)


@sensor("m")
def turn_remoteness(turn_distance: float) -> float:
    """Distance from the middle of the turn, before it or after."""
    return abs(turn_distance)


@sensor("rad")
def turn_size(observed_turn_angle: float, previous_turn_size: float, turn_distance: float) -> float:
    """The angle of the turn, left or right; a right angle where it is unknown."""
    size = min(abs(observed_turn_angle), F(np.pi)) if abs(observed_turn_angle) >= F(0) else F(np.pi / 2)
    return previous_turn_size if turn_distance < F(0) else size


@sensor("m/s")
def turn_pace(turn_size: float) -> float:
    """The speed at which the turn, taken over 16 m, pulls 1 m/s² sideways."""
    return np.sqrt(F(16) / max(turn_size, F(0.01)))


@sensor("")
def lead_in_sight(observed_lead_gap: float) -> float:
    """A vehicle is ahead."""
    return F(1) if observed_lead_gap < F(FAR_M) else F(0)


@sensor("m")
def lead_gap(observed_lead_gap: float, haste: float, gap_spread: float) -> float:
    """Bumper to bumper to the vehicle ahead."""
    return max(observed_lead_gap * (F(1) + haste * gap_spread), F(0.1)) if observed_lead_gap < F(FAR_M) else F(FAR_M)


@sensor("m/s")
def lead_speed(observed_lead_speed: float, speed: float) -> float:
    """The speed of the vehicle ahead; own speed where it is unknown."""
    return max(observed_lead_speed, F(0)) if observed_lead_speed < F(TOP_SPEED) else speed


@sensor("m/s")
def closing_speed(speed: float, lead_speed: float) -> float:
    """Own speed less the leader's."""
    return speed - lead_speed


@sensor("1/s")
def closing_rate(closing_speed: float, lead_gap: float) -> float:
    """The share of the gap that is lost each second."""
    return closing_speed / lead_gap


@sensor("s")
def time_gap(lead_gap: float, speed: float) -> float:
    """Time to cover the gap at the present speed, or at 1 m/s when slower."""
    return lead_gap / max(speed, F(1))


@sensor("m/s²")
def braking_to_match(closing_speed: float, lead_gap: float) -> float:
    """The steady braking that would reach the leader's speed just as the gap is used up."""
    closing = max(closing_speed, F(0))
    return closing * closing / (F(2) * lead_gap)


@sensor("m/s²")
def lead_acceleration(
    previous_lead_acceleration: float,
    lead_speed: float,
    previous_lead_speed: float,
    lead_in_sight: float,
    previous_lead_in_sight: float,
) -> float:
    """The leader's acceleration, judged over the last half second."""
    latest = (lead_speed - previous_lead_speed) * F(1 / STEP_S)
    # No vehicle changes speed that fast: the leader is another one.
    same_leader = (lead_in_sight * previous_lead_in_sight > F(0)) & (abs(latest) < F(15))
    trend = previous_lead_acceleration + (latest - previous_lead_acceleration) * F(STEP_S / TREND_S)
    return trend if same_leader else F(0)


@sensor("")
def on_route(observed_heading: float, observed_segment_heading: float) -> float:
    """The vehicle knows its heading and its route's."""
    return F(1) if abs(observed_segment_heading - observed_heading) < F(1e6) else F(0)


@sensor("rad")
def heading_error(observed_heading: float, observed_segment_heading: float) -> float:
    """How far left the route points of the vehicle's heading, within half a turn."""
    angle = observed_segment_heading - observed_heading
    return angle - F(2 * np.pi) * np.rint(angle * F(0.5 / np.pi)) if abs(angle) < F(1e6) else F(0)


@sensor("rad")
def next_heading_error(observed_heading: float, observed_next_heading: float, heading_error: float) -> float:
    """The same for the route after its next waypoint."""
    angle = observed_next_heading - observed_heading
    return angle - F(2 * np.pi) * np.rint(angle * F(0.5 / np.pi)) if abs(angle) < F(1e6) else heading_error


@sensor("m")
def waypoint_distance(observed_waypoint_distance: float) -> float:
    """To the route's next waypoint."""
    return max(observed_waypoint_distance, F(0)) if observed_waypoint_distance < F(FAR_M) else F(FAR_M)


@sensor("m")
def centre_offset(observed_centre_offset: float) -> float:
    """Left of the route's centre line."""
    return min(max(observed_centre_offset, F(-FAR_M)), F(FAR_M)) if abs(observed_centre_offset) >= F(0) else F(0)
