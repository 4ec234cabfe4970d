"""Settles each column's unit by checking it against the others. What stays ambiguous is refused."""

import numpy as np

from ....protocol.angles import wrapped
from ....protocol.geodesy import Frame
from ..cleaning.fixes import TOP_SPEED, UNKNOWN_SPEED
from ..cleaning.motion import SURELY_MOVING
from ..options import Importing
from ..samples import Samples
from . import units
from .header import NotALog
from .names import ROLES, Heading
from .reading import Reading
from .units import METRE, METRES_PER_SECOND, RADIAN, SECOND, Unit

FLAT_DEGREES = 3.0  # a log that reaches further from its start is unrolled step by step
SENSOR_RANGE = 100.0  # more than an accelerometer or a magnetometer spans
LEAST_STEP = 2.0  # times with smaller steps are seconds, whatever the positions say
QUICKEST_STEP_S = 4e-4  # and no logger takes smaller ones than this
CHORD_S = 2.0  # positions this far apart give a speed that their jitter hardly changes
MOST_CHORDS = 20_000
UNIT_TOLERANCE = 1.07  # knots and mph differ by twice this
SPEEDOMETER_TOLERANCE = 1.25
LIKELY_SPEEDS = (METRES_PER_SECOND, units.KILOMETRES_PER_HOUR, units.MILES_PER_HOUR, units.KNOT)
# What no land vehicle's log can hold, and so points to a wrong unit or a wrong column.
_RANGES = {
    "speed_limit": (0, TOP_SPEED, "m/s"),
    "lead_speed": (-TOP_SPEED, TOP_SPEED, "m/s"),
    "light_distance": (-100, 1e5, "m"),
    "turn_distance": (-100, 1e5, "m"),
    "turn_angle": (-2 * np.pi, 2 * np.pi, "rad"),
}


def place_in_metres(reading: Reading) -> tuple[float, float] | None:
    """Gives the samples x and y, and returns the latitude and longitude of their origin if they lie on the earth."""
    columns, used = reading.samples.columns, reading.used
    if "z" in used:
        if (
            not reading.speeds
            and all(0 < _extent(columns[axis]) < SENSOR_RANGE for axis in "xyz")
            and not _are_degrees(reading.samples)
        ):
            raise NotALog(reading.table.path, "not a log: its x, y and z span so little that they are a sensor's axes")
        if 3 * _extent(columns["y"]) < _extent(columns["z"]) > SENSOR_RANGE:  # games put y upwards
            columns["y"], used["y"] = columns["z"], used["z"]
        del columns["z"], used["z"]
    if "x" in used and used["x"].unit is None and _are_degrees(reading.samples):
        east, north = "yx" if (np.abs(columns["y"]) > 90).any() else "xy"
        columns["longitude"], columns["latitude"] = columns.pop(east), columns.pop(north)
        used["longitude"], used["latitude"] = used.pop(east), used.pop(north)
    origin = _project(reading) if "latitude" in used else None
    for axis in used.keys() & {"x", "y"}:
        unit = used[axis].unit or used["x"].unit or used["y"].unit or METRE
        used[axis] = used[axis]._replace(unit=unit)
        columns[axis] = np.where(np.abs(columns[axis]) < 1e9, columns[axis] * unit.factor, np.nan)
    if "x" in columns and reading.speeds and not _extent(columns["x"]) + _extent(columns["y"]):
        del columns["x"], columns["y"]  # a logger that never had a fix
    return origin


def _extent(values: np.ndarray) -> float:
    return float(np.ptp(known)) if len(known := values[np.isfinite(values)]) else 0.0


def _are_degrees(samples: Samples) -> bool:
    """Whether x and y are a longitude and a latitude, as GIS programs and SUMO may write them."""
    steps = samples.steps()[np.diff(samples.owner) == 0]
    steps = steps[steps > 0]
    nearer, further = sorted(np.fmax.reduce(np.abs(samples[axis]), initial=0.0) for axis in "xy")
    return nearer <= 90 and further <= 180 and len(steps) > 0 and np.quantile(steps, 0.9) < 0.005


def _project(reading: Reading) -> tuple[float, float] | None:
    samples, used = reading.samples, reading.used
    for role in ("latitude", "longitude"):
        values, unit = samples.columns[role], used[role].unit or units.UNITS["latitude"][0]
        if unit == units.DEGREES_AND_MINUTES:
            values = np.trunc(values / 100) + np.fmod(values, 100) / 60
        samples.columns[role], used[role] = values * unit.factor, used[role]._replace(unit=unit)
    latitude, longitude = samples.columns.pop("latitude"), samples.columns.pop("longitude")
    given = np.isfinite(latitude + longitude) & ((latitude != 0) | (longitude != 0))
    placed = given & (np.abs(latitude) <= 90) & (np.abs(longitude) <= 360)
    if placed.sum() < given.sum() / 2:
        cause = f"{latitude[given][0]:g}, {longitude[given][0]:g} is no place in degrees"
        raise reading.table.fault(
            f"{cause}; pass --unit latitude=ddmm, e7, e6 or semicircles", heading=used["latitude"]
        )
    samples.faults["positions without a fix"] += int((np.isfinite(latitude) & ~placed).sum())
    samples.columns["x"], samples.columns["y"] = np.full((2, len(samples)), np.nan)
    if not placed.any():
        return None
    latitude, longitude = latitude[placed], longitude[placed]
    first = np.argsort(latitude[:9])[len(latitude[:9]) // 2]  # the very first fix is often far off
    first = 0 if np.hypot(latitude[first] - latitude[0], longitude[first] - longitude[0]) < 0.02 else first
    origin = float(latitude[first]), float((longitude[first] + 180) % 360 - 180)
    reach = np.maximum(np.abs(latitude - origin[0]), np.abs((longitude - origin[1] + 180) % 360 - 180))
    if (reach > FLAT_DEGREES).mean() < 0.01:
        x, y = Frame(*origin).from_geodetic(latitude, longitude)
        x, y = (np.where(np.isfinite(axis), axis, np.nan) for axis in (x, y))
    else:
        (x, y), origin = _unrolled(np.radians(latitude), np.radians(longitude)), None
    samples.columns["x"][placed], samples.columns["y"][placed] = x, y
    return origin


def _unrolled(latitude: np.ndarray, longitude: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Adds up each step east and north on the WGS 84 ellipsoid, which keeps lengths and headings at any distance."""
    equator_m, eccentricity_squared = 6_378_137.0, 0.00669438
    middle = (latitude[1:] + latitude[:-1]) / 2
    flattening = 1 - eccentricity_squared * np.sin(middle) ** 2
    east = wrapped(np.diff(longitude)) * np.cos(middle) * equator_m / np.sqrt(flattening)
    north = np.diff(latitude) * equator_m * (1 - eccentricity_squared) / flattening**1.5
    return np.r_[0, np.cumsum(east)], np.r_[0, np.cumsum(north)]


def settle_time(reading: Reading) -> None:
    """Units of time differ a thousandfold, so only one gives the positions a vehicle's speed."""
    samples, heading = reading.samples, reading.used["t"]
    steps, paces = np.diff(samples["t"])[np.diff(samples.owner) == 0], _paces(samples)
    step = np.median(steps[steps > 0]) if (steps > 0).any() else 0
    unit = SECOND
    if heading.unit is None and step >= LEAST_STEP:
        if len(paces):
            likely, pace = (units.NANOSECOND, units.MICROSECOND, units.MILLISECOND), np.quantile(paces, 0.9)
            unit = next((unit for unit in likely if pace / unit.factor < 2 * TOP_SPEED), SECOND)
        elif heading.rank:
            cause = f"steps of {step:g} may be seconds or less; pass --unit t=s or --unit t=ms"
            raise reading.table.fault(cause, heading=heading)
    elif heading.unit is None and 0 < step < QUICKEST_STEP_S:
        if not (len(paces) and SURELY_MOVING < np.quantile(paces, 0.9) / units.DAY.factor < TOP_SPEED):
            cause = f"steps of {step:.2g} are too small for seconds; pass --unit t=days, t=h or t=s"
            raise reading.table.fault(cause, heading=heading)
        unit = units.DAY  # a spreadsheet's time of day, saved as a number
    if len(paces) and (pace := np.median(paces) / unit.factor) > 1.2 * TOP_SPEED:
        cause = f"its positions move at {pace:.0f} m/s, which no land vehicle does"
        raise reading.table.fault(f"{cause}; name their unit or the time's, as in --unit x=cm or --unit t=min")
    samples.columns["t"], reading.used["t"] = samples["t"] * unit.factor, heading._replace(unit=heading.unit or unit)


def _paces(samples: Samples) -> np.ndarray:
    """The distance over the time from each position to the next that differs."""
    rows = np.flatnonzero(np.isfinite(samples["x"]) & np.isfinite(samples["y"]))[: 10 * MOST_CHORDS]
    places = samples["x"][rows] + 1j * samples["y"][rows]
    is_new = np.diff(places, prepend=np.inf) != 0
    took = np.diff(samples["t"][rows[is_new]])
    usable = (took > 0) & (np.diff(samples.owner[rows[is_new]]) == 0)
    return np.abs(np.diff(places[is_new]))[usable] / took[usable]


def _chords(samples: Samples) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of rows a moment apart, from the quicker half of the driving, and the velocity between them."""
    rows, clock, places = samples.fixes()
    first = np.arange(0, max(len(rows) - 1, 0), len(rows) // MOST_CHORDS + 1)
    last = np.minimum(np.searchsorted(clock, clock[first] + CHORD_S), len(rows) - 1)
    velocity = (places[last] - places[first]) / (clock[last] - clock[first])
    usable = (clock[last] - clock[first] < 60) & (np.abs(velocity) > 2)
    if usable.any():
        usable &= np.abs(velocity) >= np.median(np.abs(velocity[usable]))
    return rows[first[usable]], rows[last[usable]], velocity[usable]


def settle_speed(reading: Reading, importing: Importing, on_earth: bool) -> list[str]:
    """Of the columns that may be the speed, keeps the one that agrees best with the positions. Returns remarks."""
    samples = reading.samples
    columns = {each: samples.columns.pop(each.key) for each in reading.speeds}
    columns = {each: values for each, values in columns.items() if np.isfinite(values).any()}
    first, last, velocity = _chords(samples)
    fits = {}
    for heading, values in columns.items():
        known = np.isfinite(values)
        ends = np.interp(samples.clock[[first, last]], samples.clock[known], np.abs(values[known]), np.nan, np.nan)
        if (usable := ends.sum(axis=0) > 0).sum() > len(velocity) / 4:
            ratios = np.abs(velocity[usable]) / ends.mean(axis=0)[usable]
            fits[heading] = (
                float(np.median(ratios)),
                float(np.minimum(np.abs(ratios / np.median(ratios) - 1), 0.3).mean()),
            )
    if not columns or (len(velocity) and not fits):
        return ["Its speeds are empty or zero, so speed comes from the positions."] * bool(reading.speeds)
    # A column that is hardly better than an earlier one is the same speed in other units.
    heading = (
        min(fits, key=lambda each: round(fits[each][1], 3)) if fits else max(columns, key=lambda each: bool(each.unit))
    )
    stated = heading.unit or (METRES_PER_SECOND if reading.is_tidy else None)
    if fits and "speed" not in importing.units:
        unit = _checked_speed(reading, heading, stated, fits[heading][0], len(velocity), on_earth)
    elif stated or not np.nanmax(np.abs(columns[heading])):
        unit = stated or METRES_PER_SECOND
    else:
        cause = "has no unit, and no positions that move to check it against; pass --unit speed=km/h, mph or m/s"
        raise reading.table.fault(cause, heading=heading)
    samples.columns["speed"], reading.used["speed"] = columns[heading] * unit.factor, heading._replace(unit=unit)
    if stated and unit != stated:
        return [f"The header says {stated.name}, but the positions show that the speeds are {unit.name}."]
    return [f"The positions move {fits[heading][0] / unit.factor:.2f} times as fast as the speeds say."] if fits else []


def _checked_speed(
    reading: Reading, heading: Heading, stated: Unit | None, factor: float, evidence: int, on_earth: bool
) -> Unit:
    def misfit(unit: Unit) -> float:
        return max(factor / unit.factor, unit.factor / factor)

    if stated and (misfit(stated) < SPEEDOMETER_TOLERANCE or evidence < 5):
        return stated
    nearest = min(LIKELY_SPEEDS, key=misfit)
    # Degrees leave no doubt about distance. With x and y, it may be their unit that is wrong.
    if misfit(nearest) < UNIT_TOLERANCE and (on_earth or not stated):
        return nearest
    taken = stated or nearest
    cause = f"the positions move {factor / taken.factor:.2g} times as fast as it says in {taken.name}"
    hint = f"--unit speed={nearest.name}" + (", --unit x=ft" * (not on_earth))
    raise reading.table.fault(f"{cause}; pass the right unit, as in {hint}, or --column speed=none", heading=heading)


def settle_heading(reading: Reading, importing: Importing) -> None:
    """Keeps the convention under which the heading points along the track, and no heading that does under none."""
    samples, heading = reading.samples, reading.used.get("heading")
    if heading is None:
        return
    values = samples.columns.pop("heading")
    if "heading" in importing.units or (reading.is_tidy and heading.rank == 0 and not heading.unit):
        likely = [heading.unit or RADIAN]
    else:
        likely = [units.COMPASS, units.DEGREE, RADIAN, units.COMPASS_RADIAN]
        first, last, velocity = _chords(samples)
        middle = values[(first + last) // 2]
        known = np.isfinite(middle)
        agreement = {
            unit: np.cos(_from_east(middle[known], unit) - np.angle(velocity[known])).sum() / max(known.sum(), 1)
            for unit in likely
        }
        likely = [unit for unit in likely if agreement[unit] > max(0.9, max(agreement.values()) - 0.01)]
    if likely:
        samples.columns["heading"] = _from_east(values, likely[0])
        reading.used["heading"] = heading._replace(unit=likely[0])
    else:
        del reading.used["heading"]


def _from_east(values: np.ndarray, unit: Unit) -> np.ndarray:
    if unit in (units.COMPASS, units.COMPASS_RADIAN):
        return wrapped(np.pi / 2 - values * unit.factor)
    return values if unit == RADIAN else wrapped(values * unit.factor)


def settle_road(reading: Reading) -> None:
    """Limits and leaders' speeds that name no unit have that of the speed."""
    speed = reading.used.get("speed")
    usual = {"speed": (speed and speed.unit) or METRES_PER_SECOND, "length": METRE, "angle": RADIAN}
    for role, heading in reading.used.items():
        if "_" in role and (quantity := ROLES[role].quantity):
            unit = heading.unit or usual[quantity]
            values = reading.samples.columns[role] = reading.samples[role] * unit.factor
            reading.used[role] = heading._replace(unit=unit)
            if role == "speed_limit":
                values[values == UNKNOWN_SPEED * unit.factor] = np.nan
            low, high, name = _RANGES.get(role, (-1e9, 1e9, "in SI units"))
            for row in np.flatnonzero((values < low) | (values > high))[:1]:
                cause = (
                    f"expected {low:.3g} to {high:.3g} {name}, not {values[row]:g} at t = {reading.samples['t'][row]:g}"
                )
                raise reading.table.fault(f"{cause}; name its unit with --unit {role}=UNIT", heading=heading)
