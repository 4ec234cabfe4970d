"""A log becomes a course, indexed by distance, that an agent can drive at its own pace."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...protocol.observation import GREEN, RED, STEP_S
from ..logs.track import Track, spells

# The columns of `Course.lights`. Times are steps after the vehicle reaches the trigger.
LINE_M, TRIGGER_M, YELLOW_AT, RED_AT, GREEN_AT = range(5)
TRIGGER_STEP, STEPS_WATCHED = 5, 6  # what a log adds to those
NEVER = 1e9  # as a time, or negated for "from the start"; also the position of an event that is not there

DEFAULT_YELLOW_S = 3.0  # where no yellow, or no red, was seen from start to end
DEFAULT_RED_S = 10.0
STOPPING_ROOM_M = 25.0  # no agent waits further from a line than this
SAME_PLACE_M = 8.0  # sightings of a light or a turn that agree within this are of the same one


@dataclass(frozen=True)
class Course:
    """Positions are metres from the start. Events are sorted by position; leaders replay by time."""

    limits: np.ndarray  # [n, 2]: from where, m/s
    turns: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # [n, 2]: the middle, rad
    lights: np.ndarray = field(default_factory=lambda: np.zeros((0, 5)))  # [n, 5]: see LINE_M and those after it
    leader: np.ndarray = field(default_factory=lambda: np.zeros((0, 2)))  # [steps, 2]: its rear, m/s; NaN if none


@dataclass(frozen=True)
class Drive:
    """A track at 10 Hz, and the course that it shows."""

    track: Track
    course: Course
    position: np.ndarray  # m, by step
    light_triggered_at: np.ndarray  # the step at which this driver reached each light's trigger


def drives_from(tracks: Sequence[Track]) -> list[Drive]:
    """Courses from tracks at 10 Hz.

    A driver who passes a light never sees its phases end. An unfinished phase is given the median length of those
    that were seen whole in these tracks, and at least as long as it was seen.
    """
    positions = [track.travelled() for track in tracks]
    seen = [_lights(track, position) for track, position in zip(tracks, positions, strict=True)]
    everything = np.concatenate([np.zeros((0, STEPS_WATCHED + 1)), *seen])
    yellow = _usual(everything[:, YELLOW_AT], everything[:, RED_AT], DEFAULT_YELLOW_S)
    red = _usual(everything[:, RED_AT], everything[:, GREEN_AT], DEFAULT_RED_S)
    drives = []
    for track, position, lights in zip(tracks, positions, seen, strict=True):
        triggered_at, watched = lights[:, TRIGGER_STEP], lights[:, STEPS_WATCHED]
        for ends, starts, usual in ((RED_AT, YELLOW_AT, yellow), (GREEN_AT, RED_AT, red)):
            completed = np.maximum(lights[:, starts] + usual, watched)
            lights[:, ends] = np.where(np.isnan(lights[:, ends]), completed, lights[:, ends])
        events = _limits(track, position), _turns(track, position), lights[:, :TRIGGER_STEP]
        course = Course(*events, _leader(track, position))
        drives.append(Drive(track, course, position, triggered_at))
    return drives


def _usual(starts: np.ndarray, ends: np.ndarray, default_s: float) -> float:
    whole = (np.abs(starts) < NEVER) & (ends > starts)
    return float(np.median((ends - starts)[whole])) if whole.any() else default_s / STEP_S


def usual_limit(drives: Sequence[Drive]) -> float:
    """The median limit in the drives, or without one the driver's cruising speed.

    A driver who always had a leader showed only that they want to go faster than it, so they are given room above it.
    """
    limits = np.concatenate([drive.track["speed_limit"] for drive in drives])
    if (limits > 0).any():
        return round(float(np.median(limits[limits > 0])), 2)
    speed, gap = (np.concatenate([drive.track[name] for drive in drives]) for name in ("speed", "lead_gap"))
    free = speed[np.isnan(gap) & (speed > 1)]
    cruising = np.quantile(free, 0.85) if len(free) > len(speed) / 4 else 1.4 * speed.max()
    return round(float(np.clip(cruising, 1, 100)), 1)


def _sightings(distance: np.ndarray, position: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """The steps at which each object was in sight, and where it is, in order of position."""
    steps = np.flatnonzero(distance >= 0)
    place = position[steps] + distance[steps]
    for group in np.split(np.arange(len(steps)), np.flatnonzero(np.abs(np.diff(place)) > SAME_PLACE_M) + 1):
        if len(group):
            yield steps[group], float(place[group[-1]])  # the nearest sighting has the least odometer drift


def _limits(track: Track, position: np.ndarray) -> np.ndarray:
    limit = track["speed_limit"]
    changes = np.flatnonzero(np.diff(np.nan_to_num(limit, nan=-1))) + 1
    starts = np.r_[-NEVER, (position[changes] + position[changes - 1]) / 2]
    return np.c_[starts, limit[np.r_[0, changes]]]


def _turns(track: Track, position: np.ndarray) -> np.ndarray:
    angle = track["turn_angle"]
    turns = sorted((place, angle[steps[-1]]) for steps, place in _sightings(track["turn_distance"], position))
    return np.array(turns).reshape(-1, 2)


def _lights(track: Track, position: np.ndarray) -> np.ndarray:
    """Rows of the course's five columns (NaN for an end not seen), the trigger's step, and the steps watched."""
    speed, states = track["speed"], np.nan_to_num(track["light_state"], nan=GREEN)
    lights = []
    for steps, line in _sightings(track["light_distance"], position):
        state = states[steps]
        if (state == GREEN).all():
            lights.append((line, 0.0, NEVER, NEVER, NEVER, steps[-1], 0))
            continue
        # Only the last spell is kept: through any earlier one the driver was far off, or queueing behind a leader.
        start, stop = spells(state != GREEN)[-1]
        reds = start + np.flatnonzero(state[start:stop] == RED)
        changes = [start, reds[0] if len(reds) else stop, stop]
        first_change = next((change for change in changes if 0 < change < len(steps)), len(steps) - 1)
        # The light's clock starts where the driver was still under way, so that an agent is sure to get that far.
        approach = speed[steps[: first_change + 1]]
        under_way = approach >= approach.max() / 2
        if start == 0:  # an agent may stop for this light, even if the driver did not
            under_way &= line - position[steps[: first_change + 1]] >= STOPPING_ROOM_M
        trigger = steps[np.flatnonzero(under_way).max(initial=0)]
        times = [-NEVER if at == 0 else np.nan if at == len(steps) else steps[at] - trigger for at in changes]
        reach = (position[trigger] + position[max(trigger - 1, 0)]) / 2
        lights.append((line, line - reach, *times, trigger, steps[-1] + 1 - trigger))
    return np.array(sorted(lights, key=lambda light: light[0])).reshape(-1, STEPS_WATCHED + 1)


def _leader(track: Track, position: np.ndarray) -> np.ndarray:
    if not track.has("lead_gap"):
        return np.zeros((0, 2))
    rear = position + track["lead_gap"]
    from_gaps = np.gradient(rear, STEP_S)
    from_gaps[np.abs(from_gaps) > 70] = np.nan  # another vehicle became the leader
    return np.c_[rear, np.where(np.isnan(track["lead_speed"]), from_gaps, track["lead_speed"])]
