"""Between a scenario's metres and the earth: WGS 84 latitude and longitude, and earth-centred, earth-fixed (ECEF) axes.

A map is the ellipsoid seen from straight above its origin, and z is height above the ellipsoid less the origin's.
So level ground follows the earth's curve, and does not stand 785 m above it at 100 km.
"""

import functools

import numpy as np
from numpy.typing import ArrayLike
from pyproj import CRS, Transformer


def to_ecef(latitude: ArrayLike, longitude: ArrayLike, height: ArrayLike) -> np.ndarray:
    """From degrees, and metres above the ellipsoid."""
    latitude, longitude, height = np.broadcast_arrays(latitude, longitude, height)
    return np.stack(_geocentric().transform(longitude, latitude, height), axis=-1)


def from_ecef(locations: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Latitude, longitude and height."""
    longitude, latitude, height = _geocentric().transform(*np.moveaxis(locations, -1, 0), direction="INVERSE")
    return latitude, longitude, height


def rotation(yaw: ArrayLike, pitch: ArrayLike, roll: ArrayLike) -> np.ndarray:
    """The matrices Rz(yaw) Ry(pitch) Rx(roll). Their columns are a body's forward, right and down."""
    angles = np.array(np.broadcast_arrays(yaw, pitch, roll), float)
    (cos_z, cos_y, cos_x), (sin_z, sin_y, sin_x) = np.cos(angles), np.sin(angles)
    rows = [
        [cos_z * cos_y, cos_z * sin_y * sin_x - sin_z * cos_x, cos_z * sin_y * cos_x + sin_z * sin_x],
        [sin_z * cos_y, sin_z * sin_y * sin_x + cos_z * cos_x, sin_z * sin_y * cos_x - cos_z * sin_x],
        [-sin_y, cos_y * sin_x, cos_y * cos_x],
    ]
    return np.moveaxis(np.array(rows), (0, 1), (-2, -1))


def euler_angles(matrices: np.ndarray) -> np.ndarray:
    """The inverse of `rotation`. Roll is taken after yaw is undone, so the two agree even in gimbal lock."""
    (forward_x, right_x, down_x), (forward_y, right_y, down_y), (forward_z, *_) = np.moveaxis(
        matrices, (-2, -1), (0, 1)
    )
    yaw = np.arctan2(forward_y, forward_x)
    pitch = np.arctan2(-forward_z, np.hypot(forward_x, forward_y))
    cos, sin = np.cos(yaw), np.sin(yaw)
    return np.stack([yaw, pitch, np.arctan2(sin * down_x - cos * down_y, cos * right_y - sin * right_x)], axis=-1)


class Frame:
    """The map around one origin. `axes` are matrices whose columns are the map's x, y and z at a place, in ECEF."""

    def __init__(self, latitude: float, longitude: float, height: float = 0.0) -> None:
        self.origin = latitude, longitude, height
        self.location = to_ecef(*self.origin)
        self.plane = CRS.from_dict({"proj": "ortho", "lat_0": latitude, "lon_0": longitude, "datum": "WGS84"})
        self._projection = Transformer.from_crs(self.plane.geodetic_crs, self.plane, always_xy=True)
        self._up = _normal(latitude, longitude)
        self._east = _normal(0.0, longitude + 90.0)

    def from_geodetic(self, latitude: ArrayLike, longitude: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The x and y, which are infinite beyond the horizon."""
        return self._projection.transform(longitude, latitude)

    def to_geodetic(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        longitude, latitude = self._projection.transform(x, y, direction="INVERSE")
        return latitude, longitude

    def to_ecef(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Locations, and the axes at each."""
        latitude, longitude = self.to_geodetic(x, y)
        return to_ecef(latitude, longitude, np.asarray(z, float) + self.origin[2]), self._axes(latitude, longitude)

    def from_ecef(self, locations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of x, y and z, and the axes at each."""
        latitude, longitude, height = from_ecef(locations)
        points = np.stack([*self.from_geodetic(latitude, longitude), height - self.origin[2]], axis=-1)
        return points, self._axes(latitude, longitude)

    def _axes(self, latitude: np.ndarray, longitude: np.ndarray) -> np.ndarray:
        """The origin's axes, tipped by the least turn that makes z upright. Away from the origin, y is not north."""
        up = _normal(latitude, longitude)
        x_axis = self._east - (up @ self._east / (1 + up @ self._up))[..., None] * (up + self._up)
        return np.stack([x_axis, np.cross(up, x_axis), up], axis=-1)


def _normal(latitude: ArrayLike, longitude: ArrayLike) -> np.ndarray:
    north, east = np.radians(latitude), np.radians(longitude)
    return np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)


@functools.cache
def _geocentric() -> Transformer:
    return Transformer.from_crs("EPSG:4979", "EPSG:4978", always_xy=True)
