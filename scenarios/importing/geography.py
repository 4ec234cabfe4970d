"""Between a scenario's metres and other coordinate systems."""

from pyproj import CRS

from ..scenario import Origin


def local_plane(origin: Origin) -> CRS:
    """Metres east and north in the plane that touches the WGS 84 ellipsoid at the origin."""
    return CRS.from_dict({"proj": "ortho", "lat_0": origin.latitude, "lon_0": origin.longitude, "datum": "WGS84"})
