"""The usual names of columns, and what each stands for."""

import functools
import re
import unicodedata
from typing import NamedTuple

from .units import Unit, unit_in


class Role(NamedTuple):
    quantity: str | None  # a key of UNITS
    names: str = ""  # those besides its own, best first, in lower case and without spaces or qualifiers


ROLES = {
    "driver": Role(
        None,
        "driverid drivername participant participantid subject subjectid vehicleid vehid carid trackid entityid"
        " objectid actorid agentid unitid taxiid userid vehiclename vehicleno vehiclenumber carname vehicle car plate"
        " vin imei entity id",
    ),
    "run": Role(None, "runid trip tripid journeyid session sessionid"),
    "t": Role(
        "time",
        "time timestamp datetime dateandtime timedate unixtime epoch epochtime timestampsince1970 loggingtime fixtime"
        " elapsedtime timeelapsed elapsed secondselapsed simtime simulationtime sessiontime timesteptime timestep"
        " localtime globaltime recordedat timesincestart ts laptime"
        " zeit uhrzeit zeitstempel temps heure tiempo hora tempo",
    ),
    "date": Role(None, "datum fecha"),
    "latitude": Role("latitude", "lat breite breitengrad latitud latitudine"),
    "longitude": Role("latitude", "lon lng long longtitude länge längengrad longitud longitudine"),
    "x": Role("length", "easting east xcenter xcentre xcoord xcoordinate"),
    "y": Role("length", "northing north ycenter ycentre ycoord ycoordinate"),
    "z": Role("length"),
    "speed": Role(
        "speed",
        "groundspeed speedoverground sog velocity vel spd v vss speedsensor wheelspeed geschwindigkeit"
        " fahrzeuggeschwindigkeit vitesse vitesseduvéhicule velocidad velocidaddelvehículo velocidade velocità",
    ),
    "heading": Role("heading", "bearing course courseoverground cog azimuth direction yaw yawangle angle kurs"),
    "speed_limit": Role("speed", "postedspeedlimit"),
    "light_distance": Role("length"),
    "light_state": Role(None),
    "turn_distance": Role("length"),
    "turn_angle": Role("angle"),
    "lead_gap": Role("length"),
    "lead_speed": Role("speed"),
    "waypoint_distance": Role("length"),
    "centre_offset": Role("length", "centeroffset"),
    "segment_heading": Role("angle"),
    "next_heading": Role("angle"),
}
# Words that say where a value came from, not what it is.
_QUALIFIERS = {
    *("gps", "gnss", "obd", "obd2", "can", "device", "vehicle", "car", "ego", "location", "position", "pos", "utc"),
    *("world", "in", "wgs84", "utm", "true", "current", "unix", "2d", "3d", "dd", "decimal", "field"),
}
# NGSIM's names, best first. They do not state their units, so they count only in a table that has its "v_Vel".
_NGSIM = {
    "v vel": ("speed", "ft/s"),
    "global time": ("t", "ms"),
    **{f"{frame} {axis}": (axis, "ft") for frame in ("global", "local") for axis in "xy"},
}
# With one of these, "lat", "x", "yaw" or "speed" is something else.
OTHER_UNITS = r"[(\[](g|m/s\^?2|rpm|%|(rad|deg|°)/s|μt|px|pixels)[)\]]"


class Heading(NamedTuple):
    """A column, as its header describes it."""

    number: int  # from 0
    text: str
    role: str | None = None
    rank: int = 0  # 0 for the tidy log's own name, and more for less usual ones
    unit: Unit | None = None

    @property
    def key(self) -> str:
        """Its name in a table's cells."""
        return str(self.number)


def spaced(text: str) -> str:
    """In lower case, with words apart as in "speed km/h" however they were joined."""
    text = unicodedata.normalize("NFKC", text[:200]).replace("_", " ")
    return " ".join(re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).lower().strip(" \"'#").split())


def heading_of(number: int, text: str) -> Heading:
    return Heading(number, text.strip(), *_meaning(text))


def with_ngsim_meanings(headings: list[Heading]) -> list[Heading]:
    if not any(each.text.lower() == "v_vel" for each in headings):
        return headings
    known = {
        name: {"role": role, "rank": rank, "unit": unit_in(unit, ROLES[role].quantity)[0]}
        for rank, (name, (role, unit)) in enumerate(_NGSIM.items(), 1)
    }
    return [each._replace(**known.get(spaced(each.text), {})) for each in headings]


@functools.lru_cache(4096)
def _meaning(text: str) -> tuple[str | None, int, Unit | None]:
    text = re.sub(r'"?\|"?([^|"]*)"?\|.*', r" (\1)", spaced(text))  # as in Speed|"mph"|0|150
    text = re.sub(r"^gps(?=[a-z])|^speed(?=km|kph|mph)", r"\g<0> ", text)
    if not re.search(r"[^\W\d]", text) or re.search(OTHER_UNITS, text):
        return None, 0, None
    for role, (quantity, names) in ROLES.items():
        known = [role.replace("_", ""), *names.split()]
        if "".join(re.findall(r"\w+", text)) == known[0]:
            return role, 0, None
        if role in ("driver", "run") and re.search(r"[(\[]", text):  # such as a trip's kilometres
            continue
        unit, rest = unit_in(text, quantity)
        words = re.findall(r"\w+", re.sub(r"\(.*?\)|\[.*?\]| / .*|\b(n/s|e/w)\b", " ", rest))
        for name in ("".join(words), "".join(word for word in words if word not in _QUALIFIERS)):
            if name in known:
                return role, 1 + known.index(name), unit
        # A column may be called after its unit alone, as "seconds" or "mph" are.
        is_alone = set(words) <= _QUALIFIERS and text[0] not in "([" and len(text) > 2
        if unit and role in ("t", "speed") and is_alone and unit.factor < 3600:
            return role, len(known), unit
    return ("t", 100, None) if text == "utc" else (None, 0, None)
