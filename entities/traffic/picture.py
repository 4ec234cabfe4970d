"""A picture of an exercise's map and its vehicles, with axes in the metres that scenarios use."""

import io

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure

from ...scenarios.maps import curves
from .exercise import Exercise

SIDE_IN = 12
MOST_DETAILED_LINKS = 20_000  # on a larger map, junctions are too small to show
LEAST_VEHICLE_SHARE = 1 / 250  # of the picture's width; smaller vehicles are drawn larger than life

_LANE, _SIGNALLED, _CONTROLLED = "#b9c0ca", "#b07ad6", "#5aa0e0"


def draw(exercise: Exercise, image_format: str = "png") -> bytes:
    network, states = exercise.fleets[0].network, exercise.states
    figure = Figure((SIDE_IN, SIDE_IN), layout="constrained")
    axes = figure.subplots()
    axes.add_collection(LineCollection(network.centre_lines(), colors=_LANE, linewidths=1))
    if len(network.links) <= MOST_DETAILED_LINKS:
        for label, colour, chosen in (
            ("give-way or stop line", _CONTROLLED, network.links["control"] > 0),
            ("signal", _SIGNALLED, network.links["signal"] >= 0),
        ):
            links = zip(np.flatnonzero(chosen).tolist(), network.links[chosen], strict=True)
            ways = [curves.cut(network.centre_line(index), link["line"] - 1, link["length"]) for index, link in links]
            axes.add_collection(LineCollection(ways, colors=colour, linewidths=1, label=label))
        figure.legend(loc="outside upper right", ncols=2, frameon=False)
    axes.set_aspect("equal", "datalim")
    axes.autoscale()

    scale = max(1.0, LEAST_VEHICLE_SHARE * max(axes.dataLim.size) / 4.5)
    lengths, widths = states["length"][:, None], states["width"][:, None]
    outline = np.array([1, 0.6, -1, -1, 0.6]) * lengths + np.array([0, 1j, 1j, -1j, -1j]) * widths
    corners = (states["x"] + 1j * states["y"])[:, None] + scale / 2 * outline * np.exp(1j * states["heading"])[:, None]
    polygons = list(np.stack([corners.real, corners.imag], axis=2))
    bodies = PolyCollection(polygons, array=states["speed"], cmap="RdYlGn", zorder=3)
    bodies.set(clim=(0, network.links["speed_limit"].max()), edgecolor="#1d2430", linewidth=0.2)
    axes.add_collection(bodies)
    figure.colorbar(bodies, label="speed, m/s", shrink=0.4)

    origin = exercise.scenario.origin
    axes.set_title(
        f"{exercise.scenario.name} at {exercise.time:g} s, {len(states):,} vehicles", loc="left", parse_math=False
    )
    axes.set(xlabel=f"m east of {origin.longitude:.5f}°", ylabel=f"m north of {origin.latitude:.5f}°")
    axes.grid(linewidth=0.3)
    image = io.BytesIO()
    figure.savefig(image, format=image_format, dpi=110)
    return image.getvalue()
