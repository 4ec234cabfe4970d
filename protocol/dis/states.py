"""Between safsim's entity states, in a map's metres, and DIS Entity States, on the earth."""

import numpy as np

from .. import records
from ..geodesy import Frame, euler_angles, rotation
from ..tables import find, pick
from . import entity_types, pdus
from .ids import to_ids
from .reckoning import RVW, Motion, turned

MOST_DISTANCE_M = 2e6  # from the origin; much further, and a map is too distorted to use
MOST_SLIP_RAD = 0.5  # real senders give angular velocities that would spin a truck as it drives straight on

_CREEP_M_S = 0.3
_FASTEST_REVERSE_M_S = 8.0


def to_pdus(states: np.ndarray, frame: Frame, version: int = 7, exercise: int = 1) -> np.ndarray:
    """Entity States for these, with everything but their DIS numbers and their timestamps."""
    sent = pdus.STATE.blank(len(states), version, exercise)
    sent["location"], axes = frame.to_ecef(states["x"], states["y"], states["z"])
    # A body's z axis points down and the map's up, which is half a turn of roll.
    attitude = axes @ rotation(states["heading"], -states["pitch"], np.pi)
    sent["orientation"] = euler_angles(attitude)
    velocity, acceleration = map_motion(states)
    sent["velocity"], sent["acceleration"] = turned(axes, velocity), turned(axes, acceleration)
    sent["angular_velocity"] = _in_axes(attitude, axes[:, :, 2] * states["yaw_rate"][:, None])
    sent["algorithm"], sent["character_set"], sent["appearance"] = RVW, pdus.ASCII, appearance(states)
    sent["entity_type"] = sent["alternative_type"] = states["entity_type"]
    sent["force"], sent["marking"] = states["force"], states["marking"]
    return sent


def appearance(states: np.ndarray) -> np.ndarray:
    of_vehicle = pdus.ENGINE_ON | np.where(states["lights"] & records.BRAKE_LIGHTS, pdus.BRAKE_LIGHTS, 0)
    gone = np.where(states["flags"] & records.REMOVED, pdus.DEACTIVATED, 0)
    return np.where(entity_types.is_land_vehicle(states["entity_type"]), of_vehicle, 0) | gone


def map_motion(states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Velocity and acceleration in the map's axes. Brakes that hold a vehicle still do not push it backwards."""
    cos, sin = np.cos(states["heading"].astype(float)), np.sin(states["heading"].astype(float))
    onward = np.stack([cos, sin, np.tan(states["pitch"].clip(-records.STEEPEST_RAD, records.STEEPEST_RAD))], axis=1)
    left = np.stack([-sin, cos, np.zeros(len(states))], axis=1)
    speed = states["speed"][:, None]
    gain = np.where((speed == 0) & (states["acceleration"][:, None] < 0), 0, states["acceleration"][:, None])
    return onward * speed, onward * gain + left * speed * states["yaw_rate"][:, None]


def from_pdus(heard: np.ndarray, motion: Motion, frame: Frame, most_slip_rad: float = MOST_SLIP_RAD) -> np.ndarray:
    """Entity states, with everything but their times, for Entity States that have been reckoned to `motion`.

    A state moves the way that it faces. So one that slips further sideways is turned to face the way that it moves.
    """
    states = np.zeros(len(heard), records.ENTITY_STATE)
    points, axes = frame.from_ecef(motion.location)
    states["x"], states["y"], states["z"] = points.T
    (facing, rise), (velocity, climb), (acceleration, _), (_, yaw_rate) = (
        _level_and_up(axes, vectors) for vectors in motion[1:]
    )
    speed, slip = np.abs(velocity), np.abs(np.angle(velocity * facing.conj()))
    is_reversing = (slip > np.pi - MOST_SLIP_RAD) & (speed < _FASTEST_REVERSE_M_S)
    slips = (slip > most_slip_rad) & (speed > _CREEP_M_S) & ~is_reversing
    states["heading"] = heading = np.angle(np.where(slips, velocity, facing))
    states["pitch"] = np.where(slips, np.arctan2(climb, speed), np.arctan2(rise, np.abs(facing)))
    states["speed"] = np.where((slip > np.pi / 2) & ~slips, -speed, speed)
    acceleration *= np.exp(-1j * heading)
    states["acceleration"] = np.real(acceleration)
    states["yaw_rate"] = np.where(slips, np.imag(acceleration) / np.maximum(speed, _CREEP_M_S), yaw_rate)

    types, looks = heard["entity_type"], heard["appearance"]
    states["id"], states["entity_type"], states["marking"] = to_ids(heard["entity"]), types, markings(heard)
    states["length"], states["width"] = entity_types.sizes(types).T
    states["link"] = states["leaving"] = states["claim"] = records.NONE
    force = heard["force"].astype(int)
    states["force"] = np.where(force > 0, (force - 1) % 3 + 1, 0)  # SISO goes on: friendly 2, opposing 2, neutral 2...
    states["flags"] = records.PARKED * is_wreck(heard)
    states["lights"] = records.BRAKE_LIGHTS * (entity_types.is_land_vehicle(types) & (looks & pdus.BRAKE_LIGHTS > 0))
    return states


def is_wreck(heard: np.ndarray) -> np.ndarray:
    is_immobilised = entity_types.is_land_vehicle(heard["entity_type"]) & (heard["appearance"] & pdus.IMMOBILISED > 0)
    return is_immobilised | (heard["appearance"] & pdus.DESTROYED == pdus.DESTROYED)


def departed(before: np.ndarray, states: np.ndarray, time: float) -> np.ndarray:
    """A last state for each entity of `before` that is not among `states`."""
    gone = pick(before, ~find(states["id"], before["id"])[0])
    gone["time"], gone["flags"] = time, records.REMOVED
    return gone


def markings(heard: np.ndarray) -> np.ndarray:
    """As printable ASCII, up to the first zero: senders leave old bytes after it."""
    letters = np.ascontiguousarray(heard["marking"])[:, None].view(np.uint8)
    printable = np.where((letters < 32) | (letters > 126), np.uint8(ord("?")), letters)
    return (printable * np.logical_and.accumulate(letters > 0, axis=1)).view(heard["marking"].dtype)[:, 0]


def _in_axes(axes: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return turned(axes.swapaxes(1, 2), vectors)


def _level_and_up(axes: np.ndarray, vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The part on the map as a complex number, and the part above it."""
    x, y, z = _in_axes(axes, vectors).T
    return x + 1j * y, z
