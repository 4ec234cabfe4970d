"""Ground heights from a GeoTIFF or DTED file, resampled over the area that the roads cover."""

import importlib
import math
import warnings
from pathlib import Path

import numpy as np

from ...protocol.errors import InputError
from ...protocol.geodesy import Frame
from ..maps.tables import Ground, Heights, Map
from ..scenario import Origin

FINEST_SPACING_M = 10.0
MOST_POSTS_A_SIDE = 600
MARGIN_M = 20.0  # lanes lie beside a road's points


def read_ground(path: Path, heights: Heights, chart: Map, origin: Origin) -> Ground:
    try:
        rasterio, warp = importlib.import_module("rasterio"), importlib.import_module("rasterio.warp")
    except ImportError:
        raise InputError(path, "terrain files need rasterio: pip install rasterio") from None
    if not path.is_file():
        raise InputError(path, "no such file")
    points = np.array(
        [point[:2] for line in (chart.plan.lanes if chart.plan else chart.roads) for point in line.points]
    )
    corner, extent = points.min(axis=0) - MARGIN_M, np.ptp(points, axis=0) + 2 * MARGIN_M
    spacing = max(FINEST_SPACING_M, float(extent.max()) / MOST_POSTS_A_SIDE)
    columns, rows = (math.ceil(metres / spacing) + 1 for metres in extent)
    posts = np.full((rows, columns), np.nan)
    north_west = corner[0] - spacing / 2, corner[1] + (rows - 0.5) * spacing
    driver = "DTED" if path.suffix.lower().startswith(".dt") else "GTiff"  # other drivers may read from the network
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path.resolve(), driver=driver) as source:
            if source.crs is None:
                raise InputError(path, "does not say where on the earth it lies")
            warp.reproject(
                rasterio.band(source, 1),
                posts,
                dst_transform=rasterio.Affine(spacing, 0, north_west[0], 0, -spacing, north_west[1]),
                dst_crs=Frame(origin.latitude, origin.longitude).plane.to_wkt(),
                dst_nodata=np.nan,
                resampling=warp.Resampling.bilinear,
            )
    except (OSError, rasterio.errors.RasterioError) as error:
        raise InputError(path, f"not a readable GeoTIFF or DTED file ({error})") from None
    posts = posts[::-1] + (heights.geoid_height or 0.0) - origin.height
    if np.isnan(posts).any():
        row, column = np.argwhere(np.isnan(posts))[0]
        place = f"[{corner[0] + column * spacing:.0f}, {corner[1] + row * spacing:.0f}]"
        raise InputError(path, f"has no height at {place} from the origin; it must cover the whole map, with no voids")
    return Ground(corner=corner.tolist(), spacing=spacing, posts=posts.round(2).tolist())
