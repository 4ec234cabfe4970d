"""What a driver observes: the columns that worlds fill, agents read, stations publish and logs keep.

An observation array is float32 with a row for each column and a lane for each vehicle. NaN means none in sight,
or unknown.
"""

STEP_S = 0.1  # agents decide, and stations observe, this often
SIGHT_M = 100.0  # lights and turns further ahead are not observed

COLUMNS = (
    "speed",  # m/s
    "speed_limit",  # m/s; on a road march, the ordered speed
    "light_distance",  # m from the bumper to the stop line
    "light_state",  # an index into LIGHT_STATES
    "turn_distance",  # m to the middle of the next turn
    "turn_angle",  # rad, left positive
    "lead_gap",  # m, bumper to bumper
    "lead_speed",  # m/s
    "heading",  # rad, counter-clockwise from east
    "waypoint_distance",  # m to the route's next waypoint
    "centre_offset",  # m left of the route's centre line
    "segment_heading",  # rad: the route's direction before that waypoint
    "next_heading",  # rad: and after it
)
(
    SPEED,
    SPEED_LIMIT,
    LIGHT_DISTANCE,
    LIGHT_STATE,
    TURN_DISTANCE,
    TURN_ANGLE,
    LEAD_GAP,
    LEAD_SPEED,
    HEADING,
    WAYPOINT_DISTANCE,
    CENTRE_OFFSET,
    SEGMENT_HEADING,
    NEXT_HEADING,
) = range(len(COLUMNS))

LIGHT_STATES = ("green", "yellow", "red")
GREEN, YELLOW, RED = range(len(LIGHT_STATES))
