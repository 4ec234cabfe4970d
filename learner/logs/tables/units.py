"""Units, and the ways in which headers spell them."""

import math
import re
from typing import NamedTuple


class Unit(NamedTuple):
    name: str
    factor: float  # to the tidy log's unit, or to degrees of latitude
    spellings: str = ""  # a pattern for the others, in lower case


SECOND = Unit("s", 1, "secs?|seconds?")
MILLISECOND = Unit("ms", 1e-3, "msecs?|millis|milli ?seconds?")
MICROSECOND = Unit("us", 1e-6, "μs|usecs?|micros|micro ?seconds?")
NANOSECOND = Unit("ns", 1e-9, "nanos|nano ?seconds?")
DAY = Unit("days", 86_400)
PACKED_CLOCK = Unit("hhmmss", 1)
METRES_PER_SECOND = Unit("m/s", 1, "mps|m s|ms|ms-1|m s-1|m/sec|met(er|re)s?( per |/)sec(ond)?")
KILOMETRES_PER_HOUR = Unit("km/h", 1 / 3.6, "kmh|kph|kmph|km h|km/hr|kilomet(er|re)s?( per |/)hour")
MILES_PER_HOUR = Unit("mph", 0.44704, "mi/h|miles?( per |/)hour")
KNOT = Unit("knots", 1852 / 3600, "knot|kn|kts?")
METRE = Unit("m", 1, "met(er|re)s?")
RADIAN = Unit("rad", 1, "radians?")
DEGREE = Unit("deg", math.pi / 180, "°|degs|degrees?")
COMPASS = Unit("compass", math.pi / 180)  # degrees clockwise from north
COMPASS_RADIAN = Unit("compass-rad", 1)
DEGREES_AND_MINUTES = Unit("ddmm", 1)

UNITS = {
    "time": (
        *(MILLISECOND, MICROSECOND, NANOSECOND, SECOND),
        *(Unit("min", 60, "minutes"), Unit("h", 3600, "hrs?|hours"), DAY, PACKED_CLOCK),
    ),
    "speed": (
        *(KILOMETRES_PER_HOUR, MILES_PER_HOUR, KNOT, METRES_PER_SECOND),
        *(Unit("ft/s", 0.3048, "fps"), Unit("cm/s", 0.01), Unit("mm/s", 0.001)),
    ),
    "length": (
        *(METRE, Unit("km", 1000), Unit("cm", 0.01), Unit("mm", 0.001)),
        *(Unit("ft", 0.3048, "feet"), Unit("yd", 0.9144, "yards"), Unit("mi", 1609.344, "miles")),
    ),
    "angle": (RADIAN, DEGREE),
    "heading": (COMPASS_RADIAN, COMPASS, RADIAN, DEGREE),
    "latitude": (
        *(DEGREE._replace(factor=1), RADIAN._replace(factor=180 / math.pi), DEGREES_AND_MINUTES),
        *(Unit("e7", 1e-7), Unit("e6", 1e-6), Unit("semicircles", 180 / 2**31)),
    ),
}


def unit_in(text: str, quantity: str | None) -> tuple[Unit | None, str]:
    """The unit of a quantity that lower-case text names, and the text without it."""
    for unit in UNITS.get(quantity or "", ()):
        spellings = "|".join(filter(None, (unit.name, unit.spellings)))
        if found := re.search(rf"(?<![a-z/])({spellings})(?![\w/])", text):
            return unit, text[: found.start()] + text[found.end() :]
    if quantity == "time" and (rate := re.fullmatch(r"([1-9]\d{0,5}(\.\d+)?) ?(hz|fps)", text)):
        return Unit(f"frames at {rate[1]} Hz", 1 / float(rate[1])), ""
    return None, text
