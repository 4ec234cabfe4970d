from types import SimpleNamespace

import numpy as np
import pytest
from pyproj import Geod
from safsim.learner import Importing
from safsim.learner.logs.read import read_log


@pytest.fixture(scope="session")
def trip():
    """Makes a simulated drive along a wide left bend, from its times and a function that gives its speed."""

    def make(t=None, speed=lambda t: 12 + 4 * np.sin(t / 9), start=(-33.9, -70.7)):
        t = np.arange(120.0) if t is None else np.asarray(t, float)
        fine = np.arange(t.min(), t.max() + 0.01, 0.01)
        driven = np.interp(t, fine, np.cumsum(speed(fine)) / 100 - speed(fine)[0] / 100)
        heading = 0.3 + driven / 900
        x, y = 900 * (np.sin(heading) - np.sin(0.3)), 900 * (np.cos(0.3) - np.cos(heading))
        origin = np.full(len(t), start[1]), np.full(len(t), start[0])
        lon, lat, _ = Geod(ellps="WGS84").fwd(*origin, np.degrees(np.arctan2(x, y)), np.hypot(x, y))
        bearing = (90 - np.degrees(heading)) % 360
        return SimpleNamespace(t=t, x=x, y=y, speed=speed(t), heading=heading, lat=lat, lon=lon, bearing=bearing)

    return make


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    """Reads text, bytes, or columns by header as a log. What the import said is left in `read.told`."""
    path = tmp_path_factory.mktemp("logs") / "log.csv"

    def read(content, **options):
        if isinstance(content, dict):
            rows = [content, *zip(*content.values(), strict=True)]
            content = "".join(",".join(map(str, row)) + "\n" for row in rows)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        lines = []
        tracks = read_log(path, importing=Importing(tell=lines.append, **options))
        read.told = "\n".join(lines)
        return tracks

    return read


@pytest.fixture(scope="session")
def assert_same():
    def check(tracks, trip, columns=("t", "x", "y", "speed")):
        (track,) = tracks
        for name in columns:
            assert track[name] == pytest.approx(getattr(trip, name), abs=0.15 if name in "xy" else 0.03), name

    return check
