"""The packed little-endian records that messages and recordings carry, many to an array.

Positions are metres east, north and up from the scenario's origin. Angles are radians, counter-clockwise from east.
Times are seconds of exercise time.
"""

import hashlib

import numpy as np

from .observation import COLUMNS

NONE = -1  # in a field that holds an index or a step

ENTITY_STATE = np.dtype(
    [
        ("id", "<u8"),
        ("time", "<f8"),
        ("x", "<f8"),  # the centre of the body
        ("y", "<f8"),
        ("z", "<f4"),
        ("heading", "<f4"),
        ("pitch", "<f4"),  # nose up is positive
        ("speed", "<f4"),  # m/s along the heading
        ("acceleration", "<f4"),  # m/s^2
        ("yaw_rate", "<f4"),  # rad/s
        ("length", "<f4"),  # m
        ("width", "<f4"),  # m
        ("link", "<i4"),  # the lane, with the way it will take through the next junction; NONE if the sender has no map
        ("along", "<f4"),  # m from the start of that link
        ("leaving", "<i4"),  # the lane that it still overlaps during a lane change, or NONE
        ("claim", "<i4"),  # the step at which it claimed its way through the junction, or NONE
        ("entity_type", "<u8"),  # DIS's eight bytes, kind to extra, read as one big-endian number
        ("marking", "S11"),  # ASCII
        ("force", "u1"),  # an index into FORCES
        ("lights", "u1"),  # the bits below
        ("flags", "u1"),  # the bits below
        ("context", "u1"),  # an index into its agent's context names
        ("decided_by", "u1"),  # an index into DECIDERS
    ]
)
STEEPEST_RAD = 1.5  # a speed is measured on the map, so it says nothing of a vertical climb
FORCES = ("other", "friendly", "opposing", "neutral")
BRAKE_LIGHTS, LEFT_INDICATOR, RIGHT_INDICATOR = 1, 2, 4

REMOVED = 1  # the entity's last state: it has left the exercise
OFF_ROAD = 2
PARKED = 4  # stopped or stopping, and not for traffic or a signal, so that others should pass it
SIMULATED_HERE = 8  # its owner is a safsim fleet or station, which reports its collisions

DECIDERS = ("fallback", "evolved", "safety", "orders", "operator")
BY_FALLBACK, BY_EVOLVED, BY_SAFETY, BY_ORDERS, BY_OPERATOR = range(len(DECIDERS))

SIGNAL_STATE = np.dtype(
    [
        ("time", "<f8"),  # when it took this state
        ("signal", "<u4"),
        ("state", "u1"),  # an index into observation.LIGHT_STATES
    ]
)

COLLISION = np.dtype(
    [
        ("id", "<u8"),
        ("other_id", "<u8"),
        ("time", "<f8"),
        ("x", "<f8"),
        ("y", "<f8"),
        ("closing_speed", "<f4"),  # m/s
    ]
)

CONTROLS = ("throttle", "brake", "steering")  # 0 to 1, 0 to 1, and -1 to 1 with left positive; NaN for an agent

OBSERVATION = np.dtype(
    [
        ("id", "<u8"),
        ("sequence", "<u8"),  # counts from 0 for each entity, with no gaps
        ("time", "<f8"),
        ("x", "<f8"),
        ("y", "<f8"),
        *((name, "<f4") for name in (*COLUMNS, *CONTROLS)),
    ]
)


def state_digest(states: np.ndarray) -> str:
    """A hash of entity states that does not depend on their order."""
    return hashlib.sha256(states[np.argsort(states["id"])].tobytes()).hexdigest()
